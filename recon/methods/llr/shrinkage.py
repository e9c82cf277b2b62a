"""Taking noise from waveforms, by the few shapes that the vessels of one person share."""

import numpy as np

from recon.methods.llr.evidence import harmonics

SIZE_SD, DELAY_SD = 0.5, 0.04
"""How much the usual pulse may differ between vessels: in its size, and in cycles. A stretch that
could not keep its own delay would make the pulse wave seem too fast."""

LEAST_POWER = 2.5
"""In noise variances, of a harmonic over all vessels. Without one, steady flow stays steady."""

OUTLIER = 20.0
"""Noise variances beyond which a stretch keeps its own waveform, whatever the others do."""


def denoised_waveforms(estimate: np.ndarray, strictness: float) -> tuple[np.ndarray, np.ndarray]:
    """Wiener-filter (cell, frame) waveforms. A harmonic that none shows above the noise is dropped.

    Args:
        estimate: complex. The imaginary part holds no flow, and shows the noise of the real one.
        strictness: multiplies that noise's variance.

    Returns:
        The float32 waveforms, and the (cell,) noise variance of a frame before the filter.
    """
    frames = estimate.shape[1]
    basis, order = harmonics(frames)
    signal, unrest = estimate.real @ basis.T, estimate.imag @ basis[order >= 0.3 * order[-1]].T
    noise = strictness * np.square(unrest).mean(axis=1, keepdims=True) + np.float32(1e-12)
    weight = 1 / np.maximum(noise[:, 0] / np.quantile(noise, 0.1), 4)
    weight /= weight.sum()
    usual_noise, usual = weight @ noise[:, 0], weight @ signal
    gain = _gains(weight @ np.square(signal), order, usual_noise)
    usual *= _gains(np.square(usual), order, strictness * np.square(weight @ unrest).mean())
    spread = signal - usual
    covariance = ((spread.T * weight) @ spread - usual_noise * np.eye(len(gain))) * np.outer(
        gain, gain
    )
    spectrum = np.fft.rfft(usual @ basis)
    slope = basis @ np.fft.irfft(2j * np.pi * np.arange(len(spectrum)) * spectrum, frames)
    covariance += SIZE_SD**2 * np.outer(usual, usual) + DELAY_SD**2 * np.outer(slope, slope)
    variances, modes = np.linalg.eigh(covariance.astype(np.float32))
    parts = spread @ modes
    own = np.clip(np.square(parts) - OUTLIER * noise, 0, frames)  # at most the size of its mean
    variances = np.maximum(variances, own)
    return (signal - (parts * noise / (variances + noise)) @ modes.T) @ basis, noise[:, 0]


def _gains(power: np.ndarray, order: np.ndarray, noise: float) -> np.ndarray:
    """From 0 to 1 for each cosine and sine, by its harmonic's power against the noise variance."""
    power = (np.bincount(order - 1, power) / np.bincount(order - 1))[order - 1]
    return np.maximum(1 - (LEAST_POWER * noise / (power + 1e-30)) ** 2, 0).astype(np.float32)
