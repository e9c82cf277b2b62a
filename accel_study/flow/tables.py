"""The measurements as tables. Every column's name ends in its unit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from accel_study.flow.names import vessel_group
from accel_study.flow.planes import Cuts
from accel_study.flow.supply import Supply
from accel_study.flow.tree import PLANE_SPACING_MM, VesselTree
from accel_study.flow.waveform import peak_phase, pulsatility_index, ratio, resistivity_index

POSITION = ("x_mm", "y_mm", "z_mm")
NORMAL = ("normal_x", "normal_y", "normal_z")
MIN_TREND_CM = 1.0
JUNCTION_PLANES = 9
"""Only the nearest planes count at a junction, as a long branch feeds vessels too small to see."""


def plane_table(
    tree: VesselTree, cuts: Mapping[int, Cuts], kept: Mapping[int, Cuts]
) -> pd.DataFrame:
    """A row per plane and frame, whether or not the plane is among those `kept`."""
    parts = []
    for number, cut in cuts.items():
        line = tree.branches[number]
        plane, frame = np.indices(cut.flow_ml_s.shape).reshape(2, -1)
        point = cut.point[plane]
        columns = {
            "branch": number,
            "vessel": tree.name_of(number),
            "plane": plane,
            "frame": frame,
            "distance_mm": point * PLANE_SPACING_MM,
            "area_mm2": cut.area_mm2[plane],
            "flow_ml_s": cut.flow_ml_s.ravel(),
            "peak_velocity_cm_s": cut.peak_velocity_cm_s.ravel(),
            "mean_velocity_cm_s": cut.mean_velocity_cm_s.ravel(),
            **dict(zip(POSITION, line.points_mm[point].T, strict=True)),
            **dict(zip(NORMAL, line.tangents[point].T, strict=True)),
            "rejected": ~np.isin(point, kept[number].point if number in kept else ()),
        }
        if cut.flow_ml_s.shape[1] > 1:
            columns["pulsatility_index"] = cut.pulsatility_index[plane]
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


def branch_table(
    tree: VesselTree,
    cuts: Mapping[int, Cuts],
    uncertainty_ml_s: Mapping[int, float],
    cycle_s: float | None,
) -> pd.DataFrame:
    """A row per branch. Columns that need an ECG or cardiac frames are absent without them."""
    rows = []
    for number, cut in cuts.items():
        line, name, flow = tree.branches[number], tree.name_of(number), cut.flow_ml_s.mean(axis=1)
        row: dict[str, Any] = {"branch": number, "vessel": name, "group": vessel_group(name)}
        row |= _quartiles("net_flow", "ml_s", flow)
        row["net_flow_uncertainty_ml_s"] = uncertainty_ml_s[number]
        if cycle_s:
            row |= _quartiles("net_flow", "ml_per_beat", flow * cycle_s)
        row |= _quartiles("peak_velocity", "cm_s", cut.systolic_peak_cm_s)
        row |= _quartiles("mean_velocity", "cm_s", cut.mean_velocity_cm_s.mean(axis=1))
        row |= _quartiles("area", "mm2", cut.area_mm2)
        if cut.flow_ml_s.shape[1] > 1:
            row |= _pulse(cut, cycle_s)
        row["length_mm"] = (len(line.points_mm) - 1) * PLANE_SPACING_MM
        row["planes"] = len(cut.point)
        rows.append(row | dict(zip(POSITION, line.middle_mm, strict=True)))
    return pd.DataFrame(rows)


def vessel_table(branches: pd.DataFrame, supply: Supply) -> pd.DataFrame:
    """A row per name: its branch's figures, and how the pulse was damped on its way there."""
    names = {name: n for name, n in supply.tree.names.items() if n in set(branches["branch"])}
    by_number = branches.set_index("branch", drop=False)
    table = by_number.loc[list(names.values())].drop(columns="vessel").reset_index(drop=True)
    table.insert(0, "vessel", pd.Series(list(names), dtype=str))
    table.insert(1, "name_confidence", [supply.tree.confidence.get(name, 1.0) for name in names])
    table["group"] = table["vessel"].map(vessel_group)
    if "pulsatility_index" in table:
        table["upstream"] = [_upstream(name, names, supply) for name in names]
        index = dict(zip(names, table["pulsatility_index"], strict=True))
        table["damping_factor"] = table["upstream"].map(index) / table["pulsatility_index"]
    return table


