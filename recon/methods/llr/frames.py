"""Gridding every cardiac frame on the coarse grid."""

import itertools
import math
from collections.abc import Iterable, Iterator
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


@dataclass(frozen=True, eq=False)
class _Plan:
    """One encode's samples, ordered by frame.

    Attributes:
        samples: (sample,) flat indices into the encode's (spoke, sample) samples.
        weights: (sample,) their frame's density weights, times the coarse grid's blur.
        in_band: (sample,) scales the transform of a band-limited image, and is 0 beyond its band.
        whole: the transform for all of them.
        frames: each frame's samples and transform.
    """

    samples: Array
    weights: Array
    in_band: Array
    whole: Nufft
    frames: list[tuple[slice, Nufft]]

    def taken(self, coils: Iterable[Array]) -> Array:
        """(coil, sample) from each coil's (spoke, sample) samples."""
        return self.whole.xp.stack(in_threads(lambda c: c.reshape(-1).take(self.samples), coils))


def coarse_changes(imaging: Imaging, grid: CoarseGrid, flow: np.ndarray) -> np.ndarray:
    """Return (encode, frame, z, y, x) complex64: each frame less the mean of all, on `grid`.

    Args:
        imaging: the scan.
        grid: see `CoarseGrid`.
        flow: from `flow_images`. It is taken from the samples, pulsing as the vessels do on
            the whole, and is put back into the frames. So it makes no streaks.
    """
    assert imaging.gating
    coils, xp = imaging.coils, imaging.selections[0].work_space.xp
    plans = _plans(imaging.gating, grid, Nufft(xp.zeros((0, 3)), grid.shape))
    pulse = _common_pulse(imaging, plans, flow)
    changes = xp.zeros((len(plans), len(pulse), *grid.shape), np.complex64)
    gridded_flow = xp.zeros(flow.shape, np.complex64)
    for encode, group, samples in _samples(imaging, plans, range(len(plans)), "frames"):
        plan, maps = plans[encode], coils.combination[group]
        known = plan.whole.forward(xp.asarray(flow[encode]), coils.sensitivities[group])
        known *= plan.in_band
        # `flow` holds these very spokes' streaks, so they see more of it than there is.
        plan.whole.adjoint(known, maps, plan.weights / len(pulse), gridded_flow[encode])
        for (part, nufft), image, level in zip(plan.frames, changes[encode], pulse, strict=True):
            left = samples[:, part] - known[:, part] * float(1 + level)
            nufft.adjoint(left, maps, plan.weights[part], image)
        del samples, known
    for cine, image in zip(changes, gridded_flow, strict=True):
        mean = cine.mean(axis=0)
        for frame, level in zip(cine, pulse, strict=True):
            frame += float(level) * image - mean
    return to_host(changes)


def _common_pulse(imaging: Imaging, plans: list[_Plan], flow: np.ndarray) -> np.ndarray:
    """(frame,) by what share `flow` is stronger than on average. It need not be exact."""
    xp, sums = plans[0].whole.xp, np.zeros((2, len(plans[0].frames)))
    for encode, group, samples in _samples(imaging, plans, imaging.calibration_encodes, "pulse"):
        plan = plans[encode]
        known = plan.whole.forward(xp.asarray(flow[encode]), imaging.coils.combination[group])
        probe, weights = known.conj(), plan.weights * plan.in_band
        for side, values in enumerate((samples, known)):
            products = to_host(sum_of_products(probe, values, 0).real * weights)
            sums[side] += np.add.reduceat(products, [part.start for part, _ in plan.frames])
        del samples, known, probe
    if not (sums > 0).all():
        return np.zeros(sums.shape[1])
    levels = sums[0] / sums[1]
    return levels / levels.mean() - 1


def _samples(
    imaging: Imaging, plans: list[_Plan], encodes: Iterable[int], label: str
) -> Iterator[tuple[int, slice, Array]]:
    """Yield each encode and group of coils, with the (coil, sample) samples of its plan."""
    scan = imaging.coils.scan
    requests = list(itertools.product(encodes, plans[0].whole.coil_groups(scan.coil_count)))
    reader = stream_samples(scan, requests, each=True)
    for encode, group in progress(requests, label):
        yield encode, group, plans[encode].taken(next(reader))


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
    def take(frame: int) -> tuple[np.ndarray, ...]:
        spokes, weights = gating.frame(encode, frame)
        k = gating.spokes[encode].k[spokes]
        response = grid.response(k)
        reach = (np.abs(k) / np.array(grid.fine_shape[::-1], np.float32)).max(axis=-1)
        rows, columns = used = np.nonzero((reach <= 0.5) & (response > LEAST_RESPONSE))
        in_band = (reach[used] < 0.25) / np.float32(math.prod(grid.shape))
        flat = spokes[rows] * k.shape[1] + columns
        return flat, (weights * response)[used], in_band, grid.own_k(k[used])

    parts = in_threads(take, range(gating.frames))
    samples, weights, in_band, k = map(
        like.xp.asarray, map(np.concatenate, zip(*parts, strict=True))
    )
    ends = np.cumsum([0, *(len(part[0]) for part in parts)]).tolist()
    frames = [
        (slice(*pair), like.with_trajectory(k[slice(*pair)])) for pair in itertools.pairwise(ends)
    ]
    return _Plan(samples, weights, in_band, like.with_trajectory(k), frames)
