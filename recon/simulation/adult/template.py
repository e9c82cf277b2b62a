"""Vessels that need no outside data: a varied circle of Willis, the veins, and the small trees.

Waypoints are for the right side. Arteries' are in mm, and veins' mostly in head coordinates.
"""

import numpy as np
from numpy.typing import ArrayLike

from recon.simulation.adult.segments import SIDES, Segment, all_segments, named
from recon.simulation.head import BRAIN_RADIUS, Head
from recon.simulation.tubes import unit

A1_END = (2.8, 6, 2)
P1_FROM_BASILAR = (9, 2, 1)
VERTEBRAL_START = (8, -12, -18)
_SIPHON = ((17, -18, -27), (6, -12, -21), (4, -11, -11), (4, 1, -8))
_SIPHON_FROM_TIP = (-3, 7, -5)
_LAST_FORK_MM = 0.56
_SAGITTAL_ANGLES_DEG = (165, 140, 115, 92, 70, 48)
_SINUS_RADIUS = 0.8


def _varied(rng: np.random.Generator, points: ArrayLike, sign: int, sd: float) -> np.ndarray:
    return np.multiply(points, (sign, 1, 1)) + rng.normal(0, sd, np.shape(points))


def carotid_course(
    rng: np.random.Generator, start: np.ndarray, end: np.ndarray, sign: int
) -> np.ndarray:
    """Return waypoints through the petrous bone and the siphon, to the ophthalmic origin or on."""
    beyond = end[1] < 4
    top = end + np.multiply(_SIPHON_FROM_TIP, (sign, 1, 1)) * beyond
    bends = top + _varied(rng, _SIPHON, sign, 0.9) * rng.uniform(0.85, 1.15)
    return np.vstack([start, bends[bends[:, 2] > start[2] + 3], *[top] * int(beyond), end])


def vertebrals(
    rng: np.random.Generator, entries: list[np.ndarray], union: np.ndarray, radii: list[float]
) -> list[Segment]:
    """Return the vertebral arteries through their (left, right) `entries`, the wider first."""
    pair = []
    for (sign, side), entry, radius in zip(SIDES, entries, radii, strict=True):
        neck = _varied(rng, ((14, -24, -150), (15, -25, -110)), sign, 1.5)
        loop = entry + _varied(rng, ((13, 2, -24), (9, -5, -10)), sign, 1.5)
        pair.append(Segment(np.vstack([neck, loop, entry, union]), radius, name=f"{side}VA"))
    pair.sort(key=lambda segment: -segment.radius_mm)
    pair[1].joins = pair[0]
    return pair


