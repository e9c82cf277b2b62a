"""A vessel as a tube round a centreline, and the divergence-free flow inside it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import CubicSpline

STEP_MM = 0.5
CM_S_PER_ML_S_MM2 = 100.0


@dataclass(frozen=True, eq=False)
class Tube:
    """An unbranched stretch of vessel.

    Attributes:
        points_mm: (point, 3) world (x, y, z) in equal steps, in the direction of flow.
        radius_mm: (point,).
        flow_ml_s: (point,) time mean. It changes only in end twigs, which feed or drain tissue.
        bluntness: n of the profile 1 − ρⁿ; 2 is parabolic.
        swirl_cm_s: scales the motion round the axis, which is ρ (1 − ρ²) times this.
        freshness: 1 for blood that has felt no RF pulse yet, 0 for saturated blood.
        venous: venous blood is paramagnetic and pulses less.
        name: empty but for the named vessels.
    """

    points_mm: np.ndarray
    radius_mm: np.ndarray
    flow_ml_s: np.ndarray
    bluntness: float = 2.0
    swirl_cm_s: float = 0.0
    freshness: float = 1.0
    venous: bool = False
    name: str = ""

    @cached_property
    def step_mm(self) -> float:
        return float(np.linalg.norm(np.diff(self.points_mm, axis=0), axis=1).mean())

    @cached_property
    def tangents(self) -> np.ndarray:
        """(point, 3) unit vectors."""
        return unit(np.gradient(self.points_mm, axis=0))

    def sample(self, position: np.ndarray, points_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (n, 3) velocity in cm/s and the (n,) depth r² − d² in mm² at lumen points.

        Args:
            position: (n,) fractional index of the cross-section that holds each point.
            points_mm: (n, 3).
        """
        taper = np.gradient(self.radius_mm, self.step_mm)
        table = np.vstack(
            [self.points_mm.T, self.tangents.T, self.radius_mm, taper, self.flow_ml_s]
        ).astype(np.float32)
        before = np.minimum(position.astype(int), len(self.points_mm) - 2)
        share = (position - before).astype(np.float32)
        local = table[:, before] + share * np.diff(table)[:, before]
        centre, tangent, (radius, widening, flow) = np.split(local, [3, 6])

        outward = (points_mm.T.astype(np.float32) - centre) / radius
        rho2 = np.minimum((outward**2).sum(axis=0), 1)
        mean_speed = CM_S_PER_ML_S_MM2 * flow / (np.pi * radius**2)
        speed = mean_speed * (1 + 2 / self.bluntness) * (1 - rho2 ** (self.bluntness / 2))
        # Streamlines keep their ρ where the tube narrows, which conserves the flow.
        velocity = speed * (tangent + widening * outward)
        velocity += self.swirl_cm_s * (1 - rho2) * np.cross(tangent, outward, axis=0)
        return velocity.T, radius**2 * (1 - rho2)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale (..., 3) vectors to length 1."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def smooth_path(waypoints_mm: np.ndarray) -> np.ndarray:
    """Return (point, 3) on a spline through (n, 3) waypoints, at most `STEP_MM` apart."""
    chords = distance_along(waypoints_mm)
    spline = CubicSpline(chords, waypoints_mm, bc_type="natural")
    dense = np.linspace(0, chords[-1], 32 * len(chords))
    length = distance_along(spline(dense))
    steps = np.linspace(0, length[-1], max(8, int(length[-1] / STEP_MM) + 2))
    return spline(np.interp(steps, length, dense))


def distance_along(points: np.ndarray) -> np.ndarray:
    """Return (n,), the way from the first of (n, 3) points to each."""
    return np.append(0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum())
