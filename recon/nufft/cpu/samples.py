"""Sorts k-space samples into the order in which the grid is built."""

from typing import Any, NamedTuple

import numpy as np

from recon.nufft.cpu.pack import (
    LANES,
    Pack,
    compiled,
    evens,
    load,
    load_float,
    load_lanes,
    odds,
    prefetch,
    store,
    stream,
)
from recon.nufft.cpu.tracing import inlined
from recon.nufft.grid import WIDTH, GridAxis
from recon.plumbing.threads import in_threads, split

PATCH = 16
"""Cells along y and x of a patch of the grid. With its margin it fits in the L1 cache."""

MARGIN = WIDTH - 1

BAND = PATCH + MARGIN + 1
"""Packs from one y to the next in a band: `PATCH` x cells, their margin, and one to make it odd."""


class SortedSamples(NamedTuple):
    """A trajectory sorted by patch, and then by the first z cell that each sample reaches.

    Attributes:
        rank: (sample,) each sample's place in the sorted order.
        starts: (x patch, y patch + 1, z cell + 1) the place of the first sample in each bin.
        offsets: (place, 4) float32: the fractions of the x and y positions, the z position, and
            the first cell's index in its band. A few spare places follow.
    """

    rank: np.ndarray
    starts: np.ndarray
    offsets: np.ndarray


def sort_samples(k: np.ndarray, axes: tuple[GridAxis, ...]) -> SortedSamples:
    """Counting-sort `k`, (sample, 3) in cycles per FOV, for the grid with (z, y, x) `axes`."""
    z, y, x = axes
    bins = -(-x.cells // PATCH), -(-y.cells // PATCH) + 1, z.cells + 1
    rank, unsorted = np.empty(len(k), np.int32), np.empty((len(k), 4), np.float32)

    def locate(part: slice) -> None:
        at_x, at_y, at_z = (
            axis.position(np.ascontiguousarray(k[part, n])) for n, axis in enumerate(axes[::-1])
        )
        cell_x, cell_y, cell_z = (at.astype(np.int32) for at in (at_x, at_y, at_z))
        patch_x = cell_x // PATCH
        rank[part] = (patch_x * bins[1] + cell_y // PATCH) * bins[2] + cell_z
        corner = cell_y * BAND + cell_x - patch_x * PATCH
        columns = at_x - np.floor(at_x), at_y - np.floor(at_y), at_z, corner
        np.stack(columns, axis=1, out=unsorted[part], casting="unsafe")

    in_threads(locate, split(len(k), 1 << 15))
    starts, offsets = np.zeros(bins, np.int32), np.zeros((len(k) + LANES, 4), np.float32)
    _sort(rank, starts.reshape(-1), unsorted.view(complex)[:, 0], offsets.view(complex)[:, 0])
    return SortedSamples(rank, starts, offsets)


@compiled
def _sort(rank: np.ndarray, starts: np.ndarray, unsorted: np.ndarray, rows: np.ndarray) -> None:
    """Turn each sample's bin, in `rank`, into its place, and move its row there."""
    for sample in range(len(rank)):
        starts[rank[sample]] += 1
    for index in range(1, len(starts)):
        starts[index] += starts[index - 1]
    for sample in range(len(rank) - 1, -1, -1):
        starts[rank[sample]] -= 1
        rank[sample] = starts[rank[sample]]
    for sample in range(len(rank)):
        rows[rank[sample]] = unsorted[sample]


@compiled
def pack_samples(
    first: int, stop: int, lanes: np.ndarray, weights: int, rank: np.ndarray, packs: np.ndarray
) -> None:
    """Weight samples into sorted packs. `lanes` and `weights` are the arrays' addresses."""
    for sample in range(first, stop):
        stream(packs, rank[sample], load_lanes(lanes, sample) * load_float(weights, sample))


@compiled
def unpack_samples(
    first: int,
    stop: int,
    packs: np.ndarray,
    rank: np.ndarray,
    spare: np.ndarray,
    samples: np.ndarray,
) -> None:
    """Sum each coil's planes from the sorted packs into (coil, sample) `samples`."""
    for sample in range(first, stop):
        prefetch(packs, rank[min(sample + 48, stop - 1)])
        value, sums = load(packs, rank[sample]), LANES
        while sums > len(samples):
            value, sums = _sum_neighbours(value), sums // 2
        store(spare, 0, value)
        for coil in range(len(samples)):
            samples[coil, sample] = spare[coil]


@inlined()
def _sum_neighbours(value: Any) -> Pack:
    return evens(value, value) + odds(value, value)
