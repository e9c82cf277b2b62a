"""Which branch feeds which, and how far the blood has come."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from accel_study.flow.tree import PLANE_SPACING_MM, VesselTree


@dataclass(frozen=True, eq=False)
class Supply:
    """The main way of the blood into each branch of a tree whose branches run with their flow.

    Attributes:
        tree: the centrelines.
        feeder: for each branch that has one, the largest inflow of the junction that it leaves.
    """

    tree: VesselTree
    feeder: Mapping[int, int]

    @classmethod
    def of(cls, tree: VesselTree, flow_ml_s: Mapping[int, float]) -> "Supply":
        by_flow = sorted(tree.branches, key=lambda number: flow_ml_s.get(number, 0))
        inflow = {tree.branches[number].junctions[1]: number for number in by_flow}
        supply = cls(tree, feeder := {})
        for number in by_flow[::-1]:
            junction = tree.branches[number].junctions[0]
            source = inflow.get(junction) if junction else None
            # Noise can close a ring, which is left open at its weakest branch.
            if source and number not in (source, *supply.upstream(source)):
                feeder[number] = source
        return supply

    def upstream(self, branch: int) -> Iterator[int]:
        """The branches that the blood of `branch` has passed, the nearest first."""
        while branch := self.feeder.get(branch, 0):
            yield branch

    def inlet(self, branch: int) -> int:
        """The branch where the blood of `branch` enters the tree."""
        return [branch, *self.upstream(branch)][-1]

    def start_mm(self, branch: int) -> float:
        """The length of the way from the inlet's first point to that of `branch`."""
        length = 0.0
        for source in self.upstream(branch):
            points, start = self.tree.branches[source].points_mm, self.tree.branches[branch]
            length += (len(points) - 1) * PLANE_SPACING_MM
            length += float(np.linalg.norm(start.points_mm[0] - points[-1]))
            branch = source
        return length
