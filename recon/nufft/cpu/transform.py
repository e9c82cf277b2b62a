"""Runs the CPU kernels over threads.

Up to eight coils are transformed at once, side by side in the lanes of a SIMD pack. With fewer,
the spare lanes hold further z planes, so no lane idles. The oversampled grid never exists whole:

    samples <-> slabs (spreading, FFTs along y and x) <-> hybrid <-> columns (FFT along z) <-> image

Every output element is summed by one thread in a fixed order, so there are no atomics, and the
result is the same to the bit for any number of threads.
"""

import math
import queue
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from recon.nufft.cpu.columns import (
    ColumnScratch,
    Deapodisation,
    Maps,
    columns_to_image,
    image_to_columns,
)
from recon.nufft.cpu.fft import plan_fft
from recon.nufft.cpu.pack import LANES, empty_packs
from recon.nufft.cpu.samples import (
    BLOCK,
    SortedSamples,
    pack_samples,
    sort_samples,
    unpack_samples,
)
from recon.nufft.cpu.slabs import SlabScratch, samples_to_slab, slab_to_samples
from recon.nufft.grid import WIDTH, GridAxis
from recon.plumbing.threads import in_threads, split

HYBRID_BYTES = 3e9
"""Larger matrices transform fewer coils at once, to keep the work space below this."""


class CpuTransform:
    """The tables and work space for one matrix size."""

    def __init__(self, axes: tuple[GridAxis, ...]) -> None:
        self._axes = z, y, x = axes
        self._along_z, self._along_y, self._along_x = (plan_fft(axis) for axis in axes)
        self._padded_x = math.ceil(x.voxels / LANES) * LANES
        scale_x = np.resize(x.deapodisation, self._padded_x)
        self._scale = Deapodisation(z.deapodisation, y.deapodisation, scale_x)
        self._buffers: dict[str, np.ndarray] = {}
        self._slab_scratch: queue.SimpleQueue[SlabScratch] = queue.SimpleQueue()
        coil_bytes = 8 * z.cells * y.voxels * self._padded_x
        self.group_sizes = [n for n in (8, 4, 2) if n * coil_bytes <= HYBRID_BYTES] + [1]

    def release(self) -> None:
        self._buffers.clear()

    def plan(self, k: np.ndarray) -> SortedSamples:
        return sort_samples(k, self._axes)

    def adjoint(
        self,
        ordered: SortedSamples,
        samples: np.ndarray,
        weights: np.ndarray,
        targets: Iterable[tuple[np.ndarray, np.ndarray]],
    ) -> None:
        """Grid a group of coils; for each (maps, image) in `targets`, add their combination."""
        packs, hybrid = self._work_space(ordered, len(samples))

        def pack(part: slice) -> None:
            block = empty_packs(BLOCK)
            pack_samples(samples, weights, ordered.rank, part.start, part.stop, block, packs)

        in_threads(pack, split(len(packs)))
        self._over_slabs(samples_to_slab, len(samples), ordered, split(hybrid.shape[1], 4))
        for maps, image in targets:
            self._over_columns(columns_to_image, hybrid, maps, image)

    def forward(
        self, ordered: SortedSamples, image: np.ndarray, maps: np.ndarray, samples: np.ndarray
    ) -> None:
        """Fill `samples` (coil, sample) for a group of coils."""
        packs, hybrid = self._work_space(ordered, len(maps))
        self._over_columns(image_to_columns, hybrid, maps, image)
        parts = split(len(packs))
        in_threads(lambda part: packs[part].fill(0), parts)
        # Neighbouring runs of slabs add to the same samples, so they take turns.
        runs = split(hybrid.shape[1], math.ceil((WIDTH - 1) * len(maps) / LANES))
        self._over_slabs(slab_to_samples, len(maps), ordered, runs[0::2])
        self._over_slabs(slab_to_samples, len(maps), ordered, runs[1::2])
        in_threads(
            lambda at: unpack_samples(packs, ordered.rank, at.start, at.stop, samples), parts
        )

    def _work_space(self, ordered: SortedSamples, coils: int) -> tuple[np.ndarray, np.ndarray]:
        """The sorted samples, and the hybrid (y, slab, x) that is an image in y and x only."""
        z, y, _ = self._axes
        slabs = math.ceil(z.cells * coils / LANES)
        packs = self._buffer("packs", len(ordered.rank))
        return packs, self._buffer("hybrid", y.voxels, slabs, self._padded_x)

    def _buffer(self, name: str, *shape: int) -> np.ndarray:
        """Reuse memory between calls: touching fresh pages takes as long as the transform."""
        count = math.prod(shape)
        if name not in self._buffers or len(self._buffers[name]) < count:
            self._buffers[name] = empty_packs(count)
        return self._buffers[name][:count].reshape(*shape, LANES)

    def _over_slabs(
        self, kernel: Callable[..., Any], coils: int, ordered: SortedSamples, runs: list[slice]
    ) -> None:
        packs, hybrid = self._work_space(ordered, coils)
        tables = ordered, packs, self._along_y, self._along_x
        _, y, x = self._axes

        def run(slabs: slice) -> None:
            try:
                scratch = self._slab_scratch.get_nowait()
            except queue.Empty:
                # An odd row length keeps a column of the plane out of any one cache set.
                plane = empty_packs(y.voxels, x.cells | 1)
                scratch = SlabScratch(empty_packs(WIDTH, y.cells), plane, empty_packs(y.cells))
            for slab in range(slabs.start, slabs.stop):
                kernel(slab, LANES // coils, *tables, scratch, hybrid)
            self._slab_scratch.put(scratch)

        # The slabs through the centre of k-space take longest, so they start first.
        in_threads(run, sorted(runs, key=lambda slabs: abs(2 * slabs.start - hybrid.shape[1])))

    def _over_columns(
        self, kernel: Callable[..., Any], hybrid: np.ndarray, maps: np.ndarray, image: np.ndarray
    ) -> None:
        coils, *sizes = maps.shape
        positions = (axis.map_positions(size) for axis, size in zip(self._axes, sizes, strict=True))
        tables = self._along_z, Maps(maps, *positions), self._scale
        planes = LANES // coils
        map_slabs = sizes[0] // planes + 1

        def run(rows: slice) -> None:
            scratch = ColumnScratch(
                lines=empty_packs(coils, hybrid.shape[1] * planes | 1),
                map_row=empty_packs(sizes[2], map_slabs),
                map_lines=empty_packs(coils, map_slabs * planes),
                spare=empty_packs(LANES),
            )
            for y in range(rows.start, rows.stop):
                kernel(y, hybrid, *tables, scratch, image)

        in_threads(run, split(len(hybrid), 4))
