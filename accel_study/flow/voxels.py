"""The few voxels of a volume that lie in or near vessels. Work grows with them, not the volume."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from recon.geometry import Geometry
from recon.plumbing.arrays import Array
from recon.sparse_frames import take_voxels

FACES = np.concatenate([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
AROUND = np.array([step for step in product((-1, 0, 1), repeat=3) if any(step)])
_ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Voxels:
    """A set of voxels, numbered from 0 in storage order. The number −1 means "not in the set".

    Attributes:
        geometry: the grid.
        zyx: (voxel, 3) indices into it.
        labels: (voxel,), if there are `walls`.
        walls: (label, label), true for labels whose voxels are not neighbours though they touch.
    """

    geometry: Geometry
    zyx: np.ndarray
    labels: np.ndarray | None = None
    walls: np.ndarray | None = None

    @classmethod
    def of(cls, mask: np.ndarray, geometry: Geometry) -> "Voxels":
        """The true voxels of a (z, y, x) mask."""
        return cls(geometry, np.stack(np.unravel_index(np.flatnonzero(mask), mask.shape), axis=1))

    def __len__(self) -> int:
        return len(self.zyx)

    def subset(self, chosen: np.ndarray) -> "Voxels":
        return Voxels(self.geometry, self.zyx[chosen])

    @property
    def size_mm(self) -> float:
        """A voxel's longest edge: the scale of every tolerance."""
        return float(self.geometry.voxel_size_mm.max())

    @cached_property
    def mm(self) -> np.ndarray:
        """(voxel, 3) world (x, y, z)."""
        return self.zyx[:, ::-1] @ self.geometry.affine[:3, :3].T + self.geometry.affine[:3, 3]

    def indices_at(self, points_mm: np.ndarray) -> np.ndarray:
        """The fractional (z, y, x) indices of world points (..., 3)."""
        inverse = np.linalg.inv(self.geometry.affine)
        return (points_mm @ inverse[:3, :3].T + inverse[:3, 3])[..., ::-1]

    @cached_property
    def _numbers(self) -> np.ndarray:
        """Each voxel's number plus one, on the grid with an empty border."""
        numbers = np.zeros(np.add(self.geometry.shape, 2), np.int32)
        numbers[tuple(self.zyx.T + 1)] = np.arange(1, len(self) + 1)
        return numbers

    def find(self, zyx: np.ndarray) -> np.ndarray:
        """The numbers of the voxels nearest to indices (..., 3)."""
        index = np.moveaxis(np.rint(zyx).astype(np.intp) + 1, -1, 0)
        flat = np.ravel_multi_index(tuple(index), self._numbers.shape, mode="clip")
        return self._numbers.ravel()[flat] - 1

    def neighbours(self, steps: np.ndarray, of: slice | list[int] = _ALL) -> np.ndarray:
        """(voxel, step) numbers of the voxels at `steps` of at most one voxel along each axis."""
        strides = np.array(self._numbers.strides) // self._numbers.itemsize
        found = self._numbers.ravel()[((self.zyx[of] + 1) @ strides)[:, None] + steps @ strides] - 1
        if self.labels is not None and self.walls is not None:
            found[self.walls[self.labels[of, None], self.labels[found]]] = -1
        return found

    def border(self) -> tuple["Voxels", np.ndarray]:
        """The voxels of the grid that share a face with the set, and how many faces each shares."""
        voxel, face = np.nonzero(self.neighbours(FACES) < 0)
        zyx = self.zyx[voxel] + FACES[face]
        zyx = zyx[((zyx >= 0) & (zyx < self.geometry.shape)).all(axis=1)]
        flat = np.ravel_multi_index(tuple(zyx.T), self.geometry.shape)
        _, first, faces = np.unique(flat, return_index=True, return_counts=True)
        return Voxels(self.geometry, zyx[first]), faces

    def dilated(self, layers: int) -> "Voxels":
        """The set with `layers` borders added."""
        voxels = self
        for _ in range(layers):
            zyx = np.concatenate([voxels.zyx, voxels.border()[0].zyx])
            flat = np.ravel_multi_index(tuple(zyx.T), self.geometry.shape)
            voxels = Voxels(self.geometry, zyx[np.argsort(flat, kind="stable")])
        return voxels

    @cached_property
    def depth_mm(self) -> np.ndarray:
        """(voxel,) distance to the wall. Pinholes and the faces of the grid are not wall."""
        whole = self if self.walls is None else Voxels(self.geometry, self.zyx)
        border, faces = whole.border()
        wall = border.mm[faces < 5]
        if whole is not self:
            beside = whole.neighbours(FACES)
            voxel, face = np.nonzero(self.neighbours(FACES) != beside)
            wall = np.concatenate([wall, (self.mm[voxel] + self.mm[beside[voxel, face]]) / 2])
        return KDTree(wall).query(self.mm)[0]

    @cached_property
    def lengths(self) -> sparse.csr_array:
        """The graph that joins each voxel to its 26 neighbours, with distances in mm."""
        neighbours = self.neighbours(AROUND)
        joined = neighbours >= 0
        step_mm = np.linalg.norm(AROUND[:, ::-1] @ self.geometry.affine[:3, :3].T, axis=1)
        starts = np.append(0, joined.sum(axis=1).cumsum()).astype(np.int32)
        edges = np.broadcast_to(step_mm, joined.shape)[joined], neighbours[joined], starts
        return sparse.csr_array(edges, shape=(len(self), len(self)))

    @cached_property
    def costs(self) -> sparse.csr_array:
        """`lengths`, dearer near the wall.

        Cheapest paths keep to a vessel's axis, and fronts from two vessels meet where they touch.
        """
        graph, price = self.lengths.copy(), self.depth_mm**-2
        graph.data *= np.repeat(price, np.diff(graph.indptr)) + price[graph.indices]
        return graph

    def read(self, volume: Array) -> np.ndarray:
        """Take (voxel, frame, ...) from a result's (frame, ..., z, y, x) volume."""
        flat = np.ravel_multi_index(tuple(self.zyx.T), self.geometry.shape)
        return np.ascontiguousarray(np.moveaxis(take_voxels(volume, flat), -1, 0), np.float32)
