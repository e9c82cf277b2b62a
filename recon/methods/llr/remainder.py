"""The part of the change that the mean flow cannot explain, wherever the data clearly show one.

That is flow with no mean, a jet that turns, the blunt profile of a quick pulse, a vein that shares
its cells with an artery, or a moving wall.
"""

import numpy as np

from recon.methods.llr.evidence import Evidence, harmonics
from recon.methods.llr.vessels import Vessels
from recon.methods.scattered import apply, normalised

MARGIN = 3.0
"""A component stays if its energy nearby exceeds the noise's by this many times, in one mode."""

SHARPENINGS = 3


def remainder(
    explained: np.ndarray, profile: np.ndarray, evidence: Evidence, vessels: Vessels
) -> np.ndarray:
    """Return what to add to the (voxel, encode, frame) changes that are `explained`.

    Args:
        explained: see above.
        profile: (voxel,) how likely each voxel is to change, on any scale.
        evidence: the measured changes.
        vessels: see `Vessels`.
    """
    residual = evidence.whiten(evidence.changes - vessels.restrict(explained))
    wanted = evidence.colour(_significant(residual, evidence, vessels))
    reach = vessels.restrict(profile)
    gain = (1 / (reach + 0.1 * np.median(reach)))[:, None, None]
    # The cells see a blurred image. These steps find the sharp one that would give them `wanted`.
    blur = vessels.restriction * profile
    sources = gain * wanted
    for _ in range(SHARPENINGS - 1):
        sources += gain * (wanted - apply(blur.tocsr(), apply(vessels.interpolation, sources)))
    return profile[:, None, None] * apply(vessels.interpolation, sources)


def _significant(residual: np.ndarray, evidence: Evidence, vessels: Vessels) -> np.ndarray:
    """Keep the waveforms of a white (cell, mode, frame) residual that stand out locally."""
    frames = residual.shape[2]
    basis, order = harmonics(frames)
    parts = residual.reshape(-1, frames) @ basis.T.astype(np.complex64)
    _, modes = np.linalg.eigh((parts.conj().T @ parts).real)
    parts = (parts @ modes.astype(np.complex64)).reshape(*residual.shape[:2], len(order))
    pool = normalised(vessels.neighbours)
    for group in evidence.noise.mode_groups:
        energy = apply(pool, np.square(np.abs(parts[:, group])).mean(axis=1))
        # A bright vessel makes streaks of its own, which its weakest components show.
        noise = np.maximum(energy[:, : len(order) // 2].sum(axis=1) / max(len(order) // 2, 1), 1)
        least = evidence.strictness * noise * (1 + MARGIN / np.sqrt(parts[:, group].shape[1]))
        parts[:, group] *= np.maximum(1 - (least[:, None] / (energy + 1e-9)) ** 2, 0)[:, None]
    return (parts.reshape(-1, len(order)) @ (modes.T @ basis).astype(np.complex64)).reshape(
        residual.shape
    )
