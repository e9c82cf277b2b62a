"""Gridding every cardiac frame on the coarse grid, in one pass over the samples."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from recon.imaging import Imaging
from recon.methods.coarse import CoarseGrid
from recon.nufft import Nufft
from recon.plumbing.arrays import Array, to_host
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
        unblur: (sample,) turns the transform of a coarse image into that of the sharp one.
        whole: the transform for all of them.
        frames: each frame's samples and transform.
    """

    samples: Array
    weights: Array
    unblur: Array
    whole: Nufft
    frames: list[tuple[slice, Nufft]]


def coarse_changes(imaging: Imaging, grid: CoarseGrid, still: np.ndarray) -> np.ndarray:
    """Return (encode, frame, z, y, x) complex64: each frame less the mean of all, on `grid`.

    Args:
        imaging: the scan.
        grid: see `CoarseGrid`.
        still: (encode, z, y, x) on it, a part of the time average that is to make no streaks.
    """
    assert imaging.gating
    coils, xp = imaging.coils, imaging.selections[0].work_space.xp
    like = Nufft(xp.zeros((0, 3)), grid.shape)
    plans = _plans(imaging.gating, grid, like)
    changes = xp.zeros((len(plans), imaging.gating.frames, *grid.shape), np.complex64)
    groups = list(like.coil_groups(coils.scan.coil_count))
    requests = [(encode, group) for encode in range(len(plans)) for group in groups]
    reader = stream_samples(coils.scan, requests)
    for encode, group in progress(requests, "frames"):
        plan, maps = plans[encode], coils.combination[group]
        known = plan.whole.forward(xp.asarray(still[encode]), coils.sensitivities[group])
        samples = next(reader).reshape(len(maps), -1)
        for (part, nufft), image in zip(plan.frames, changes[encode], strict=True):
            left = samples.take(plan.samples[part], 1)
            left -= known[:, part] * plan.unblur[part]
            nufft.adjoint(left, maps, plan.weights[part], image)
        del samples, known
    for cine in changes:
        cine -= cine.mean(axis=0)
    return to_host(changes)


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
        unblur = (reach[used] < 0.25) / response[used] / math.prod(grid.shape)
        flat = spokes[rows] * k.shape[1] + columns
        return flat, (weights * response)[used], unblur, grid.own_k(k[used])

    parts = in_threads(take, range(gating.frames))
    samples, weights, unblur, k = map(
        like.xp.asarray, map(np.concatenate, zip(*parts, strict=True))
    )
    ends = np.cumsum([0, *(len(part[0]) for part in parts)]).tolist()
    frames = [(slice(*pair), like.with_trajectory(k[slice(*pair)])) for pair in pairwise(ends)]
    return _Plan(samples, weights, unblur, like.with_trajectory(k), frames)
