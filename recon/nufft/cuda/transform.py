"""Runs the CUDA kernels and cuFFT.

Samples are sorted by cell, and each thread sums the samples that reach its own cells for up to
eight coils. So the grid is written once, coalesced, with no zeroing and no atomics. The crowded
centre of k-space would keep a few threads busy long after the rest, so its samples are gathered
apart, on a small grid, by many threads for each cell. Cropping, deapodisation and the coil maps are
fused into one pass after the FFT.
"""

import math
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import cupy
import numpy as np
from cupyx.scipy import fft

from recon.nufft.cuda import kernels
from recon.nufft.cuda.layout import CENTRE_PARTS, Layout, SortedSamples
from recon.nufft.grid import GridAxis
from recon.plumbing.arrays import Array
from recon.plumbing.gpu import free_gpu_bytes

BLOCK_THREADS = 128
MAX_BLOCKS = 1 << 20


class CudaTransform:
    """The tables for one matrix size. CuPy's memory pool keeps the work space between calls."""

    def __init__(self, axes: tuple[GridAxis, ...]) -> None:
        self._axes, self._layout = axes, Layout(axes)
        self._frequencies = _table([axis.frequencies.astype(np.uint32) for axis in axes])
        self._scales = _table([axis.deapodisation for axis in axes])
        self._map_positions: dict[tuple[int, ...], Array] = {}

    @property
    def group_sizes(self) -> list[int]:
        """As many coils at once as the card has room for just now."""
        free = free_gpu_bytes()
        return [n for n in (8, 4, 2) if self._layout.work_bytes(n) <= free] + [1]

    def release(self) -> None:
        """Nothing is held here: the pool gives its blocks to whatever needs them next."""

    def plan(self, k: Array) -> SortedSamples:
        return self._layout.sort(k)

    def adjoint(
        self,
        ordered: SortedSamples,
        samples: Array,
        weights: Array,
        targets: Iterable[tuple[Array, Array]],
    ) -> None:
        """Grid a group of coils; for each (maps, image) in `targets`, add their combination."""
        if not samples.size:
            return
        grid = self._gather(ordered, samples, weights)
        _transform_each(grid, fft.ifftn, norm="forward")
        for maps, image in targets:
            _launch(kernels.combine_coils, image.size, grid, *self._map_tables(maps), image)

    def forward(self, ordered: SortedSamples, image: Array, maps: Array, samples: Array) -> None:
        """Fill `samples` (coil, sample) for a group of coils."""
        if not samples.size:
            return
        grid = cupy.zeros((len(maps), *self._layout.periods), np.complex64)
        _launch(kernels.expand_coils, image.size, grid, *self._map_tables(maps), image)
        _transform_each(grid, fft.fftn, norm="backward")
        order, positions, _ = ordered
        _launch(kernels.interpolate_samples, len(order), order, positions, grid, samples)

    def _gather(self, ordered: SortedSamples, samples: Array, weights: Array) -> Array:
        layout, values = self._layout, samples.take(ordered.order, axis=1)
        values *= weights.take(ordered.order)

        def gather(starts: Array, corner: tuple, parts: int, shape: tuple[int, ...]) -> Array:
            cells = cupy.empty((parts, len(values), *shape), np.complex64)
            threads = parts * math.ceil(shape[0] / kernels.RUN) * shape[1] * shape[2]
            _launch(kernels.gather_cells, threads, starts, ordered.positions, values, corner, cells)
            return cells

        grid = gather(ordered.starts, (0, 0, 0), 1, layout.periods)[0]
        central = ordered.starts[math.prod(layout.periods) :]
        centre = gather(central, layout.centre_corner, CENTRE_PARTS, layout.centre_shape)
        grid[:, *layout.centre_box] += centre.sum(axis=0)
        return grid

    def _map_tables(self, maps: Array) -> tuple[Array, ...]:
        if (shape := maps.shape[1:]) not in self._map_positions:
            sizes = zip(self._axes, shape, strict=True)
            self._map_positions[shape] = _table([axis.map_positions(size) for axis, size in sizes])
        return maps, self._frequencies, self._scales, self._map_positions[shape]


def _transform_each(grid: Array, transform: Callable[..., Array], norm: str) -> None:
    """FFT in place with no scale. Coil by coil, cuFFT keeps one plan and one grid's work area."""
    for coil in grid:
        if (result := transform(coil, norm=norm, overwrite_x=True)) is not coil:
            coil[...] = result


def _table(rows: list[np.ndarray]) -> Array:
    length = max(map(len, rows))
    return cupy.asarray(np.stack([np.resize(row, length) for row in rows]))


def _launch(kernel: Any, items: int, *arguments: Any) -> None:
    viewed = [
        one.view(np.uint64) if not isinstance(one, tuple) and one.dtype == np.complex64 else one
        for one in arguments
    ]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*under-utilization")
        kernel[min(items // BLOCK_THREADS + 1, MAX_BLOCKS), BLOCK_THREADS](*viewed)
