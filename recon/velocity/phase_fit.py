"""A second-order fit to wrapped phase, which vessels and ghosts do not pull.

The phase steps between neighbours do not wrap, so a fit to them comes first. What it leaves is
small enough to be fitted directly: by least trimmed squares, which lets the static majority
decide, and then with Tukey's biweight, which takes back every voxel that agrees with it.
"""

import numpy as np

from recon.geometry import Shape
from recon.plumbing.arrays import phasor
from recon.velocity.polar import angle
from recon.velocity.quadric import on_grid
from recon.velocity.static_tissue import smooth

TRIMMED_SHARE = 0.6
TRIMMED_STEPS = 15
TRIMMED_POINTS = 4000
BIWEIGHT_STEPS = 3
BIWEIGHT_LIMIT = 3.5
"""In median residuals. A voxel further from the fit is not static."""

WORSE_THAN_NONE = 0.8
"""In heavy noise the steps can mislead. Their fit is dropped if it leaves the tissue so much less
coherent than it was."""

# The ten terms of a quadric, as products of two of (x, y, z, 1). The last is the constant.
_FIRST, _SECOND = np.triu_indices(4)


def fit_phase(phases: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the (map, 4, 4) quadrics that fit (map, z, y, x) wrapped phases in static tissue.

    Args:
        phases: in radians. Flow in any map rules a voxel out for all.
        weight: (z, y, x) float32, zero outside tissue.
    """
    tissue = weight > 0
    points, weights = _coordinates(tissue), weight[tissue]
    design = points[:, _FIRST] * points[:, _SECOND]
    signal = phasor(phases) * weight
    terms = _fit_steps(signal, tissue)
    for is_first in (True, False):
        left = phasor(without(phases, _quadrics(terms, weight.shape))) * weight
        if is_first and _coherence(left) < WORSE_THAN_NONE * _coherence(signal):
            left, terms = signal, 0 * terms
        left = smooth(left)[:, tissue]
        mean = left.sum(axis=1, keepdims=True)
        terms[-1] += np.angle(mean[:, 0])
        residual = angle(left * mean.conj()).T
        start = _trimmed(design, residual, weights) if is_first else np.zeros_like(terms)
        terms += biweight(design, residual, weights, start)
    return _quadrics(terms, weight.shape)


def wrap(phases: np.ndarray) -> np.ndarray:
    """Bring phases within ±π."""
    return phases - 2 * np.pi * np.rint(phases * (0.5 / np.pi))


def without(phases: np.ndarray, quadrics: np.ndarray) -> np.ndarray:
    """Subtract (map, 4, 4) quadrics from (map, z, y, x) phases."""
    return phases - np.stack([on_grid(quadric, phases.shape[1:]) for quadric in quadrics])


def _coherence(signal: np.ndarray) -> float:
    return float(np.abs(signal.sum(axis=(1, 2, 3))).sum())


def _fit_steps(signal: np.ndarray, tissue: np.ndarray) -> np.ndarray:
    """Return the (term, map) coefficients, but for the constant, that fit the phase's gradient."""
    designs, steps, weights = [], [], []
    scale = _unit_from_index(tissue.shape)[0, 0]
    for component in (component for component in range(3) if tissue.shape[2 - component] > 1):
        ahead, behind = (
            (..., part) + (slice(None),) * component for part in (slice(1, None), slice(-1))
        )
        pairs = np.zeros_like(tissue)
        pairs[behind] = tissue[ahead] & tissue[behind]
        stride = 1 + pairs.sum() // (2 * TRIMMED_POINTS)
        turns = smooth(signal[ahead] * signal[behind].conj())[:, pairs[behind]][:, ::stride]
        here = _coordinates(pairs)[::stride]
        there = here + scale * np.eye(4)[component]
        designs.append(there[:, _FIRST] * there[:, _SECOND] - here[:, _FIRST] * here[:, _SECOND])
        steps.append(np.angle(turns).T)
        weights.append(np.abs(turns).mean(axis=0))
    design, step, weight = map(np.concatenate, (designs, steps, weights))
    return biweight(design, step, weight, _solve(design, step, weight))


def _trimmed(design: np.ndarray, phases: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Fit the share of the points that fits best, starting from those nearest to zero."""
    stride = 1 + len(design) // TRIMMED_POINTS
    design, phases, weights = design[::stride], phases[::stride], weights[::stride]
    terms = np.zeros((design.shape[1], phases.shape[1]))
    for _ in range(TRIMMED_STEPS):
        residual, size = _residual(design, phases, terms)
        terms += _solve(design, residual, weights * (size <= np.quantile(size, TRIMMED_SHARE)))
    return terms


def biweight(
    design: np.ndarray, phases: np.ndarray, weights: np.ndarray, terms: np.ndarray
) -> np.ndarray:
    """Improve on (term, map) `terms` that fit (point, map) phases by a (point, term) design."""
    for _ in range(BIWEIGHT_STEPS):
        residual, size = _residual(design, phases, terms)
        terms = terms + _solve(design, residual, weights * _tukey(size))
    return terms


def static_weights(
    design: np.ndarray, phases: np.ndarray, weights: np.ndarray, terms: np.ndarray
) -> np.ndarray:
    """Return the (point,) weights that `biweight` gives beside these terms."""
    return weights * _tukey(_residual(design, phases, terms)[1])


def _tukey(size: np.ndarray) -> np.ndarray:
    return (1 - (size / (BIWEIGHT_LIMIT * np.median(size) + 1e-6)) ** 2).clip(0) ** 2


def _residual(
    design: np.ndarray, phases: np.ndarray, terms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    residual = wrap(phases - design @ terms)
    return residual, np.sqrt(np.einsum("pm,pm->p", residual, residual))


def _solve(design: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted least squares. Terms that the points leave open, as one slice does, stay zero."""
    weighted = design.T * weights
    return np.linalg.lstsq(weighted @ design, weighted @ values, rcond=1e-9)[0]


def _unit_from_index(shape: Shape) -> np.ndarray:
    """Return the (4, 4) map from (x, y, z, 1) indices to centred coordinates within ±1."""
    matrix = np.diag([2 / max(shape)] * 3 + [1])
    matrix[:3, 3] = (1 - np.array(shape[::-1])) / max(shape)
    return matrix


def _coordinates(mask: np.ndarray) -> np.ndarray:
    """Return (point, 4) centred coordinates (x, y, z, 1) of a mask's voxels."""
    z, y, x = np.nonzero(mask)
    return (_unit_from_index(mask.shape) @ np.stack([x, y, z, np.ones(len(x))])).T


def _quadrics(terms: np.ndarray, shape: Shape) -> np.ndarray:
    upper = np.zeros((terms.shape[1], 4, 4))
    upper[:, _FIRST, _SECOND] = terms.T
    unit = _unit_from_index(shape)
    return unit.T @ ((upper + upper.mT) / 2) @ unit
