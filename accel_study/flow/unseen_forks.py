"""Splitting a branch where its planes' flow steps, as at a fork whose third vessel was not traced.

One vertebral artery and the basilar often make such a branch. Its median would be true of neither.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count

import numpy as np

from accel_study.flow.contacts import MIN_STEP
from accel_study.flow.planes import Cuts
from accel_study.flow.tree import Centreline, VesselTree

LEAST_PLANES, MARGIN_PLANES = 8, 3
"""On each side of a step: those that are measured, and those left out as part of the fork."""

CLEAR_SHARE = 0.6
"""Of the step, which must lie between the two sides' quartiles. A long taper has a half."""


def split_at_steps(
    tree: VesselTree, cuts: Mapping[int, Cuts]
) -> tuple[VesselTree, dict[int, Cuts]]:
    """Return an unnamed tree and its cuts, with a junction of two branches at each clear step."""
    junctions, numbers = dict(tree.junctions_mm), count(len(tree.junctions_mm) + 1)

    def pieces(line: Centreline, cut: Cuts) -> Iterator[tuple[Centreline, Cuts]]:
        if (plane := _step(cut.flow_ml_s.mean(axis=1))) is None:
            yield line, cut
            return
        point, junction = line.planes[plane], next(numbers)
        junctions[junction] = line.points_mm[point]
        for points, planes, ends in (
            (slice(0, point), slice(plane - MARGIN_PLANES), (line.junctions[0], junction)),
            (slice(point, None), slice(plane + MARGIN_PLANES, None), (junction, line.junctions[1])),
        ):
            own = cut.point[planes] - points.start
            part = Centreline(
                line.points_mm[points], line.radius_mm[points], range(own[0], own[-1] + 1), ends
            )
            yield from pieces(part, replace(cut.subset(planes), point=own))

    found = [piece for n, line in tree.branches.items() for piece in pieces(line, cuts[n])]
    lines, parts = zip(*sorted(found, key=lambda piece: -piece[0].size), strict=True)
    split = replace(tree, branches=dict(enumerate(lines, 1)), junctions_mm=junctions)
    return split, dict(enumerate(parts, 1))


def _step(flow: np.ndarray) -> int | None:
    """The first plane after a clear step in (plane,) flows."""
    room = LEAST_PLANES + MARGIN_PLANES
    if len(flow) < 2 * room:
        return None
    above = np.cumsum(flow - flow.mean())[room - 1 : -room]
    plane = room + int(np.abs(above).argmax())
    before, after = (
        np.percentile(side, [25, 50, 75])
        for side in (flow[: plane - MARGIN_PLANES], flow[plane + MARGIN_PLANES :])
    )
    step = abs(after[1] - before[1])
    gap = max(after[0] - before[2], before[0] - after[2])
    is_large = step > MIN_STEP * max(abs(before[1]), abs(after[1]))
    return plane if is_large and gap > CLEAR_SHARE * step else None
