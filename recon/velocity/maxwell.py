"""Phase from concomitant gradient fields: φ = A z² + B (x² + y²) + C xz + D yz in magnet axes.

Bernstein et al., Magn Reson Med 1998, doi 10.1002/mrm.1910390218.
"""

import numpy as np
from numpy.typing import ArrayLike

from recon.geometry import Geometry
from recon.velocity.quadric import on_grid

GAMMA_RAD_S_T = 2 * np.pi * 42.577478e6


def maxwell_coefficients(gradients_mt_m: ArrayLike, times_s: ArrayLike, b0_t: float) -> np.ndarray:
    """Return A, B, C and D of γ ∫ Bc dt in rad/m², as (..., 4).

    A signal that follows exp(−2πi k·r) has the negative of this phase.

    Args:
        gradients_mt_m: (..., time, 3), (Gx, Gy, Gz) in magnet axes from excitation to echo. They
            are linear between the given times, so a trapezoid needs only its corners.
        times_s: (time,), rising.
        b0_t: the field strength.
    """
    return maxwell_of_products(gradient_products(gradients_mt_m, times_s), b0_t)


def gradient_products(gradients_mt_m: ArrayLike, times_s: ArrayLike) -> np.ndarray:
    """Return (..., 3, 3) ∫ Gi Gj dt in s T²/m². Unlike A to D, it turns with the axes."""
    gradients = np.asarray(gradients_mt_m, float) * 1e-3
    middle = (gradients[..., 1:, :] + gradients[..., :-1, :]) / 2
    rise = np.diff(gradients, axis=-2)
    products, steps = "t,...ti,...tj->...ij", np.diff(np.asarray(times_s, float))
    return np.einsum(products, steps, middle, middle) + np.einsum(products, steps, rise, rise) / 12


def maxwell_of_products(products: np.ndarray, b0_t: float) -> np.ndarray:
    """Return (..., 4) A, B, C and D in rad/m², from `gradient_products` in magnet axes."""
    (xx, _, xz), (_, yy, yz), (_, _, zz) = np.moveaxis(products, (-2, -1), (0, 1))
    return GAMMA_RAD_S_T / (2 * b0_t) * np.stack([xx + yy, zz / 4, -xz, -yz], axis=-1)


def maxwell_quadric(coefficients: ArrayLike, geometry: Geometry) -> np.ndarray:
    """Return the phase that one encode's (A, B, C, D) give, in radians, as a quadric."""
    a, b, c, d = np.asarray(coefficients, float)
    in_magnet = np.array([[b, 0, c / 2], [0, b, d / 2], [c / 2, d / 2, a]])
    metres_from_index = geometry.magnet_from_world @ geometry.affine[:3] / 1000
    return metres_from_index.T @ in_magnet @ metres_from_index


def maxwell_phase(coefficients: ArrayLike, geometry: Geometry) -> np.ndarray:
    """Return the (z, y, x) float32 phase, in radians, that one encode's (A, B, C, D) give."""
    return on_grid(maxwell_quadric(coefficients, geometry), geometry.shape)
