"""Smoothing along vessels, which takes noise from blood without blurring it into the walls."""

import itertools

import numpy as np
from scipy import sparse

from recon.geometry import Shape
from recon.methods.scattered import apply, normalised

REACH = 3
"""Voxels on each side."""

SIGMA = 1.8


def line_average(voxels: np.ndarray, shape: Shape, directions: np.ndarray) -> sparse.csr_array:
    """(voxel, voxel) a Gaussian mean along the line through each of the sorted flat `voxels`.

    Args:
        voxels: others are left out of the mean.
        shape: the image's.
        directions: (voxel, 3) unit vectors along (z, y, x).
    """
    place = np.full(np.add(shape, 2 * REACH + 2), -1, np.int32)
    index = np.array(np.unravel_index(voxels, shape), np.int32).T + np.int32(REACH + 1)
    strides = np.array(place.strides, np.int32) // place.itemsize
    own = index @ strides
    place.flat[own] = np.arange(len(voxels))
    columns, weights = [place.flat[own]], [np.ones(len(voxels), np.float32)]
    for step in (*range(-REACH, 0), *range(1, REACH + 1)):
        whole, part = np.divmod(step * directions.astype(np.float32), 1)
        corner, shares = own + whole.astype(np.int32) @ strides, np.stack([1 - part.T, part.T])
        height = np.float32(np.exp(-((step / SIGMA) ** 2) / 2))
        for z, y, x in itertools.product((0, 1), repeat=3):
            columns.append(place.take(corner + strides @ (z, y, x)))
            weights.append(height * shares[z, 0] * shares[y, 1] * shares[x, 2])
    column, weight = np.stack(columns, axis=1), np.stack(weights, axis=1)
    is_used = (column >= 0) & (weight > 0)
    entries = weight[is_used], column[is_used], np.append(0, np.cumsum(is_used.sum(axis=1)))
    return normalised(sparse.csr_array(entries, (len(voxels),) * 2))


def smoothed(values: np.ndarray, average: sparse.csr_array) -> np.ndarray:
    """Smooth (voxel, ...) values, then add their smoothed remainder, which undoes the blur."""
    once = apply(average, values)
    return once + apply(average, values - once)
