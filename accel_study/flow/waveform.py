"""Figures of periodic waveforms. The frames lie along the last axis, and fill one cycle."""

import numpy as np

STEPS_PER_FRAME = 16


def pulsatility_index(waveform: np.ndarray) -> float:
    """Gosling's (max − min) / mean."""
    return ratio(np.ptp(waveform), abs(waveform.mean()))


def resistivity_index(waveform: np.ndarray) -> float:
    """Pourcelot's (max − min) / max."""
    return ratio(np.ptp(waveform), np.abs(waveform).max())


def ratio(part: float, whole: float) -> float:
    """A vessel with no flow at all gives 0, not NaN."""
    return part / whole if whole else np.inf if part else 0.0


def peak_phase(waveform: np.ndarray) -> float:
    """The share of the cycle from the trigger to the peak. A frame's time is that of its middle."""
    frames = len(waveform)
    return float((_summit(np.fft.rfft(waveform), frames)[0] + 0.5 / frames) % 1)


def align(waveforms: np.ndarray, template: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit each of (n, frame) `waveforms` as a constant plus a delayed and scaled `template`.

    Returns:
        (n,) delays as shares of the cycle, from −0.5 to 0.5, and (n,) scales.
    """
    frames, pulse = len(template), template - template.mean()
    lag, overlap = _summit(np.fft.rfft(waveforms) * np.fft.rfft(pulse).conj(), frames)
    return (lag + 0.5) % 1 - 0.5, overlap / max(pulse @ pulse, np.finfo(float).tiny)


def delayed(waveforms: np.ndarray, delay: np.ndarray) -> np.ndarray:
    """(n, frame) `waveforms`, or one for all, later by (n,) shares of the cycle."""
    frames = waveforms.shape[-1]
    turn = np.exp(-2j * np.pi * np.outer(delay, np.arange(frames // 2 + 1)))
    return np.fft.irfft(np.fft.rfft(waveforms) * turn, frames)


def _summit(spectrum: np.ndarray, frames: int) -> tuple[np.ndarray, np.ndarray]:
    """Where in the cycle the Fourier series through the frames is highest, and its value there."""
    steps, harmonic = frames * STEPS_PER_FRAME, np.arange(spectrum.shape[-1])
    # Padding would count the highest harmonic of an even number of frames twice.
    spectrum = spectrum * np.where(2 * harmonic == frames, 0.5, 1) * STEPS_PER_FRAME
    curve = np.fft.irfft(spectrum, steps)
    top = curve.argmax(axis=-1, keepdims=True)
    before, at, after = (np.take_along_axis(curve, (top + n) % steps, -1) for n in (-1, 0, 1))
    vertex = (after - before) / (2 * (2 * at - before - after)).clip(np.finfo(float).tiny)
    return ((top + vertex.clip(-1, 1)) / steps)[..., 0], at[..., 0]
