"""A vessel whose lumen is not round, and the velocity that a scanner encodes in it."""

from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np
from scipy.signal import lfilter

from recon.simulation.adult.pulses import PHASES, profiles, waveform
from recon.simulation.tubes import CM_S_PER_ML_S_MM2, STEP_MM, unit

_MM_PER_CM_S_MS = 0.01
_MAX_SKEW = 0.55
_MAX_BEND_PER_MM = 0.3
_TURNING_LAG = PHASES // 8


@dataclass(frozen=True, eq=False)
class Vessel:
    """A tube from the neck outwards, at stations `STEP_MM` apart. Overlapping tubes' flows add.

    Attributes:
        points_mm: (station, 3) world (x, y, z).
        radius_mm: (station,) of the circle with the lumen's area.
        flow_ml_s: (station, harmonic) complex, along the stations; negative in veins.
        lobes: (station, 2) complex. The wall lies at 1 + Re(lobes · [e^2iφ, e^3iφ]) radii.
        bluntness: (station,) n of the mean profile 1 − ρⁿ.
        swirl: (station,) the motion round the axis, in mean speeds.
        jet: (station,) the speed, in mean speeds, that a narrowing upstream adds on the axis.
            It is taken from near the wall, where the flow separates and runs backwards.
        freshness: (station,) 1 for blood that has felt no RF pulse yet, 0 for saturated blood.
        venous: its blood is paramagnetic.
        sac: nothing passes through it, and its flow only sets the pace of its swirl.
    """

    points_mm: np.ndarray
    radius_mm: np.ndarray
    flow_ml_s: np.ndarray
    lobes: np.ndarray
    bluntness: np.ndarray
    swirl: np.ndarray
    jet: np.ndarray
    freshness: np.ndarray
    venous: bool = False
    sac: bool = False

    @cached_property
    def tangents(self) -> np.ndarray:
        """(station, 3) unit vectors."""
        return unit(np.gradient(self.points_mm, axis=0) + 1e-9)

    @property
    def reach_mm(self) -> np.ndarray:
        """(station,) no wall is further from the axis."""
        return self.radius_mm * (1 + np.abs(self.lobes).sum(axis=1))

    def waves(self, stations: np.ndarray, cycle_s: float) -> tuple[np.ndarray, np.ndarray]:
        """Return what `patterns` are multiplied by, as float32 in mL/s.

        Returns:
            The axial flow as (station, ring, phase), and (station, 2, phase) for the secondary
            flows: one grows faster than the flow does, and one lags it, which turns the jet.
        """
        flow = self.flow_ml_s[stations].astype(np.complex64)
        shapes = profiles(self.radius_mm[stations], self.bluntness[stations], cycle_s)
        total = waveform(flow, PHASES)
        usual = np.abs(total).mean(axis=1, keepdims=True) + 1e-9
        late = np.roll(total, _TURNING_LAG, axis=1) - flow[:, :1].real
        secondary = np.stack([total * (0.75 + 0.25 * np.abs(total) / usual), late], axis=1)
        return waveform(shapes * flow[:, None], PHASES), secondary.astype(np.float32)

    def patterns(
        self, position: np.ndarray, points_mm: np.ndarray, lags_ms: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each point's (n,) ρ², below 1 in the lumen, and its (n, 4, 3) flow patterns.

        With the `waves` u, s₁ and s₂, the velocity in cm/s is the patterns times u, s₁, s₂ and u².
        The last is displacement: a spin shows where it is at the echo, with the velocity that it
        had when it was encoded, so bends and narrowings act on it late.

        Args:
            position: (n,) fractional index of the cross-section that holds each point.
            points_mm: (n, 3).
            lags_ms: (3,) from the encoding of x, y and z to the echo.
        """
        table = self._table
        before = np.minimum(position.astype(int), len(self.points_mm) - 2)
        local = (
            table[:, before] + (position - before).astype(np.float32) * np.diff(table)[:, before]
        )
        centre, tangent, normal, skew, bend, scalars = np.split(local, [3, 6, 9, 12, 15])
        radius, widening, swirl, jet, *lobes = scalars

        outward = points_mm.T.astype(np.float32) - centre
        across = _dot(outward, normal) + 1j * _dot(outward, np.cross(tangent, normal, axis=0))
        turn = across / (np.abs(across) + 1e-9)
        second, third = lobes[0] + 1j * lobes[1], lobes[2] + 1j * lobes[3]
        wall = 1 + (turn**2 * (second + third * turn)).real
        wall /= np.sqrt(1 + (np.abs(second) ** 2 + np.abs(third) ** 2) / 2)
        axial = tangent + widening * outward / radius
        outward /= radius * wall
        rho2 = _dot(outward, outward)

        speed = CM_S_PER_ML_S_MM2 / (np.pi * radius**2)
        dean = 0.25 * ((1 - 5 * rho2) * skew + 4 * _dot(outward, skew) * outward)
        secondary = (2 * _dot(outward, skew) + jet * (1 - 3 * rho2)) * tangent + dean
        around = np.cross(tangent, outward, axis=0)
        turning = (2 * _dot(around, skew) + jet * _dot(outward, normal)) * tangent
        lags = (_MM_PER_CM_S_MS * lags_ms).astype(np.float32)[:, None]
        through = speed * (not self.sac)
        patterns = (
            through * axial,
            speed * (1 - rho2) * (secondary + swirl * around),
            speed * (1 - rho2) * turning,
            -(through**2) * lags * bend,
        )
        return rho2, np.array(patterns, np.float32).transpose(2, 0, 1)

    @cached_property
    def _table(self) -> np.ndarray:
        """(23, station) float32, all that `patterns` interpolates."""
        tangents, radius = self.tangents, self.radius_mm[:, None]
        curvature = np.gradient(tangents, STEP_MM, axis=0)
        widening = np.gradient(self.radius_mm, STEP_MM)
        bend = _capped(curvature - 2 * widening[:, None] / radius * tangents, _MAX_BEND_PER_MM)
        # Fast blood is thrown to the outside of a bend, and stays there for a while.
        downstream = slice(None, None, -1 if self.venous else 1)
        skew = lfilter([0.1], [1, -0.9], -2.5 * (radius * curvature)[downstream], axis=0)[
            downstream
        ]
        skew = _capped(skew - _dot(skew.T, tangents.T)[:, None] * tangents, _MAX_SKEW)
        columns = (self.points_mm, tangents, _normals(tangents), skew, bend, radius, widening)
        lobes = np.ascontiguousarray(self.lobes, complex).view(float)
        return np.column_stack([*columns, self.swirl, self.jet, lobes]).T.astype(np.float32)


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first * second).sum(axis=0)


def _capped(vectors: np.ndarray, length: float) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True) / length, 1)


@numba.njit(cache=True, nogil=True)
def _normals(tangents: np.ndarray) -> np.ndarray:
    """Return (station, 3) unit vectors across the tube that do not twist round it."""
    normals, normal = np.empty_like(tangents), np.array([0.36, 0.48, 0.8])
    for station, tangent in enumerate(tangents):
        normal = normal - (normal * tangent).sum() * tangent
        normal /= np.sqrt((normal**2).sum())
        normals[station] = normal
    return normals
