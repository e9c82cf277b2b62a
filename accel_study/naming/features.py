"""A graph as the network sees it. No feature depends on the origin or the unit of any measure."""

from typing import Any, NamedTuple

import numpy as np

from accel_study.naming.graph import VesselGraph, groups

NODE_FEATURES, WAY_FEATURES = 13, 31
_TINY_MM = 0.1


class Features(NamedTuple):
    """NumPy arrays or PyTorch tensors, for several graphs padded to one size.

    Each edge is two ways: first all from their first end, then all from their second.

    Attributes:
        position: (graph, node, 3) from the middle of the large vessels, in units of their spread.
        nodes: (graph, node, NODE_FEATURES), all zero for padding.
        ways: (graph, way, WAY_FEATURES), all zero for padding.
        start: (graph, way) the node that each way leaves, counting through all the graphs.
    """

    position: Any
    nodes: Any
    ways: Any
    start: Any


def describe(graphs: list[VesselGraph]) -> Features:
    nodes, edges = max(len(g.nodes_mm) for g in graphs), max(len(g.ends) for g in graphs)
    position = np.zeros((len(graphs), nodes, 3), np.float32)
    of_nodes = np.zeros((len(graphs), nodes, NODE_FEATURES), np.float32)
    of_ways = np.zeros((len(graphs), 2, edges, WAY_FEATURES), np.float32)
    start = np.zeros((len(graphs), 2, edges), np.int64)
    for number, graph in enumerate(graphs):
        n, e = len(graph.nodes_mm), len(graph.ends)
        position[number, :n], of_nodes[number, :n], of_ways[number, :, :e] = _describe(graph)
        start[number, :, :e] = graph.ends.T + number * nodes
    ways = of_ways.reshape(len(graphs), -1, WAY_FEATURES)
    return Features(position, of_nodes, ways, start.reshape(len(graphs), -1))


def _describe(graph: VesselGraph) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    radius = graph.radius_mm + _TINY_MM
    weight = np.bincount(graph.ends.ravel(), np.repeat(radius**3, 2), len(graph.nodes_mm))
    position = graph.nodes_mm - np.average(graph.nodes_mm, axis=0, weights=weight)
    spread = np.sqrt(np.average(np.sum(position**2, axis=1), weights=weight)) + _TINY_MM
    position = position / spread

    start, end = graph.ends.T.ravel(), graph.ends.T[::-1].ravel()
    length = (graph.length_mm + _TINY_MM) / spread
    chord = position[end] - position[start]
    width = np.log(radius / np.average(radius, weights=radius**3))
    flow = np.abs(graph.flow_ml_s)
    share = flow / np.average(flow, weights=flow**2) if flow.any() else flow
    # A trickle has no sure direction.
    direction = np.sign(graph.flow_ml_s) * np.tanh(share / 0.02)
    of_edge = [
        np.ones_like(length),
        np.log(length) + 1,
        np.log((graph.length_mm + _TINY_MM) / (graph.chord_mm + _TINY_MM)).clip(0, 2),
        graph.bend_mm / (np.linalg.norm(graph.bend_mm, axis=1) + 2 * radius)[:, None] * 2,
        np.tanh(6 * graph.bend_mm / spread),
        2 * width + 1,
        np.exp(2 * width).clip(0, 4),
        share.clip(0, 3),
        np.log1p(share / 0.02) / 2,
    ]
    ways = np.column_stack(
        [
            np.tile(np.column_stack(of_edge), (2, 1)),
            np.concatenate([direction, -direction]),
            np.concatenate([direction, -direction]) * np.sqrt(np.tile(share, 2)),
            _polar(chord),
            np.tanh(2 * chord),
            graph.degree[end] == 1,
            _beyond(graph, position, length),
        ]
    )
    highest, lowest = position.max(axis=0), position.min(axis=0)
    nodes = np.column_stack(
        [
            np.ones(len(position)),
            position.clip(-4, 4),
            _polar(position),
            graph.degree[:, None] == (1, 2, 3),
            # Vessels end where they leave the field of view.
            np.exp(-8 * (position[:, 2] - lowest[2])),
            np.exp(-8 * (highest[2] - position[:, 2])),
        ]
    )
    return position, nodes, ways.reshape(2, len(length), -1)


def _polar(offset: np.ndarray) -> np.ndarray:
    """(n, 4) direction and log distance, which resolve near and far alike."""
    distance = np.linalg.norm(offset, axis=1, keepdims=True) + 0.01
    return np.hstack([1.7 * offset / distance, np.log(distance) + 1])


def _beyond(graph: VesselGraph, position: np.ndarray, length: np.ndarray) -> np.ndarray:
    """(way, 8) how much vessel each way leads to, where that lies, and whether it is on a ring.

    A current through one edge of a tree puts all that lies past it at one potential and the rest
    at another. On a ring the potential passes smoothly from one to the other.
    """
    count, (first, second) = len(position), graph.ends.T
    inverse = np.linalg.inv(graph.laplacian(np.ones(len(length))) + 1e-7 * np.eye(count))
    potential = inverse[second] - inverse[first]
    at_first, at_second = (potential[np.arange(len(length)), end] for end in (first, second))
    resistance = at_second - at_first
    past = ((potential - at_first[:, None]) / (resistance[:, None] + 1e-9)).clip(0, 1)
    piece = groups(count, graph.ends)
    past = np.vstack([past, 1 - past]) ** 4 * np.tile(piece[first, None] == piece, (2, 1))
    mass = np.bincount(graph.ends.ravel(), np.repeat(length / 2, 2), count)
    total = past @ mass + 1e-3
    start = graph.ends.T.ravel()
    middle = (past @ (mass[:, None] * position) + 1e-3 * position[start]) / total[:, None]
    on_ring = np.tile(resistance < 0.99, 2)
    sizes = np.log(total) / 2, np.log1p(past.sum(axis=1)) / 2, total / mass.sum()
    return np.column_stack([_polar(middle - position[start]), *sizes, on_ring])
