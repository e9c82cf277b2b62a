"""Graphs with their right names."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.spatial.transform import Rotation

from accel_study.naming.graph import VesselGraph, groups
from accel_study.naming.vessels import KINDS, MIRRORED_KINDS, MIRRORED_LANDMARKS

UNKNOWN = -1


@dataclass(frozen=True, eq=False)
class Example:
    """A graph and its truth.

    Attributes:
        graph: with the origin between the tips of the carotids, if it is a head.
        kinds: (edge, kind) the share of each edge's length that is of each of the `KINDS`.
        landmarks: (node,) indices into `LANDMARKS`, or `UNKNOWN`.
    """

    graph: VesselGraph
    kinds: np.ndarray
    landmarks: np.ndarray

    def of_kind(self, *names: str) -> np.ndarray:
        """(edge,) true for the edges of any of these kinds."""
        return self.kinds[:, [KINDS.index(name) for name in names]].sum(axis=1) > 0

    def bent(self, rng: np.random.Generator, share: float) -> Self:
        """With random bends added, in proportion to how much longer an edge is than its chord."""
        slack = np.sqrt((self.graph.length_mm**2 - self.graph.chord_mm**2).clip(0))
        bends = rng.normal(0, share, (len(slack), 3)) * slack[:, None]
        return self.changed(bend_mm=self.graph.bend_mm + bends)

    def changed(self, **fields: np.ndarray) -> Self:
        """With other values in its graph."""
        return replace(self, graph=replace(self.graph, **fields))

    def subset(self, edges: np.ndarray) -> Self:
        graph, nodes = self.graph.subset(edges)
        return type(self)(graph, self.kinds[edges], self.landmarks[nodes])

    def mirrored(self) -> Self:
        landmarks = np.append(MIRRORED_LANDMARKS, UNKNOWN)[self.landmarks]
        return type(self)(self.graph.mirrored(), self.kinds[:, MIRRORED_KINDS], landmarks)

    def mapped(self, nodes_mm: np.ndarray) -> Self:
        """With its nodes moved, and its edges stretched to match."""
        moved = self.changed(nodes_mm=nodes_mm)
        stretch = (moved.graph.chord_mm + 1) / (self.graph.chord_mm + 1)
        return moved.changed(length_mm=self.graph.length_mm * stretch)

    def turned(self, degrees: np.ndarray) -> Self:
        matrix = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
        return replace(self, graph=self.graph.transformed(matrix))

    def __add__(self, other: Self) -> Self:
        a, b = self.graph, other.graph
        b = replace(b, ends=b.ends + len(a.nodes_mm))
        graph = VesselGraph(
            *map(np.concatenate, zip(vars(a).values(), vars(b).values(), strict=True))
        )
        kinds, landmarks = (self.kinds, other.kinds), (self.landmarks, other.landmarks)
        return type(self)(graph, np.concatenate(kinds), np.concatenate(landmarks))

    def merged(self, pairs: np.ndarray) -> Self:
        """With each of the (pair, 2) nodes made one, and no edge from a node to itself."""
        group = groups(len(self.landmarks), pairs)
        nodes = np.column_stack(
            [np.bincount(group, axis).astype(float) for axis in self.graph.nodes_mm.T]
        )
        size = np.bincount(group)
        landmarks = np.full(len(size), UNKNOWN)
        landmarks[group] = np.where(size[group] > 1, UNKNOWN, self.landmarks)
        ends = group[self.graph.ends]
        nodes /= size[:, None]
        shift = (self.graph.nodes_mm[self.graph.ends] - nodes[ends]).mean(axis=1)
        whole = replace(
            self.changed(nodes_mm=nodes, ends=ends, bend_mm=self.graph.bend_mm + shift),
            landmarks=landmarks,
        )
        return whole.subset(ends[:, 0] != ends[:, 1])

    def divided(self, step_mm: float) -> Self:
        """With each edge cut into pieces, so that it can be cropped, broken or touched midway."""
        graph = self.graph
        pieces = np.ceil(graph.length_mm / step_mm).astype(int).clip(1)
        edge = np.repeat(np.arange(len(pieces)), pieces)
        place = np.arange(len(edge)) - np.repeat(pieces.cumsum() - pieces, pieces)
        first, second = graph.ends[edge].T
        share = (place / pieces[edge])[:, None]
        nodes = (1 - share) * graph.nodes_mm[first] + share * graph.nodes_mm[second]
        nodes += 6 * share * (1 - share) * graph.bend_mm[edge]
        new = len(graph.nodes_mm) + np.arange(len(edge))
        ends = (
            np.where(place == 0, first, new),
            np.where(place == pieces[edge] - 1, second, new + 1),
        )
        columns = (graph.length_mm / pieces, graph.radius_mm, graph.flow_ml_s)
        fine = VesselGraph.straight(
            np.vstack([graph.nodes_mm, nodes]), np.column_stack(ends), *(c[edge] for c in columns)
        )
        landmarks = np.append(self.landmarks, np.full(len(edge), UNKNOWN))
        return type(self)(fine, self.kinds[edge], landmarks).subset(np.arange(len(edge)))

    def joined(self) -> Self:
        """With one edge for each run from fork to fork, as tracing a mask gives them."""
        graph = self.graph
        node = graph.ends.ravel()
        is_passed = graph.degree[node] == 2
        passed, stops = np.flatnonzero(is_passed), np.flatnonzero(~is_passed)
        pairs = passed[np.argsort(node[passed], kind="stable")].reshape(-1, 2) // 2
        run = groups(len(graph.ends), pairs)
        outer = stops[np.argsort(run[stops // 2], kind="stable")].reshape(-1, 2)
        kept = run[outer[:, 0] // 2]
        middles = graph.nodes_mm[graph.ends].mean(axis=1) + graph.bend_mm
        measures = np.column_stack([graph.radius_mm, np.abs(graph.flow_ml_s), middles, self.kinds])
        count = len(run)
        sums = (
            sparse.coo_array((graph.length_mm, (run, np.arange(count))), (count, count)) @ measures
        )
        length = np.bincount(run, graph.length_mm)[kept]
        means = sums[kept] / length[:, None].clip(1e-6)
        entering = graph.flow_ml_s[outer // 2] * (1 - 2 * (outer % 2))
        flow = means[:, 1] * np.sign(entering[:, 0] - entering[:, 1])
        bend = means[:, 2:5] - graph.nodes_mm[node[outer]].mean(axis=1)
        runs = VesselGraph(graph.nodes_mm, node[outer], length, means[:, 0], flow, bend)
        return type(self)(runs, means[:, 5:], self.landmarks).subset(np.arange(len(kept)))


def one_hot(kinds: list[str] | np.ndarray) -> np.ndarray:
    """(edge, kind) from each edge's kind. Any other word gives a row of zeros."""
    return (np.array(kinds, str)[:, None] == np.array(KINDS)).astype(float)
