"""Small pictures of the anatomy, the velocity and the mask in each plane."""

from collections.abc import Iterator, Mapping
from itertools import product

import numpy as np

from accel_study.flow.lumen import find_lumen
from accel_study.flow.measure import Flow
from accel_study.flow.tree import Centreline
from recon.result import Result

SIDE = 21
"""Samples across a section."""

MARGIN_VOXELS = 4
LEVELS = 126
"""Finer steps would show only noise, which does not compress."""


def cross_sections(
    flow: Flow, average: Result, points: Mapping[int, np.ndarray]
) -> Iterator[tuple[np.ndarray, dict[str, float]]]:
    """Sample a one-frame result across each branch, at the given points of its centreline.

    Yields:
        (plane, 4, SIDE, SIDE) uint8 from 0 to `LEVELS`, looking downstream, top row first: the
        magnitude, the through-plane velocity (zero at half of `LEVELS`), the branch's own part of
        the mask, and the rest of the mask. With it come its `width_mm` and the `top_cm_s`.
    """
    magnitude = np.asarray(average.magnitude[0]).ravel()
    velocity = np.asarray(average.volumes["velocity"][0]).reshape(3, -1)
    owner, voxels = _branch_of_each_voxel(flow).ravel(), flow.blood.voxels
    for number, point in points.items():
        line = flow.tree.branches[number]
        reach_mm = 1.5 * np.percentile(line.radius_mm[point], 90) + MARGIN_VOXELS * voxels.size_mm
        normal = (line.tangents[point] @ average.geometry.axes).T[..., None].astype(np.float32)
        zyx = voxels.indices_at(_samples_mm(line, point, reach_mm))
        images = np.zeros((4, *zyx.shape[:2]), np.float32)
        for index, weight in _corners(zyx, average.geometry.shape):
            whose = owner[index]
            images[0] += weight * magnitude[index]
            images[1] += weight * sum(v[index] * n for v, n in zip(velocity, normal, strict=True))
            images[2] += weight * (whose == number)
            images[3] += weight * ((whose != number) & (whose != 0))
        signal, through, own, _ = np.nan_to_num(images, copy=False)
        inside = own >= own.max() / 2
        top_cm_s = max(float(np.percentile(np.abs(through[inside]), 99)), 1)
        signal /= max(np.percentile(signal, 99.8), np.finfo(np.float32).tiny)
        images[1] = (1 + through / top_cm_s) / 2
        pixels = np.rint(LEVELS * images.clip(0, 1)).astype(np.uint8).swapaxes(0, 1)
        yield pixels.reshape(-1, 4, SIDE, SIDE), {"width_mm": 2 * reach_mm, "top_cm_s": top_cm_s}


def across(line: Centreline) -> np.ndarray:
    """(point, 3) unit vectors across a centreline, which turn as little as it allows."""
    tangents = line.tangents
    side, sides = np.eye(3)[np.abs(tangents[0]).argmin()], []
    for tangent in tangents:
        side = side - (side @ tangent) * tangent
        sides.append(side := side / max(np.sqrt(side @ side), 1e-9))
    return np.array(sides)


def _samples_mm(line: Centreline, point: np.ndarray, reach_mm: float) -> np.ndarray:
    """(plane, SIDE², 3) world positions."""
    right = across(line)[point]
    down = np.cross(line.tangents[point], right)
    steps = (np.indices((SIDE, SIDE)).reshape(2, -1).T * 2 / (SIDE - 1) - 1) * reach_mm
    return line.points_mm[point, None] + steps @ np.stack([down, right], axis=1)


def _corners(zyx: np.ndarray, shape: tuple[int, ...]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The flat indices and weights of trilinear interpolation, with nothing beyond the grid."""
    axes = []
    for axis, (at, size) in enumerate(zip(np.moveaxis(zyx, -1, 0), shape, strict=True)):
        pair = np.floor(at) + np.reshape([0, 1], (2, 1, 1))
        weight = ((1 - np.abs(at - pair)) * (pair >= 0) * (pair < size)).astype(np.float32)
        index = pair.clip(0, size - 1).astype(np.intp) * int(np.prod(shape[axis + 1 :]))
        axes.append(list(zip(index, weight, strict=True)))
    for (z, by_z), (y, by_y), (x, by_x) in product(*axes):
        yield z + y + x, by_z * by_y * by_x


def _branch_of_each_voxel(flow: Flow) -> np.ndarray:
    """(z, y, x): the branch's number, −1 for the rest of the mask, and 0 outside it."""
    lumen, tree = find_lumen(flow.blood, flow.tree), flow.tree
    numbers = [*tree.branches, *[-1] * len(tree.links)]
    of_point = np.repeat(numbers, [len(line.points_mm) for line in tree.centrelines])
    owner = np.zeros(flow.mask.shape, np.int32)
    inside = flow.blood.voxels.zyx[lumen.inside]
    owner[tuple(inside.T)] = np.append(of_point, -1)[lumen.owner[lumen.inside]]
    return owner
