"""Simulated heads as graphs. They bring the veins and the true flows that angiograms lack."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from accel_study.naming.graph import VesselGraph
from accel_study.naming.training.examples import UNKNOWN, Example, one_hot
from recon.simulation import Protocol
from recon.simulation.adult.anatomy import CIRCLE, draw_adult
from recon.simulation.head import Head
from recon.simulation.tubes import Tube
from recon.simulation.vasculature import grow_vessels

STEP_MM = 5.0
ADULT_FOV_MM = 170
"""In this field of view, the circle of the simulator's version 1 is about as wide as an adult's."""

_RAMP_STATIONS = 7
"""A branch takes up its flow over these, inside its parent."""

_BETWEEN = (
    ("{}ICA", -1, "{}MCA", 0, "{}ICA"),
    ("{}MCA", 0, "{}ACA", 0, "{}A1"),
    ("{}ICA", -1, "{}PCA", 0, "{}PCOM"),
    ("BA", -1, "{}PCA", 0, "{}P1"),
    ("LACA", 0, "RACA", 0, "ACOM"),
)


@dataclass(frozen=True, eq=False)
class _Line:
    """A vessel's (station, 3) axis, with the radius, flow and name at each station."""

    points_mm: np.ndarray
    radius_mm: np.ndarray
    flow_ml_s: np.ndarray
    names: np.ndarray
    venous: bool


def adult_head(seed: int, artery_graphs: Path | None = None) -> Example:
    """A subject of the simulator's version 2, upright."""
    graphs = str(artery_graphs) if artery_graphs else None
    adult = draw_adult(seed, Protocol(voxel_size_mm=4, spokes=8, version=2, artery_graphs=graphs))
    named = KDTree(np.concatenate([vessel.centreline_mm for vessel in adult.named]))
    names = [vessel.name for vessel in adult.named for _ in vessel.centreline_mm]
    origin, turn = adult.head.to_world(CIRCLE), adult.head.axes_mm
    lines = [
        _Line(
            (vessel.points_mm - origin) @ (turn / np.linalg.norm(turn, axis=0)),
            vessel.radius_mm,
            _without_ramps(vessel.flow_ml_s[:, 0].real),
            np.array([*names, ""])[named.query(vessel.points_mm, distance_upper_bound=1e-6)[1]],
            vessel.venous,
        )
        for vessel in adult.vessels
        if not vessel.sac
    ]
    return _as_example(lines)


def _without_ramps(flow: np.ndarray) -> np.ndarray:
    ramp = min(_RAMP_STATIONS, (len(flow) - 1) // 2)
    return flow[np.arange(len(flow)).clip(ramp, len(flow) - 1 - ramp)]


def scaled_head(seed: int) -> Example:
    """A subject of version 1 in some field of view, enlarged to an adult."""
    rng = np.random.default_rng(seed)
    fov_mm = rng.choice([44, 66, 88, 88, 130, 220])
    tubes = grow_vessels(rng, Head.draw(rng, fov_mm), fov_mm)[0]
    tubes = [tube for tube in tubes if tube.flow_ml_s.any()]
    origin = np.mean([tube.points_mm[0] for tube in tubes if tube.name[1:] == "MCA"], axis=0)
    scale, flow = ADULT_FOV_MM / fov_mm, sum(t.flow_ml_s[0] for t in tubes if t.name[1:] == "ICA")
    lines = [
        _Line(
            (tube.points_mm - origin) * scale,
            tube.radius_mm * np.sqrt(8 / flow * max(scale, 1) ** 0.5),
            tube.flow_ml_s * 8 / flow,
            np.full(len(tube.points_mm), name),
            tube.venous,
        )
        for tube, name in zip(tubes, tube_names(tubes), strict=True)
    ]
    return _as_example(lines)


def tube_names(tubes: list[Tube]) -> list[str]:
    """Version 1 names the main vessels only. The others follow from what they join."""
    points = {tube.name: tube.points_mm.round(3) for tube in tubes}
    between = {}
    for side in "LR":
        for a, a_end, b, b_end, name in _BETWEEN:
            ends = points[a.format(side)][a_end], points[b.format(side)][b_end]
            between[frozenset(map(tuple, ends))] = name.format(side)
    keys = (frozenset(map(tuple, tube.points_mm[[0, -1]].round(3))) for tube in tubes)
    names = [tube.name or between.get(key, "") for tube, key in zip(tubes, keys, strict=True)]
    feeding = [
        n for n, t in enumerate(tubes) if (t.points_mm[-1].round(3) == points["BA"][0]).all()
    ]
    left, right = sorted(feeding, key=lambda number: tubes[number].points_mm[0, 0])
    names[left], names[right] = "LVA", "RVA"
    return names


def _as_example(lines: list[_Line]) -> Example:
    """Pieces of about `STEP_MM`, joined where a line ends on another of its own kind."""
    counts = [len(line.points_mm) for line in lines]
    owner, last = np.repeat(np.arange(len(lines)), counts), np.cumsum(counts) - 1
    points, radius, flow, names = (
        np.concatenate([getattr(line, field) for line in lines])
        for field in ("points_mm", "radius_mm", "flow_ml_s", "names")
    )
    venous = np.repeat([line.venous for line in lines], counts)
    ends = np.concatenate([last - counts + 1, last])
    distance, near = KDTree(points).query(points[ends], k=24)
    meets = (distance < radius[near].clip(0.8, 2)) & (venous[near] == venous[ends, None])
    row, column = np.nonzero(meets & (owner[near] != owner[ends, None]))
    meetings = np.column_stack([ends[row], near[row, column]])
    meetings = meetings[np.unique(row * len(lines) + owner[meetings[:, 1]], return_index=True)[1]]

    step = np.append(0, np.linalg.norm(np.diff(points, axis=0), axis=1) * (np.diff(owner) == 0))
    along = step.cumsum()
    (evenly,) = np.nonzero(np.diff(along // STEP_MM))
    stations = np.unique(np.concatenate([ends, meetings.ravel(), evenly]))
    (first,) = np.nonzero(np.diff(owner[stations]) == 0)
    start, stop = stations[first], stations[first + 1]
    middle = (start + stop + 1) // 2
    graph = VesselGraph(
        nodes_mm=points[stations],
        ends=np.column_stack([first, first + 1]),
        length_mm=along[stop] - along[start],
        radius_mm=radius[middle],
        flow_ml_s=flow[middle],
        bend_mm=np.zeros((len(first), 3)),
    )
    kinds = one_hot(names[middle]) + one_hot(np.where(venous[middle], "vein", ""))
    example = Example(graph, kinds, np.full(len(stations), UNKNOWN))
    return example.merged(np.searchsorted(stations, meetings))
