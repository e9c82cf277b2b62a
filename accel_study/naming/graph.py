"""What naming knows of a scan."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components


@dataclass(frozen=True, eq=False)
class VesselGraph:
    """Stretches of vessel (edges) between forks and free ends (nodes).

    Attributes:
        nodes_mm: (node, 3) towards the patient's right, front and top, from any origin.
        ends: (edge, 2) the nodes that each edge joins.
        length_mm: (edge,) along the vessel.
        radius_mm: (edge,).
        flow_ml_s: (edge,) from the first end to the second; all zero if it is not known.
        bend_mm: (edge, 3) from the middle of its chord to the mean of its points; zero if that
            is not known. It tells apart two vessels that run between the same nodes.
    """

    nodes_mm: np.ndarray
    ends: np.ndarray
    length_mm: np.ndarray
    radius_mm: np.ndarray
    flow_ml_s: np.ndarray
    bend_mm: np.ndarray

    @classmethod
    def straight(cls, nodes_mm: np.ndarray, ends: np.ndarray, *measures: np.ndarray) -> Self:
        """A graph with no bends. `measures` are the lengths, radii and flows."""
        length_mm, radius_mm, flow_ml_s = measures
        return cls(nodes_mm, ends, length_mm, radius_mm, flow_ml_s, np.zeros((len(ends), 3)))

    @property
    def chord_mm(self) -> np.ndarray:
        """(edge,) the distance between the ends."""
        return np.linalg.norm(np.diff(self.nodes_mm[self.ends], axis=1)[:, 0], axis=1)

    @property
    def degree(self) -> np.ndarray:
        """(node,) the number of edges that end there."""
        return np.bincount(self.ends.ravel(), minlength=len(self.nodes_mm))

    def mirrored(self) -> Self:
        """With left and right exchanged."""
        return self.transformed(np.diag([-1, 1, 1]))

    def transformed(self, matrix: np.ndarray) -> Self:
        """Turned or mirrored by an orthogonal (3, 3) matrix."""
        return replace(self, nodes_mm=self.nodes_mm @ matrix.T, bend_mm=self.bend_mm @ matrix.T)

    def subset(self, edges: np.ndarray) -> tuple[Self, np.ndarray]:
        """The graph of some edges, and the old numbers of its nodes."""
        nodes, ends = np.unique(self.ends[edges].ravel(), return_inverse=True)
        columns = (c[edges] for c in (self.length_mm, self.radius_mm, self.flow_ml_s, self.bend_mm))
        return type(self)(self.nodes_mm[nodes], ends.reshape(-1, 2), *columns), nodes

    def laplacian(self, conductance: np.ndarray) -> np.ndarray:
        """(node, node) of the network whose edges have this (edge,) conductance."""
        matrix = np.zeros((len(self.nodes_mm),) * 2)
        np.add.at(matrix, tuple(self.ends.T), conductance)
        matrix = matrix + matrix.T
        return np.diag(matrix.sum(axis=1)) - matrix


def groups(count: int, pairs: np.ndarray) -> np.ndarray:
    """(count,) the number of each item's group, once the (pair, 2) items are joined."""
    joined = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    return connected_components(joined, directed=False)[1]
