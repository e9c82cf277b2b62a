"""The mean flow of every segment, conserved at every junction."""

from collections import defaultdict

import numpy as np

from recon.simulation.adult.segments import Segment, all_segments
from recon.simulation.tubes import CM_S_PER_ML_S_MM2

# A side's flow in mL/s: middle, anterior and posterior cerebral, ophthalmic, external carotid.
_TERRITORIES = {"M": 2.4, "A": 1.35, "P": 0.95, "O": 0.18, "E": 0.6}
_MURRAY = 2.7
_FASTEST_CM_S = 38.0
_TO_AND_FRO_CHANCE = 0.25


def set_flows(rng: np.random.Generator, arteries: list[Segment], veins: list[Segment]) -> None:
    """Fill in each `flow_ml_s`, and the radii that follow from it."""
    perfusion = rng.uniform(0.7, 1.2)
    demands = {
        side + letter: flow * perfusion * rng.uniform(0.85, 1.15)
        for side in "LR"
        for letter, flow in _TERRITORIES.items()
    }
    inflow = sum(flow for territory, flow in demands.items() if territory[1] in "MAP")
    demands |= {"SSS": inflow * rng.uniform(0.5, 0.62), "STR": inflow * rng.uniform(0.15, 0.2)}
    segments = all_segments(arteries + veins)
    _feed_twigs(segments, demands)
    # The vertebrals share what the communicating arteries leave to the basilar.
    for link in sorted((s for s in segments if s.joins), key=lambda s: s.name.endswith("VA")):
        assert link.joins
        flow = _link_flow(rng, link, link.joins)
        _add(link, flow)
        _add(link.joins, -flow)
    sinus_cm_s = rng.uniform(13, 21)
    for segment in segments:
        flow = abs(segment.flow_ml_s)
        if not segment.radius_mm:
            segment.radius_mm = _radius(flow, sinus_cm_s * min(1, flow / 4) ** 0.3)
        # A tracing can make a vessel too thin for all that lies beyond it.
        fastest = _FASTEST_CM_S * min(1, flow / 2) ** 0.15 * (0.6 if segment.venous else 1)
        segment.radius_mm = max(segment.radius_mm, _radius(flow, fastest) if flow else 0)


def flow_at_speed(segment: Segment, speed_cm_s: float) -> float:
    return np.pi * segment.radius_mm**2 * speed_cm_s / CM_S_PER_ML_S_MM2


def _radius(flow_ml_s: float, speed_cm_s: float) -> float:
    return float(np.sqrt(CM_S_PER_ML_S_MM2 * flow_ml_s / (np.pi * speed_cm_s)))


def _add(segment: Segment, flow_ml_s: float) -> None:
    for part in segment.upstream():
        part.flow_ml_s += flow_ml_s


def _feed_twigs(segments: list[Segment], demands: dict[str, float]) -> None:
    """Share each territory's flow among its ends: by Murray's law in arteries, by size in veins."""
    shares: dict[Segment, float] = defaultdict(lambda: 1.0)
    ends = defaultdict(list)
    for segment in segments:
        total = sum(branch.radius_mm**_MURRAY for branch in segment.branches)
        for branch in segment.branches:
            own = branch.radius_mm**_MURRAY
            shares[branch] = own if segment.venous else shares[segment] * own / total
        if not (segment.branches or segment.joins or segment.to_and_fro):
            ends[segment.territory].append(segment)
    for territory, twigs in ends.items():
        total = sum(shares[twig] for twig in twigs)
        for twig in twigs:
            if territory in demands:
                _add(twig, demands[territory] * shares[twig] / total)
            else:
                _add(twig, flow_at_speed(twig, 8 if twig.venous else 13))


def _link_flow(rng: np.random.Generator, link: Segment, other: Segment) -> float:
    """Return how much of the flow of `other` comes through `link` instead."""
    if link.venous:
        hypoplastic = rng.random() < 0.2
        return other.flow_ml_s * (rng.uniform(0.05, 0.15) if hypoplastic else rng.uniform(0.2, 0.5))
    if link.name.endswith("VA"):
        return other.flow_ml_s / (1 + (other.radius_mm / link.radius_mm) ** _MURRAY)
    if link.name == "ACOM":
        assert link.parent
        total = link.parent.flow_ml_s + other.flow_ml_s
        flow = other.flow_ml_s - total / (1 + (link.parent.radius_mm / other.radius_mm) ** _MURRAY)
        needed = abs(flow) > 0.2 * total
    else:
        share = 1 / (1 + (other.radius_mm / link.radius_mm) ** 4)
        needed = share > 0.35
        flow = other.flow_ml_s * (share if needed else max(share, 0.12) * rng.choice([1, 1, -0.7]))
    if not needed and rng.random() < _TO_AND_FRO_CHANCE:
        link.to_and_fro = True
        return 0.0
    limit = flow_at_speed(link, 30)
    return float(np.clip(flow, -limit, limit))
