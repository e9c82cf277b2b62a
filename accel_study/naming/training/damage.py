"""From a complete graph to what tracing a 4D-flow mask might leave of it."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from accel_study.naming.graph import VesselGraph
from accel_study.naming.model import MAX_EDGES
from accel_study.naming.training.examples import UNKNOWN, Example
from accel_study.naming.vessels import VESSELS

TILT_SD_DEG = np.array([13.0, 7.0, 9.0])
"""About the axes to the right, the front and the top: heads nod more than they lean or turn."""


def reshaped(rng: Generator, example: Example, strength: float = 1.0) -> Example:
    """Another head: stretched, bent smoothly, and mirrored half of the time."""
    example = example.mirrored() if rng.random() < 0.5 else example
    nodes = example.graph.nodes_mm
    nodes = nodes @ (np.eye(3) + strength * rng.normal(0, 0.04 + 0.05 * np.eye(3)))
    for size_mm, shift_mm in ((30, 1.6), (9, 0.6)):
        waves = np.sin(nodes @ rng.normal(0, 1 / size_mm, (3, 6)) + rng.uniform(0, 7, 6))
        nodes = nodes + waves @ rng.normal(0, strength * shift_mm / 1.7, (6, 3))
    return example.mapped(nodes)


def as_angiogram(rng: Generator, person: Example) -> Example:
    """A person's graph with its own nodes and no flows, a little changed."""
    person = reshaped(rng, person, 0.8).turned(rng.normal(0, 0.6 * TILT_SD_DEG))
    graph = person.graph
    if rng.random() < 0.75:
        # Far twigs teach little and cost much.
        distance = np.linalg.norm(graph.nodes_mm[graph.ends], axis=2).min(axis=1)
        person = person.subset(distance <= max(rng.uniform(35, 70), np.median(distance) / 2))
    graph = person.graph
    radius = graph.radius_mm ** rng.uniform(0.8, 1.2) * rng.lognormal(0, 0.08, len(graph.ends))
    return person.changed(radius_mm=radius, flow_ml_s=0 * radius)


def as_traced(rng: Generator, example: Example) -> Example:
    """Cropped, thinned, broken and fused. `example` is adult in size, in edges of a few mm."""
    example = _cropped(rng, example.turned(rng.normal(0, TILT_SD_DEG)))
    example = _thinned(rng, example)
    voxel_mm = rng.uniform(0.4, 1.8)
    example = _broken(rng, _fused(rng, example, rng.uniform(-0.3, 1) + voxel_mm)).joined()
    example = _without_stubs(example, 1 + 1.5 * voxel_mm)
    graph = example.graph
    noise = rng.normal(0, rng.uniform(0.03, 0.2), (2, len(graph.ends)))
    radius = np.hypot(graph.radius_mm ** rng.uniform(0.7, 1.1), rng.uniform(0, 0.8) * voxel_mm)
    flow = graph.flow_ml_s * np.exp(noise[0]) + rng.normal(0, 0.03, len(radius))
    flow *= np.where(rng.random(len(flow)) < 0.005, -1, 1) * (rng.random() < 0.95)
    nodes = graph.nodes_mm + rng.normal(0, 0.4 * voxel_mm, graph.nodes_mm.shape)
    example = example.bent(rng, 0.02)
    example = example.mapped(nodes).changed(radius_mm=radius * np.exp(noise[1]), flow_ml_s=flow)
    example = replace(example, landmarks=np.where(graph.degree == 3, example.landmarks, UNKNOWN))
    # Naming sees only the largest edges of a large graph, and small graphs train faster.
    count = int(np.exp(rng.uniform(np.log(60), np.log(MAX_EDGES))))
    return example.subset(np.argsort(-np.abs(graph.flow_ml_s))[:count])


def _cropped(rng: Generator, example: Example) -> Example:
    """A whole head, a slab or a box round the circle."""
    kind = rng.choice(3, p=(0.45, 0.1, 0.45))
    half = (np.full(3, 110), (110, 110, rng.uniform(18, 50)), np.full(3, rng.uniform(24, 60)))[kind]
    centre = rng.normal(0, 4, 3) + ((0, -15, rng.uniform(0, 75)), (0, 0, -5), (0, -4, -5))[kind]
    inside = (np.abs(example.graph.nodes_mm - centre) < half).all(axis=1)
    return example.subset(inside[example.graph.ends].all(axis=1))


