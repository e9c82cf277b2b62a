"""Volumes that are read, and converted, only where they are indexed."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from recon.geometry import Shape

Reader: TypeAlias = Callable[[int, slice], np.ndarray]
"""From a frame's number and a run of z planes to their ([3,] z, y, x) values."""


class LazyVolume:
    """A read-only (frame, [3,] z, y, x) float32 array that is indexed like an HDF5 dataset.

    It keeps what was last read, so taking a frame's components one by one costs one reading.
    """

    dtype = np.dtype(np.float32)

    def __init__(
        self, read: Reader, frame_count: int, grid: Shape, is_vector: bool = False
    ) -> None:
        self.shape = (frame_count, *[3] * is_vector, *grid)
        self.ndim, self.size = len(self.shape), math.prod(self.shape)

        def planes(frame: int, start: int, stop: int) -> np.ndarray:
            return np.asarray(read(frame, slice(start, stop)), np.float32)

        self._planes = lru_cache(1)(planes)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[frame] for frame in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[()], dtype)

    def __getitem__(self, key: Any) -> np.ndarray:
        frames, *components, z, y, x = self._per_axis(np.index_exp[key])
        chosen = np.arange(self.shape[-3])[z]
        start, stop = (int(chosen.min()), int(chosen.max()) + 1) if chosen.size else (0, 1)
        z = slice(None, None, z.step) if isinstance(z, slice) and chosen.size else chosen - start
        numbers = np.arange(len(self))[frames]
        values = np.empty(0, np.float32)
        for place, frame in np.ndenumerate(numbers):
            part = self._planes(int(frame), start, stop)
            # One axis at a time, as in HDF5: NumPy would pair lists up and move their axes.
            for axis, index in enumerate((*components, z, y, x), 1 - self.ndim):
                part = part[(..., index, *[slice(None)] * (-1 - axis))]
            if not any(place):
                values = np.empty((*numbers.shape, *part.shape), np.float32)
            values[place] = part
        return values[()]

    def _per_axis(self, key: tuple) -> tuple:
        gap = next((axis for axis, index in enumerate(key) if index is ...), len(key))
        before, after = key[:gap], key[gap + 1 :]
        if (missing := self.ndim - len(before) - len(after)) < 0:
            raise IndexError(f"too many indices for {self.ndim} axes")
        return (*before, *[slice(None)] * missing, *after)


def mean_of(read: Reader, frame_count: int) -> Reader:
    """Return a reader of the mean over the frames, which holds one of them at a time."""

    def mean(_: int, planes: slice) -> np.ndarray:
        total = np.array(read(0, planes), np.float32)
        for frame in range(1, frame_count):
            total += read(frame, planes)
        return total / np.float32(frame_count)

    return mean
