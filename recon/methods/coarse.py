"""A grid of every second voxel, on which faint things can be measured.

Radial weights grow as k², so the inner half of k-space holds only 1/32 of a gridded image's noise.
One frame says next to nothing beyond it, and gridding it there would cost eight times as much.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse

from recon.geometry import Shape
from recon.plumbing.arrays import Array, namespace

TAPS = np.array([1, 4, 6, 4, 1], np.float32) / 16
"""The blur along each axis. It is exact both in k-space and on a few scattered voxels."""

TREND_SIGMA = 1.4
"""In cells."""


@dataclass(frozen=True)
class CoarseGrid:
    """Its cells are the blurred image's values at every second voxel from the centre."""

    fine_shape: Shape

    @property
    def shape(self) -> Shape:
        z, y, x = (-(-size // 2) for size in self.fine_shape)
        return z, y, x

    def response(self, k: np.ndarray) -> np.ndarray:
        """The blur's factor at (..., 3) k in cycles per FOV."""
        cosines = np.cos(k * (np.pi / np.array(self.fine_shape[::-1])).astype(np.float32))
        return np.square(np.square(cosines[..., 0] * cosines[..., 1] * cosines[..., 2]))

    def own_k(self, k: np.ndarray) -> np.ndarray:
        """k in cycles per this grid's FOV, which for an odd matrix is one voxel longer."""
        return k * (2 * np.array(self.shape) / self.fine_shape)[::-1].astype(np.float32)

    def restrict(self, volume: Array) -> Array:
        """Blur a (z, y, x) volume, and keep the cells."""
        xp = namespace(volume)
        for axis, size in enumerate(self.fine_shape):
            taken = (volume.take(xp.asarray(at % size), axis) for at in self._taps(axis))
            volume = sum(float(tap) * part for tap, part in zip(TAPS, taken, strict=True))
        return volume

    def band_limited(self, volume: Array) -> Array:
        """The inner half of a complex64 (z, y, x) volume's k-space, with no blur, on the cells."""

        def sinc(axis: int) -> Array:
            offsets = np.arange(self.fine_shape[axis]) - self._taps(axis)[2, :, None]
            return namespace(volume).asarray(np.sinc(offsets / 2) / 2, np.float32)

        z, y, x = map(sinc, range(3))
        planes = z @ volume.reshape(len(volume), -1).view(np.float32)
        return (y @ planes.reshape(len(z), volume.shape[1], -1)).view(np.complex64) @ x.T

    def trend(self, volume: np.ndarray) -> np.ndarray:
        """Restrict a (z, y, x) volume, and blur away all that is as small as a vessel."""
        return ndimage.gaussian_filter(self.restrict(volume), TREND_SIGMA)

    def spread(self, volume: np.ndarray) -> np.ndarray:
        """Give each voxel the value of its nearest cell in a (z, y, x) volume."""
        for axis, size in enumerate(self.fine_shape):
            volume = volume.take((np.arange(size) - self._taps(axis)[2, 0]) // 2, axis, mode="clip")
        return volume

    def voxels_of(self, cells: np.ndarray) -> np.ndarray:
        """Sorted flat indices of the voxels within one voxel of a (z, y, x) mask's cells."""
        for axis, size in enumerate(self.fine_shape):
            offset = np.arange(size) - self._taps(axis)[2, 0]
            below, above = offset // 2, (offset + 1) // 2
            cells = cells.take(below, axis, mode="clip") | cells.take(above, axis, mode="clip")
        return np.flatnonzero(cells)

    def restriction(self, voxels: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
        """`restrict` for an image that is zero but at flat `voxels`.

        Returns the (cell, voxel) matrix, and the sorted flat indices of its cells.
        """
        reach = []
        for axis, index in enumerate(np.unravel_index(voxels, self.fine_shape)):
            offset = (index - self._taps(axis)[2, 0]).astype(np.int32)
            cells = offset // 2 + np.arange(-1, 2, dtype=np.int32)[:, None]
            weights = np.append(TAPS, np.float32(0))[offset - 2 * cells + 2]
            reach.append(list(zip(cells % self.shape[axis], weights, strict=True)))
        _, height, width = self.shape
        rows, values = (
            np.empty((len(voxels), 27), np.int32),
            np.empty((len(voxels), 27), np.float32),
        )
        for tap, ((z, in_z), (y, in_y), (x, in_x)) in enumerate(itertools.product(*reach)):
            rows[:, tap], values[:, tap] = (z * height + y) * width + x, in_z * in_y * in_x
        is_tap = values > 0
        rows, starts = rows[is_tap], np.append(0, np.cumsum(is_tap.sum(axis=1)))
        is_reached = np.zeros(np.prod(self.shape), bool)
        is_reached[rows] = True
        entries = values[is_tap], (np.cumsum(is_reached, dtype=np.int32) - 1)[rows], starts
        matrix = sparse.csc_array(entries, (int(is_reached.sum()), len(voxels)))
        return matrix.tocsr(), np.flatnonzero(is_reached)

    def _taps(self, axis: int) -> np.ndarray:
        """(tap, cell) the voxel under each tap."""
        size, cells = self.fine_shape[axis], self.shape[axis]
        return size // 2 + 2 * (np.arange(cells) - cells // 2) + np.arange(-2, 3)[:, None]