def waveform_table(
    tree: VesselTree, cuts: Mapping[int, Cuts], cycle_s: float | None
) -> pd.DataFrame:
    """A row per branch and frame. A frame's time is that of its middle, after the trigger."""
    rows = [
        {"branch": number, "vessel": tree.name_of(number), "frame": frame}
        | ({"time_s": (frame + 0.5) / cut.flow_ml_s.shape[1] * cycle_s} if cycle_s else {})
        | {"flow_ml_s": flow}
        for number, cut in cuts.items()
        for frame, flow in enumerate(cut.waveform_ml_s)
    ]
    return pd.DataFrame(rows)


def junction_table(tree: VesselTree, cuts: Mapping[int, Cuts]) -> pd.DataFrame:
    """A row per junction: how far its inflow and outflow differ, in percent of the larger."""
    arriving: dict[int, list[tuple[int, float]]] = {number: [] for number in tree.junctions_mm}
    for number, cut in cuts.items():
        for junction, way in zip(tree.branches[number].junctions, (1, -1), strict=True):
            if junction:
                nearest = cut.flow_ml_s[::way][:JUNCTION_PLANES].mean(axis=1)
                arriving[junction].append((number, -way * np.median(nearest)))
    rows = []
    for junction, flows in arriving.items():
        if len(flows) > 1:
            ways = [{n: way * flow for n, flow in flows if way * flow > 0} for way in (1, -1)]
            inflow, outflow = (sum(way.values()) for way in ways)
            imbalance = 100 * ratio(inflow - outflow, max(inflow, outflow))
            branches = (" ".join(map(str, way)) for way in ways)
            position = tree.junctions_mm[junction]
            rows.append([junction, *branches, inflow, outflow, imbalance, *position])
    columns = ["branches_in", "branches_out", "inflow_ml_s", "outflow_ml_s", "imbalance_percent"]
    return pd.DataFrame(rows, columns=["junction", *columns, *POSITION])


def _quartiles(measure: str, unit: str, per_plane: np.ndarray) -> dict[str, float]:
    low, median, high = np.percentile(per_plane, [25, 50, 75])
    return {f"{measure}_{unit}": median, f"{measure}_q1_{unit}": low, f"{measure}_q3_{unit}": high}


def _pulse(cut: Cuts, cycle_s: float | None) -> dict[str, float]:
    waveform, along_cm = cut.waveform_ml_s, cut.point * PLANE_SPACING_MM / 10
    is_long = np.ptp(along_cm) >= MIN_TREND_CM
    figures = {
        "pulsatility_index": pulsatility_index(waveform),
        "resistivity_index": resistivity_index(waveform),
        "pulsatility_change_per_cm": _trend(along_cm, cut.pulsatility_index) if is_long else np.nan,
        "time_of_peak_cycles": peak_phase(waveform),
    }
    return figures | ({"time_of_peak_s": peak_phase(waveform) * cycle_s} if cycle_s else {})


def _trend(x: np.ndarray, y: np.ndarray) -> float:
    """The median slope between points half the way apart, which a few bad planes do not sway."""
    half = len(x) // 2
    return float(np.median((y[-half:] - y[:half]) / (x[-half:] - x[:half])))


def _upstream(name: str, names: Mapping[str, int], supply: Supply) -> str:
    """The nearest named vessel that feeds this one; empty if there is none."""
    named = {number: other for other, number in names.items()}
    return next((named[n] for n in supply.upstream(names[name]) if n in named), "")
