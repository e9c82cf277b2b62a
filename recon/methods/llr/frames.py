"""Gridding every cardiac frame on the coarse grid, in one pass over the samples."""

from dataclasses import dataclass

import numpy as np

from recon.imaging import Imaging
from recon.methods.llr.coarse import CoarseGrid
from recon.nufft import Nufft
from recon.plumbing.arrays import Array
from recon.plumbing.console import progress
from recon.sampling.selection import stream_samples
from recon.scan import trajectory_groups

LEAST_RESPONSE = 0.01
"""Samples that the blur weakens further are left out."""


@dataclass(frozen=True, eq=False)
class _Frame:
    """One frame of one encode: flat indices into its (spoke, sample) samples, and their weights."""

    samples: Array
    weights: Array
    nufft: Nufft


def coarse_changes(imaging: Imaging, grid: CoarseGrid) -> Array:
    """Return (encode, frame, z, y, x) complex64: each frame less the mean of all, on `grid`."""
    scan, xp = imaging.coils.scan, imaging.selections[0].work_space.xp
    like = Nufft(xp.zeros((0, 3)), grid.shape)
    plans = _plan_frames(imaging, grid, like)
    changes = xp.zeros((len(plans), len(plans[0]), *grid.shape), np.complex64)
    requests = [
        (e, coils) for e in range(len(plans)) for coils in like.coil_groups(scan.coil_count)
    ]
    reader = stream_samples(scan, requests)
    for encode, coils in progress(requests, "frames"):
        maps = imaging.coils.combination[coils]
        samples = next(reader).reshape(len(maps), -1)
        for frame, image in zip(plans[encode], changes[encode], strict=True):
            frame.nufft.adjoint(samples.take(frame.samples, 1), maps, frame.weights, image)
        del samples
    for cine in changes:
        cine -= cine.mean(axis=0)
    return changes


def _plan_frames(imaging: Imaging, grid: CoarseGrid, like: Nufft) -> list[list[_Frame]]:
    """By encode and frame. Encodes with the same spokes in each frame share their plans."""
    gating, xp = imaging.gating, like.xp
    assert gating

    def plan(encode: int, number: int) -> _Frame:
        spokes, weights = gating.frame(encode, number)
        k = gating.spokes[encode].k[spokes]
        response = grid.response(k)
        inside = (np.abs(k) <= np.array(grid.fine_shape[::-1]) / 2).all(axis=-1)
        rows, columns = np.nonzero(inside & (response > LEAST_RESPONSE))
        return _Frame(
            xp.asarray(spokes[rows] * k.shape[1] + columns),
            xp.asarray((weights * response)[rows, columns]),
            like.with_trajectory(xp.asarray(grid.own_k(k[rows, columns]))),
        )

    made: dict[tuple[int, bytes, bytes], list[_Frame]] = {}
    plans = []
    for encode, group in enumerate(trajectory_groups(gating.spokes)):
        key = group, gating.accepted[encode].tobytes(), gating.bins[encode].tobytes()
        if key not in made:
            made[key] = [plan(encode, number) for number in range(gating.frames)]
        plans.append(made[key])
    return plans
