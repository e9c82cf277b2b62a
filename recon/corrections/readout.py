"""Readouts with too little oversampling.

Samples Δk apart repeat the object every 1/Δk along their spoke. Unless that is well over a FOV, the
copies reach the corners of the image, where their phase looks like flow. Each spoke holds the whole
projection of the object, so it can be interpolated exactly, and the copies move out of sight.
"""

from dataclasses import replace
from importlib import import_module

import numpy as np
from scipy.fft import next_fast_len

from recon.plumbing.arrays import Array, namespace
from recon.plumbing.threads import thread_count
from recon.sampling.rays import Rays
from recon.scan import RawScan, Spokes, trajectory_groups

COARSEST = 0.75
"""Cycles per FOV. Beyond it, the copy of an object that fills the FOV lies in the corners."""

FINER = 1.5
LEAST_OVERLAP = 4
"""Samples that a partial echo needs on its short side."""


def oversampled(scan: RawScan) -> RawScan:
    """The scan with its readouts interpolated `FINER`, if they are too coarse and allow it."""
    groups = trajectory_groups(scan.spokes)
    finer = {n: _finer(scan.spokes[n]) for n in set(groups) if _is_coarse(scan.spokes[n])}
    if not finer:
        return scan

    def read(encode: int, coils: slice) -> Array:
        samples = scan.read(encode, coils)
        return _interpolate(samples) if groups[encode] in finer else samples

    encodes = tuple(
        replace(spokes, k=finer[group], density=None) if group in finer else spokes
        for spokes, group in zip(scan.spokes, groups, strict=True)
    )
    record = {**scan.corrections, "readout_interpolation": FINER}
    return replace(scan, spokes=encodes, read=read, corrections=record)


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


def _finer(spokes: Spokes) -> np.ndarray:
    first, samples = spokes.k[:, :1], spokes.k.shape[1]
    shares = np.arange(_length(samples), dtype=np.float32)[:, None] / (FINER * (samples - 1))
    return first + (spokes.k[:, -1:] - first) * shares


def _interpolate(samples: Array) -> Array:
    """Pad the projections of (coil, spoke, sample) with zeros."""
    xp, count = namespace(samples), samples.shape[-1]
    fft = import_module("scipy.fft" if xp is np else "cupyx.scipy.fft")
    options = {"workers": thread_count()} if xp is np else {}
    half = next_fast_len(count // 2 + LEAST_OVERLAP)  # a partial echo's ends must not meet
    finer = xp.empty((*samples.shape[:-1], _length(count)), np.complex64)
    padded = xp.zeros((samples.shape[1], int(2 * half * FINER)), np.complex64)
    for coil in range(len(samples)):
        projection = fft.fft(samples[coil], 2 * half, norm="forward", **options)
        padded[:, :half], padded[:, -half:] = projection[:, :half], projection[:, half:]
        finer[coil] = fft.ifft(padded, norm="forward", **options)[:, : finer.shape[-1]]
    return finer
