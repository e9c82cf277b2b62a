"""The part of the change that scales the mean flow: one waveform for each stretch of vessel."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from recon.methods.llr.evidence import Evidence
from recon.methods.llr.shrinkage import denoised_waveforms
from recon.methods.llr.signal_model import SignalModel
from recon.methods.scattered import apply, normalised
from recon.methods.vessels import Vessels

SMOOTHING_STEPS = 28
"""Of a diffusion between cells whose blood runs the same way: about 14 voxels along a vessel."""

LEAST_TIE = 0.015
"""Of a cell's ties to all its neighbours. Weaker ones cost time and change nothing."""

SHARED_SD = 0.5
"""How far the phase that the encodes share may be off, against the whole flow phase."""

LEAST_PRECISION = 0.25
"""Of that at the mean flow. A frame whose blood has dephased takes no larger step."""

USUAL_DEPHASING, MOST_DEPHASING, FAINT_FLOW = 0.5, 2.5, 0.01
"""The first holds where the encodes' flow phases differ by less than the last, in radians."""


def scaled_flow(
    average: np.ndarray,
    phases: np.ndarray,
    is_shared_inferred: bool,
    evidence: Evidence,
    vessels: Vessels,
    steps: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Fit the waveforms of a `SignalModel` by Gauss–Newton steps.

    Args:
        average: (voxel, encode) complex, the mean of the signal over the cycle.
        phases: (voxel, encode) the mean flow's, in radians.
        is_shared_inferred: the part of them that the encodes share was not measured. Its pulse
            is, and mends it.
        evidence: the measured changes.
        vessels: see `Vessels`.
        steps: how many.

    Returns:
        (voxel, encode, frame) complex64, the signal less its mean, and the whitened
        (cell, mode, frame) residual.
    """

    def slope_of(pattern: np.ndarray) -> np.ndarray:
        return evidence.whiten(vessels.restrict(1j * pattern * average)[..., None])

    speed = np.sqrt(np.square(phases).mean(axis=1, keepdims=True))
    slope, residual = slope_of(phases), evidence.whiten(evidence.changes)
    flow = vessels.restrict(phases * np.abs(average).mean(axis=1, keepdims=True))
    stretches = _Stretches.of(vessels, flow, _energy(slope)[:, 0])
    waveforms, shared = np.zeros_like(residual[:, 0].real), np.zeros_like(stretches.precision)
    for step in range(steps):
        precision = np.maximum(_energy(slope), LEAST_PRECISION * stretches.precision[:, None])
        estimate = stretches.pooled(waveforms + (slope.conj() * residual).sum(axis=1) / precision)
        earlier, (waveforms, noise) = waveforms, denoised_waveforms(estimate, evidence.strictness)
        if step == 0:
            dephasing = _dephasing(average, phases, flow, waveforms, stretches)
            model = SignalModel(average, phases, dephasing)
        elif is_shared_inferred:
            probe = slope_of(speed)
            energy = np.square(earlier).sum(axis=1) * _energy(probe)[:, 0]
            seen = np.einsum("cm,cmt,ct->c", probe[..., 0].conj(), residual, earlier).real
            seen, energy = stretches.sums(seen + shared * energy, energy)
            shared = seen / (energy + noise / SHARED_SD**2)
            model = replace(model, phases=phases + speed * stretches.at_voxels(shared)[:, None])
        pulses, is_last = stretches.at_voxels(waveforms), step == steps - 1
        scanned = vessels.restrict(model.scanned(pulses, with_slope=not is_last))
        residual = evidence.residual(scanned[:, 0])
        if not is_last:
            slope = evidence.whiten(scanned[:, 1])
    return model.shown(pulses), residual


@dataclass(frozen=True, eq=False)
class _Stretches:
    """Means over the cells of a stretch of vessel, by a diffusion.

    Attributes:
        vessels: see `Vessels`.
        precision: (cell,) the inverse variance of one frame's reading of the waveform.
        diffusion: (cell, cell) one step.
        to_voxels: (voxel, cell) an interpolation that favours the precise cells.
    """

    vessels: Vessels
    precision: np.ndarray
    diffusion: sparse.csr_array
    to_voxels: sparse.csr_array

    @classmethod
    def of(cls, vessels: Vessels, flow: np.ndarray, precision: np.ndarray) -> Self:
        """Tie neighbours whose (cell, encode) flow phases point the same way.

        The weaker cell of a pair sets their tie, so a thin branch keeps a waveform of its own.
        """
        flow, near = _direction(flow), vessels.neighbours
        rows, columns = near.coords
        likeness = np.maximum(np.einsum("ne,ne->n", flow[rows], flow[columns]), 1e-3) ** 2
        ties = near.data * likeness * np.minimum(precision[rows], precision[columns])
        is_kept = ties >= LEAST_TIE * np.bincount(rows, ties)[rows]
        kept = sparse.coo_array((ties[is_kept], (rows[is_kept], columns[is_kept])), near.shape)
        to_voxels = normalised(vessels.interpolation @ sparse.diags_array(precision))
        return cls(vessels, precision, normalised(kept), to_voxels)

    def pooled(self, values: np.ndarray) -> np.ndarray:
        """Means of (cell, ...) values, weighted by `precision`."""
        for _ in range(SMOOTHING_STEPS):
            values = apply(self.diffusion, values)
        return values

    def sums(self, *terms: np.ndarray) -> np.ndarray:
        """(term, cell) sums of (cell,) terms, over that of `precision`."""
        return self.pooled(np.stack(terms, axis=1) / self.precision[:, None]).T

    def at_voxels(self, values: np.ndarray) -> np.ndarray:
        return apply(self.to_voxels, values)


def _dephasing(
    average: np.ndarray,
    phases: np.ndarray,
    flow: np.ndarray,
    waveforms: np.ndarray,
    stretches: _Stretches,
) -> np.ndarray:
    """(voxel, encode) for a `SignalModel`: the encodes with more flow phase have less magnitude."""
    vessels, magnitude = stretches.vessels, np.abs(average)
    direction = _direction(apply(vessels.interpolation, flow))
    weighted = phases * magnitude.mean(axis=1, keepdims=True)
    lost, by_pulse, pattern = (
        vessels.restrict(one - one.mean(axis=1, keepdims=True))
        for one in (-2 * magnitude, weighted * phases, weighted * direction)
    )
    lost -= by_pulse * waveforms.var(axis=1, keepdims=True)
    faint = np.float32(FAINT_FLOW**2)
    seen, energy = stretches.sums(
        (pattern * lost).sum(axis=1) + faint * USUAL_DEPHASING,
        np.square(pattern).sum(axis=1) + faint,
    )
    return stretches.at_voxels(np.clip(seen / energy, 0, MOST_DEPHASING))[:, None] * direction


def _energy(slope: np.ndarray) -> np.ndarray:
    return np.square(np.abs(slope)).sum(axis=1) + np.float32(1e-12)


def _direction(flow: np.ndarray) -> np.ndarray:
    return flow / np.maximum(np.linalg.norm(flow, axis=1, keepdims=True), 1e-30)
