"""The voxels in and around vessels, as a graph: far fewer than the image has."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from recon.geometry import Shape
from recon.plumbing.arrays import Array, namespace, to_host
from recon.velocity.static_tissue import DARKEST, Thinned, find_tissue

DIMMEST = 0.25
"""Of the tissue's magnitude: the least that a vessel shows in the angiogram."""

NOISE_LIMIT = 5.0
"""A vessel exceeds the tissue's median angiogram by this many times its spread below the median."""

PROBES = 5000
MARGIN = 2


@dataclass(frozen=True, eq=False)
class VesselGraph:
    """Vessel voxels with a margin of tissue, and the faces that they share.

    Attributes:
        voxels: (voxel,) sorted flat indices into the (z, y, x) grid.
        is_vessel: (voxel,) False in the margin.
        is_rim: (voxel,) marks the outermost layer, which is taken to be static.
        faces: (face, 2), the two voxels of each.
        tissue_level: the typical magnitude of tissue.
    """

    voxels: np.ndarray
    is_vessel: np.ndarray
    is_rim: np.ndarray
    faces: np.ndarray
    tissue_level: float

    @classmethod
    def of(cls, magnitude: Array, angiogram: Array) -> Self:
        """Find the vessels in (z, y, x) volumes."""
        vessels, level = _find_vessels(magnitude, angiogram)
        inside = np.zeros(magnitude.size, bool)
        inside[vessels] = True
        layer = vessels
        for _ in range(MARGIN):
            around = _neighbours(layer, magnitude.shape).ravel()
            layer = np.sort(around[~inside[around]])
            layer = layer[np.diff(layer, prepend=-1) > 0]  # several times quicker than `np.unique`
            inside[layer] = True
        voxels = np.flatnonzero(inside)
        around = _neighbours(voxels, magnitude.shape)
        axis, first = np.nonzero(inside[around[:3]] & (around[:3] != voxels))
        faces = np.stack([first, np.searchsorted(voxels, around[axis, first])], -1, dtype=np.int32)
        is_vessel = np.zeros(len(voxels), bool)
        is_vessel[np.searchsorted(voxels, vessels)] = True
        return cls(voxels, is_vessel, ~inside[around].all(axis=0), faces, level)

    def take(self, volumes: Array) -> np.ndarray:
        """Return (..., voxel) values of (..., z, y, x) volumes, in main memory."""
        flat = volumes.reshape(*volumes.shape[:-3], -1)
        return to_host(flat[..., namespace(volumes).asarray(self.voxels)])

    def least_at_faces(self, values: np.ndarray) -> np.ndarray:
        """Return the (face, ...) smaller of each pair of (voxel, ...) values."""
        return np.minimum(*(values.take(ends, axis=0) for ends in self.faces.T))

    @cached_property
    def gradient(self) -> csr_array:
        """The (face, voxel) matrix that gives the step across each face."""
        signs = np.tile(np.array([-1, 1], np.float32), len(self.faces))
        starts = np.arange(0, len(signs) + 1, 2, dtype=np.int32)
        return csr_array((signs, self.faces.ravel(), starts), (len(self.faces), len(self.voxels)))


def _find_vessels(magnitude: Array, angiogram: Array) -> tuple[np.ndarray, float]:
    """Return sorted flat indices, and the typical magnitude of tissue.

    Noise makes single voxels as bright as vessels, so a voxel's surroundings must stand out too.
    """
    xp, grid = namespace(angiogram), Thinned.of(magnitude.shape)
    tissue, level = find_tissue(grid.take(magnitude))
    if not tissue.any():
        return np.zeros(0, int), level
    probes = np.ravel_multi_index(tuple(np.array(np.nonzero(tissue)) * grid.step), magnitude.shape)
    usual = local_mean(angiogram, xp.asarray(probes[:: 1 + len(probes) // PROBES]))
    low, median = np.quantile(to_host(usual), [0.1, 0.5]).tolist()
    above_noise = min(median + NOISE_LIMIT * (median - low), level)
    bright = xp.flatnonzero(angiogram > max(DIMMEST * level, above_noise))
    bright = bright[magnitude.ravel()[bright] > DARKEST * level]
    return to_host(bright[local_mean(angiogram, bright) > above_noise]), level


def local_mean(volume: Array, voxels: Array) -> Array:
    """Average (..., z, y, x) volumes over the 3 × 3 × 3 voxels around some flat indices."""
    *_, height, width = volume.shape
    flat = volume.reshape(*volume.shape[:-3], -1)
    offsets = ((z * height + y) * width + x for z, y, x in product((-1, 0, 1), repeat=3))
    return sum(flat[..., (voxels + offset) % flat.shape[-1]] for offset in offsets) / 27


def _neighbours(voxels: np.ndarray, shape: Shape) -> np.ndarray:
    """Return (6, voxel) flat indices, the three ahead first. At the edge a voxel is its own."""
    position = np.unravel_index(voxels, shape)
    strides = (shape[1] * shape[2], shape[2], 1)
    ahead = [voxels + strides[axis] * (position[axis] < shape[axis] - 1) for axis in range(3)]
    behind = [voxels - strides[axis] * (position[axis] > 0) for axis in range(3)]
    return np.stack(ahead + behind)
