"""A cine's volume as its time average and the few voxels that differ from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recon.plumbing.arrays import Array


@dataclass(frozen=True, eq=False)
class SparseFrames:
    """Reads like a (frame, [3,] z, y, x) array, and makes only the frames and planes indexed.

    Attributes:
        still: (1, [3,] z, y, x), what every frame holds outside `voxels`.
        voxels: (voxel,) sorted flat indices.
        values: (frame, [3,] voxel). This and `still` may be HDF5 datasets.
    """

    still: Array
    voxels: np.ndarray
    values: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.values), *self.still.shape[1:]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return len(self) * self.still.size

    @property
    def dtype(self) -> np.dtype:
        return self.still.dtype

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[()], dtype)

    def __getitem__(self, index: Any) -> np.ndarray:
        index, z_axis = list(index) if isinstance(index, tuple) else [index], self.ndim - 3
        spans = [slice(0, size) for size in self.shape[: z_axis + 1]]
        for axis, item in enumerate(index[: z_axis + 1]):
            if isinstance(item, int | np.integer) and not isinstance(item, bool):
                start = range(self.shape[axis])[item]
                spans[axis], index[axis] = slice(start, start + 1), 0
            elif isinstance(item, slice) and item.step in (None, 1):
                start, stop, _ = item.indices(self.shape[axis])
                spans[axis], index[axis] = slice(start, max(start, stop)), slice(None)
            else:  # anything else may stand for any number of axes
                break
        return self._block(*spans)[tuple(index)]

    def at(self, voxels: np.ndarray) -> np.ndarray:
        """Return (frame, [3,] voxel) at flat indices, without making any frame."""
        taken = np.repeat(take_voxels(self.still, voxels), len(self), axis=0)
        is_changed = np.isin(voxels, self.voxels, kind="table")
        targets, places = (
            np.flatnonzero(is_changed),
            np.searchsorted(self.voxels, voxels[is_changed]),
        )
        for frame, values in enumerate(taken):
            for row, changed in zip(
                np.atleast_2d(values), np.atleast_2d(self.values[frame]), strict=True
            ):
                row[targets] = changed.take(places)
        return taken

    def _block(self, frames: slice, *spans: slice) -> np.ndarray:
        *components, planes = spans
        area = self.shape[-2] * self.shape[-1]
        inside = slice(*np.searchsorted(self.voxels, [planes.start * area, planes.stop * area]))
        block = self.still[(slice(None), *spans)]
        if isinstance(self.still, np.ndarray) or frames.stop - frames.start != 1:
            block = np.repeat(block, frames.stop - frames.start, axis=0)
        flat = block.reshape(*block.shape[:-3], block.shape[-3] * area)
        flat[..., self.voxels[inside] - planes.start * area] = self.values[
            (frames, *components, inside)
        ]
        return block


def take_voxels(volume: Array, voxels: np.ndarray) -> np.ndarray:
    """Return (frame, [3,] voxel) of any (frame, [3,] z, y, x) volume, at flat indices."""
    if isinstance(volume, SparseFrames):
        return volume.at(voxels)
    flat_shape = (*volume.shape[1:-3], -1)
    frames = (np.asarray(volume[frame]).reshape(flat_shape) for frame in range(len(volume)))
    return np.stack([frame.take(voxels, axis=-1) for frame in frames])
