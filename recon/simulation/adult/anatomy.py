"""From a seed to an adult: the head in its pose, the vessels, and their lesions."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from recon.simulation import acquisition
from recon.simulation.acquisition import PULSE_STEPS, Heart
from recon.simulation.adult import template
from recon.simulation.adult.courses import Course, lay_courses
from recon.simulation.adult.flows import set_flows
from recon.simulation.adult.lesions import with_lesions
from recon.simulation.adult.people import traced_arteries
from recon.simulation.adult.pulses import HARMONICS, draw_pulses, waveform
from recon.simulation.adult.segments import Segment, all_segments
from recon.simulation.adult.vessel import Vessel
from recon.simulation.head import Head
from recon.simulation.protocol import Protocol, random_stream
from recon.simulation.truth import NamedVessel, vessel_kind
from recon.simulation.tubes import STEP_MM

CIRCLE = np.array([0, 0.14, -0.38])
"""Where the circle of Willis lies, in head coordinates."""

_MIDDLE = np.array([0, 0, -0.2])
_NECK = -1.85
_EDGE = 0.03
_MAY_BE_MISSING = ("ACOM", "LA1", "RA1", "LP1", "RP1", "LPCOM", "RPCOM")
_MIN_STATIONS = 4
_LONGEST_SECOND_PART_MM = 40


@dataclass(frozen=True, eq=False)
class Adult:
    """A person in the scanner, in world coordinates.

    Attributes:
        head: its size and pose.
        heart: its beats during the scan.
        vessels: all of them, named or not, also beyond the field of view.
        named: the named ones, as far as they are excited.
        pulse_wave_velocity_m_s: of the foot of the pulse, in every artery.
        lesions: see `Truth`.
        variants: see `Truth`.
    """

    head: Head
    heart: Heart
    vessels: list[Vessel]
    named: tuple[NamedVessel, ...]
    pulse_wave_velocity_m_s: float
    lesions: tuple[str, ...]
    variants: tuple[str, ...]


def draw_adult(seed: int, protocol: Protocol) -> Adult:
    """Return the person of a seed, who is the same in every field of view and pose."""
    rng = random_stream(seed, "adult")
    semi_axes = rng.uniform((76, 95, 72), (85, 104, 80))
    upright = Head(np.diag(semi_axes), -CIRCLE * semi_axes)
    path = protocol.artery_graphs_file
    arteries = traced_arteries(rng, seed, path) if path else template.template_arteries(rng)
    veins = template.veins(rng, upright, arteries)
    arteries += template.side_arteries(rng, upright, arteries)
    template.grow_twigs(rng, upright, arteries + veins)
    set_flows(rng, arteries, veins)
    courses = lay_courses(rng, upright, arteries + veins)
    head = _pose(random_stream(seed, "pose"), upright, courses, protocol)

    duration_s = acquisition.spoke_times_s(protocol).max()
    heart = Heart.draw(random_stream(seed, "heart"), duration_s, rates_per_minute=(48, 100))
    segments = all_segments(arteries + veins)
    flows = draw_pulses(rng, segments, protocol.pulse_scale)
    wave_speed = rng.uniform(4, 12)
    builder = _Builder(rng, flows, wave_speed, heart.cycle_s)
    for course in courses:
        builder.add(course, head.to_world(upright.from_world(course.points_mm)))
    vessels, lesions = with_lesions(rng, builder.vessels, builder.stretches)
    named = []
    for name, (number, stations) in builder.stretches.items():
        seen = _longest_excited(vessels[number], stations, head, protocol.fov_mm)
        if len(seen) >= _MIN_STATIONS:
            named.append(builder.named(name, vessels[number], seen))
    return Adult(head, heart, vessels, tuple(named), wave_speed, lesions, _variants(segments))


def excitation(
    head: Head, fov_mm: float, x: np.ndarray, y: np.ndarray, z: np.ndarray
) -> np.ndarray:
    """Return the depth in a rounded cube that ends in the neck, in widths of its edge."""
    radius = np.sqrt(np.sqrt((x * x) ** 2 + (y * y) ** 2 + (z * z) ** 2)) / np.float32(fov_mm)
    a, b, c = np.linalg.inv(head.axes_mm)[2].astype(np.float32)
    up = a * x + b * y + c * z + head.from_world(np.zeros(3))[2].astype(np.float32)
    return np.minimum((0.49 - radius) / _EDGE, (up - _NECK) / 0.08)


def _longest_excited(vessel: Vessel, stations: slice, head: Head, fov_mm: float) -> np.ndarray:
    """Return the longest run of `stations` whose whole cross-section is excited."""
    depth_mm = _EDGE * fov_mm * excitation(head, fov_mm, *vessel.points_mm[stations].T)
    seen = stations.start + np.flatnonzero(depth_mm > vessel.reach_mm[stations])
    return max(np.split(seen, np.flatnonzero(np.diff(seen) > 1) + 1), key=len)


def _pose(
    rng: np.random.Generator, upright: Head, courses: list[Course], protocol: Protocol
) -> Head:
    """Turn the head, and move what is to be scanned to the isocentre."""
    lying = Rotation.from_rotvec(rng.uniform(-1, 1, 3) * (10, 5, 8), degrees=True)
    turn = (Rotation.from_euler("xyz", protocol.tilt_deg, degrees=True) * lying).as_matrix()
    target = rng.uniform(-0.015, 0.015, 3) * min(protocol.fov_mm, 220) - (0, 4, 6)
    if protocol.centre == "anywhere":
        points = np.vstack([course.points_mm for course in courses])
        weights = np.concatenate([c.radius_mm * (1 - 0.6 * c.segments[0].venous) for c in courses])
        weights *= points[:, 2] > -70
        target = rng.choice(points, p=weights / weights.sum())
        target += rng.uniform(-0.2, 0.2, 3) * min(protocol.fov_mm, 110)
    whole = np.clip((protocol.fov_mm - 110) / 90, 0, 1)
    target += whole * (upright.to_world(_MIDDLE) - 0.8 * target)
    return Head(turn @ upright.axes_mm, turn @ (upright.centre_mm - target))


class _Builder:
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


def _variants(segments: list[Segment]) -> tuple[str, ...]:
    flows = {segment.name: segment.flow_ml_s for segment in segments}
    variants = [f"no {name}" for name in _MAY_BE_MISSING if name not in flows]
    variants += [f"fetal {s}PCA" for s in "LR" if flows.get(f"{s}PCOM", 0) > flows.get(f"{s}P1", 0)]
    variants += [f"to-and-fro {s.name}" for s in segments if s.to_and_fro and s.name]
    return tuple(variants)
