"""Gradient delays, estimated from the centre of the imaging spokes themselves.

A delay moves each sample by D · step, where step is the move in k from one sample to the next and
D is a 3 × 3 matrix in samples. Near k = 0 the spokes oversample a function that has few degrees of
freedom, because the object is bounded. So the right D is the one that lets a small image explain
all of them. This carries the idea of RING (Rosenzweig et al., doi 10.1002/mrm.27506), that spokes
must agree where they meet, to 3D, where delayed spokes do not meet.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from recon.plumbing.arrays import to_host
from recon.plumbing.errors import InputError
from recon.sampling.rays import Rays
from recon.scan import RawScan, Spokes, trajectory_groups
from recon.settings import Settings
from recon.velocity.encoding import leading_encode

RADIUS = 2.0
"""Cycles per FOV: the part of k-space that is used."""

OBJECT_RADIUS = 0.8
"""In FOVs."""

COILS = slice(0, 8)
MIN_SPOKES, MAX_SPOKES = 30, 400
MAX_SAMPLES = 3000
MAX_STEPS = 20
STIFFEST, SOFTEST = 0.1, 1e-3
MAX_DELAY = 5.0
MAX_UNCERTAINTY = 0.1
NEGLIGIBLE = 0.02
"""The last three are in samples."""


def correct_gradient_delays(scan: RawScan, settings: Settings) -> RawScan:
    """Estimate the delays from one encode, and move the spokes of all."""
    if not settings.correct_delays:
        return scan
    leader = leading_encode(scan.parameters.first_moments)
    used = scan.spokes[leader].used
    samples = to_host(scan.read(leader, COILS))[:, used]
    delays = estimate_delays(scan.spokes[leader].k[used], samples)
    groups = trajectory_groups(scan.spokes)
    moved = {first: correct_delays(scan.spokes[first], delays) for first in set(groups)}
    encodes = tuple(
        replace(spokes, k=moved[first].k, density=moved[first].density)
        for spokes, first in zip(scan.spokes, groups, strict=True)
    )
    record = {**scan.corrections, "gradient_delays_samples": delays}
    return replace(scan, spokes=encodes, corrections=record)


def estimate_delays(k: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Return the (3, 3) delays in samples. The diagonal holds those of x, y and z.

    Args:
        k: (spoke, sample, 3), the nominal trajectory of one encode's kept spokes.
        samples: (coil, spoke, sample), in main memory.
    """
    if len(k) < MIN_SPOKES:
        raise InputError(f"gradient delays need at least {MIN_SPOKES} spokes, not {len(k)}")
    # A regular stride could alias with the interleaving, and pick only a few directions.
    some = np.sort(np.random.default_rng(0).permutation(len(k))[:MAX_SPOKES])
    k, samples = k[some].astype(float), samples[:, some]
    rays = Rays.of(k)
    if not rays.are_radial or np.median(rays.near) < RADIUS:
        raise InputError(
            f"gradient delays need spokes that pass {RADIUS:g} cycles per FOV beyond k = 0 on both "
            "sides, which centre-out ones do not"
        )
    if not samples.any():
        raise InputError("gradient delays cannot be estimated: the samples are all zero")
    step = np.gradient(k, axis=1)
    guess = _from_echo_peaks(rays, samples)
    central = np.flatnonzero(np.linalg.norm(k + step @ guess.T, axis=-1) <= RADIUS)[:MAX_SAMPLES]
    k, step = k.reshape(-1, 3)[central], step.reshape(-1, 3)[central]
    signal = samples.reshape(len(samples), -1)[:, central].T.astype(complex)
    return _refine(guess, k, step, signal)


def correct_delays(spokes: Spokes, delays: np.ndarray) -> Spokes:
    """Move spokes to where (3, 3) delays put them. A file's weights no longer fit, and are dropped.

    Delays too small to tell from none leave the spokes as they are.
    """
    if np.abs(delays).max() < NEGLIGIBLE:
        return spokes
    shift = np.gradient(spokes.k, axis=1) @ delays.T.astype(np.float32)
    return replace(spokes, k=spokes.k + shift, density=None)


def _from_echo_peaks(rays: Rays, samples: np.ndarray) -> np.ndarray:
    """Guess the (3, 3) delays: the echo of a spoke along u comes uᵀDu samples early."""
    sharpened = (np.abs(samples / np.abs(samples).max()) ** 2).sum(axis=0) ** 2
    peak = (sharpened * rays.position).sum(axis=1) / (sharpened.sum(axis=1) + 1e-30)
    centre = np.abs(rays.position).argmin(axis=1)
    early = -peak / np.gradient(rays.position, axis=1)[np.arange(len(peak)), centre]
    design = (rays.direction[:, :, None] * rays.direction[:, None]).reshape(-1, 9)
    return np.linalg.lstsq(design, early, rcond=1e-4)[0].reshape(3, 3).astype(float)


def _refine(delays: np.ndarray, k: np.ndarray, step: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """Improve delays until they settle. See `_improve` for the shapes."""
    for index in range(MAX_STEPS):
        # Stiff images at first, which cannot bend to agree with wrong delays.
        stiffness = max(STIFFEST / 3**index, SOFTEST)
        change, uncertainty = _improve(k + step @ delays.T, step, signal, stiffness)
        delays = delays + change
        if stiffness == SOFTEST and np.abs(change).max() < max(0.002, 0.3 * uncertainty):
            if uncertainty <= MAX_UNCERTAINTY and np.abs(delays).max() <= MAX_DELAY:
                return delays
            break
    raise InputError("gradient delays cannot be estimated: no delay makes these spokes agree")


def _improve(
    k: np.ndarray, step: np.ndarray, signal: np.ndarray, stiffness: float
) -> tuple[np.ndarray, float]:
    """Take a Gauss-Newton step with the images projected out.

    Args:
        k: (sample, 3), as now believed.
        step: (sample, 3), the move in k per sample.
        signal: (sample, coil).
        stiffness: the penalty on the images' energy.

    Returns:
        The (3, 3) change in the delays, and the largest standard error among them.
    """
    voxels = _voxels()
    waves = np.exp(-2j * np.pi * k @ voxels.T)
    analysis = waves.conj().T
    factor = cho_factor(analysis @ waves + stiffness * len(k) * np.eye(len(voxels)))
    images = cho_solve(factor, analysis @ signal)
    residual = (signal - waves @ images).ravel()
    slopes = np.stack(
        [waves @ (-2j * np.pi * axis[:, None] * images) for axis in voxels.T], axis=-1
    )
    effects = (slopes[..., None] * step[:, None, None]).reshape(len(k), -1)
    effects = (effects - waves @ cho_solve(factor, analysis @ effects)).reshape(-1, 9)
    inverse = np.linalg.pinv((effects.conj().T @ effects).real)
    change = inverse @ (effects.conj().T @ residual).real
    variance = np.mean(np.abs(residual) ** 2) / 2 * inverse.diagonal().max()
    return change.reshape(3, 3), float(np.sqrt(variance))


def _voxels() -> np.ndarray:
    """Return (voxel, 3) positions in FOVs, close enough to describe k-space within `RADIUS`."""
    pitch = 1 / (2 * RADIUS + 1.5)
    axis = pitch * np.arange(-int(OBJECT_RADIUS / pitch), int(OBJECT_RADIUS / pitch) + 1)
    grid = np.stack(np.meshgrid(axis, axis, axis), axis=-1).reshape(-1, 3)
    return grid[np.linalg.norm(grid, axis=1) <= OBJECT_RADIUS]
