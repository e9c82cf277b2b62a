"""Centrelines, and the planes across them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

PLANE_SPACING_MM = 1.0


@dataclass(frozen=True, eq=False)
class Centreline:
    """A vessel's axis between two junctions or ends.

    Attributes:
        points_mm: (point, 3) world (x, y, z), `PLANE_SPACING_MM` apart.
        radius_mm: (point,) the distance to the mask's wall.
        planes: the points that carry a plane: all but those in a junction or near a cut end.
        junctions: the numbers of the junctions at its start and its end; 0 for a free end.
    """

    points_mm: np.ndarray
    radius_mm: np.ndarray
    planes: range
    junctions: tuple[int, int] = (0, 0)

    @property
    def tangents(self) -> np.ndarray:
        """(point, 3) unit vectors, which are the normals of the planes."""
        steps = np.gradient(self.points_mm, axis=0)
        return steps / np.linalg.norm(steps, axis=1, keepdims=True).clip(1e-9)

    @property
    def size(self) -> float:
        """In proportion to its volume."""
        return float(np.sum(self.radius_mm**2))

    @property
    def middle_mm(self) -> np.ndarray:
        """World (x, y, z) of the middle plane."""
        return self.points_mm[self.planes[len(self.planes) // 2]]

    def reversed(self) -> "Centreline":
        count = len(self.points_mm)
        planes = range(count - self.planes.stop, count - self.planes.start)
        return Centreline(self.points_mm[::-1], self.radius_mm[::-1], planes, self.junctions[::-1])


@dataclass(frozen=True, eq=False)
class VesselTree:
    """All the centrelines of a mask. Measuring with one tree means measuring on the same planes.

    Attributes:
        branches: by number, from 1 for the largest volume.
        links: stretches too short for a plane, which count as part of their junction.
        junctions_mm: world (x, y, z) of each junction, by number.
        names: for each named vessel, the branch in which its flow is read.
        confidence: for each name, the probability that it is right; 1 for a user's.
        courses: for each automatic name, all the vessel's branches from upstream to downstream.
    """

    branches: Mapping[int, Centreline]
    links: tuple[Centreline, ...]
    junctions_mm: Mapping[int, np.ndarray]
    names: Mapping[str, int] = field(default_factory=dict)
    confidence: Mapping[str, float] = field(default_factory=dict)
    courses: Mapping[str, tuple[int, ...]] = field(default_factory=dict)

    @property
    def centrelines(self) -> list[Centreline]:
        """The branches in order, and then the links."""
        return [*self.branches.values(), *self.links]

    def name_of(self, branch: int) -> str:
        """Empty if the branch has no name; joined by `+` if it has several."""
        return "+".join(name for name, number in self.names.items() if number == branch)

    def course(self, name: str) -> tuple[int, ...]:
        """The branches of a named vessel, from upstream to downstream."""
        return self.courses.get(name, (self.names[name],))
