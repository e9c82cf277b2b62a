"""From the network's beliefs to one consistent set of names."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from accel_study.naming.graph import VesselGraph
from accel_study.naming.model import NamingModel, shipped_model
from accel_study.naming.vessels import CIRCLE, MAIN_VESSELS, VESSELS

MIN_CONFIDENCE = 0.5
HEAD_VESSELS, HEAD_CONFIDENCE = 3, 0.9
"""A graph is a head only if this many of the main vessels are this sure."""

FORK_ODDS = 3
"""The training labels leave out many forks of the circle, so the network underrates them."""

AMPLE_LENGTH_RADII, BASILAR_LENGTH_RADII = 7, 20
_READ_AT_START = [n for n, name in enumerate(VESSELS) if name[1:] in ("MCA", "ACA", "PCA")]
_IN_LINE = [
    {side + name if name not in VESSELS else name for name in pair}
    for side in "LR"
    for pair in (("ICA", "MCA"), ("BA", "PCA"), ("SSS", "TS"), ("STR", "TS"))
]
"""Vessels that become one edge, with one flow, when their fork's third vessel is missing."""


@dataclass(frozen=True)
class Vessel:
    """A named vessel.

    Attributes:
        edge: the one in which to read its flow.
        confidence: the probability that this edge is that vessel.
        course: all its edges, from upstream to downstream.
    """

    edge: int
    confidence: float
    course: tuple[int, ...]


def name_vessels(graph: VesselGraph, model: NamingModel | None = None) -> dict[str, Vessel]:
    """The vessels that are sure enough, in the order of `VESSELS`. Empty if this is no head."""
    belief = (model or shipped_model()).beliefs(graph)[1][:, : len(VESSELS)]
    is_sure = belief[:, : len(MAIN_VESSELS)].max(axis=0, initial=0) > HEAD_CONFIDENCE
    if is_sure.sum() < HEAD_VESSELS:
        return {}
    merit = _merit(graph, belief)
    edges, vessels = linear_sum_assignment(merit, maximize=True)
    chosen = {VESSELS[v]: int(e) for e, v in zip(edges, vessels, strict=True) if merit[e, v]}
    for name, edge, best in zip(VESSELS, merit.argmax(axis=0), merit.max(axis=0), strict=True):
        holders = {other for other in chosen if chosen[other] == edge}
        if best and name not in chosen and holders | {name} in _IN_LINE:
            chosen[name] = int(edge)
    chosen = _without_false_basilar(graph, belief, chosen)
    return {
        name: Vessel(edge, float(column[edge]), _course(graph, edge, column))
        for name, column in zip(VESSELS, belief.T, strict=True)
        if (edge := chosen.get(name)) is not None
    }


def _without_false_basilar(
    graph: VesselGraph, belief: np.ndarray, chosen: dict[str, int]
) -> dict[str, int]:
    """A basilar edge that is mostly one of two vertebrals has only that vertebral's flow."""
    edge = chosen.get("BA")
    if edge is None or graph.length_mm[edge] < 2 * BASILAR_LENGTH_RADII * graph.radius_mm[edge]:
        return chosen
    for own, other in (("LVA", "RVA"), ("RVA", "LVA")):
        if belief[edge, VESSELS.index(own)] >= MIN_CONFIDENCE and other in chosen:
            return {own: edge} | {name: e for name, e in chosen.items() if name != "BA"}
    return chosen


def _merit(graph: VesselGraph, belief: np.ndarray) -> np.ndarray:
    """(edge, vessel) how well each edge would stand for each vessel; 0 if it is unsure.

    The best is sure, long enough to measure, and carries all of the vessel's flow. A main vessel
    has the first claim to an edge that runs on into a minor one.
    """
    carried = np.abs(graph.flow_ml_s) if graph.flow_ml_s.any() else graph.radius_mm**2
    room = np.tanh(graph.length_mm / (AMPLE_LENGTH_RADII * graph.radius_mm + 1e-6))
    merit = belief**4 * (belief >= MIN_CONFIDENCE) * (carried * room)[:, None]
    # A cerebral artery has no clear end, so an edge counts for less behind another of its kind.
    ends = _along_flow(graph)
    arriving = np.zeros((len(graph.nodes_mm), len(_READ_AT_START)))
    np.maximum.at(arriving, ends[:, 1], belief[:, _READ_AT_START] * graph.flow_ml_s.any())
    merit[:, _READ_AT_START] *= 1 - 0.7 * arriving[ends[:, 0]]
    merit *= belief.max(axis=0) / merit.max(axis=0).clip(1e-12)
    merit[:, : len(MAIN_VESSELS)] *= 2
    return merit


def _along_flow(graph: VesselGraph) -> np.ndarray:
    """(edge, 2) the node that the blood comes from, and the one that it goes to."""
    return np.where(graph.flow_ml_s[:, None] < 0, graph.ends[:, ::-1], graph.ends)


def _course(graph: VesselGraph, edge: int, belief: np.ndarray) -> tuple[int, ...]:
    """Follow the blood both ways from `edge`, along the likeliest edges of its vessel."""
    ends, course = _along_flow(graph), [edge]
    for ahead in (0, 1):
        while True:
            follows = (ends[:, 1 - ahead] == ends[course[-1], ahead]) & (belief >= MIN_CONFIDENCE)
            follows[course] = False
            if not follows.any():
                break
            course.append(int(np.argmax(belief * follows)))
        course = course if ahead else course[::-1]
    return tuple(course)


def find_landmarks(graph: VesselGraph, model: NamingModel | None = None) -> np.ndarray:
    """(node,) indices into `LANDMARKS`: the likeliest set in which none is found twice."""
    nodes = (model or shipped_model()).beliefs(graph)[0]
    gain = nodes[:, 1:] - nodes[:, :1]
    gain[:, : len(CIRCLE)] += np.log(FORK_ODDS)
    gain = gain.clip(0)
    node, landmark = linear_sum_assignment(gain, maximize=True)
    found = np.zeros(len(nodes), int)
    found[node] = (landmark + 1) * (gain[node, landmark] > 0)
    return found
