"""Where the voxels of an image lie."""

from dataclasses import dataclass, field
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

Shape: TypeAlias = tuple[int, int, int]
"""Voxels along (z, y, x)."""


@dataclass(frozen=True, eq=False)
class Geometry:
    """A voxel grid and its place in the world.

    Attributes:
        shape: voxels along (z, y, x).
        affine: (4, 4), from voxel index (x, y, z, 1) to RAS+ mm from isocentre, as in NIfTI.
        magnet_from_world: (3, 3), turns RAS+ vectors into magnet axes, whose z is along B0.
    """

    shape: Shape
    affine: np.ndarray
    magnet_from_world: np.ndarray = field(default_factory=lambda: np.eye(3))

    @classmethod
    def from_fov(
        cls,
        shape: Shape,
        fov_mm: ArrayLike,
        axes: ArrayLike = ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
        centre_mm: ArrayLike = (0, 0, 0),
    ) -> Self:
        """Lay a grid over a field of view.

        Args:
            shape: voxels along (z, y, x).
            fov_mm: one length, or three along (z, y, x).
            axes: (3, 3), whose columns are the image's x, y and z directions in the world.
            centre_mm: world position (x, y, z) of voxel `N // 2`.
        """
        counts = np.array(shape)
        affine = np.eye(4)
        affine[:3, :3] = np.asarray(axes) * (np.asarray(fov_mm) / counts)[::-1]
        affine[:3, 3] = np.asarray(centre_mm) - affine[:3, :3] @ (counts[::-1] // 2)
        return cls(shape, affine)

    @property
    def is_sound(self) -> bool:
        """False for an affine that is not finite, or that gives the voxels no volume."""
        is_finite = np.isfinite(self.affine).all()
        return bool(is_finite and np.linalg.matrix_rank(self.affine[:3, :3]) == 3)

    @property
    def voxel_size_mm(self) -> np.ndarray:
        """(3,) along (z, y, x)."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)[::-1]

    @property
    def fov_mm(self) -> np.ndarray:
        """(3,) along (z, y, x)."""
        return self.voxel_size_mm * self.shape

    @property
    def axes(self) -> np.ndarray:
        """(3, 3), turns a vector's image components (x, y, z) into world components."""
        return self.affine[:3, :3] / self.voxel_size_mm[::-1]

    @property
    def centre_mm(self) -> np.ndarray:
        """World position (x, y, z) of voxel `N // 2`."""
        return self.affine[:3, :3] @ (np.array(self.shape[::-1]) // 2) + self.affine[:3, 3]