def template_arteries(rng: np.random.Generator) -> list[Segment]:
    """Return a circle of Willis with its trunks, by their roots in the neck."""
    calibre, stretch = rng.uniform(0.88, 1.15), rng.uniform(0.88, 1.15, 3)

    def width(radius_mm: float, spread: float = 0.1) -> float:
        return radius_mm * calibre * float(np.exp(spread * rng.uniform(-1.7, 1.7)))

    def at(points: ArrayLike, sign: int, sd: float) -> np.ndarray:
        return _varied(rng, points, sign, sd) * stretch

    union = at((0, -15, -28), 1, 3)
    entries = [union + at(VERTEBRAL_START, sign, 2) for sign, _ in SIDES]
    roots = vertebrals(rng, entries, union, [width(1.55, 0.25), width(1.45, 0.25)])
    basilar = roots[0].branch(at((0, -12, -2), 1, 1.3), width(1.8), name="BA", length_mm=29)
    lacks_a1 = rng.choice(["L", "R", ""], p=(0.03, 0.05, 0.92))
    a1_ends, a1s = {side: at(A1_END, sign, 0.5) for sign, side in SIDES}, {}
    for sign, side in SIDES:
        name, radius = f"{side}ICA", width(2.25)
        neck = Segment(at(((26, -8, -150), (27, -6, -100), (26, -10, -48)), sign, 2), radius)
        course = carotid_course(rng, neck.end, at((10, 9, -7), sign, 0.9), sign)
        siphon = neck.branch(course[1:], radius)
        siphon.branch(at((19, 34, -5), sign, 3), width(0.7), territory=f"{side}O", length_mm=33)
        back = siphon.branch(at((11.5, 1.5, -4), sign, 0.7), 0.95 * radius)
        tip = back.branch(at((15, 0.5, 1), sign, 0.7), 0.9 * radius)
        neck.name = siphon.name = back.name = tip.name = name
        roots.append(neck)
        m1 = tip.branch(at((33, 6, 1), sign, 3), width(1.6), name=f"{side}MCA", length_mm=21)
        m1.territory = f"{side}M"
        for end in ((44, 8, 20), (47, -15, 10)):
            m1.branch(at(end, sign, 4), width(1.2), length_mm=30)
        if side != lacks_a1:
            a1s[side] = tip.branch(a1_ends[side], width(1.25, 0.18), name=f"{side}A1", length_mm=16)

        junction = basilar.end + at(P1_FROM_BASILAR, sign, 1)
        kind = rng.choice(["no PCOM", "adult", "fetal", "no P1"], p=(0.35, 0.43, 0.13, 0.09))
        if kind == "no P1":
            feeder = back.branch(junction, width(1.25), name=f"{side}PCOM")
        else:
            feeder = basilar.branch(junction, width(0.7 if kind == "fetal" else 1.3))
            feeder.name = f"{side}P1"
            if kind != "no PCOM":
                radius = width(1.2) if kind == "fetal" else width(0.7, 0.2)
                back.branch(junction, radius, name=f"{side}PCOM", joins=feeder, length_mm=15)
        p2 = junction + at(((8, -7, 0), (10, -20, 2), (6, -32, 7)), sign, 1.3)
        feeder.branch(p2, width(1.2), name=f"{side}PCA", territory=f"{side}P")

    if lacks_a1:
        (other,) = a1s.values()
        a1s[lacks_a1] = other.branch(a1_ends[lacks_a1], width(1.2), name="ACOM")
    elif rng.random() < 0.75:
        a1s["L"].branch(a1_ends["R"], width(0.8, 0.2), name="ACOM", joins=a1s["R"])
    shared = rng.normal(0, 2, (3, 3))
    for sign, side in SIDES:
        a2 = at(((2.5, 14, 9), (2.5, 24, 18), (3, 26, 32)), sign, 0.8) + shared
        a1s[side].branch(a2, width(1.2), name=f"{side}ACA", territory=f"{side}A")
    return roots


def side_arteries(rng: np.random.Generator, head: Head, roots: list[Segment]) -> list[Segment]:
    """Add cerebellar arteries where there are none. Return the roots of the external carotids."""
    basilar = named(roots, "BA")
    if all(child.name for part in basilar for child in part.children):
        for sign, _ in SIDES:
            way = basilar[-1].end + _varied(rng, ((8, -1, -5), (16, -12, -8)), sign, 1)
            basilar[-1].branch(way, rng.uniform(0.6, 0.85))
    scalp = ((0.42, 0.22, -2.3), (0.5, 0.2, -1.4), (0.68, 0.16, -0.95), (0.9, 0.15, -0.5))
    external = []
    for sign, side in SIDES:
        way = head.to_world(_varied(rng, scalp, sign, 0.012))
        external.append(Segment(way, rng.uniform(1.2, 1.7), territory=f"{side}E"))
        for ends in (((0.88, 0.3, -0.1), (0.72, 0.5, 0.35)), ((0.94, 0, 0), (0.78, -0.2, 0.5))):
            external[-1].branch(head.to_world(_varied(rng, ends, sign, 0.012)), 0.9)
    return external


