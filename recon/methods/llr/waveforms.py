"""The part of the change that scales the mean flow: one waveform for each stretch of vessel."""

import numpy as np
from scipy import sparse

from recon.methods.llr.evidence import Evidence, harmonics
from recon.methods.llr.vessels import Vessels
from recon.methods.scattered import apply, normalised
from recon.plumbing.arrays import phasor
from recon.plumbing.threads import in_threads, split

SMOOTHING_STEPS = 16
"""Of a diffusion between cells whose blood runs the same way: about 12 voxels along a vessel."""

OUTLIER = 9.0
"""Noise variances beyond which a stretch keeps its own waveform, whatever the others do."""

LEAST_COHERENCE = 0.1
"""Of a voxel's squared mean phasor. Below it the time average says little of its brightness."""


def scaled_flow(
    average: np.ndarray, phases: np.ndarray, evidence: Evidence, vessels: Vessels, steps: int
) -> np.ndarray:
    """Fit signals M · exp(i · phases · (1 + a(t))) by Gauss–Newton steps.

    Args:
        average: (voxel, encode) complex, the mean of the signal over the cycle.
        phases: (voxel, encode) the mean flow's, in radians.
        evidence: the measured changes.
        vessels: see `Vessels`.
        steps: how many.

    Returns:
        (voxel, encode, frame) complex64, the signal less its mean.
    """
    slope = evidence.whiten(vessels.restrict(1j * phases * average)[..., None])[..., 0]
    precision = np.square(np.abs(slope)).sum(axis=1) + np.float32(1e-12)
    probe = slope.conj() / precision[:, None]
    diffusion = _diffusion(vessels, vessels.restrict(phases * np.abs(average)), precision)
    to_voxels = normalised(vessels.interpolation @ sparse.diags_array(precision))
    cells, _, frames = evidence.changes.shape
    waveforms, residual = np.zeros((cells, frames), np.float32), evidence.changes
    for steps_left in reversed(range(steps)):
        # The imaginary part holds no flow, and shows what noise the smoothing leaves.
        estimate = waveforms + np.einsum("cm,cmt->ct", probe, evidence.whiten(residual))
        for _ in range(SMOOTHING_STEPS):
            estimate = apply(diffusion, estimate)
        waveforms = _denoised(estimate, evidence.strictness)
        changes = _changes(average, phases, apply(to_voxels, waveforms))
        if steps_left:
            residual = evidence.changes - vessels.restrict(changes)
    return changes


def _diffusion(vessels: Vessels, flow: np.ndarray, precision: np.ndarray) -> sparse.csr_array:
    """(cell, cell) means over neighbours whose (cell, encode) flow phases point the same way."""
    flow = flow / np.maximum(np.linalg.norm(flow, axis=1, keepdims=True), 1e-30)
    rows, columns = vessels.neighbours.coords
    likeness = np.maximum(np.einsum("ne,ne->n", flow[rows], flow[columns]), 1e-3) ** 2
    weights = vessels.neighbours.data * likeness * precision[columns]
    return normalised(sparse.coo_array((weights, (rows, columns)), vessels.neighbours.shape))


def _denoised(estimate: np.ndarray, strictness: float) -> np.ndarray:
    """Wiener-filter the real parts of (cell, frame) waveforms, by what all of them show together.

    The vessels of one person share a few waveforms. A harmonic that none shows above the noise is
    dropped, so steady flow stays steady.
    """
    basis, order = harmonics(estimate.shape[1])
    signal, noise = estimate.real @ basis.T, estimate.imag @ basis[order >= 0.3 * order[-1]].T
    noise = strictness * np.square(noise).mean(axis=1, keepdims=True) + np.float32(1e-12)
    weight = 1 / np.maximum(noise[:, 0] / np.quantile(noise, 0.1), 4)
    weight /= weight.sum()
    usual_noise, usual = weight @ noise[:, 0], weight @ signal
    power = np.bincount(order - 1, weight @ np.square(signal)) / np.bincount(order - 1)
    gain = np.maximum(1 - (1.5 * usual_noise / (power[order - 1] + 1e-30)) ** 2, 0)
    spread = signal - usual * gain.astype(np.float32)
    covariance = (spread.T * weight) @ spread - usual_noise * np.eye(len(order))
    variances, modes = np.linalg.eigh((covariance * np.outer(gain, gain)).astype(np.float32))
    parts = spread @ modes
    variances = np.maximum(np.maximum(variances, 0), np.square(parts) - OUTLIER * noise)
    return (signal - (parts * noise / (variances + noise)) @ modes.T) @ basis


def _changes(average: np.ndarray, phases: np.ndarray, waveforms: np.ndarray) -> np.ndarray:
    changes = np.empty((*average.shape, waveforms.shape[1]), np.complex64)

    def fill(some: slice) -> None:
        turns = phasor(phases[some, :, None] * waveforms[some, None])
        mean = turns.mean(axis=2)
        size = average[some] * mean.conj() / np.maximum(np.square(np.abs(mean)), LEAST_COHERENCE)
        turns -= mean[..., None]
        np.multiply(turns, size[..., None], out=changes[some])

    in_threads(fill, split(len(average), 2048))
    return changes
