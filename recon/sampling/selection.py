"""From a scan's samples to one coil-combined image per encode, a few coils at a time."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recon.nufft import Nufft
from recon.plumbing.arrays import Array, namespace
from recon.plumbing.console import progress
from recon.plumbing.threads import in_threads
from recon.scan import RawScan, Spokes

EDGE_TOLERANCE = 0.1
"""Cycles per FOV by which a sample may overshoot the matrix before it is left out."""


@dataclass(frozen=True, eq=False)
class Selection:
    """The spokes of one encode that make an image.

    Attributes:
        spokes: (spoke,) their indices in the scan.
        k: (spoke, sample, 3) on the working device.
        weights: (spoke, sample) density weights in (cycles per FOV)³, on the working device.
        work_space: a transform of the image's shape, whose memory all selections share.
    """

    spokes: np.ndarray
    k: Array
    weights: Array
    work_space: Nufft

    @cached_property
    def nufft(self) -> Nufft:
        return self.work_space.with_trajectory(self.k)


def select(spokes: Spokes, indices: np.ndarray, weights: np.ndarray, like: Nufft) -> Selection:
    """Take some spokes to `like`'s device, giving no weight to samples beyond its matrix."""
    k, weights = like.xp.asarray(take(spokes.k, indices, axis=0)), like.xp.asarray(weights)
    for axis, size in enumerate(like.shape[::-1]):
        if (beyond := abs(k[..., axis]) > size / 2 + EDGE_TOLERANCE).any():
            weights = weights * ~beyond
    return Selection(indices, k, weights, like)


def grid(scan: RawScan, selections: Sequence[Selection], combination: Array) -> Array:
    """Grid every encode and combine its coils; gives (encode, z, y, x) complex64."""
    like = selections[0].work_space
    images = like.xp.zeros((len(selections), *like.shape), np.complex64)
    groups = list(like.coil_groups(scan.coil_count))
    requests = [(encode, coils) for encode in range(len(selections)) for coils in groups]
    reader = stream_samples(scan, requests, each=True)
    for encode, coils in progress(requests, "gridding"):
        selection = selections[encode]
        samples = _spokes_of(next(reader), selection.spokes)
        selection.nufft.adjoint(samples, combination[coils], selection.weights, images[encode])
        del samples
    return images


def stream_samples(
    scan: RawScan, requests: Sequence[tuple[int, slice]], each: bool = False
) -> Iterator[Array]:
    """Read each (encode, coils) in turn, fetching the next while the caller works.

    With `each`, they come as from `RawScan.read_each`.
    """
    read: Callable[..., Array] = scan.read_each if each else scan.read
    with ThreadPoolExecutor(1) as reader:
        pending = [reader.submit(read, *requests[0])]
        for request in requests[1:]:
            pending.append(reader.submit(read, *request))
            yield pending.pop(0).result()
        yield pending.pop().result()


def _spokes_of(samples: Array, spokes: np.ndarray) -> Array:
    if namespace(samples) is not np:
        return take(samples, spokes, axis=1)
    return in_threads(lambda coil: take(coil, spokes, axis=0), samples)


def take(values: Array, indices: np.ndarray, axis: int) -> Array:
    """Like `values.take`, but with no copy if that would take all."""
    if len(indices) == values.shape[axis] and (np.diff(indices) == 1).all():
        return values
    return values.take(namespace(values).asarray(indices), axis)
