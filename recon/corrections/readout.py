"""Readouts with too little oversampling.

Samples Δk apart repeat the object every 1/Δk along their spoke. Unless that is well over a FOV, the
copies reach the corners of the image, where their phase looks like flow. Each spoke holds the whole
projection of the object, so it can be interpolated exactly, and the copies move out of sight.
"""

from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module

import numpy as np
from scipy.fft import next_fast_len

from recon.plumbing.arrays import Array, namespace, phasor
from recon.plumbing.threads import thread_count
from recon.sampling.rays import Rays
from recon.sampling.survey import Survey
from recon.scan import RawScan, Spokes, trajectory_groups

COARSEST = 0.75
"""Cycles per FOV. Beyond it, the copy of an object that fills the FOV lies in the corners."""

FINER = 1.5
LEAST_OVERLAP = 4
"""Samples that a partial echo needs on its short side."""


def oversampled(
    scan: RawScan, surveys: Mapping[int, Survey]
) -> tuple[RawScan, Mapping[int, Survey]]:
    """Interpolate the readouts `FINER`, if they are too coarse and allow it."""
    groups = trajectory_groups(scan.spokes)
    finer = {n: _finer(scan.spokes[n].k) for n in set(groups) if _is_coarse(scan.spokes[n])}
    if not finer:
        return scan, surveys
    echoes = {group: _echo(scan.spokes[group].k) for group in finer}

    def read(encode: int, coils: slice) -> Array:
        samples, group = scan.read(encode, coils), groups[encode]
        return _interpolate(samples, echoes[group]) if group in finer else samples

    def refine(survey: Survey, group: int) -> Survey:
        skip = survey.columns.start % 2  # every second sample is on the finer grid too
        first = survey.columns.start + skip
        centre = _interpolate(survey.centre[..., skip:], echoes[group] - first)
        start = int(FINER * first)
        return replace(survey, centre=centre, columns=slice(start, start + centre.shape[-1]))

    encodes = tuple(
        replace(spokes, k=finer[group], density=None) if group in finer else spokes
        for spokes, group in zip(scan.spokes, groups, strict=True)
    )
    record = {**scan.corrections, "readout_interpolation": FINER}
    return replace(scan, spokes=encodes, read=read, corrections=record), {
        e: refine(one, groups[e]) if groups[e] in finer else one for e, one in surveys.items()
    }


def _is_coarse(spokes: Spokes) -> bool:
    """Whether the spokes are too coarse, evenly sampled, and run through k = 0."""
    k = spokes.k[spokes.used[:: 1 + len(spokes.used) // 200]]
    steps = np.diff(k, axis=1)
    size = np.linalg.norm(steps.mean(axis=1), axis=-1)
    is_even = np.abs(steps - steps[:, :1]).max() < 0.01 * size.max()
    if size.max() <= COARSEST or not is_even:
        return False
    return bool(np.median(Rays.of(k).near / np.maximum(size, 1e-9)) >= LEAST_OVERLAP)


def _length(samples: int) -> int:
    return int(FINER * (samples - 1)) + 1


def _finer(k: np.ndarray) -> np.ndarray:
    shares = np.arange(_length(k.shape[1]), dtype=np.float32)[:, None] / (FINER * (k.shape[1] - 1))
    return k[:, :1] + (k[:, -1:] - k[:, :1]) * shares


def _echo(k: np.ndarray) -> np.ndarray:
    """(spoke, 1): after how many samples each spoke is nearest to k = 0."""
    step = (k[:, -1:] - k[:, :1]) / (k.shape[1] - 1)
    return -(k[:, :1] * step).sum(axis=-1) / np.maximum(np.square(step).sum(axis=-1), 1e-12)


def _interpolate(samples: Array, echo: np.ndarray) -> Array:
    """Pad the projections of (coil, spoke, sample), given each spoke's `_echo`.

    An object that reaches beyond the FOV leaves their ends above zero. They fade out from there,
    since a step would become a bright sphere.
    """
    xp, count = namespace(samples), samples.shape[-1]
    fft = import_module("scipy.fft" if xp is np else "cupyx.scipy.fft")
    options = {"workers": thread_count()} if xp is np else {}
    quarter = next_fast_len(count // 4 + 2)  # with room, so that a partial echo's ends do not meet
    half, beyond = 2 * quarter, np.arange(1, quarter + 1)
    fade = np.cos(np.pi / 2 * beyond / quarter) ** 2 * phasor(-np.pi / half * echo * beyond)
    rising, falling = (xp.asarray(one, np.complex64) for one in (fade[:, ::-1].conj(), fade))
    finer = xp.empty((*samples.shape[:-1], _length(count)), np.complex64)
    for coil in range(len(samples)):
        projection = fft.fft(samples[coil], 2 * half, norm="forward", **options)
        right, left = projection[:, :half], projection[:, half:]
        padded = xp.concatenate([right, right[:, -1:] * falling, left[:, :1] * rising, left], 1)
        line = fft.ifft(padded, norm="forward", overwrite_x=True, **options)
        finer[coil] = line[:, : finer.shape[-1]]
    return finer
