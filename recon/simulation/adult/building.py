"""From courses to vessels, with their lumens, pulses and names."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from recon.simulation.acquisition import PULSE_STEPS
from recon.simulation.adult.courses import Course
from recon.simulation.adult.pulses import HARMONICS, waveform
from recon.simulation.adult.segments import Segment
from recon.simulation.adult.vessel import Vessel
from recon.simulation.named_vessel import NamedVessel, vessel_kind
from recon.simulation.tubes import STEP_MM

_LONGEST_SECOND_PART_MM = 40


class VesselBuilder:
    """Turns courses into vessels. The pulse and the fresh blood travel on from one to the next."""

    def __init__(
        self,
        rng: np.random.Generator,
        flows: dict[Segment, np.ndarray],
        wave_speed_m_s: float,
        cycle_s: float,
    ) -> None:
        self.rng, self.flows = rng, flows
        self.wave_speed_mm_s, self.cycle_s = 1e3 * wave_speed_m_s, cycle_s
        self.fading_mm, self.venous_freshness = rng.uniform(130, 300), rng.uniform(0.1, 0.4)
        self.vessels: list[Vessel] = []
        self.stretches: dict[str, tuple[int, slice]] = {}
        self._travel_mm: dict[Segment | None, float] = {None: 0.0}
        self._carried: list[tuple[Course, np.ndarray, np.ndarray]] = []

    def add(self, course: Course, points_mm: np.ndarray) -> None:
        rng, first, last = self.rng, course.segments[0], course.segments[-1]
        along = STEP_MM * np.arange(len(points_mm))
        travel = self._travel_mm[first.parent] + along * (not first.venous)
        self._travel_mm |= {segment: travel[course.end_of(segment)] for segment in course.segments}
        arrival_s = travel / self.wave_speed_mm_s
        flow = np.array([self.flows[segment] for segment in course.segments])[course.part]
        flow *= np.exp(-2j * np.pi * HARMONICS * arrival_s[:, None] / self.cycle_s)
        self._carried.append((course, flow, arrival_s))
        for name in dict.fromkeys(segment.name for segment in course.segments if segment.name):
            own = np.flatnonzero(np.array([s.name == name for s in course.segments])[course.part])
            if name.endswith(("ACA", "PCA")):
                own = own[: round(_LONGEST_SECOND_PART_MM / STEP_MM)]
            if len(own) > 1:
                self.stretches[name] = len(self.vessels), slice(own[0], own[-1] + 1)

        def wandering(sd: float, length_mm: float) -> np.ndarray:
            turns = along[:, None] / length_mm * rng.uniform(0.3, 1.5, 3) + rng.uniform(0, 7, 3)
            return sd * np.sqrt(2 / 3) * np.sin(turns).sum(axis=1)

        radius = gaussian_filter1d(course.radius_mm, 3) * (1 + wandering(0.035, 4))
        # A branch takes up its flow as it leaves its parent, and a twig hands it to the tissue.
        share = np.ones(len(along))
        for host, way in ((first.parent, along), (last.joins, along[::-1])):
            if host:
                share *= np.minimum(way / min(host.radius_mm, along[-1] / 3), 1)
        if not last.joins:
            twig = course.part == course.part[-1]
            left = np.interp(along, (along[twig][0] - STEP_MM, along[-1]), (1, 0.02))
            share, radius = share * left, radius * left**0.36
        oval, triangular = (0.14, 0.12) if first.venous else (0.08, 0.02)
        lobes = [
            size * (complex(*rng.normal(0, 0.7, 2)) + wandering(0.5, 8) + 1j * wandering(0.5, 8))
            for size in (oval, triangular)
        ]
        lobes = [lobe / np.maximum(np.abs(lobe) / 0.22, 1) for lobe in lobes]
        inertia = np.minimum(radius, 2)
        fresh = np.exp(-np.maximum(travel - 130, 0) / self.fading_mm)
        vessel = Vessel(
            points_mm=points_mm,
            radius_mm=radius,
            flow_ml_s=gaussian_filter1d(flow, 1.5, axis=0)
            * share[:, None]
            * (1 - 2 * first.venous),
            lobes=np.column_stack(lobes),
            bluntness=2 + rng.uniform(0.3, 2) * inertia,
            swirl=wandering(0.3, 15) * inertia,
            jet=np.zeros(len(along)),
            freshness=np.full(len(along), self.venous_freshness) if first.venous else fresh,
            venous=first.venous,
        )
        self.vessels.append(vessel)

    def named(self, name: str, vessel: Vessel, stations: np.ndarray) -> NamedVessel:
        """Veins run towards the heart, `ACOM` from left to right, and the rest from the neck."""
        course, flow, arrival_s = self._carried[self.stretches[name][0]]
        parent = course.segments[course.part[stations[0]]].parent
        from_right = name == "ACOM" and parent is not None and parent.name[:1] == "R"
        order = stations[:: -1 if vessel.venous or from_right else 1]
        waves = waveform(flow[order] * (-1 if from_right else 1), PULSE_STEPS, offset=0.5)
        middle = len(order) // 2
        return NamedVessel(
            name=name,
            kind=vessel_kind(name, vessel.venous),
            centreline_mm=vessel.points_mm[order],
            radius_mm=float(np.median(vessel.radius_mm[order])),
            flow_ml_s=float(waves[middle].mean()),
            waveform_ml_s=waves[middle],
            flow_along_ml_s=waves.mean(axis=1),
            arrival_s=arrival_s[order],
        )
