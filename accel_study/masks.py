"""Reading a user's mask onto a result's grid."""

from pathlib import Path

import numpy as np

from recon.formats.nifti import read_nifti
from recon.geometry import Geometry
from recon.plumbing.errors import InputError, naming

GRID_TOLERANCE_VOXELS = 0.05


def read_mask(path: str | Path, geometry: Geometry) -> np.ndarray:
    """Read a NIfTI mask as (z, y, x) bool on `geometry`, however it orders and flips its axes."""
    volume, grid = read_nifti(path)
    with naming(path):
        return reorient(as_mask(volume), grid, geometry)


def as_mask(volume: np.ndarray) -> np.ndarray:
    """Take labels or probabilities above one half as vessel, and NaN as background."""
    mask = volume if volume.dtype == bool else volume > 0.5
    if not mask.any():
        raise InputError("the mask is empty")
    return mask


def reorient(volume: np.ndarray, grid: Geometry, target: Geometry) -> np.ndarray:
    """Permute and flip a volume on `grid` onto `target`. The two must hold the same voxels."""
    to_grid = (np.linalg.inv(grid.affine) @ target.affine)[:3]
    steps, origin = to_grid[::-1, 2::-1], to_grid[::-1, 3]  # along (z, y, x)
    order = np.abs(steps).argmax(axis=0)
    backward = steps[order, range(3)] < 0
    last = np.subtract(target.shape, 1)
    error = np.abs(steps[order] - np.diag(np.where(backward, -1, 1))) @ last
    error += np.abs(origin[order] - backward * last)
    fits = len(set(order)) == 3 and np.array_equal(np.take(grid.shape, order), target.shape)
    if not fits or error.max() > GRID_TOLERANCE_VOXELS:
        raise InputError(f"is on another grid: {_describe(grid)}, not {_describe(target)}")
    return np.ascontiguousarray(np.flip(volume.transpose(order), tuple(np.flatnonzero(backward))))


def _describe(grid: Geometry) -> str:
    counts = " × ".join(map(str, grid.shape[::-1]))
    sizes = " × ".join(f"{size:.4g}" for size in grid.voxel_size_mm[::-1])
    corner, centre = (
        ", ".join(f"{value:.2f}" for value in point)
        for point in (grid.affine[:3, 3], grid.centre_mm)
    )
    return f"{counts} voxels of {sizes} mm from ({corner}) through ({centre})"
