"""Each spoke's own phase and strength: drift, eddy currents and the approach to steady state.

All are read from the centre of k-space. What repeats with the heartbeat there is blood, and stays.
"""

from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.spatial import KDTree

from recon.plumbing.arrays import Array, namespace
from recon.plumbing.threads import in_threads
from recon.scan import RawScan

NEGLIGIBLE = 0.02
"""RMS, in radians or as a share of the signal."""

FAINTEST = 0.05
"""Of the mean gain."""

MAX_HARMONICS, SPOKES_PER_HARMONIC = 10, 20
MAX_KNOTS, BEATS_PER_KNOT = 40, 4
NEIGHBOURS = 32


def without_pulse(gain: np.ndarray, cardiac_phase: np.ndarray) -> np.ndarray:
    """Take out of (spoke,) complex gains, in time order, what repeats with the heartbeat.

    Args:
        gain: of each spoke.
        cardiac_phase: (spoke,) from 0 to 1; NaN where it is not known.
    """
    known = ~np.isnan(cardiac_phase)
    count = min(MAX_HARMONICS, known.sum() // SPOKES_PER_HARMONIC)
    if not count:
        return gain
    beats = np.count_nonzero(np.diff(cardiac_phase[known]) < 0)
    knots = np.clip(beats // BEATS_PER_KNOT, 1, MAX_KNOTS)
    place = np.linspace(0, knots, len(gain))[:, None]
    drift = np.maximum(1 - np.abs(place - np.arange(knots + 1)), 0)
    angles = 2 * np.pi * np.nan_to_num(cardiac_phase)[:, None] * np.arange(1, count + 1)
    waves = np.hstack([np.cos(angles), np.sin(angles)]) * known[:, None]

    slow = uniform_filter1d(gain, 1 + len(gain) // (4 * knots))
    phase = np.unwrap(np.angle(slow)) + np.angle(gain * slow.conj())
    logarithm = np.log(np.maximum(np.abs(gain), FAINTEST * np.abs(gain).mean())) + 1j * phase
    design = np.hstack([waves, drift])
    inverse = np.linalg.pinv(design.T @ design, 1e-8, hermitian=True)
    pulse = []
    for values in (logarithm.real, logarithm.imag):
        terms = inverse @ (design.T @ values)
        # Harmonics that chance could give are the fault's own, and would become a false pulse.
        chance = np.var(values - design @ terms) * inverse.diagonal()
        power, noise = (part[: 2 * count].reshape(2, -1).sum(0) for part in (terms**2, chance))
        pulse.append(waves @ (terms[: 2 * count] * np.tile(power > 6 * noise, 2)))
    return gain * np.exp(-pulse[0] - 1j * pulse[1])


def is_uneven(deviation: np.ndarray, misfit: np.ndarray) -> bool:
    """Whether gains deviate by more than the spokes differ anyway, by noise or by moving blood."""
    return bool(np.sqrt(np.mean(deviation**2)) > max(NEGLIGIBLE, float(np.median(misfit))))


def levelling(strength: np.ndarray, directions: np.ndarray, power: np.ndarray) -> np.ndarray:
    """Return the (spoke, sample) float32 factors that even out the spokes' strength.

    Raising a faint spoke raises its noise. So where noise outweighs the signal, far out in
    k-space, only the mean of neighbouring spokes is evened out, which keeps the image as sharp.

    Args:
        strength: (spoke,) with a mean of 1.
        directions: (spoke, 3) unit vectors.
        power: (sample,) mean over the spokes. The least of it stands for the noise.
    """
    strength = np.maximum(strength, FAINTEST)
    nearest = KDTree(directions).query(directions, min(NEIGHBOURS, len(strength) // 8))[1]
    broad, own = 1 / strength[nearest].mean(axis=1), 1 / strength
    noise = np.quantile(power[power > 0], 0.05) if power.any() else 1
    trust = np.clip(1 - 2 * noise / np.maximum(power, noise), 0, 1)
    return (broad[:, None] + (own - broad)[:, None] * trust).astype(np.float32)


def scaled_scan(scan: RawScan, factors: dict[int, np.ndarray]) -> RawScan:
    """The scan with some encodes multiplied, as they are read, by (spoke, sample or 1) factors."""

    def read(encode: int, coils: slice) -> Array:
        if (factor := factors.get(encode)) is None:
            return scan.read(encode, coils)
        samples: Array = scan.read_each(encode, coils)
        if (xp := namespace(samples)) is not np:
            return samples * xp.asarray(factor)
        product = np.empty((len(samples), *samples[0].shape), np.complex64)
        in_threads(lambda c: np.multiply(samples[c], factor, product[c]), range(len(product)))
        return product

    return replace(scan, read=read) if factors else scan
