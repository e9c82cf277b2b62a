"""Gridding every cardiac frame on the coarse grid."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from recon.imaging import Imaging
from recon.methods.coarse import CoarseGrid
from recon.nufft import Nufft
from recon.plumbing.arrays import Array, sum_of_products, to_host
from recon.plumbing.console import progress
from recon.plumbing.threads import in_threads
from recon.sampling.gating import Gating
from recon.sampling.selection import stream_samples
from recon.scan import trajectory_groups

LEAST_RESPONSE = 0.01
"""Samples that the blur weakens further are left out."""

PULSE_COILS = 8
"""So many, spread over the array, are enough for the common pulse."""


@dataclass(frozen=True, eq=False)
class _Samples:
    """Some samples of one encode.

    Attributes:
        indices: (sample,) flat, into the encode's (spoke, sample) samples.
        weights: (sample,) their frame's density weights, times the coarse grid's blur.
        nufft: their transform on the coarse grid.
    """

    indices: Array
    weights: Array
    nufft: Nufft

    def of(self, coils: Iterable[Array]) -> Array:
        """(coil, sample) from all the samples of each coil."""
        return self.nufft.xp.stack(in_threads(lambda coil: coil.ravel()[self.indices], coils))


@dataclass(frozen=True, eq=False)
class _Plan:
    """One encode's samples.

    Attributes:
        frames: each frame's, with those inside the coarse grid's band first.
        in_band: the latter of all frames in turn.
        parts: each frame's place in `in_band`.
    """

    frames: list[_Samples]
    in_band: _Samples
    parts: list[slice]


def coarse_changes(imaging: Imaging, grid: CoarseGrid, flow: np.ndarray) -> np.ndarray:
    """Return (encode, frame, z, y, x) complex64: each frame less the mean of all, on `grid`.

    Args:
        imaging: the scan.
        grid: see `CoarseGrid`.
        flow: from `flow_images`. It is taken from the samples, pulsing as the vessels do on
            the whole, and that pulse is put back into the frames. So it makes no streaks.
    """
    assert imaging.gating
    coils, xp = imaging.coils, imaging.selections[0].work_space.xp
    like = Nufft(xp.zeros((0, 3)), grid.shape)
    plans, flow = _plans(imaging.gating, grid, like), xp.asarray(flow / math.prod(grid.shape))
    pulse = _common_pulse(imaging, plans, flow).tolist()
    changes = xp.zeros((len(plans), len(pulse), *grid.shape), np.complex64)
    # `flow` holds the streaks of these very spokes, so they see more of it than there is.
    flow_as_seen = xp.zeros_like(flow)
    requests = list(itertools.product(range(len(plans)), like.coil_groups(coils.scan.coil_count)))
    reader = stream_samples(coils.scan, requests, each=True)
    for encode, group in progress(requests, "frames"):
        plan, band, maps = plans[encode], plans[encode].in_band, coils.combination[group]
        samples = [coil.ravel() for coil in next(reader)]
        known = band.nufft.forward(flow[encode], coils.sensitivities[group])
        band.nufft.adjoint(known, maps, band.weights / len(pulse), flow_as_seen[encode])
        for number, (frame, part) in enumerate(zip(plan.frames, plan.parts, strict=True)):
            left = frame.of(samples)
            left[:, : part.stop - part.start] -= (1 + pulse[number]) * known[:, part]
            frame.nufft.adjoint(left, maps, frame.weights, changes[encode, number])
        del samples, known
    for cine, seen in zip(changes, flow_as_seen, strict=True):
        mean = cine.mean(axis=0)
        for image, level in zip(cine, pulse, strict=True):
            image += level * seen - mean
    return to_host(changes)


def _common_pulse(imaging: Imaging, plans: list[_Plan], flow: Array) -> np.ndarray:
    """(frame,) by what share `flow` is stronger than on average. It need not be exact.

    Static tissue drops out of the sum over the encodes, since that of `flow` is zero.
    """
    scan, sums = imaging.coils.scan, np.zeros((2, len(plans[0].parts)))
    chosen = range(0, scan.coil_count, math.ceil(scan.coil_count / PULSE_COILS))
    for encode in imaging.calibration_encodes:
        band, starts = plans[encode].in_band, [part.start for part in plans[encode].parts]
        known = band.nufft.forward(flow[encode], imaging.coils.combination[:: chosen.step])
        samples = band.of(scan.read_each(encode, slice(coil, coil + 1))[0] for coil in chosen)
        for side, values in enumerate((samples, known)):
            products = sum_of_products(known.conj(), values, 0).real * band.weights
            sums[side] += np.add.reduceat(to_host(products), starts)
    if not (sums > 0).all():
        return np.zeros(sums.shape[1])
    levels = sums[0] / sums[1]
    return levels / levels.mean() - 1


def _plans(gating: Gating, grid: CoarseGrid, like: Nufft) -> list[_Plan]:
    """By encode. Those with the same spokes in each frame share one."""
    made: dict[tuple[int, bytes, bytes], _Plan] = {}
    plans = []
    for encode, group in enumerate(trajectory_groups(gating.spokes)):
        key = group, gating.accepted[encode].tobytes(), gating.bins[encode].tobytes()
        if key not in made:
            made[key] = _plan(gating, encode, grid, like)
        plans.append(made[key])
    return plans


def _plan(gating: Gating, encode: int, grid: CoarseGrid, like: Nufft) -> _Plan:
    def take(frame: int) -> tuple[int, list[np.ndarray]]:
        spokes, weights = gating.frame(encode, frame)
        k = gating.spokes[encode].k[spokes]
        response = grid.response(k)
        reach = (np.abs(k) / np.array(grid.fine_shape[::-1], np.float32)).max(axis=-1)
        inside = np.nonzero(reach < 0.25)
        outside = np.nonzero((reach >= 0.25) & (reach <= 0.5) & (response > LEAST_RESPONSE))
        rows, columns = used = tuple(np.hstack([inside, outside]))
        flat = spokes[rows] * k.shape[1] + columns
        return len(inside[0]), [flat, (weights * response)[used], grid.own_k(k[used])]

    def samples(arrays: Iterable[np.ndarray]) -> _Samples:
        indices, weights, k = map(like.xp.asarray, arrays)
        return _Samples(indices, weights, like.with_trajectory(k))

    counts, frames = zip(*in_threads(take, range(gating.frames)), strict=True)
    inner = ([array[:n] for array in arrays] for n, arrays in zip(counts, frames, strict=True))
    in_band = samples(map(np.concatenate, zip(*inner, strict=True)))
    parts = itertools.starmap(slice, itertools.pairwise(np.cumsum([0, *counts]).tolist()))
    return _Plan(list(map(samples, frames)), in_band, list(parts))
