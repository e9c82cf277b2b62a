"""From a result and a vessel mask to tables of flow."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from accel_study.flow import tables
from accel_study.flow.blood import Blood, read_blood, require_measurable
from accel_study.flow.centrelines import trace_vessels
from accel_study.flow.names import Names, name_branches
from accel_study.flow.planes import Cuts, cut_planes
from accel_study.flow.pulse_wave import PulseWave, pulse_wave
from accel_study.flow.supply import Supply
from accel_study.flow.tree import PLANE_SPACING_MM, VesselTree
from accel_study.flow.uncertainty import flow_uncertainty
from accel_study.flow.unseen_forks import split_at_steps
from accel_study.masks import resample
from accel_study.segmentation.masks import segment_result
from recon.plumbing.errors import InputError
from recon.result import Result

MIN_VELOCITY_VENC = 0.005
"""Mean velocities below this are no larger than what background correction leaves behind."""


@dataclass(frozen=True, eq=False)
class Flow:
    """The flow in every vessel of one scan. docs/flow.md lists the tables' columns.

    Attributes:
        vessels: a row per named vessel.
        branches: a row per branch.
        planes: a row per plane and frame.
        waveforms: a row per branch and frame.
        junctions: a row per junction.
        pulse_wave: its velocity along the arteries.
        tree: the centrelines, planes and names.
        mask: (z, y, x), as it was given or segmented.
        blood: the images at the vessels.
        missing: the names whose points lie in no branch.
        attributes: the result's, with its quality figures.
    """

    vessels: pd.DataFrame
    branches: pd.DataFrame
    planes: pd.DataFrame
    waveforms: pd.DataFrame
    junctions: pd.DataFrame
    pulse_wave: PulseWave
    tree: VesselTree
    mask: np.ndarray
    blood: Blood
    missing: tuple[str, ...]
    attributes: Mapping[str, Any]

    @property
    def imbalance_percent(self) -> float | None:
        """The junctions' mean absolute imbalance, weighted by their flow; None with no junction."""
        flow = self.junctions[["inflow_ml_s", "outflow_ml_s"]].max(axis=1)
        imbalance = self.junctions["imbalance_percent"].abs()
        return float(np.average(imbalance, weights=flow)) if flow.any() else None

    @property
    def rejected_mm(self) -> np.ndarray:
        """(plane, 3) world (x, y, z) of the planes that count in no figure."""
        return self.planes.query("rejected and frame == 0")[list(tables.POSITION)].to_numpy()


def measure_flow(
    result: Result,
    mask: np.ndarray | None = None,
    names: Names | None = None,
    tree: VesselTree | None = None,
    rejected_mm: ArrayLike = (),
) -> Flow:
    """Measure the flow in every branch of a vessel mask.

    Args:
        result: in memory or from `open_result`.
        mask: (z, y, x) on the result's grid. None segments the result with the default model.
        names: for each name a branch number, a world point (x, y, z) in mm, or (n, 3) points.
            They win over the automatic names, and None takes one of those away.
        tree: an earlier `Flow.tree`, to measure on its planes and with its names and directions.
            Without it, the mask is traced, and each branch runs the way its blood flows.
        rejected_mm: (n, 3) world points. The plane through each counts in no figure.
    """
    mask, names = automatic_mask(result) if mask is None else np.asarray(mask), names or {}
    blood = read_blood(result, mask)
    lines = tree or trace_vessels(blood)
    cuts = dict(zip(lines.branches, cut_planes(blood, lines), strict=True))
    _require_flow(cuts.values(), result.venc_cm_s or 0)
    if tree is None:
        lines, cuts = split_at_steps(lines, cuts)
        backward = {n: lines.branches[n] for n, cut in cuts.items() if cut.net_flow_ml_s < 0}
        cuts |= {n: cuts[n].reversed(len(line.points_mm)) for n, line in backward.items()}
        turned = {number: line.reversed() for number, line in backward.items()}
        lines = replace(lines, branches={**lines.branches, **turned})
    net_flows = {number: cut.net_flow_ml_s for number, cut in cuts.items()}
    lines = name_branches(lines, names, net_flows if tree is None else None)
    kept = _without(np.reshape(rejected_mm, (-1, 3)), lines, cuts)
    supply, cycle_s = Supply.of(lines, net_flows), result.attributes.get("cardiac_cycle_s")
    uncertainty = flow_uncertainty(kept, blood.voxels.size_mm, result.attributes)
    branches = tables.branch_table(lines, kept, uncertainty, cycle_s)
    return Flow(
        vessels=tables.vessel_table(branches, supply),
        branches=branches,
        planes=tables.plane_table(lines, cuts, kept),
        waveforms=tables.waveform_table(lines, kept, cycle_s),
        junctions=tables.junction_table(lines, kept),
        pulse_wave=pulse_wave(supply, kept, cycle_s),
        tree=lines,
        mask=mask,
        blood=blood,
        missing=tuple(n for n, at in names.items() if at is not None and n not in lines.names),
        attributes=result.attributes,
    )


def measure_on_planes(flow: Flow, result: Result, mask: np.ndarray | None = None) -> Flow:
    """Measure `result` on the planes of `flow`, with its names and, unless given, its mask."""
    if mask is None:
        mask = resample(flow.mask, flow.blood.voxels.geometry, result.geometry)
    return measure_flow(result, mask, tree=flow.tree, rejected_mm=flow.rejected_mm)


def automatic_mask(result: Result, model: Any = "default") -> np.ndarray:
    """Segment a result, which must have some vessel."""
    require_measurable(result)
    mask = segment_result(result, model)
    if not mask.any():
        raise InputError("there is no flow to measure: no vessels were found in its angiogram")
    return mask


def _without(points_mm: np.ndarray, tree: VesselTree, cuts: dict[int, Cuts]) -> dict[int, Cuts]:
    """Drop the plane through each point, and any branch that has none left."""
    if not len(points_mm):
        return cuts
    centres = [tree.branches[number].points_mm[cut.point] for number, cut in cuts.items()]
    distance, nearest = KDTree(np.concatenate(centres)).query(points_mm)
    keep = np.ones(sum(map(len, centres)), bool)
    keep[nearest[distance <= 2 * PLANE_SPACING_MM]] = False
    if not keep.any():
        raise InputError("every plane is rejected, so there is nothing to measure")
    parts = zip(cuts, np.split(keep, np.cumsum(list(map(len, centres)))[:-1]), strict=True)
    return {number: cuts[number].subset(part) for number, part in parts if part.any()}


def _require_flow(cuts: Collection[Cuts], venc_cm_s: float) -> None:
    """Refuse a scan with no flow. The time mean is quieter, but flow to and fro cancels there."""
    frames = [cut.mean_velocity_cm_s for cut in cuts]
    means = [velocity.mean(axis=1, keepdims=True) for velocity in frames]
    if not any(_planes_agree(series, MIN_VELOCITY_VENC * venc_cm_s) for series in (means, frames)):
        raise InputError("there is no flow inside the mask, only noise or static tissue")


def _planes_agree(branches: list[np.ndarray], least_cm_s: float) -> bool:
    """Whether (plane, frame) velocities stand out from their scatter along each branch."""
    steady, scatter = [], []
    for velocity in branches:
        typical = np.median(velocity, axis=0)
        steady += [np.sqrt(np.mean(typical**2))] * len(velocity)
        scatter += list(np.sqrt(np.mean((velocity - typical) ** 2, axis=1)))
    return bool(np.percentile(steady, 75) > max(2 * np.median(scatter), least_cm_s))
