"""The part of the change that scales the mean flow: one waveform for each stretch of vessel."""

import numpy as np
from scipy import sparse

from recon.methods.llr.evidence import Evidence
from recon.methods.llr.shrinkage import denoised_waveforms
from recon.methods.scattered import apply, normalised
from recon.methods.vessels import Vessels
from recon.plumbing.arrays import phasor
from recon.plumbing.threads import in_threads, split

SMOOTHING_STEPS = 28
"""Of a diffusion between cells whose blood runs the same way: about 14 voxels along a vessel."""

UNRESOLVED = 0.4
"""The variance of the phase within a voxel, against its squared gradient. At a wall that is much
more than a ramp's 1/12. Faster blood dephases, and the lost signal would pass for less pulse."""

SHARED_SD = 0.5
"""How far the phase that the encodes share may be off, against the whole flow phase."""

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
    speed = np.sqrt(np.square(phases).mean(axis=1, keepdims=True))
    variance = np.minimum(UNRESOLVED * vessels.steepness(phases), 0.5)
    shared_probe, shared_precision = _probe(speed, average, evidence, vessels)
    probe, precision = _probe(phases, average, evidence, vessels)
    diffusion = _diffusion(vessels, vessels.restrict(phases * np.abs(average)), precision)
    to_voxels = normalised(vessels.interpolation @ sparse.diags_array(precision))
    residual, mended = evidence.whiten(evidence.changes), phases
    waveforms, shared = np.zeros_like(residual[:, 0].real), np.zeros_like(precision)
    for step in range(steps):
        estimate = _diffused(waveforms + np.einsum("cm,cmt->ct", probe, residual), diffusion)
        earlier, (waveforms, noise) = waveforms, denoised_waveforms(estimate, evidence.strictness)
        if step:
            # The phase that the encodes share was only inferred, but its pulse was measured.
            energy = np.square(earlier).sum(axis=1)
            seen = np.einsum("cm,cmt,ct->c", shared_probe, residual, earlier).real + shared * energy
            sums = np.stack([seen, energy], axis=1) * (shared_precision / precision)[:, None]
            seen, energy = _diffused(sums, diffusion).T
            shared = seen / (energy + noise / SHARED_SD**2)
            mended = phases + speed * apply(to_voxels, shared)[:, None]
            probe, _ = _probe(mended, average, evidence, vessels)
        changes = _changes(average, mended, variance, apply(to_voxels, waveforms))
        if step < steps - 1:
            residual = evidence.residual(vessels.restrict(changes))
    return changes


def _probe(
    phases: np.ndarray, average: np.ndarray, evidence: Evidence, vessels: Vessels
) -> tuple[np.ndarray, np.ndarray]:
    """(cell, mode) weights that read the multiple of `phases` off a whitened residual.

    With them comes the (cell,) inverse variance of that reading.
    """
    slope = evidence.whiten(vessels.restrict(1j * phases * average)[..., None])[..., 0]
    precision = np.square(np.abs(slope)).sum(axis=1) + np.float32(1e-12)
    return slope.conj() / precision[:, None], precision


def _diffusion(vessels: Vessels, flow: np.ndarray, precision: np.ndarray) -> sparse.csr_array:
    """(cell, cell) means over neighbours whose (cell, encode) flow phases point the same way.

    The weaker cell of a pair sets their tie, so a thin branch keeps a waveform of its own.
    """
    flow = flow / np.maximum(np.linalg.norm(flow, axis=1, keepdims=True), 1e-30)
    rows, columns = vessels.neighbours.coords
    likeness = np.maximum(np.einsum("ne,ne->n", flow[rows], flow[columns]), 1e-3) ** 2
    weights = vessels.neighbours.data * likeness * np.minimum(precision[rows], precision[columns])
    return normalised(sparse.coo_array((weights, (rows, columns)), vessels.neighbours.shape))


def _diffused(values: np.ndarray, diffusion: sparse.csr_array) -> np.ndarray:
    for _ in range(SMOOTHING_STEPS):
        values = apply(diffusion, values)
    return values


def _changes(
    average: np.ndarray, phases: np.ndarray, variance: np.ndarray, waveforms: np.ndarray
) -> np.ndarray:
    """The (voxel, encode, frame) model less its mean, which is `average`."""
    changes = np.empty((*average.shape, waveforms.shape[1]), np.complex64)

    def fill(some: slice) -> None:
        pulse = waveforms[some, None]
        turns = phasor(phases[some, :, None] * pulse)
        turns *= np.exp(variance[some, :, None] * (0.5 - 0.5 * np.square(1 + pulse)))
        mean = turns.mean(axis=2)
        size = average[some] * mean.conj() / np.maximum(np.square(np.abs(mean)), LEAST_COHERENCE)
        turns -= mean[..., None]
        np.multiply(turns, size[..., None], out=changes[some])

    in_threads(fill, split(len(average), 2048))
    return changes
