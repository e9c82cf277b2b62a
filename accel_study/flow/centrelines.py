"""From a mask to smooth centrelines, split into branches, with spurs pruned."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress, pairwise

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from accel_study.flow.blood import Blood
from accel_study.flow.contacts import changes_flow, leaves_flow
from accel_study.flow.skeleton import Skeleton, chains, find_skeleton, spread
from accel_study.flow.tree import PLANE_SPACING_MM, Centreline, VesselTree
from accel_study.flow.voxels import Voxels
from recon.plumbing.errors import InputError

MIN_PLANES = 2
OVERLAP = 0.75
"""A plane lies in a junction while it comes within this many radii of another vessel's axis."""


def trace_vessels(blood: Blood) -> VesselTree:
    """Find the centrelines of the mask, and lay planes across them."""
    mask = blood.mask
    velocity = blood.mean_velocity[blood.voxels.find(mask.zyx)]
    skeleton = find_skeleton(mask, velocity)
    while skeleton:
        runs = list(chains(skeleton))
        axes = list(_centred(mask, velocity, runs))
        forks = [_forks_at_ends(skeleton, run) for run in runs]
        lines = _lay_planes(list(map(_resample, axes, forks)), mask.size_mm)
        if unwanted := _spurs(runs, lines) or _bridges(runs, axes):
            _prune(skeleton, unwanted)
        elif any(line.planes for line in lines):
            return _assemble(mask, lines)
        else:
            break
    raise InputError("the mask holds no vessel that is long enough to measure")


def _forks_at_ends(skeleton: Skeleton, run: list[int]) -> tuple[int, int]:
    """Until `_assemble` numbers the junctions, each goes by its voxel's number plus one."""
    start, end = (voxel + 1 if len(skeleton[voxel]) > 2 else 0 for voxel in (run[0], run[-1]))
    return start, end


def _spurs(runs: list[list[int]], lines: list[Centreline]) -> list[tuple[int, int]]:
    """The steps of the runs that end freely before they have room for planes."""
    is_spur = [not line.planes and not all(line.junctions) for line in lines]
    return [step for run in compress(runs, is_spur) for step in pairwise(run)]


def _bridges(runs: list[list[int]], axes: list[np.ndarray]) -> list[tuple[int, int]]:
    """The steps that cross from a vessel into its neighbour."""
    return [
        step
        for run, axis in zip(runs, axes, strict=True)
        for step in compress(pairwise(run), _is_bridge(axis))
    ]


def _is_bridge(axis: np.ndarray) -> np.ndarray:
    leaves = leaves_flow(axis[:, :3], axis[:, 4:7])
    return leaves if leaves.any() else changes_flow(axis[:, :3], axis[:, 7:])


def _centred(mask: Voxels, velocity: np.ndarray, runs: list[list[int]]) -> Iterator[np.ndarray]:
    """Average the lumen round each run of voxels, which finds its axis to a fraction of a voxel.

    Yields:
        For each run (voxel, 10): the axis's x, y and z, the radius, the mean velocity, and the
        sum of the velocities.
    """
    axis = spread(mask.costs, np.unique(np.concatenate(runs)))[2]
    owned = axis >= 0
    radius = mask.depth_mm[np.maximum(axis, 0)]
    values = np.column_stack([mask.mm, radius, velocity, np.ones(len(mask))])
    moments = np.zeros_like(values)
    np.add.at(moments, axis[owned], (values * mask.depth_mm[:, None] ** 2)[owned])
    flux = np.zeros_like(velocity)
    np.add.at(flux, axis[owned], velocity[owned])
    for run in runs:
        sigma_mm = max(1.5 * mask.size_mm, 0.7 * np.median(mask.depth_mm[run]))
        step_mm = np.linalg.norm(np.diff(mask.mm[run], axis=0), axis=1).mean()
        sums = gaussian_filter1d(moments[run], sigma_mm / step_mm, axis=0, mode="constant")
        yield np.hstack([sums[:, :-1] / sums[:, -1:], flux[run]])


