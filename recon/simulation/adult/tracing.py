"""From one person's labelled graph to the segments of their arteries."""

from collections import defaultdict
from heapq import heappop, heappush
from itertools import takewhile

import numpy as np

from recon.simulation.adult.graph import Graph
from recon.simulation.adult.segments import SIDES, Segment
from recon.simulation.adult.template import (
    A1_END,
    P1_FROM_BASILAR,
    VERTEBRAL_START,
    carotid_course,
    vertebrals,
)

_NAMED_LENGTH_MM = 22.0
_MIN_RADIUS_MM = 0.35
_DETOUR_MM = 1e3
_LONGEST_A1_MM, _LONGEST_M1_MM = 26, 45
_COMMUNICATING = {
    frozenset(("A1/A2_L", "A1/A2_R")): "AComm",
    frozenset(("Pcomm/ICA_L", "P1/P2/Pcomm_L")): "PComm_L",
    frozenset(("Pcomm/ICA_R", "P1/P2/Pcomm_R")): "PComm_R",
}


class Incomplete(Exception):
    """The tracing lacks a part of the circle that every head has."""


def _size(segment: Segment) -> float:
    """Ranks branches by their width, but for stubs."""
    return segment.radius_mm * min(sum(part.length_mm for part in segment.downstream()), 60)


