"""From a seed to an adult: the head in its pose, the vessels, and their lesions."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from recon.simulation import acquisition
from recon.simulation.acquisition import Heart
from recon.simulation.adult import template
from recon.simulation.adult.building import VesselBuilder
from recon.simulation.adult.courses import Course, lay_courses
from recon.simulation.adult.flows import set_flows
from recon.simulation.adult.lesions import with_lesions
from recon.simulation.adult.people import traced_arteries
from recon.simulation.adult.pulses import draw_pulses
from recon.simulation.adult.segments import Segment, all_segments
from recon.simulation.adult.vessel import Vessel
from recon.simulation.head import Head
from recon.simulation.named_vessel import NamedVessel
from recon.simulation.protocol import Protocol, random_stream

CIRCLE = np.array([0, 0.14, -0.38])
"""Where the circle of Willis lies, in head coordinates."""

_MIDDLE = np.array([0, 0, -0.2])
_NECK = -1.85
_EDGE = 0.03
_MAY_BE_MISSING = ("ACOM", "LA1", "RA1", "LP1", "RP1", "LPCOM", "RPCOM")
_MIN_STATIONS = 4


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
    builder = VesselBuilder(rng, flows, wave_speed, heart.cycle_s)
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


def _variants(segments: list[Segment]) -> tuple[str, ...]:
    flows = {segment.name: segment.flow_ml_s for segment in segments}
    variants = [f"no {name}" for name in _MAY_BE_MISSING if name not in flows]
    variants += [f"fetal {s}PCA" for s in "LR" if flows.get(f"{s}PCOM", 0) > flows.get(f"{s}P1", 0)]
    variants += [f"to-and-fro {s.name}" for s in segments if s.to_and_fro and s.name]
    return tuple(variants)
