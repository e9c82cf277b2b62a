"""The part of the change that the mean flow cannot explain, wherever the data clearly show one.

That is flow with no mean, a jet that turns, the blunt profile of a quick pulse, a vein that shares
its cells with an artery, or a moving wall.
"""

import numpy as np
from scipy import sparse

from recon.methods.llr.evidence import Evidence, harmonics
from recon.methods.llr.noise import flicker_factor, is_quick
from recon.methods.scattered import apply
from recon.methods.vessels import BLOCK_WEIGHT, Vessels

MARGIN = 1.5
"""By how many times the noise a waveform's energy in the encodes' differences must exceed it."""

SHARED_MARGIN = 8.0
"""The same for their sum, which is full of streaks, unless the differences show that waveform."""

NEGLIGIBLE = 0.01
"""Of the remainder's energy. The weakest waveforms, which hold this much, are left out."""

ROUNDS, SHARPENINGS = 2, 4
LEAST_REACH = 0.1
"""Of the highest profile nearby. A cell that sees less of a vessel is not amplified any further."""


def add_remainder(
    changes: np.ndarray,
    residual: np.ndarray,
    profile: np.ndarray,
    evidence: Evidence,
    vessels: Vessels,
) -> None:
    """Add to (voxel, encode, frame) `changes` what they leave unexplained, in place.

    Args:
        changes: see above.
        residual: (cell, mode, frame) that part, whitened.
        profile: (voxel,) how likely each voxel is to change, on any scale.
        evidence: the measured changes.
        vessels: see `Vessels`.
    """
    significant = _significant(residual, evidence, vessels)
    voxels = np.flatnonzero(vessels.interpolation @ significant.any(axis=(1, 2)) > 0.1)
    if not len(voxels):
        return
    cells = np.unique(vessels.interpolation[voxels].indices)
    wanted, waveforms = _factors(evidence.explanation(significant)[cells])
    profile = profile[voxels]
    spread = sparse.csr_array(vessels.interpolation[voxels][:, cells])
    gather = sparse.csr_array(vessels.restriction[cells][:, voxels])
    for _ in range(ROUNDS):
        added = _sharpened(wanted, profile, spread, gather)
        # What was found is the better profile, above all where there is no mean flow to give one.
        energy = np.square(np.abs(added)).sum(axis=(1, 2)) / changes[0].size
        profile = (np.sqrt(energy) + 0.1 * profile) ** 1.5
    changes[voxels] += np.tensordot(added, waveforms, 1)


def _factors(cines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split (cell, encode, frame) into (cell, encode, n) times a few (n, frame) waveforms."""
    flat = cines.reshape(-1, cines.shape[2])
    energies, waveforms = np.linalg.eigh((flat.conj().T @ flat).real)
    kept = waveforms[:, np.cumsum(energies) >= NEGLIGIBLE * energies.sum()].astype(np.complex64)
    return (flat @ kept).reshape(*cines.shape[:2], -1), kept.T


def _sharpened(
    wanted: np.ndarray, profile: np.ndarray, spread: sparse.csr_array, gather: sparse.csr_array
) -> np.ndarray:
    """Find changes shaped like (voxel,) `profile` whose blur the cells would see as `wanted`."""
    blur = sparse.csr_array(gather * profile)
    highest = (gather.astype(bool) * profile).max(axis=1).toarray().ravel()
    gain = (1 / (blur.sum(axis=1) + LEAST_REACH * highest + np.float32(1e-12)))[:, None, None]
    sources = gain * wanted
    for _ in range(SHARPENINGS):
        sources += 1.8 * gain * (wanted - apply(blur, apply(spread, sources)))
    return profile[:, None, None] * apply(spread, sources)


def _significant(residual: np.ndarray, evidence: Evidence, vessels: Vessels) -> np.ndarray:
    """Keep the waveforms of a white (cell, mode, frame) residual that stand out locally."""
    basis, order = harmonics(residual.shape[2])
    pool = sparse.csr_array(vessels.neighbours / np.float32(BLOCK_WEIGHT))
    spectra = np.tensordot(residual, basis.T, 1)
    quick = spectra[..., is_quick(order)]
    shapes = _shapes(spectra[:, evidence.noise.mode_groups[0]], order, pool)
    parts = np.tensordot(spectra, shapes, 1)
    margin = np.full((1, 1), MARGIN, np.float32)
    for group in evidence.noise.mode_groups:
        energy = np.square(np.abs(parts[:, group])).mean(axis=1)
        usual = np.maximum(np.median(apply(pool, energy), axis=0), 1)  # frames differ in streaks
        near = 1 + apply(pool, energy / usual - 1)
        unrest = np.square(np.abs(quick[:, group])).mean(axis=1).sum(axis=1)
        unrest /= max(quick.shape[2], 1)
        noise = flicker_factor(1 + apply(pool, unrest - 1))
        least = evidence.strictness * noise[:, None] * (1 + margin)
        energy = np.minimum(near, 1 + 1.5 * apply(pool, near - 1))  # a vessel is never one spot
        kept = np.maximum(1 - (least / np.maximum(energy, 1e-3)) ** 2, 0)
        beside = np.minimum(2 * apply(pool, kept), 1)  # a vessel's faint rim counts too
        parts[:, group] *= np.maximum(kept, beside)[:, None]
        margin = SHARED_MARGIN * (1 - beside)
    return np.tensordot(parts, shapes.T @ basis, 1)


def _shapes(spectra: np.ndarray, order: np.ndarray, pool: sparse.csr_array) -> np.ndarray:
    """(harmonic, shape) an orthonormal basis in which few shapes hold what the cells clearly show.

    Most of the (cell, mode, harmonic) `spectra` are noise, which must not choose it.
    """
    excess = apply(pool, np.square(np.abs(spectra[..., order <= 2])).mean(axis=(1, 2))) - 2
    weight = np.clip(excess, 1e-3, 4)
    rows = (apply(pool, spectra) * np.sqrt(weight)[:, None, None]).reshape(-1, len(order))
    return np.linalg.eigh((rows.conj().T @ rows).real)[1]
