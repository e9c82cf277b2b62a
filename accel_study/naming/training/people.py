"""The labelled artery graphs of Chen, Hatsukami, Hwang and Yuan (arXiv 2007.14472).

A split is a gzipped file with a JSON line per person: `nodes` as [x, y, z, radius, label] and
`edges` as [node, node, length, radius, label], in mm along RAS+.
"""

import gzip
import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from accel_study.naming.graph import VesselGraph, groups
from accel_study.naming.training.examples import Example, one_hot
from accel_study.naming.vessels import CIRCLE, LANDMARKS
from recon.plumbing.errors import reading_file

_KINDS = {"M1": "MCA", "A2": "A3", "P2": "P3", "PComm": "PCOM", "AComm": "ACOM"}
_COURSES = (
    ("ICARoot_{}", "ICA/MCA/ACA_{}", "{}ICA"),
    ("ICA/MCA/ACA_{}", "M1/M2_{}", "{}MCA"),
    ("ICA/MCA/ACA_{}", "A1/A2_{}", "{}A1"),
    ("PCA/BA", "P1/P2/Pcomm_{}", "{}P1"),
    ("VARoot_{}", "BA/VA", "{}VA"),
    ("BA/VA", "PCA/BA", "BA"),
)
_TYPICAL_FLOWS_ML_S = {"M2": 2.4, "A3": 1.35, "P3": 1.0, "OA": 0.15}
_TWIG_FLOW_ML_S = 0.15
TRUNK_SHARE = 0.6
"""An ACA or PCA keeps its name while it carries this share of its territory's flow."""


def read_people(folder: Path, split: str) -> list[Example]:
    """The graphs of `train`, `validation` or `test` as they were published, with no flows."""
    path = folder / f"{split}.jsonl.gz"
    with reading_file(path), gzip.open(path) as lines:
        return [_person(**json.loads(line)) for line in lines]


def _person(nodes: list[list], edges: list[list], **_: object) -> Example:
    ends = np.array([edge[:2] for edge in edges])
    length, radius = np.array([edge[2:4] for edge in edges]).T
    graph = VesselGraph.straight(
        np.array([node[:3] for node in nodes]), ends, length, radius, 0 * length
    )
    parts = (edge[4].partition("_") for edge in edges)
    kinds = one_hot([side + _KINDS.get(vessel, vessel) for vessel, _, side in parts])
    return Example(graph, kinds, np.array([LANDMARKS.index(node[4]) for node in nodes]))


def score_landmarks(people: list[Example], found: Iterable[np.ndarray]) -> dict[str, float]:
    """The authors' two measures in percent, and a third that also counts forks found in error.

    `nodes` is over the nodes of all people. `circles` is the share of people in whom each fork
    that they have on the circle of Willis got its label.
    """
    right, solved, exact = [], [], []
    for person, landmarks in zip(people, found, strict=True):
        is_right = landmarks == person.landmarks
        is_fork, is_called = ((n > 0) & (n <= len(CIRCLE)) for n in (person.landmarks, landmarks))
        right += list(is_right)
        solved.append(is_right[is_fork].all())
        exact.append(is_right[is_fork | is_called].all())
    shares = {"nodes": right, "circles": solved, "exact_circles": exact}
    return {name: 100 * float(np.mean(share)) for name, share in shares.items()}


def completed(person: Example) -> Example:
    """Centred on its circle, with the flows that its labels imply and our names for its edges."""
    on_circle = (person.landmarks > 0) & (person.landmarks <= len(CIRCLE))
    tips = np.isin(person.landmarks, (1, 2))
    chosen = next(n for n in (tips & (tips.sum() > 1), on_circle, ~on_circle) if n.any())
    nodes = person.graph.nodes_mm
    person = person.changed(nodes_mm=nodes - nodes[chosen].mean(axis=0))
    flow, course, kinds = _flows(person), _courses(person), person.kinds.copy()
    person = replace(person, kinds=kinds)
    for side in "LR":
        # The source leaves many edges between two landmarks as `other`.
        for start, end, kind in ([word.format(side) for word in row] for row in _COURSES):
            edges = [edge for edge, _ in course(start, end) if not kinds[edge].any()]
            kinds[edges] = one_hot([kind])
        # Where it marks no fork, it takes both ways into the PCA for the PCA itself.
        for edge, way in course("PCA/BA", f"ICA/MCA/ACA_{side}"):
            if person.of_kind(f"{side}P3")[edge]:
                kinds[edge] = one_hot([side + ("P1" if way * flow[edge] > 0 else "PCOM")])
        for territory, trunk in (("A3", "ACA"), ("P3", "PCA")):
            carried = np.abs(flow) * person.of_kind(side + territory)
            kinds[carried > TRUNK_SHARE * carried.max()] = one_hot([side + trunk])
    return person.changed(flow_ml_s=flow)


def _courses(person: Example) -> Callable[[str, str], list[tuple[int, int]]]:
    """A function from two landmarks to the shortest way between them, as (edge, +1 or −1)."""
    graph = person.graph
    lengths = sparse.csr_array((graph.length_mm + 0.01, graph.ends.T), (len(graph.nodes_mm),) * 2)
    way_back = dijkstra(lengths, directed=False, return_predecessors=True)[1]
    steps = {(a, b): (edge, 1) for edge, (a, b) in enumerate(graph.ends.tolist())}
    steps |= {(b, a): (edge, -1) for (a, b), (edge, _) in steps.items()}
    node_of = {LANDMARKS[landmark]: node for node, landmark in enumerate(person.landmarks)}

    def course(start: str, end: str) -> list[tuple[int, int]]:
        if not {start, end} <= node_of.keys():
            return []
        path = [node_of[start]]
        while (ahead := way_back[node_of[end], path[-1]]) >= 0:
            path.append(ahead)
        return [steps[pair] for pair in pairwise(path)]

    return course


def _flows(person: Example) -> np.ndarray:
    """(edge,) Poiseuille flow from the vessels of the neck to the tips of each territory."""
    graph, count = person.graph, len(person.landmarks)
    roots = [n for n, name in enumerate(LANDMARKS) if "Root" in name or name == "BA/VA"]
    is_inlet = np.isin(person.landmarks, roots) & (graph.degree == 1)
    piece = groups(count, graph.ends)
    for number in set(piece) - set(piece[is_inlet]):
        (members,) = np.nonzero(piece == number)
        is_inlet[
            members[np.linalg.norm(graph.nodes_mm[members] - (0, 0, -20), axis=1).argmin()]
        ] = True
    is_tip = (graph.degree == 1) & ~is_inlet
    drawn = _TWIG_FLOW_ML_S * is_tip
    for side in "LR":
        for territory, total in _TYPICAL_FLOWS_ML_S.items():
            tips = is_tip & np.isin(np.arange(count), graph.ends[person.of_kind(side + territory)])
            drawn[tips] = total / max(tips.sum(), 1)
    conductance = graph.radius_mm.clip(0.3) ** 4 / graph.length_mm.clip(1)
    pressure = np.linalg.solve(graph.laplacian(conductance) + 1e6 * np.diag(is_inlet), -drawn)
    return conductance * (pressure[graph.ends[:, 0]] - pressure[graph.ends[:, 1]])
