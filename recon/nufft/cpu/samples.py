"""Sorts k-space samples into the order in which the grid's rows are built."""

from typing import NamedTuple

import numpy as np

from recon.nufft.cpu.pack import LANES, compiled, load, prefetch, stream
from recon.nufft.grid import GridAxis
from recon.plumbing.threads import in_threads, split

BLOCK = 64
"""Samples turned into packs at a time."""


class SortedSamples(NamedTuple):
    """A trajectory sorted by the first z cell, then the first x cell, that each sample reaches.

    Attributes:
        rank: (sample,) each sample's place in the sorted order.
        starts: (z cell, x cell + 1) the place of the first sample in each bin.
        offsets: (place, 4) float32: the fractional x, y and z positions, and the first y cell.
    """

    rank: np.ndarray
    starts: np.ndarray
    offsets: np.ndarray


def sort_samples(k: np.ndarray, axes: tuple[GridAxis, ...]) -> SortedSamples:
    """Counting-sort `k`, (sample, 3) in cycles per FOV, for the grid with (z, y, x) `axes`."""
    positions = np.empty((3, len(k)), np.float32)

    def locate(part: slice) -> None:
        for index, axis in enumerate(axes):
            positions[index, part] = axis.position(np.ascontiguousarray(k[part, 2 - index]))

    in_threads(locate, split(len(k), 1 << 16))
    counts = np.zeros((axes[0].cells, axes[2].cells + 1), np.int32)
    rank = np.empty(len(k), np.int32)
    _count(positions, counts, rank)
    starts = np.cumsum(counts, dtype=np.int32).reshape(counts.shape) - counts
    ordered = SortedSamples(rank, starts, np.empty((len(k), 4), np.float32))
    in_threads(lambda part: _place(positions, part.start, part.stop, ordered), split(len(k)))
    return ordered


@compiled
def _count(positions: np.ndarray, counts: np.ndarray, rank: np.ndarray) -> None:
    for sample in range(len(rank)):
        z, x = int(positions[0, sample]), int(positions[2, sample])
        rank[sample] = counts[z, x]
        counts[z, x] += 1


@compiled
def _place(positions: np.ndarray, first: int, stop: int, ordered: SortedSamples) -> None:
    for sample in range(first, stop):
        z, y, x = positions[0, sample], positions[1, sample], positions[2, sample]
        place = ordered.rank[sample] + ordered.starts[int(z), int(x)]
        ordered.rank[sample] = place
        offsets = ordered.offsets[place]
        offsets[0], offsets[1], offsets[2], offsets[3] = x - int(x), y - int(y), z - int(z), int(y)


@compiled
def pack_samples(
    samples: np.ndarray,
    weights: np.ndarray,
    rank: np.ndarray,
    first: int,
    stop: int,
    block: np.ndarray,
    packs: np.ndarray,
) -> None:
    """Weight (coil, sample) `samples` into sorted packs, repeating each coil over its planes."""
    planes = LANES // len(samples)
    for start in range(first, stop, BLOCK):
        count = min(BLOCK, stop - start)
        for lane in range(LANES):
            values, scales = samples[lane // planes, start:], weights[start:]
            for index in range(count):
                value, scale = values[index], scales[index]
                block[index, lane] = complex(value.real * scale, value.imag * scale)
        for index in range(count):
            stream(packs, np.int64(rank[start + index]), load(block, index))


@compiled
def unpack_samples(
    packs: np.ndarray, rank: np.ndarray, first: int, stop: int, samples: np.ndarray
) -> None:
    """Sum each coil's planes from the sorted packs into (coil, sample) `samples`."""
    planes = LANES // len(samples)
    for start in range(first, stop, BLOCK):
        end = min(start + BLOCK, stop)
        for ahead in rank[end : end + BLOCK]:
            prefetch(packs, np.int64(ahead))
        for coil in range(len(samples)):
            values, places = samples[coil, start:end], rank[start:end]
            for index in range(end - start):
                values[index] = packs[places[index], coil * planes]
            for lane in range(coil * planes + 1, (coil + 1) * planes):
                for index in range(end - start):
                    values[index] += packs[places[index], lane]
