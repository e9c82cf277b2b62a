"""What the frames say of the vessels, and how noisy it is."""

from dataclasses import dataclass

import numpy as np

from recon.methods.llr.noise import FrameNoise


@dataclass(frozen=True, eq=False)
class Evidence:
    """The measured changes on some cells.

    Attributes:
        changes: (cell, encode, frame) complex64 with a mean of zero over the frames.
        noise: see `FrameNoise`.
        noise_sd: (cell, mode) of the whitened changes.
        strictness: multiplies the noise variance that the fits reckon with.
    """

    changes: np.ndarray
    noise: FrameNoise
    noise_sd: np.ndarray
    strictness: float

    def whiten(self, values: np.ndarray) -> np.ndarray:
        """Turn (cell, encode, ...) values into (cell, mode, ...) ones whose noise variance is 1."""
        return (self.noise.whitening / self.noise_sd[..., None]) @ values

    def colour(self, values: np.ndarray) -> np.ndarray:
        """Undo `whiten`."""
        return (np.linalg.inv(self.noise.whitening) * self.noise_sd[:, None]) @ values


def harmonics(frames: int) -> tuple[np.ndarray, np.ndarray]:
    """Return orthonormal (frames − 1, frame) cosines and sines, and the order of each."""
    number = np.arange(frames - 1)
    order = number // 2 + 1
    basis = np.cos(2 * np.pi * (np.outer(order, range(frames)) / frames - number[:, None] % 2 / 4))
    return (basis / np.linalg.norm(basis, axis=1, keepdims=True)).astype(np.float32), order
