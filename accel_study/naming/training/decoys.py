"""Vessels that have no cranial name: phantoms, an aorta, trees, and the clutter in a head."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from accel_study.naming.graph import VesselGraph
from accel_study.naming.training.examples import UNKNOWN, Example
from accel_study.naming.vessels import KINDS


def forest(rng: Generator, trees: int, forks: int, radius_mm: float, spread_mm: float) -> Example:
    """Trees that branch at random up to `forks` times, with flow to or from their roots."""
    nodes: list[np.ndarray] = []
    rows = []
    # Phantoms' tubes lie along the scanner's axes as often as not.
    shared = np.eye(3)[rng.integers(3)] * rng.choice([0, 5])
    for _ in range(trees):
        heading, way = shared + rng.normal(size=3), rng.choice([-1, 1])
        tips = [(len(nodes), heading, radius_mm * rng.lognormal(0, 0.3), 0)]
        nodes.append(rng.normal(0, spread_mm, 3))
        left = rng.integers(forks + 1)
        while tips:
            start, heading, radius, level = tips.pop(rng.integers(len(tips)))
            heading = heading / np.linalg.norm(heading)
            chord = rng.lognormal(np.log(25 if level else 40), 0.6)
            length = chord * (1 + rng.exponential(0.2))
            rows.append((start, len(nodes), length, radius, way * 0.6 * radius**2.5))
            nodes.append(nodes[start] + chord * heading)
            if left:
                left, share = left - 1, rng.uniform(0.5, 0.95)
                for part in (share, 1 - share):
                    turned = heading + rng.normal(0, 1.1 - part, 3)
                    tips.append((len(nodes) - 1, turned, radius * part**0.4, level + 1))
    table = np.array(rows)
    graph = VesselGraph.straight(np.array(nodes), table[:, :2].astype(int), *table[:, 2:].T)
    return Example(graph, np.zeros((len(rows), len(KINDS))), np.full(len(nodes), UNKNOWN))


def not_a_head(rng: Generator) -> Example:
    """From a single tube to a bush of vessels, with some of its branches joined into rings."""
    trees, forks = int(rng.integers(1, 9)), rng.choice([0, 1, 2, 4, 8, 20])
    example = forest(rng, min(trees, 1 + 50 // (forks + 1)), forks, 3, rng.uniform(5, 60))
    if len(example.graph.ends) > 4:
        example = example.merged(rng.integers(len(example.landmarks), size=(rng.integers(3), 2)))
    example = example.bent(rng, 0.2)
    return replace(example, landmarks=np.zeros_like(example.landmarks))
