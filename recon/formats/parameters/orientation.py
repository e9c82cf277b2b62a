"""The world frame (RAS+), DICOM's (LPS) and the magnet's."""

import numpy as np
from numpy.typing import ArrayLike

RAS_FROM_LPS = np.diag([-1.0, -1.0, 1.0])
"""Its own inverse."""

_UP = {"S": (0, 1, 0), "P": (0, -1, 0), "DR": (-1, 0, 0), "DL": (1, 0, 0)}
_INTO_BORE = {"HF": (0, 0, 1), "FF": (0, 0, -1)}

MAGNET_FROM_WORLD = {
    first + lying: np.array([np.cross(up, into_bore), up, into_bore], float)
    for first, into_bore in _INTO_BORE.items()
    for lying, up in _UP.items()
}
"""For each DICOM patient position. Magnet y is up and z is into the bore, so HFS is RAS+."""


def is_orthonormal(directions: ArrayLike) -> bool:
    """Tell whether three directions are perpendicular and of unit length, to typing precision."""
    matrix = np.asarray(directions, float)
    if not (np.abs(matrix) <= 2).all():
        return False
    return np.allclose(matrix @ matrix.T, np.eye(3), rtol=0, atol=5e-3)
