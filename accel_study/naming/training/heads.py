"""Simulated heads as graphs. They bring the veins and the true flows that angiograms lack."""

import numpy as np
from scipy.spatial import KDTree

from accel_study.naming.graph import VesselGraph
from accel_study.naming.training.examples import UNKNOWN, Example, one_hot
from recon.simulation.tubes import Tube

STEP_MM = 4.0


def tubes_as_example(tubes: list[Tube]) -> Example:
    """The tubes in pieces of about `STEP_MM`, joined where one ends on another."""
    parts = [_as_example(tube) for tube in tubes if tube.flow_ml_s.any()]
    whole = sum(parts[1:], parts[0])
    counts = [len(part.landmarks) for part in parts]
    owner, nodes = np.repeat(np.arange(len(parts)), counts), whole.graph.nodes_mm
    (ends,) = np.nonzero(whole.graph.degree == 1)
    distance, near = KDTree(nodes).query(nodes[ends], k=8)
    distance[owner[near] == owner[ends, None]] = np.inf
    meets = (distance <= distance.min(axis=1, keepdims=True) + 0.01) & (distance < 0.01)
    return whole.merged(np.column_stack([ends[np.nonzero(meets)[0]], near[meets]]))


def _as_example(tube: Tube) -> Example:
    last = len(tube.points_mm) - 1
    at = np.linspace(0, last, int(last * tube.step_mm / STEP_MM) + 2).round().astype(int)
    middle, number = (at[1:] + at[:-1]) // 2, np.arange(len(at))
    graph = VesselGraph(
        nodes_mm=tube.points_mm[at],
        ends=np.column_stack([number[:-1], number[1:]]),
        length_mm=np.diff(at) * tube.step_mm,
        radius_mm=tube.radius_mm[middle],
        flow_ml_s=tube.flow_ml_s[middle],
    )
    kinds = one_hot([tube.name] * len(middle)) + one_hot(["vein" * tube.venous])
    return Example(graph, kinds, np.full(len(at), UNKNOWN))
