"""ESPIRiT's coil maps (Uecker et al., doi 10.1002/mrm.24751), on the CPU."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, linalg

from recon.plumbing.threads import in_threads

KERNEL = 4
THRESHOLD = 0.02
"""Of the largest singular value. Kernels below it span only noise."""

POWER_STEPS = 30


def espirit(images: np.ndarray, width: int, start: np.ndarray) -> np.ndarray:
    """Return (coil, z, y, x) maps of unit norm and any phase, uncropped.

    Args:
        images: (coil, z, y, x).
        width: of the cube at the centre of their k-space that calibrates.
        start: like the result, a first guess.
    """
    lags = np.arange(1 - KERNEL, KERNEL)
    along_z, along_y, along_x = (
        np.exp(2j * np.pi * np.outer(np.arange(n) - n // 2, lags) / n).astype(np.complex64)
        for n in images.shape[1:]
    )
    by_lag, maps = _projection_by_lag(images, width), np.empty_like(start)

    def solve(z: int) -> None:
        plane = np.tensordot(along_z[z], by_lag, 1)
        for y, waves in enumerate(along_y):
            operators = np.tensordot(along_x, np.tensordot(waves, plane, 1), 1)
            vectors = start[:, z, y].T[..., None]
            for _ in range(POWER_STEPS):
                vectors = operators @ vectors
                vectors /= np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-30)
            maps[:, z, y] = vectors[..., 0].T

    in_threads(solve, range(len(along_z)))
    return maps / np.maximum(np.linalg.norm(maps, axis=0), 1e-30)


def _projection_by_lag(images: np.ndarray, width: int) -> np.ndarray:
    """(z lag, y lag, x lag, coil, coil): the projection on the patches' span, as a convolution."""
    axes, coils = (1, 2, 3), len(images)
    k_space = fft.fftshift(fft.fftn(fft.ifftshift(images, axes), axes=axes), axes)
    centre = k_space[
        :, *(slice(n // 2 - width // 2, n // 2 + (width + 1) // 2) for n in images.shape[1:])
    ]
    windows = sliding_window_view(centre / np.abs(centre).max(), (KERNEL,) * 3, axes)
    patches = windows.transpose(4, 5, 6, 0, 1, 2, 3).reshape(KERNEL**3 * coils, -1)
    powers, kernels = linalg.eigh(patches @ patches.conj().T)
    kept = kernels[:, powers > THRESHOLD**2 * powers[-1]]
    projection = (kept @ kept.conj().T / KERNEL**3).reshape(
        *[KERNEL] * 3, coils, *[KERNEL] * 3, coils
    )
    by_lag = np.zeros((*[2 * KERNEL - 1] * 3, coils, coils), np.complex64)
    for z, y, x in np.ndindex(*[KERNEL] * 3):
        mirrored = projection[z, y, x, :, ::-1, ::-1, ::-1]
        by_lag[z : z + KERNEL, y : y + KERNEL, x : x + KERNEL] += np.moveaxis(mirrored, 0, 3)
    return by_lag
