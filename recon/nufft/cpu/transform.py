"""Runs the CPU kernels over threads.

Up to eight coils are transformed at once, side by side in the lanes of a SIMD pack. With fewer,
the spare lanes hold further z planes, so no lane idles. The oversampled grid never exists whole:

    samples <-> slabs (spreading, FFTs along y and x) <-> hybrid <-> columns (FFT along z) <-> image

Every output element is summed by one thread in a fixed order, so there are no atomics, and the
result is the same to the bit for any number of threads.
"""

import math
import queue
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from recon.nufft.cpu.columns import transform_columns
from recon.nufft.cpu.fft import to_cells, to_voxels
from recon.nufft.cpu.maps import Maps
from recon.nufft.cpu.pack import LANES, empty_packs
from recon.nufft.cpu.samples import (
    BAND,
    MARGIN,
    SortedSamples,
    pack_samples,
    sort_samples,
    unpack_samples,
)
from recon.nufft.cpu.slabs import plane_pitch, samples_to_slab, scratch_shapes, slab_to_samples
from recon.nufft.grid import GridAxis
from recon.plumbing.threads import in_threads, split

HYBRID_BYTES = 3e9
"""Larger matrices transform fewer coils at once, to keep the work space below this."""


class CpuTransform:
    """The tables and work space for one matrix size."""

    def __init__(self, axes: tuple[GridAxis, ...]) -> None:
        self._axes = z, y, x = axes
        self._tiles = math.ceil(x.voxels / LANES)
        # An odd row length keeps a column out of any one cache set, and has the FFT's spare place.
        self._pitch = self._tiles * LANES + 1
        self._buffers: dict[str, np.ndarray] = {}
        self._spare: dict[Any, queue.SimpleQueue[Any]] = {}
        coil_bytes = 8 * z.cells * y.voxels * self._pitch
        self.group_sizes = [n for n in (8, 4, 2) if n * coil_bytes <= HYBRID_BYTES] + [1]

    def release(self) -> None:
        self._buffers.clear()
        self._spare.clear()

    def plan(self, k: np.ndarray) -> SortedSamples:
        return sort_samples(k, self._axes)

    def adjoint(
        self,
        ordered: SortedSamples,
        samples: Sequence[np.ndarray],
        weights: np.ndarray,
        targets: Iterable[tuple[np.ndarray, np.ndarray]],
    ) -> None:
        """Grid a group of coils; for each (maps, image) in `targets`, add their combination."""
        hybrid, along_z = self._to_hybrid(ordered, samples, weights)
        for maps, image in targets:
            self._over_columns(True, hybrid, along_z, maps, image)

    def coil_images(
        self,
        ordered: SortedSamples,
        samples: Sequence[np.ndarray],
        weights: np.ndarray,
        images: np.ndarray,
    ) -> None:
        """Grid a group of coils into (coil, z, y, x) `images`."""
        hybrid, along_z = self._to_hybrid(ordered, samples, weights)
        coils, depth, height, width = images.shape
        self._over_columns(True, hybrid, along_z, images[:, :1, :1, :1].copy(), images[0, :0])
        scale_z, scale_y, scale_x = (axis.deapodisation for axis in self._axes)

        def unpack(y: int) -> None:
            packs = hybrid[y, :, :width].reshape(-1, width, coils, LANES // coils)
            planes = packs.transpose(2, 0, 3, 1).reshape(coils, -1, width)[:, :depth]
            np.multiply(planes, np.outer(scale_z * scale_y[y], scale_x), out=images[:, :, y])

        in_threads(unpack, range(height))

    def _to_hybrid(
        self, ordered: SortedSamples, samples: Sequence[np.ndarray], weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the hybrid, and the route of the FFT that it still needs."""
        coils, (z, y, x) = len(samples), self._axes
        packs, hybrid = self._work_space(ordered, coils)
        lanes = np.repeat([coil.ctypes.data for coil in samples], LANES // coils)
        arrays = lanes, weights.ctypes.data, ordered.rank, packs
        in_threads(lambda part: pack_samples(part.start, part.stop, *arrays), split(len(packs)))
        # Each FFT fetches for the next: a column of the plane, a row of it, or a part of a tile.
        column, row = plane_pitch(x) * np.arange(y.voxels), np.arange(x.cells)
        routes = to_voxels(y, column, BAND, plane_pitch(x)), to_voxels(x, row, streams=True)
        self._over_slabs(samples_to_slab, coils, ordered, routes, split(hybrid.shape[1], 4))
        cells = np.arange(z.period)
        return hybrid, to_voxels(z, cells // LANES * self._pitch + cells % LANES)

    def forward(
        self, ordered: SortedSamples, image: np.ndarray, maps: np.ndarray, samples: np.ndarray
    ) -> None:
        """Fill `samples` (coil, sample) for a group of coils."""
        coils, (z, y, x) = len(maps), self._axes
        packs, hybrid = self._work_space(ordered, coils)
        self._over_columns(False, hybrid, to_cells(z, np.arange(1)), maps, image)
        parts = split(len(packs))
        in_threads(lambda part: packs[part].fill(0), parts)
        column, row = plane_pitch(x) * np.arange(y.voxels), np.arange(x.voxels)
        routes = to_cells(y, column, BAND, plane_pitch(x)), to_cells(x, row)
        # Neighbouring runs of slabs add to the same samples, so they take turns.
        runs = split(hybrid.shape[1], math.ceil(MARGIN * coils / LANES))
        self._over_slabs(slab_to_samples, coils, ordered, routes, runs[0::2])
        self._over_slabs(slab_to_samples, coils, ordered, routes, runs[1::2])

        def unpack(part: slice) -> None:
            unpack_samples(part.start, part.stop, packs, ordered.rank, empty_packs(), samples)

        in_threads(unpack, parts)

    def _work_space(self, ordered: SortedSamples, coils: int) -> tuple[np.ndarray, np.ndarray]:
        """The sorted samples, and the hybrid (y, slab, x) that is an image in y and x only."""
        z, y, _ = self._axes
        slabs = math.ceil(z.cells * coils / LANES)
        packs = self._buffer("packs", len(ordered.rank))
        return packs, self._buffer("hybrid", y.voxels, slabs, self._pitch)

    def _buffer(self, name: str, *shape: int) -> np.ndarray:
        """Reuse memory between calls: touching fresh pages takes as long as the transform."""
        count = math.prod(shape)
        if name not in self._buffers or len(self._buffers[name]) < count:
            self._buffers[name] = empty_packs(count)
        return self._buffers[name][:count].reshape(*shape, LANES)

    @contextmanager
    def _scratch(self, *shapes: tuple[int, ...]) -> Iterator[list[np.ndarray]]:
        """Lend a thread arrays of packs, which are reused likewise."""
        spare = self._spare.setdefault(shapes, queue.SimpleQueue())
        try:
            arrays = spare.get_nowait()
        except queue.Empty:
            arrays = [empty_packs(*shape) for shape in shapes]
        yield arrays
        spare.put(arrays)

    def _over_slabs(
        self,
        kernel: Callable[..., Any],
        coils: int,
        ordered: SortedSamples,
        routes: tuple[np.ndarray, np.ndarray],
        runs: list[slice],
    ) -> None:
        packs, hybrid = self._work_space(ordered, coils)
        shapes = scratch_shapes(*self._axes[1:])

        def run(slabs: slice) -> None:
            tables = ordered.starts, ordered.offsets, packs, routes[0], routes[1].copy()
            with self._scratch(*shapes) as scratch:
                for slab in range(slabs.start, slabs.stop):
                    kernel(slab, LANES // coils, *tables, *scratch, hybrid)

        # The slabs through the centre of k-space take longest, so they start first.
        in_threads(run, sorted(runs, key=lambda slabs: abs(2 * slabs.start - hybrid.shape[1])))

    def _over_columns(
        self,
        is_adjoint: bool,
        hybrid: np.ndarray,
        along_z: np.ndarray,
        maps: np.ndarray,
        image: np.ndarray,
    ) -> None:
        tables, z = Maps.of(maps, self._axes), self._axes[0]
        shapes = (  # see `transform_columns`
            (2, len(maps), max(z.cells, maps.shape[1]) + LANES | 1),
            (tables.width + 1, len(tables.lanes)),
            (z.voxels, self._tiles + 1 | 1),
            (z.period,),
        )

        def run(rows: slice) -> None:
            with self._scratch(*shapes) as scratch:
                scratch[0][:, :, z.cells :] = 0  # the last slab's spare planes must be finite
                for y in range(rows.start, rows.stop):
                    transform_columns(is_adjoint, y, hybrid, along_z, tables, *scratch, image)

        in_threads(run, split(len(hybrid), 4))
