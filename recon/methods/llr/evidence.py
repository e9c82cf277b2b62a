"""What the frames say of the vessels, and how noisy it is."""

from dataclasses import dataclass

import numpy as np

from recon.methods.llr.noise import FrameNoise


@dataclass(frozen=True, eq=False)
class Evidence:
    """The measured changes on some cells.

    Attributes:
        changes: (cell, encode, frame) complex64 with a mean of zero over the frames.
        lags: (encode,) the share of a cycle by which each was measured late.
        noise: see `FrameNoise`.
        noise_sd: (cell, mode) of the whitened changes.
        strictness: multiplies the noise variance that the fits reckon with.
    """

    changes: np.ndarray
    lags: np.ndarray
    noise: FrameNoise
    noise_sd: np.ndarray
    strictness: float

    def residual(self, model: np.ndarray) -> np.ndarray:
        """What (cell, encode, frame) changes leave unexplained, whitened."""
        return self.whiten(self.changes - _advanced(model, self.lags))

    def explanation(self, residual: np.ndarray) -> np.ndarray:
        """The (cell, encode, frame) changes that would explain such a residual."""
        coloured = (np.linalg.inv(self.noise.whitening) * self.noise_sd[:, None]) @ residual
        return _advanced(coloured, -self.lags)

    def whiten(self, values: np.ndarray) -> np.ndarray:
        """Turn (cell, encode, ...) values into (cell, mode, ...) ones whose noise variance is 1."""
        return (self.noise.whitening / self.noise_sd[..., None]) @ values


def _advanced(cines: np.ndarray, cycles: np.ndarray) -> np.ndarray:
    """Resample (cell, encode, frame) cines so many (encode,) cycles later."""
    frames = cines.shape[2]
    turns = np.exp(2j * np.pi * cycles[:, None, None] * np.fft.fftfreq(frames, 1 / frames))
    shifts = np.fft.ifft(np.fft.fft(np.eye(frames)) * turns).real.astype(np.complex64)
    return np.stack([cines[:, encode] @ shift for encode, shift in enumerate(shifts)], axis=1)


def harmonics(frames: int) -> tuple[np.ndarray, np.ndarray]:
    """Return orthonormal (frames − 1, frame) cosines and sines, and the order of each."""
    number = np.arange(frames - 1)
    order = number // 2 + 1
    basis = np.cos(2 * np.pi * (np.outer(order, range(frames)) / frames - number[:, None] % 2 / 4))
    return (basis / np.linalg.norm(basis, axis=1, keepdims=True)).astype(np.float32), order
