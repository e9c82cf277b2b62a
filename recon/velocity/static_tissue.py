"""Finding tissue in a magnitude image, on a grid thin enough for fits to take no time."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from recon.geometry import Shape
from recon.plumbing.arrays import Array, to_host

MAX_VOXELS = 64**3
DARKEST = 0.4
"""Of the typical brightness: anything darker is air, bone or artefact."""


@dataclass(frozen=True)
class Thinned:
    """Every `step`-th voxel of a grid, along each axis."""

    step: int
    shape: Shape

    @classmethod
    def of(cls, shape: Shape) -> Self:
        step = 1
        while math.prod(thinned := [-(-size // step) for size in shape]) > MAX_VOXELS:
            step += 1
        return cls(step, (thinned[0], thinned[1], thinned[2]))

    def take(self, volumes: Array) -> np.ndarray:
        """Return these voxels of (..., z, y, x) volumes, in main memory."""
        some = to_host(volumes[..., :: self.step, :: self.step, :: self.step])
        return some if self.step == 1 else some.copy()

    def voxels(self, full: Shape) -> np.ndarray:
        """Return these voxels' (z, y, x) flat indices into the full grid."""
        z, y, x = np.ogrid[: full[0] : self.step, : full[1] : self.step, : full[2] : self.step]
        return (z * full[1] + y) * full[2] + x

    def from_full(self, quadrics: np.ndarray) -> np.ndarray:
        """Rewrite (..., 4, 4) quadrics of the full grid's index for this grid's."""
        return quadrics * self._stretch

    def to_full(self, quadrics: np.ndarray) -> np.ndarray:
        """Rewrite (..., 4, 4) quadrics of this grid's index for the full grid's."""
        return quadrics / self._stretch

    @property
    def _stretch(self) -> np.ndarray:
        factors = [self.step, self.step, self.step, 1]
        return np.outer(factors, factors)


def smooth(volumes: np.ndarray) -> np.ndarray:
    """Average (..., z, y, x) volumes over 3 × 3 × 3 voxels, repeating the edges."""
    return over_neighbours(np.add, volumes) * (1 / 27)


def over_neighbours(combine: np.ufunc, volumes: np.ndarray) -> np.ndarray:
    """Combine the 3 × 3 × 3 voxels round each one of (..., z, y, x), repeating the edges."""
    volumes = np.ascontiguousarray(volumes)
    for axis in (-3, -2, -1):
        # Shifts of the flat array are far quicker than those of short rows. The edges are redone.
        total, step = np.empty_like(volumes), math.prod(volumes.shape[axis:][1:])
        flat, inner = volumes.ravel(), total.ravel()[step:-step]
        combine(flat[step:-step], flat[: -2 * step], out=inner)
        combine(inner, flat[2 * step :], out=inner)
        lines, ends = np.moveaxis(volumes, axis, 0), np.moveaxis(total, axis, 0)
        for end, inside in ((0, lines[:2][-1]), (-1, lines[-2:][0])):
            ends[end] = combine(combine(lines[end], inside), lines[end])
        volumes = total
    return volumes


def find_tissue(magnitude: np.ndarray, floor: float = 0) -> tuple[np.ndarray, float]:
    """Return a (z, y, x) mask of tissue, and its typical brightness.

    Half of the signal above the air's lies in voxels brighter than the typical one. Thin bright
    structures are eroded first, so that vessels and scalp do not set it. Where the noise's
    level is known it is the `floor`, or a wide expanse of noise would outweigh a small object.
    """
    blurred = smooth(magnitude)
    levels = np.sort(over_neighbours(np.minimum, blurred), axis=None)
    air = float(levels[len(levels) // 10])
    typical = _typical(levels, air)
    if typical < 2 * floor:
        typical = max(_typical(levels, floor), 2 * floor)
    threshold = min(DARKEST * typical + air, 0.8 * typical)
    return (blurred > threshold) & (magnitude > DARKEST * typical), typical


def _typical(levels: np.ndarray, air: float) -> float:
    signal = np.cumsum(np.maximum(levels - air, 0), dtype=float)
    return max(air, float(levels[np.searchsorted(signal, signal[-1] / 2)]))