def _resample(samples: np.ndarray, junctions: tuple[int, int]) -> Centreline:
    """Space rows that start with (x, y, z, radius) evenly along their curve."""
    along = np.append(0, np.linalg.norm(np.diff(samples[:, :3], axis=0), axis=1).cumsum())
    steps = np.arange(max(2, int(along[-1] / PLANE_SPACING_MM) + 1)) * PLANE_SPACING_MM
    steps += (along[-1] - steps[-1]) / 2
    even = np.column_stack([np.interp(steps, along, column) for column in samples.T])
    return Centreline(even[:, :3], even[:, 3], range(0), junctions)


def _lay_planes(lines: list[Centreline], voxel_mm: float) -> list[Centreline]:
    """Give each line the planes that are clear of its junctions and its free ends."""
    laid = []
    for line, crowded in zip(lines, _in_other_vessels(lines), strict=True):
        margins = []
        for junction, way in zip(line.junctions, (1, -1), strict=True):
            if junction:
                margins.append(int(np.append(crowded[::way], False).argmin()))
            else:
                margins.append(round((np.median(line.radius_mm) + voxel_mm) / PLANE_SPACING_MM))
        planes = range(margins[0], len(crowded) - margins[1])
        enough = len(planes) >= max(MIN_PLANES, voxel_mm / PLANE_SPACING_MM)
        laid.append(replace(line, planes=planes if enough else range(0)))
    return laid


def _in_other_vessels(lines: list[Centreline]) -> list[np.ndarray]:
    """For each line, whether the disc of lumen at each point cuts into another line's lumen."""
    counts = [len(line.points_mm) for line in lines]
    owner = np.repeat(np.arange(len(lines)), counts)
    points = np.concatenate([line.points_mm for line in lines])
    normals = np.concatenate([line.tangents for line in lines])
    radius = np.concatenate([line.radius_mm for line in lines])
    near = KDTree(points).query_ball_point(points, 2 * radius + PLANE_SPACING_MM)
    pairs = np.stack([np.repeat(np.arange(len(near)), list(map(len, near))), np.concatenate(near)])
    pairs = pairs[:, owner[pairs[0]] != owner[pairs[1]]]
    own, other = np.hstack([pairs, pairs[::-1]])
    offset = points[other] - points[own]
    height = np.sum(offset * normals[own], axis=1)
    aside = np.linalg.norm(offset - height[:, None] * normals[own], axis=1)
    gap = np.hypot(height, np.maximum(aside - radius[own], 0))
    crowded = np.zeros(len(points), bool)
    crowded[own[gap < OVERLAP * radius[other]]] = True
    return np.split(crowded, np.cumsum(counts)[:-1])


def _prune(skeleton: Skeleton, steps: list[tuple[int, int]]) -> None:
    for a, b in steps:
        skeleton[a].remove(b)
        skeleton[b].remove(a)
    for voxel in [voxel for voxel, neighbours in skeleton.items() if not neighbours]:
        del skeleton[voxel]


def _assemble(mask: Voxels, lines: list[Centreline]) -> VesselTree:
    """Number the branches by volume, and merge the junctions that links join."""
    lines = sorted(lines, key=lambda line: -line.size)
    forks = DisjointSet(fork for line in lines for fork in line.junctions if fork)
    for line in lines:
        if not line.planes:
            forks.merge(*line.junctions)
    junctions = dict(enumerate(map(sorted, forks.subsets()), 1))
    number = {0: 0} | {fork: n for n, members in junctions.items() for fork in members}
    lines = [
        replace(line, junctions=(number[line.junctions[0]], number[line.junctions[1]]))
        for line in lines
    ]
    return VesselTree(
        branches=dict(enumerate((line for line in lines if line.planes), 1)),
        links=tuple(line for line in lines if not line.planes),
        junctions_mm={
            n: mask.mm[np.array(forks) - 1].mean(axis=0) for n, forks in junctions.items()
        },
    )
