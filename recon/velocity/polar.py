"""Magnitude and phase in one pass.

Without AVX-512, NumPy's arctangent takes longer than all the rest of the decoding.
"""

import numba
import numpy as np

from recon.plumbing.arrays import Array, namespace

_ATAN = np.polynomial.Chebyshev.interpolate(
    lambda square: np.arctan(np.sqrt(square)) / np.sqrt(square), 8, domain=(0, 1)
)
_TERMS = tuple(_ATAN.convert(kind=np.polynomial.Polynomial).coef[::-1].astype(np.float32))
"""Of atan(t) / t in powers of t², the highest first. They are as exact as float32 is."""


def polar(values: Array) -> tuple[Array, Array]:
    """Return the float32 magnitudes and phases of complex64 values."""
    if (xp := namespace(values)) is not np:
        return xp.abs(values), xp.angle(values)
    size, phase = np.empty((2, *values.shape), np.float32)
    for index in np.ndindex(values.shape[:-3]):  # a slab of each volume is contiguous
        parts = np.ascontiguousarray(values[index], np.complex64).view(np.float32)
        _polar(parts.ravel(), size[index].ravel(), phase[index].ravel())
    return size, phase


def angle(values: np.ndarray) -> np.ndarray:
    """Return the float32 phases of complex64 values."""
    return polar(values)[1]


@numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"}, _nrt=False)
def _polar(parts: np.ndarray, size: np.ndarray, phase: np.ndarray) -> None:
    for n in range(len(size)):
        x, y = parts[2 * n], parts[2 * n + 1]
        is_steep = abs(y) > abs(x)
        longer, shorter = (abs(y), abs(x)) if is_steep else (abs(x), abs(y))
        ratio = shorter / longer if longer else longer
        series = np.float32(0)
        for term in _TERMS:
            series = series * (ratio * ratio) + term
        acute = np.float32(np.pi / 2) - series * ratio if is_steep else series * ratio
        size[n] = longer * np.sqrt(np.float32(1) + ratio * ratio)
        phase[n] = np.copysign(np.float32(np.pi) - acute if x < 0 else acute, y)