def veins(rng: np.random.Generator, head: Head, arteries: list[Segment]) -> list[Segment]:
    """Return the veins, by their roots in the neck."""

    def at(points: ArrayLike, sign: int = 1, sd: float = 0.012) -> np.ndarray:
        return head.to_world(_varied(rng, points, sign, sd))

    def on_vault(angle_deg: float, right: float = 0.0) -> tuple[float, float, float]:
        angle, radius = np.deg2rad(angle_deg), np.sqrt(_SINUS_RADIUS**2 - right**2)
        return right, radius * np.cos(angle), radius * np.sin(angle)

    confluence = at((0, -0.79, -0.27))
    jugular = ((0.48, -0.1, -2.3), (0.47, -0.12, -1.5), (0.45, -0.14, -1.02))
    transverse = (
        (0.55, -0.22, -0.85),
        (0.63, -0.3, -0.55),
        (0.6, -0.48, -0.36),
        (0.33, -0.72, -0.3),
    )
    roots, sinuses = [], []
    for sign, side in SIDES if rng.random() < 0.3 else SIDES[::-1]:  # the dominant side first
        roots.append(Segment(at(jugular, sign), 0, venous=True))
        sinuses.append(roots[-1].branch([*at(transverse, sign), confluence], name=f"{side}TS"))
        petrosal = at(((0.3, -0.02, -0.85), (0.22, 0.05, -0.62), (0.24, 0.22, -0.52)), sign)
        roots[-1].branch(petrosal, rng.uniform(1.0, 1.6), to_and_fro=rng.random() < 0.5)
    sinuses[1].joins = sinuses[0]

    sagittal = sinuses[0]
    for number, angle in enumerate(_SAGITTAL_ANGLES_DEG):
        way = at([on_vault(angle + 12), on_vault(angle)], sd=0.008)
        sagittal = sagittal.branch(way, name="SSS", territory="SSS")
        for sign, _ in SIDES * (number > 0):
            way = at([on_vault(angle - 6, 0.2), on_vault(angle - 8, 0.42)], sign, 0.02)
            sagittal.branch(way, rng.uniform(0.9, 1.4), territory="SSS")
    sagittal.branch(at([on_vault(34), on_vault(18)]), 1.2)

    straight = sinuses[0].branch(at(((0, -0.55, -0.12), (0, -0.33, 0.03))), name="STR")
    straight.territory = "STR"
    for sign, side in SIDES:
        straight.branch(at(((0.04, -0.15, 0.08), (0.06, 0.08, 0.05)), sign), rng.uniform(0.9, 1.2))
        # The basal vein follows the posterior and the middle cerebral artery, often wall to wall.
        gaps = rng.uniform(0.6, 2.6, 2)
        p2 = named(arteries, f"{side}PCA")
        beside = np.vstack([p2[0].waypoints[0], *(part.waypoints[1:] for part in p2)])[::-1]
        beside = beside[beside[:, 1] > straight.end[1] - 5] + gaps[0] * np.array([sign, 0, 2])
        m1 = named(arteries, f"{side}MCA")
        along_m1 = np.array([m1[0].waypoints[0], m1[-1].end]) + gaps[1] * np.array([sign, -2.5, 1])
        straight.branch(np.vstack([beside, along_m1]), rng.uniform(0.9, 1.3))
    return roots


def grow_twigs(rng: np.random.Generator, head: Head, roots: list[Segment]) -> None:
    """Fork every end in the brain until it is too thin to see, away from what is there."""
    segments = all_segments(roots)
    taken = np.array([segment.end for segment in segments])
    ends = [
        s for s in segments if not (s.branches or s.joins) and s.territory[1:] not in ("E", "O")
    ]
    for end in ends:
        thinnest = 1.8 * _LAST_FORK_MM if end.venous else _LAST_FORK_MM
        if (end.radius_mm < thinnest or (end.venous and not end.territory)) and not end.name:
            continue
        heading = unit(end.end - end.waypoints[-2] + 1e-6)
        share = rng.uniform(0.5, 0.75)
        for part in (share, 1 - share):
            rise = 0.35 if end.territory and not end.venous else -0.2
            step = rng.uniform(14, 28)
            tries = end.end + step * unit(heading + rng.normal((0, 0, rise), 0.7, (6, 3)))
            tries = within(head, tries, BRAIN_RADIUS - 0.04)
            best = tries[np.linalg.norm(tries[:, None] - taken, axis=-1).min(axis=1).argmax()]
            taken = np.vstack([taken, best])
            radius = min(end.radius_mm, 1.4) * part ** (1 / 2.7)
            length = float(np.linalg.norm(best - end.end)) * rng.uniform(1.05, 1.5)
            ends.append(end.branch(best, radius, length_mm=length))


def within(head: Head, points_mm: np.ndarray, radius: float) -> np.ndarray:
    """Draw (n, 3) points in to `radius` in head coordinates, and to that cylinder below."""
    inside = head.from_world(points_mm)
    upper = np.maximum(inside, (-np.inf, -np.inf, 0))
    excess = np.maximum(np.linalg.norm(upper, axis=1, keepdims=True) / radius, 1)
    return head.to_world(inside - upper + upper / excess)
