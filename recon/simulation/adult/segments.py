"""The vessels' plan: which stretch leaves which, how wide it is and what it carries."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

SIDES = ((-1, "L"), (1, "R"))


@dataclass(eq=False)
class Segment:
    """A stretch between two junctions. Veins too are planned from the neck outwards.

    Attributes:
        waypoints: (n, 3) in mm, from its start to its end.
        radius_mm: 0 leaves it to follow from the flow.
        parent: the segment at whose end it starts; None in the neck.
        name: of the named vessel that it is a part of.
        territory: what its twigs feed or drain, such as `LM` for the left middle cerebral artery.
        length_mm: if more than the way between two waypoints, it winds.
        joins: for a segment that closes a loop, the one at whose end it ends.
        flow_ml_s: the time mean, from start to end.
        to_and_fro: it pulses about a mean of zero.
    """

    waypoints: np.ndarray
    radius_mm: float
    parent: "Segment | None" = None
    name: str = ""
    territory: str = ""
    length_mm: float = 0.0
    joins: "Segment | None" = None
    venous: bool = False
    flow_ml_s: float = 0.0
    to_and_fro: bool = False
    children: list["Segment"] = field(default_factory=list, repr=False)

    def __post_init__(self) -> None:
        if self.parent:
            self.parent.children.append(self)

    @property
    def end(self) -> np.ndarray:
        return self.waypoints[-1]

    @property
    def branches(self) -> list["Segment"]:
        """The children that close no loop."""
        return [child for child in self.children if not child.joins]

    def branch(self, waypoints: ArrayLike, radius_mm: float = 0.0, **details: Any) -> "Segment":
        """Add a child that runs from this segment's end through (n, 3) `waypoints`."""
        details = {"territory": self.territory, "venous": self.venous, **details}
        return Segment(np.vstack([self.end, waypoints]), radius_mm, self, **details)

    def upstream(self) -> Iterator["Segment"]:
        """This segment, then its ancestors down to the neck."""
        yield self
        if self.parent:
            yield from self.parent.upstream()

    def downstream(self) -> Iterator["Segment"]:
        """This segment and all beyond it, each before its children."""
        yield self
        for child in self.children:
            yield from child.downstream()


def all_segments(roots: list[Segment]) -> list[Segment]:
    return [segment for root in roots for segment in root.downstream()]


def named(roots: list[Segment], name: str) -> list[Segment]:
    """Return the parts of a named vessel, from the neck outwards."""
    return [segment for segment in all_segments(roots) if segment.name == name]