class Tracing:
    """One person's graph, on its way to segments."""

    def __init__(self, graph: Graph) -> None:
        self.labels = [node[4] for node in graph.nodes]
        self.places = np.array([node[:3] for node in graph.nodes], float)
        self.places -= self.places[[self.node(f"ICA/MCA/ACA_{s}") for s in "LR"]].mean(axis=0)
        # A tracing can be stored mirrored or upside down, which its carotids show.
        right, neck = self.places[[self.node("ICA/MCA/ACA_R"), self.node("ICARoot_R")]]
        self.places *= np.copysign(1, (right[0], 1, -neck[2]))
        self.edges = graph.edges
        self.ending_at: dict[int, Segment] = {}
        self.label_of: dict[Segment, str] = defaultdict(str)

    def node(self, label: str) -> int:
        if label not in self.labels:
            raise Incomplete
        return self.labels.index(label)

    def reaching(self, label: str) -> Segment:
        if (segment := self.ending_at.get(self.node(label))) is None:
            raise Incomplete
        return segment

    def arteries(self, rng: np.random.Generator) -> list[Segment]:
        roots = self._necks(rng)
        links = self._spread()
        self._name_back(self.reaching("PCA/BA"), self.reaching("BA/VA"), "BA")
        for sign, side in SIDES:
            tip = self.reaching(f"ICA/MCA/ACA_{side}")
            self._name_back(tip, self.reaching(f"ICARoot_{side}"), f"{side}ICA")
            m1 = self._name_back(self.reaching(f"M1/M2_{side}"), tip, f"{side}MCA")
            if sum(part.length_mm for part in m1) > _LONGEST_M1_MM:
                raise Incomplete
            self._bend_carotid(rng, tip, sign)
        for sign, side in SIDES:
            self._name_cerebral(f"A2_{side}", f"{side}ACA", sign)
            self._name_cerebral(f"P2_{side}", f"{side}PCA", sign)
        for link in links:
            self._close_loop(*link)
        return roots

    def _necks(self, rng: np.random.Generator) -> list[Segment]:
        """The tracings start at the skull's base, so the way up to there is the template's."""
        roots, courses, radii = [], [], []
        for sign, side in SIDES:
            root = self.node(f"ICARoot_{side}")
            widths = [edge[3] for edge in self.edges if edge[4] == f"ICA_{side}"]
            below = np.array([[26 * sign, -8, -150], [27 * sign, -6, -100]]) + rng.normal(
                0, 2, (2, 3)
            )
            way = np.vstack([below, self.places[root] - (0, 0, 12), self.places[root]])
            roots.append(Segment(way, max(np.median(widths or 2.2), 1.5), name=f"{side}ICA"))
            self.ending_at[root] = roots[-1]
            widths = [edge[3] for edge in self.edges if edge[4] == f"VA_{side}"]
            radii.append(max(float(np.median(widths or rng.uniform(1.1, 2))), 0.8))
            label, union = f"VARoot_{side}", self.places[self.node("BA/VA")]
            usual = union + np.multiply(VERTEBRAL_START, (sign, 1, 1))
            traced = self.places[self.node(label)] if label in self.labels else usual
            courses.append(traced if traced[2] < union[2] - 5 else usual)
        pair = vertebrals(rng, courses, union, radii)
        self.ending_at[self.node("BA/VA")] = pair[0]
        return roots + pair

    def _spread(self) -> list[tuple[int, int, float, float]]:
        """Reach each node by its shortest way from the neck; return the edges that were left."""
        touching, starts = defaultdict(list), set(self.ending_at)
        for a, b, length, radius, given in self.edges:
            label = _COMMUNICATING.get(frozenset((self.labels[a], self.labels[b])), given)
            if (
                label[:2] == "A1"
                and length > _LONGEST_A1_MM
                and "A1/A2" + label[2:] not in self.labels
            ):
                label = "A2" + label[2:]  # it runs on past where the ACOM would be
            if not label.startswith("VA") and not (label == "other" and {a, b} & starts):
                touching[a].append((b, length, radius, label))
                touching[b].append((a, length, radius, label))
        links: list[tuple[int, int, float, float]] = []
        queue = sorted((0.0, node, -1, 0.0, 0.0, "") for node in starts)
        while queue:
            far, node, source, length, radius, label = heappop(queue)
            if source >= 0:
                if node in self.ending_at:
                    links.append((source, node, length, radius))
                    continue
                parent, width = self.ending_at[source], max(radius, _MIN_RADIUS_MM)
                fed = label[-1] + label[0] if label[0] in "MAPO" and label[1] in "2A" else ""
                self.ending_at[node] = parent.branch(
                    self.places[node], width, length_mm=length, territory=fed or parent.territory
                )
                self.label_of[self.ending_at[node]] = label
            for other, length, radius, label in touching[node]:
                if other not in self.ending_at:
                    # Blood takes a communicating artery only where there is no other way.
                    cost = length + _DETOUR_MM * ("Comm" in label or label == "other")
                    heappush(queue, (far + cost, other, node, length, radius, label))
        return links

    def _name_back(self, last: Segment, before: Segment, name: str) -> list[Segment]:
        parts = list(takewhile(lambda segment: segment is not before, last.upstream()))
        if not parts or parts[-1].parent is not before or any(part.name for part in parts):
            raise Incomplete
        for part in parts:
            part.name, part.territory = name, name[:2] if name.endswith("MCA") else ""
        return parts

    def _bend_carotid(self, rng: np.random.Generator, tip: Segment, sign: int) -> None:
        """Give the siphon its shape, which no random winding has."""
        for part in tip.upstream():
            if part.parent and part.waypoints[0, 2] < part.end[2] - 22 and part.end[2] > -16:
                part.waypoints = carotid_course(rng, part.waypoints[0], part.end, sign)

    def _name_cerebral(self, label: str, name: str, sign: int) -> None:
        """Name an A2 or P2, and the A1, P1 or communicating artery that feeds it."""
        side, letter = name[0], name[1]
        tops = [
            segment
            for segment in self.ending_at.values()
            if self.label_of[segment] == label and self.label_of[segment.parent or segment] != label
        ]
        if not tops:
            raise Incomplete
        top = max(tops, key=_size)
        assert top.parent
        feeders = {f"{letter}1_{side}": f"{side}{letter}1"}
        feeders |= {"AComm": "ACOM"} if letter == "A" else {f"PComm_{side}": f"{side}PCOM"}
        if feeder := feeders.get(fed_by := self.label_of[top.parent]):
            for part in takewhile(
                lambda part: self.label_of[part] == fed_by, top.parent.upstream()
            ):
                part.name, part.territory = feeder, ""
            if part.parent is None or not (part.parent.name or feeder == "ACOM"):
                raise Incomplete
        elif top.parent.name == f"{side}ICA" and letter == "A":
            self._insert(top, np.multiply(A1_END, (sign, 1, 1)), f"{side}A1")
        elif top.parent.name == f"{side}ICA":
            self._insert(top, top.parent.end + np.array([0, -13, 1]), f"{side}PCOM")
        elif top.parent.name == "BA" and letter == "P":
            end = top.parent.end + np.multiply(P1_FROM_BASILAR, (sign, 1, 1))
            self._insert(top, end, f"{side}P1")
        else:
            raise Incomplete
        length = 0.0
        while length < _NAMED_LENGTH_MM and not top.name:
            top.name, length = name, length + top.length_mm
            top = max(top.branches, key=_size, default=top)

    def _insert(self, segment: Segment, junction: np.ndarray, name: str) -> None:
        """With no communicating artery, a tracing has no node where the first part ends."""
        assert segment.parent
        segment.parent.children.remove(segment)
        first = segment.parent.branch(junction, segment.radius_mm, name=name, territory="")
        segment.length_mm -= float(np.linalg.norm(junction - segment.waypoints[0]))
        segment.parent, segment.waypoints[0] = first, junction
        first.children.append(segment)

    def _close_loop(self, a: int, b: int, length: float, radius: float) -> None:
        """Keep an edge if it is a communicating artery. Other loops are faults of the tracing."""
        ends = {self.ending_at[node].name: self.ending_at[node] for node in (a, b)}
        taken = {segment.name for end in self.ending_at.values() for segment in end.children}
        for name, first, second in (
            ("ACOM", "LA1", "RA1"),
            ("LPCOM", "LICA", "LP1"),
            ("RPCOM", "RICA", "RP1"),
        ):
            if ends.keys() == {first, second} and name not in taken:
                start, end, width = ends[first], ends[second], max(radius, _MIN_RADIUS_MM)
                start.branch(end.end, width, name=name, length_mm=length, joins=end)
