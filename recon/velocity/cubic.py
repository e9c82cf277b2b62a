"""Third-order polynomials over an image, for eddy currents that a quadric cannot follow.

A cubic is a (4, 4, 4) array c. Its value at a voxel's index is Σ c[i, j, k] zⁱ yʲ xᵏ.
"""

import math
from types import ModuleType

import numpy as np

from recon.geometry import Shape
from recon.plumbing.arrays import Array

POWERS = np.array(sorted((p for p in np.ndindex(4, 4, 4) if sum(p) <= 3), key=sum))
"""(term, 3), the powers of z, y and x. The first `QUADRIC_TERMS` are at most of second order."""

QUADRIC_TERMS = 10


def of_quadrics(quadrics: np.ndarray) -> np.ndarray:
    """Rewrite (map, 4, 4) quadrics as (map, 4, 4, 4) cubics."""
    cubics = np.zeros((len(quadrics), 4, 4, 4))
    powers = np.eye(4, dtype=int)[:, 2::-1]
    for first, second in np.ndindex(4, 4):
        cubics[:, *powers[first] + powers[second]] += quadrics[:, first, second]
    return cubics


def of_terms(terms: np.ndarray, origin: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Return (map, 4, 4, 4) cubics, given (term, map) coefficients of (index − origin) / unit."""
    cubics = np.zeros((terms.shape[1], 4, 4, 4))
    cubics[:, *POWERS[: len(terms)].T] = terms.T
    for start, length in zip(origin, unit, strict=True):
        binomials = [
            [math.comb(n, k) * (-start) ** max(n - k, 0) / length**n for k in range(4)]
            for n in range(4)
        ]
        cubics = np.tensordot(cubics, binomials, (1, 0))
    return cubics


def monomials(points: np.ndarray) -> np.ndarray:
    """Return the (term, point) values of `POWERS` at (3, point) coordinates (z, y, x)."""
    z, y, x = ([np.ones(len(axis)), axis, axis**2, axis**2 * axis] for axis in points.astype(float))
    return np.stack([z[i] * y[j] * x[k] for i, j, k in POWERS])


def at_voxels(cubics: np.ndarray, voxels: np.ndarray, shape: Shape) -> np.ndarray:
    """Return the (map, voxel) float32 values of (map, 4, 4, 4) cubics at flat indices."""
    row = voxels // shape[2]
    rows = _along_x(cubics, shape, slice(None)).astype(np.float32).reshape(len(cubics), -1, 4)
    along_x, x = rows.take(row, axis=1), (voxels - row * shape[2]).astype(np.float32)
    return ((along_x[..., 3] * x + along_x[..., 2]) * x + along_x[..., 1]) * x + along_x[..., 0]


def on_planes(
    cubics: np.ndarray, shape: Shape, planes: slice = slice(None), xp: ModuleType = np
) -> Array:
    """Return the (map, z, y, x) float32 values of (map, 4, 4, 4) cubics on some z planes."""
    along_x = xp.asarray(_along_x(cubics, shape, planes), np.float32)
    return along_x @ xp.asarray(_powers(shape[2]).T, np.float32)


def _along_x(cubics: np.ndarray, shape: Shape, planes: slice) -> np.ndarray:
    """Return (map, z, y, 4), the coefficients of the polynomial in x on each row."""
    in_plane = np.einsum("zi,mijk->mzjk", _powers(shape[0])[planes], cubics)
    return _powers(shape[1]) @ in_plane


def _powers(size: int) -> np.ndarray:
    return np.vander(np.arange(size, dtype=float), 4, increasing=True)
