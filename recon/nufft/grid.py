"""The oversampled grid and the interpolation kernel, which both devices share.

A sample at `position` reaches the five cells from floor(position) up. Cells run a little past the
grid's period, so that spreading never wraps; the overhang is folded back before each FFT.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from recon.plumbing.arrays import Array, namespace

WIDTH = 5
FIRST_CELL_DISTANCE = -1.5
"""From a sample whose position is a whole number to the first cell it reaches, in cells."""

KERNEL = (1.031622, -0.8750641, 0.8637638, -0.053933, 0.0336113)
"""Coefficients of u⁵ down to u, where u = max(0, 1 − (2 · distance / WIDTH)²).

A Kaiser–Bessel kernel is a power series in u. These five terms were fitted by least squares for
the least aliasing at 1.25× oversampling, and beat it: 1.6e-3 against 2.0e-3 in 3D.
"""


def kernel(distance: np.ndarray) -> np.ndarray:
    """The interpolation weight at `distance` cells from a sample."""
    return np.polyval((*KERNEL, 0), np.maximum(0, 1 - (2 * distance / WIDTH) ** 2))


def prime_factors(number: int) -> list[int] | None:
    """Split `number` into 2s, 3s and 5s, or return None if it has a larger factor."""
    factors = []
    for prime in (2, 3, 5):
        while number % prime == 0:
            factors.append(prime)
            number //= prime
    return factors if number == 1 else None


@dataclass(frozen=True)
class GridAxis:
    """One axis of the oversampled grid, for an image axis of `voxels`."""

    voxels: int

    @cached_property
    def period(self) -> int:
        """The FFT length. Short axes get more than 1.25×, as their edge voxels weigh more."""
        least = max(-(-5 * self.voxels // 4), self.voxels + 16)
        return next(length for length in count(least) if prime_factors(length))

    @property
    def cells(self) -> int:
        """The period and the overhang."""
        return self.period + WIDTH

    @property
    def frequencies(self) -> np.ndarray:
        """(voxel,) the index at which each voxel comes out of an inverse FFT of the grid."""
        return self._offsets % self.period

    def position(self, k: Array) -> Array:
        """Turn k in cycles per FOV into float32 positions from 0 to `period + 1`."""
        xp = namespace(k)
        # The DFT is periodic, so samples beyond the matrix wrap around.
        wrapped = k - self.voxels * xp.rint(k / self.voxels)
        cells = wrapped * (self.period / self.voxels) + (self.centre + FIRST_CELL_DISTANCE)
        return xp.maximum(cells, 0).astype(xp.float32, copy=False)

    @cached_property
    def deapodisation(self) -> np.ndarray:
        """(voxel,) complex64. Undoes the kernel's roll-off, and the shift of k = 0 from cell 0."""
        cycles_per_cell = self._offsets / self.period
        steps = 64
        distance = (np.arange(WIDTH * steps) + 0.5) / steps - WIDTH / 2
        roll_off = (
            np.cos(2 * np.pi * np.outer(cycles_per_cell, distance)) @ kernel(distance) / steps
        )
        return (np.exp(-2j * np.pi * cycles_per_cell * self.centre) / roll_off).astype(np.complex64)

    def map_positions(self, map_voxels: int) -> np.ndarray:
        """(voxel,) float32, where each voxel lies on a coil map's axis of `map_voxels`."""
        positions = self._offsets * map_voxels / self.voxels + map_voxels // 2
        return np.clip(positions, 0, map_voxels - 1).astype(np.float32)

    @property
    def centre(self) -> int:
        """The cell at k = 0."""
        return self.period // 2 + WIDTH // 2

    @property
    def _offsets(self) -> np.ndarray:
        return np.arange(self.voxels) - self.voxels // 2
