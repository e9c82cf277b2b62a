"""Turns volumes to one axis order, so that the way a file stores them makes no difference."""

import numpy as np
from nibabel import orientations

from recon.geometry import Geometry

_RAS = orientations.axcodes2ornt("RAS")


def to_standard(volume: np.ndarray, geometry: Geometry) -> np.ndarray:
    """Return a (..., z, y, x) view whose x, y and z lie nearest to right, front and up."""
    turn = orientations.io_orientation(geometry.affine)
    return orientations.apply_orientation(volume.T, turn).T


def from_standard(volume: np.ndarray, geometry: Geometry) -> np.ndarray:
    """Undo `to_standard`, for a volume that came from the grid `geometry`."""
    turn = orientations.ornt_transform(_RAS, orientations.io_orientation(geometry.affine))
    return np.ascontiguousarray(orientations.apply_orientation(volume.T, turn).T)