def _thinned(rng: Generator, example: Example) -> Example:
    """Without the vessels whose flow is too small to see, and sometimes without a named one."""
    graph = example.graph
    least = np.exp(rng.uniform(np.log(0.03), np.log(0.55)))
    waves = np.sin(
        graph.nodes_mm[graph.ends[:, 0]] @ rng.normal(0, 0.08, (3, 4)) + rng.random(4) * 7
    )
    is_seen = np.abs(graph.flow_ml_s) > least * np.exp(0.3 * waves.sum(axis=1))
    is_seen |= (graph.radius_mm > 0.7) & example.of_kind("ACOM", "LPCOM", "RPCOM") & (least < 0.15)
    lost = [name for name in VESSELS if rng.random() < 0.015]
    return example.subset(is_seen & ~example.of_kind(*lost))


def _broken(rng: Generator, example: Example) -> Example:
    """With gaps, most of them in thin vessels and at forks."""
    graph = example.graph
    chance = rng.choice([0, 0.01, 0.03]) / graph.radius_mm.clip(0.7)
    chance += rng.uniform(0, 0.08) * (graph.degree[graph.ends] > 2).any(axis=1)
    return example.subset(rng.random(len(chance)) >= chance)


def _fused(rng: Generator, example: Example, gap_mm: float) -> Example:
    """With a junction at some of the places where two vessels come within `gap_mm`."""
    graph = example.graph
    radius = np.zeros(len(graph.nodes_mm))
    radius[graph.ends] = graph.radius_mm[:, None]
    pairs = KDTree(graph.nodes_mm).query_pairs(5, output_type="ndarray")
    near = np.eye(len(radius), dtype=bool)
    near[tuple(graph.ends.T)] = near[tuple(graph.ends.T[::-1])] = True
    near = np.packbits(near, axis=1)
    pairs = pairs[~(near[pairs[:, 0]] & near[pairs[:, 1]]).any(axis=1)]
    distance = np.linalg.norm(graph.nodes_mm[pairs[:, 0]] - graph.nodes_mm[pairs[:, 1]], axis=1)
    touches = distance < radius[pairs].sum(axis=1) + gap_mm
    touches &= rng.random(len(pairs)) < rng.uniform(-0.3, 1.2)
    pairs = pairs[touches][np.argsort(distance[touches])]
    # Each node fuses with its nearest only, or vessels side by side would shrink to a point.
    is_first = np.zeros(pairs.size, bool)
    is_first[np.unique(pairs, return_index=True)[1]] = True
    return _without_twins(example.merged(pairs[is_first.reshape(-1, 2).all(axis=1)]))


def _without_twins(example: Example) -> Example:
    """Edges between the same nodes become one, which keeps a name only if that had most flow."""
    graph = example.graph
    keys = graph.ends.min(axis=1) * len(graph.nodes_mm) + graph.ends.max(axis=1)
    _, first, twin = np.unique(keys, return_index=True, return_inverse=True)
    way = np.where(graph.ends[:, 0] == graph.ends[first[twin], 0], 1, -1)
    size = np.abs(graph.flow_ml_s)
    kinds = np.zeros((len(first), example.kinds.shape[1]))
    own = size >= 0.75 * np.bincount(twin, size)[twin]
    kinds[twin[own]] = example.kinds[own]
    return replace(example.subset(first), kinds=kinds).changed(
        radius_mm=np.sqrt(np.bincount(twin, graph.radius_mm**2)),
        flow_ml_s=np.bincount(twin, way * graph.flow_ml_s),
    )


def _without_stubs(example: Example, least_mm: float) -> Example:
    """An edge with no room for planes is a spur, which goes, or a link within one junction."""

    def is_short(graph: VesselGraph) -> np.ndarray:
        widest = np.zeros(len(graph.nodes_mm))
        np.maximum.at(widest, graph.ends, graph.radius_mm[:, None])
        return graph.length_mm < least_mm + 0.6 * widest[graph.ends].sum(axis=1)

    is_free = (example.graph.degree[example.graph.ends] == 1).any(axis=1)
    example = example.subset(~(is_short(example.graph) & is_free)).joined()
    return example.merged(example.graph.ends[is_short(example.graph)])
