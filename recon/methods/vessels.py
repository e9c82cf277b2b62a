"""The voxels in and round vessels, the cells that see them, and which cells are neighbours."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from recon.methods.coarse import CoarseGrid
from recon.methods.scattered import apply, normalised

BLOCK_WEIGHT = 8
"""The sum of `Vessels.neighbours` for a cell that has them all."""


@dataclass(frozen=True, eq=False)
class Vessels:
    """Scattered voxels and cells. Arrays on them have the voxel or the cell as their first axis.

    Attributes:
        grid: the coarse grid.
        voxels: (voxel,) sorted flat indices into the image.
        cells: (cell,) sorted flat indices into the coarse grid.
        restriction: (cell, voxel) the coarse grid's blur.
    """

    grid: CoarseGrid
    voxels: np.ndarray
    cells: np.ndarray
    restriction: sparse.csr_array

    @classmethod
    def around(cls, is_active: np.ndarray, grid: CoarseGrid) -> Self:
        voxels = grid.voxels_of(is_active)
        restriction, cells = grid.restriction(voxels)
        return cls(grid, voxels, cells, restriction)

    def restrict(self, values: np.ndarray) -> np.ndarray:
        """What the cells see of values on the voxels."""
        return apply(self.restriction, values)

    @cached_property
    def interpolation(self) -> sparse.csr_array:
        """(voxel, cell)."""
        return normalised(self.restriction.T)

    def near(self, values: np.ndarray) -> np.ndarray:
        """Blur (voxel, ...) values by about 1.4 voxels."""
        return apply(self.interpolation, self.restrict(values))

    def interpolate(self, volumes: np.ndarray) -> np.ndarray:
        """(voxel, ...) values of (..., z, y, x) volumes on the coarse grid."""
        return apply(self.interpolation, self.at_cells(volumes))

    def at_cells(self, volumes: np.ndarray) -> np.ndarray:
        """(cell, ...) values of (..., z, y, x) volumes on the coarse grid."""
        return np.moveaxis(volumes.reshape(*volumes.shape[:-3], -1).take(self.cells, -1), -1, 0)

    @cached_property
    def neighbours(self) -> sparse.coo_array:
        """(cell, cell) binomial weights over each cell's 3³ block, itself at 1."""
        place = np.full(np.add(self.grid.shape, 2), -1, np.int32)
        index = np.array(np.unravel_index(self.cells, self.grid.shape)) + 1
        own = np.ravel_multi_index(tuple(index), place.shape)
        place.flat[own] = np.arange(len(own))
        steps = np.array(list(itertools.product((-1, 0, 1), repeat=3)))
        others = place.take(own[:, None] + steps @ place.strides // place.itemsize)
        rows, step = np.nonzero(others >= 0)
        weights = (0.5 ** np.abs(steps).sum(axis=1)).astype(np.float32)[step]
        return sparse.coo_array((weights, (rows, others[rows, step])), (len(own),) * 2)

    def steepness(self, values: np.ndarray) -> np.ndarray:
        """The squared gradient per voxel of (voxel, ...) values, which are zero elsewhere."""
        _, height, width = self.grid.fine_shape
        padded, total = np.concatenate([values, 0 * values[:1]]), np.zeros_like(values)
        for step in (1, -1, width, -width, height * width, -height * width):
            place = np.searchsorted(self.voxels, self.voxels + step)
            place[self.voxels.take(place, mode="clip") != self.voxels + step] = len(values)
            total += np.square(padded[place] - values) / 2
        return total

    def directions(self, images: np.ndarray) -> np.ndarray:
        """(voxel, 3) unit vectors (z, y, x) along which the coarse `images` vary least."""
        index = np.unravel_index(self.cells, self.grid.shape)

        def shifted(axis: int, step: int) -> np.ndarray:
            moved = [at + step * (own == axis) for own, at in enumerate(index)]
            cells = np.ravel_multi_index(moved, self.grid.shape, mode="clip")
            return images.reshape(len(images), -1)[:, cells]

        gradient = np.stack([shifted(axis, 1) - shifted(axis, -1) for axis in range(3)])
        tensor = np.einsum("aec,bec->cab", gradient, gradient.conj()).real
        tensor = apply(self.interpolation, apply(normalised(self.neighbours), tensor))
        # The adjugate is nearly the outer product of the weakest direction; far cheaper than eigh.
        tensor /= np.trace(tensor, axis1=1, axis2=2)[:, None, None] + np.float32(1e-30)
        tensor += np.float32(1e-4) * np.eye(3, dtype=np.float32)
        outer = np.cross(tensor[:, [1, 2, 0]], tensor[:, [2, 0, 1]])
        column = np.diagonal(outer, axis1=1, axis2=2).argmax(axis=1)
        direction = outer[np.arange(len(outer)), column]
        for _ in range(3):
            direction /= np.linalg.norm(direction, axis=1, keepdims=True)
            direction = np.einsum("vab,vb->va", outer, direction)
        return direction / np.linalg.norm(direction, axis=1, keepdims=True)
