"""From the plan to smooth centrelines, which may touch but do not run through one another."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from recon.simulation.adult.segments import Segment
from recon.simulation.adult.template import within
from recon.simulation.head import Head
from recon.simulation.tubes import STEP_MM, distance_along, smooth_path, unit

_PUSHES = 16
_SCALP = 0.96


@dataclass(eq=False)
class Course:
    """Segments in a row, each the main way on from the last. Side branches start on its axis.

    Attributes:
        segments: from the neck outwards.
        points_mm: (point, 3).
        part: (point,) the index of each point's segment.
    """

    segments: list[Segment]
    points_mm: np.ndarray
    part: np.ndarray

    @property
    def radius_mm(self) -> np.ndarray:
        return np.array([segment.radius_mm for segment in self.segments])[self.part]

    def end_of(self, segment: Segment) -> int:
        """Return the index of a segment's last point."""
        return max(int(np.searchsorted(self.part, self.segments.index(segment), "right")) - 1, 0)


def lay_courses(rng: np.random.Generator, head: Head, roots: list[Segment]) -> list[Course]:
    """Return the courses of all segments, each after the one that it leaves."""
    courses, starts = [], list(roots)
    for first in starts:
        row = [first]
        while row[-1].branches:
            last = row[-1]
            row.append(max(last.branches, key=lambda s: (s.name == last.name != "", s.flow_ml_s)))
        starts += [child for part in row for child in part.children if child not in row]
        pieces = [within(head, _winding(rng, segment), _SCALP) for segment in row]
        points = np.vstack([pieces[0][:1], *(piece[1:] for piece in pieces)])
        part = np.append(0, np.repeat(np.arange(len(row)), [len(p) - 1 for p in pieces]))
        course = _resampled(Course(row, points, part), 1.0)
        course.points_mm = _rounded(course.points_mm, 1 + 0.5 * min(first.radius_mm, 2.5))
        courses.append(course)
    _attach(courses)
    _push_apart(courses)
    _attach(courses)
    return [_resampled(course, STEP_MM) for course in courses]


def _winding(rng: np.random.Generator, segment: Segment) -> np.ndarray:
    """Return (n, 3) points of a segment, as long as its tracing was."""
    if len(segment.waypoints) > 2:
        return smooth_path(segment.waypoints)
    start, end = segment.waypoints
    chord = float(np.linalg.norm(end - start))
    length = float(np.clip(segment.length_mm, chord, 2.5 * chord))
    along = np.linspace(0, 1, int(length) + 3)[:, None]
    orders = np.arange(1, 2 + length // max(11, 8 * segment.radius_mm))
    sideways = np.cross(rng.normal(size=(len(orders), 3)), unit(end - start + 1e-6))
    bends = (np.sin(np.pi * along * orders) / orders) @ sideways
    sizes = np.linspace(0, 0.5 * length, 12)
    lines = start + along * (end - start) + sizes[:, None, None] * bends
    lengths = np.linalg.norm(np.diff(lines, axis=1), axis=-1).sum(axis=1)
    return lines[0] + np.interp(length, lengths, sizes) * bends


def _resampled(course: Course, step_mm: float) -> Course:
    along = distance_along(course.points_mm)
    steps = np.linspace(0, along[-1], max(6, round(along[-1] / step_mm) + 1))
    points = np.column_stack([np.interp(steps, along, axis) for axis in course.points_mm.T])
    part = course.part[np.minimum(np.searchsorted(along, steps), len(along) - 1)]
    return Course(course.segments, _rounded(points, 1.5), part)


def _rounded(points: np.ndarray, sd: float) -> np.ndarray:
    """Smooth a line over `sd` points, and leave its ends where they are."""
    pad = int(4 * sd) + 1
    padded = np.pad(points, ((pad, pad), (0, 0)), "reflect", reflect_type="odd")
    return gaussian_filter1d(padded, sd, axis=0)[pad:-pad]


def _attach(courses: list[Course]) -> None:
    """Bring the ends of branches to where their junctions have moved."""
    course_of = {segment: course for course in courses for segment in course.segments}
    for course in courses:
        points = course.points_mm
        for host, line in (
            (course.segments[0].parent, points),
            (course.segments[-1].joins, points[::-1]),
        ):
            if host:
                junction = course_of[host].points_mm[course_of[host].end_of(host)]
                reach = min(10, len(line) - 1)
                line[:reach] += np.linspace(1, 0, reach)[:, None] ** 2 * (junction - line[0])


def _push_apart(courses: list[Course]) -> None:
    """Move overlapping vessels until their walls touch. The thinner gives way, and veins do."""
    edges = np.cumsum([0, *(len(course.points_mm) for course in courses)])
    points = np.vstack([course.points_mm for course in courses])
    radius = 1.08 * np.concatenate([course.radius_mm for course in courses])
    owner = np.repeat(np.arange(len(courses)), np.diff(edges))
    venous = np.array([course.segments[0].venous for course in courses])[owner]
    stiffness = radius**2 * np.where(venous, 0.1, 1)
    from_junction = np.concatenate([_steps_from_junction(course) for course in courses])

    near = KDTree(points).query_ball_point(points, 2 * radius + 2)
    a, b = np.repeat(np.arange(len(points)), [len(n) for n in near]), np.concatenate(near)
    touching = radius[a] + radius[b]
    forking = np.minimum(from_junction[a], from_junction[b]) < 1.3 * touching
    apart = np.where(
        owner[a] == owner[b], np.abs(a - b) > 3 * touching + 2, ~forking | (venous[a] != venous[b])
    )
    a, b = np.append(a[apart], b[apart]), np.append(b[apart], a[apart])
    touching, yielding = radius[a] + radius[b], stiffness[b] / (stiffness[a] + stiffness[b])
    for _ in range(_PUSHES):
        offset = points[a] - points[b] + 1e-6
        overlap = np.maximum(touching - np.linalg.norm(offset, axis=1), 0)
        push = np.zeros_like(points)
        np.add.at(push, a, unit(offset) * (yielding * overlap**2)[:, None])
        push /= np.bincount(a, overlap, len(points))[:, None] + 1e-9
        for start, stop in pairwise(edges):
            if push[start:stop].any():
                points[start:stop] += 1.5 * gaussian_filter1d(push[start:stop], 2.5, axis=0)
    for course, moved in zip(courses, np.split(points, edges[1:-1]), strict=True):
        course.points_mm = moved


def _steps_from_junction(course: Course) -> np.ndarray:
    """Return (point,), the way to the nearer of the ends that lie in another vessel."""
    steps = np.arange(len(course.points_mm), dtype=float)
    first = steps if course.segments[0].parent else steps + np.inf
    return np.minimum(first, steps[::-1]) if course.segments[-1].joins else first
