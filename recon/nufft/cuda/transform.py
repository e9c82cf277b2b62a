"""Runs the CUDA kernels and cuFFT.

Samples are sorted by cell, and each thread sums the samples that reach its own cell for up to
eight coils. So the grid is written once, coalesced, with no zeroing and no atomics. The crowded
centre of k-space would keep a few threads busy long after the rest, so each of its cells gets a
whole warp. Cropping, deapodisation and the coil maps are fused into one pass after the FFT.
"""

import math
import warnings
from collections.abc import Iterable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from recon.nufft.cuda import kernels
from recon.nufft.grid import GridAxis
from recon.plumbing.arrays import Array

WARP = 32
CENTRE_SHARE = 16
"""The centre is a box of one in this many cells along each axis."""

BYTES_PER_GRID_BYTE = 3
"""Free memory needed for each byte of grid: cuFFT's work area and the samples come on top."""


class SortedSamples(NamedTuple):
    """A trajectory sorted by the first cell that each sample reaches: see `gather_cells`."""

    order: Array
    starts: Array
    first_cells: Array
    fractions: Array


class Card(NamedTuple):
    """What the transform needs of a GPU, so that the CUDA simulator can stand in for one."""

    xp: ModuleType
    fft: ModuleType
    free_bytes: int
    block_threads: int = 256
    max_blocks: int = 1 << 20

    @classmethod
    def current(cls) -> "Card":
        import cupy
        import cupyx.scipy.fft

        unclaimed, _ = cupy.cuda.runtime.memGetInfo()
        return cls(cupy, cupyx.scipy.fft, unclaimed + cupy.get_default_memory_pool().free_bytes())


class CudaTransform:
    """The tables for one matrix size. CuPy's memory pool keeps the work space between calls."""

    def __init__(self, axes: tuple[GridAxis, ...], card: Card) -> None:
        self._axes, self._card = axes, card
        self._periods = tuple(axis.period for axis in axes)
        self._frequencies = self._table([axis.frequencies.astype(np.int32) for axis in axes])
        self._scales = self._table([axis.deapodisation for axis in axes])
        coil_bytes = 8 * BYTES_PER_GRID_BYTE * math.prod(self._periods)
        self.group_sizes = [n for n in (8, 4, 2) if n * coil_bytes <= card.free_bytes] + [1]

    def release(self) -> None:
        """Nothing is held here: the pool gives its blocks to whatever needs them next."""

    def plan(self, k: Array) -> SortedSamples:
        xp = self._card.xp
        positions = xp.stack([axis.position(k[:, 2 - i]) for i, axis in enumerate(self._axes)], 1)
        whole = xp.floor(positions)
        cells = whole.astype(np.int32) % xp.asarray(self._periods, np.int32)
        keys = (cells[:, 0] * self._periods[1] + cells[:, 1]) * self._periods[2] + cells[:, 2]
        order = xp.argsort(keys)
        starts = xp.searchsorted(
            keys[order], xp.arange(math.prod(self._periods) + 1, dtype=np.int32)
        )
        fractions = (positions - whole)[order]
        return SortedSamples(order, starts.astype(np.int32), cells[order], fractions)

    def adjoint(
        self,
        ordered: SortedSamples,
        samples: Array,
        weights: Array,
        targets: Iterable[tuple[Array, Array]],
    ) -> None:
        """Grid a group of coils; for each (maps, image) in `targets`, add their combination."""
        grid = self._gather(ordered, samples, weights)
        grid = self._card.fft.ifftn(grid, axes=(1, 2, 3), norm="forward", overwrite_x=True)
        for maps, image in targets:
            self._launch(kernels.combine_coils, image.size, grid, *self._map_tables(maps), image)

    def forward(self, ordered: SortedSamples, image: Array, maps: Array, samples: Array) -> None:
        """Fill `samples` (coil, sample) for a group of coils."""
        grid = self._card.xp.zeros((len(maps), *self._periods), np.complex64)
        self._launch(kernels.expand_coils, image.size, grid, *self._map_tables(maps), image)
        grid = self._card.fft.fftn(grid, axes=(1, 2, 3), overwrite_x=True)
        order, _, *positions = ordered
        self._launch(kernels.interpolate_samples, samples.size, order, *positions, grid, samples)

    def _gather(self, ordered: SortedSamples, samples: Array, weights: Array) -> Array:
        xp, periods = self._card.xp, self._periods
        values = xp.ascontiguousarray((samples * weights).T[ordered.order])
        inputs = ordered.starts, ordered.first_cells, ordered.fractions, values, periods
        sizes = tuple(period // CENTRE_SHARE + 1 for period in periods)
        low = tuple(axis.centre - size // 2 for axis, size in zip(self._axes, sizes, strict=True))
        high = tuple(start + size for start, size in zip(low, sizes, strict=True))
        grid = xp.empty((1, len(samples), *periods), np.complex64)
        centre = xp.empty((WARP, len(samples), *sizes), np.complex64)
        self._launch(
            kernels.gather_cells, math.prod(periods), *inputs, (0, 0, 0), (low, high), grid
        )
        self._launch(
            kernels.gather_cells, WARP * math.prod(sizes), *inputs, low, (low, low), centre
        )
        grid[(0, slice(None), *map(slice, low, high))] = centre.sum(axis=0)
        return grid[0]

    def _map_tables(self, maps: Array) -> tuple[Array, ...]:
        sizes = zip(self._axes, maps.shape[1:], strict=True)
        positions = self._table([axis.map_positions(size) for axis, size in sizes])
        return maps, self._frequencies, self._scales, positions

    def _table(self, rows: list[np.ndarray]) -> Array:
        length = max(map(len, rows))
        return self._card.xp.asarray(np.stack([np.resize(row, length) for row in rows]))

    def _launch(self, kernel: Any, items: int, *arguments: Any) -> None:
        threads = self._card.block_threads
        blocks = min(items // threads + 1, self._card.max_blocks)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*under-utilization")
            kernel[blocks, threads](*arguments)
