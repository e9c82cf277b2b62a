"""Tubes to blood on a lattice three times finer than the image, which gives partial volume."""

from collections.abc import Sequence
from dataclasses import dataclass

import numba
import numpy as np
from scipy import sparse

from recon.simulation.protocol import Protocol
from recon.simulation.tubes import Tube

POINTS_PER_VOXEL = 3
SLAB_EDGE = -0.42
"""The excited slab's lower edge, as a fraction of the field of view. Nothing shows below it."""

_END_CAP_WEIGHT = 1e-3


@dataclass(frozen=True, eq=False)
class Lumen:
    """The lattice points that lie in blood.

    Attributes:
        side: lattice points along each axis.
        index: (3, point) along (z, y, x).
        velocity: (point, 3) time mean in cm/s, along (x, y, z).
        freshness: (point,) see `Tube`.
        venous: (point,) from 0 in arteries to 1 in veins.
    """

    side: int
    index: np.ndarray
    velocity: np.ndarray
    freshness: np.ndarray
    venous: np.ndarray

    @property
    def pulsatility(self) -> np.ndarray:
        """(point,) the share of the arterial pulse that each point follows."""
        return 1 - 0.7 * self.venous

    def averaging(self, width: int) -> tuple[np.ndarray, sparse.csr_array]:
        """Group the points into voxels that are `width` points wide.

        Returns:
            The flat indices of the voxels with blood, and a (voxel, point) matrix that averages
            values over each of them, counting zero for what is not blood.
        """
        flat = np.ravel_multi_index(tuple(self.index // width), (self.side // width,) * 3)
        return grouping(flat, np.full(len(flat), width**-3, np.float32))


def lattice_position_mm(index: np.ndarray | float, protocol: Protocol) -> np.ndarray:
    """Return the world coordinate of a lattice index, which is the same along every axis."""
    voxels = (np.asarray(index) + 0.5) / POINTS_PER_VOXEL - 0.5
    return (voxels - protocol.matrix // 2) * protocol.voxel_size_mm


def fill_lumen(tubes: Sequence[Tube], protocol: Protocol) -> Lumen:
    """Find the blood. Where tubes overlap, the one that holds a point deepest has most say."""
    side = POINTS_PER_VOXEL * protocol.matrix
    parts = [_fill_tube(tube, protocol) for tube in tubes]
    flat, weight, values = (np.concatenate(part) for part in zip(*parts, strict=True))
    points, weighted_sum = grouping(flat, weight)
    blend = weighted_sum @ values / weighted_sum.sum(axis=1)[:, None]
    index = np.array(np.unravel_index(points, (side,) * 3), np.int16)
    return Lumen(side, index, blend[:, :3], blend[:, 3], blend[:, 4])


def grouping(keys: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
    """Return the distinct keys, and the matrix that sums weighted values by key."""
    order = np.argsort(keys)
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    rows = (weight[order], order, np.append(starts, len(keys)))
    return keys[order[starts]], sparse.csr_array(rows, shape=(len(starts), len(keys)))


def _fill_tube(tube: Tube, protocol: Protocol) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return flat lattice indices, blending weights and (point, 5) properties of one tube."""
    side = POINTS_PER_VOXEL * protocol.matrix
    spacing = protocol.voxel_size_mm / POINTS_PER_VOXEL
    centres = (tube.points_mm - lattice_position_mm(0, protocol)) / spacing
    lowest = np.array([0, 0, round((0.5 + SLAB_EDGE) * side)])
    found = points_inside(centres, tube.tangents, tube.radius_mm / spacing, lowest, side)
    index, position = found[:, :3], found[:, 3]

    velocity, depth = tube.sample(position, lattice_position_mm(index, protocol))
    # Rounded ends only fill the wedge that opens where two tubes meet at an angle.
    in_cap = (position == 0) | (position == len(centres) - 1)
    weight = (depth + 1e-6) * np.where(in_cap, np.float32(_END_CAP_WEIGHT), np.float32(1))
    values = np.empty((len(index), 5), np.float32)
    values[:, :3], values[:, 3], values[:, 4] = velocity, tube.freshness, tube.venous
    return (index @ [1, side, side**2]).astype(np.int64), weight, values


@numba.njit(no_cpython_wrapper=True)
def _span(a: float, b: float, reach: float, lowest: int, side: int) -> range:
    return range(int(max(min(a, b) - reach, lowest)), int(min(max(a, b) + reach + 1, side)))


@numba.njit(cache=True, nogil=True, fastmath=True)
def points_inside(
    centres: np.ndarray, tangents: np.ndarray, radii: np.ndarray, lowest: np.ndarray, side: int
) -> np.ndarray:
    """Return (n, 4): x, y, z and centreline position of a tube's points, all in lattice units."""
    found: list[float] = []
    last = len(centres) - 2
    for i in range(last + 1):
        ax, ay, az = centres[i]
        bx, by, bz = centres[i + 1]
        sx, sy, sz = tangents[i]
        tx, ty, tz = tangents[i + 1]
        reach = max(radii[i], radii[i + 1])
        for z in _span(az, bz, reach, lowest[2], side):
            for y in _span(ay, by, reach, lowest[1], side):
                for x in _span(ax, bx, reach, lowest[0], side):
                    past_start = (x - ax) * sx + (y - ay) * sy + (z - az) * sz
                    before_end = (bx - x) * tx + (by - y) * ty + (bz - z) * tz
                    if (past_start < 0 and i > 0) or (before_end <= 0 and i < last):
                        continue
                    share = max(past_start, 0) / (max(past_start, 0) + max(before_end, 1e-300))
                    dx = x - ax - share * (bx - ax)
                    dy = y - ay - share * (by - ay)
                    dz = z - az - share * (bz - az)
                    if dx**2 + dy**2 + dz**2 < (radii[i] + share * (radii[i + 1] - radii[i])) ** 2:
                        found.extend((float(x), float(y), float(z), i + share))
    return np.array(found).reshape(-1, 4)
