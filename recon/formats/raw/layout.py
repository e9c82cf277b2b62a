"""Arrays in MATLAB's order of axes, which is the reverse of NumPy's."""

import numpy as np

from recon.formats.raw.trajectory import are_straight


def spoke_major(k: np.ndarray) -> np.ndarray:
    """Return coordinates as ([encode,] spoke, sample, 3).

    They may also come as (3, sample, spoke[, encode]) or (sample, spoke[, encode], 3).
    """
    if k.ndim not in (3, 4) or not k.size:
        return k
    if k.shape[0] == 3 and (k.shape[-1] != 3 or _runs_down(k.T, k)):
        return k.T
    if k.shape[-1] == 3 and _runs_down(turned := np.moveaxis(k.T, 0, -1), k):
        return turned
    return k


def in_order(array: np.ndarray, *shapes: tuple[int, ...]) -> np.ndarray:
    """Return `array` with its axes reversed, if only then it has one of `shapes`."""
    if array.shape in shapes:
        return array
    for shape in shapes:
        if np.squeeze(array).shape[::-1] == shape:
            return np.squeeze(array).T
    return array


def _runs_down(turned: np.ndarray, k: np.ndarray) -> bool:
    """Tell whether straight spokes run along the last axis but one of `turned`, and not of `k`."""
    first, second = (array[(0,) * (array.ndim - 3)] for array in (turned, k))
    return first.shape[1] >= 4 and are_straight(first) and not are_straight(second)
