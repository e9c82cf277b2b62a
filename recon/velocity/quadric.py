"""Second-order polynomials over an image: the form of both Maxwell and eddy-current phase.

A quadric is a symmetric (4, 4) matrix Q. Its value at a voxel is uᵀQu, where u = (x, y, z, 1) is
the voxel's index, so a change of coordinates is a matrix product.
"""

from types import ModuleType

import numpy as np

from recon.geometry import Shape
from recon.plumbing.arrays import Array


def on_grid(
    quadric: np.ndarray, shape: Shape, planes: slice = slice(None), xp: ModuleType = np
) -> Array:
    """Return a quadric's (z, y, x) float32 values on some z planes of a grid."""
    z, y, x = np.ogrid[: shape[0], : shape[1], : shape[2]]
    z = z[planes]
    (xx, xy, xz, x1), (_, yy, yz, y1), (_, _, zz, z1), (*_, constant) = quadric
    in_plane = (xx * x + 2 * xy * y + 2 * x1) * x + (yy * y + 2 * y1) * y
    values = xp.asarray((zz * z + 2 * yz * y + 2 * z1) * z + constant, np.float32)
    values = values + xp.asarray(2 * xz * z * x, np.float32)
    values += xp.asarray(in_plane, np.float32)
    return values
