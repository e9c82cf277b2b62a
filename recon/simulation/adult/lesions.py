"""Narrowings with their jets, and aneurysms with their vortices."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from recon.simulation.adult.vessel import Vessel
from recon.simulation.tubes import CM_S_PER_ML_S_MM2, STEP_MM
from recon.simulation.vasculature import ANEURYSM_CHANCE, STENOSIS_CHANCE, sac_beside

_SITES = ("LICA", "RICA", "LMCA", "RMCA", "BA")
_JET_RADII = 8


def with_lesions(
    rng: np.random.Generator, vessels: list[Vessel], stretches: Mapping[str, tuple[int, slice]]
) -> tuple[list[Vessel], tuple[str, ...]]:
    """Return the vessels with a subject's lesions, and a description of each.

    Args:
        rng: draws them.
        vessels: the healthy ones, which keep their places in the list.
        stretches: for each name, the index of its vessel and its stations there.
    """
    vessels, lesions = list(vessels), []
    for kind, chance in (("stenosis", STENOSIS_CHANCE), ("aneurysm", ANEURYSM_CHANCE)):
        if rng.random() < chance:
            name = str(rng.choice([site for site in _SITES if site in stretches]))
            number, stations = stretches[name]
            # In a carotid, the last 70 mm are those in the skull.
            length = min(stations.stop - stations.start, 70 / STEP_MM)
            site = stations.stop - 1 - int(rng.uniform(0.15, 0.4) * length)
            if kind == "stenosis":
                vessels[number] = narrowed(vessels[number], site, rng.uniform(0.25, 0.55))
            else:
                vessels.append(_aneurysm(rng, vessels[number], site, vessels))
            lesions.append(f"{kind} {name}")
    return vessels, tuple(lesions)


def narrowed(vessel: Vessel, site: int, narrowing: float) -> Vessel:
    """Take a share off the diameter. The blood keeps the throat's speed for some way beyond."""
    offset = (np.arange(len(vessel.radius_mm)) - site) * STEP_MM / vessel.radius_mm[site]
    width = 1 - narrowing * np.exp(-((offset / 1.5) ** 2))
    excess = (width / (1 - narrowing)) ** 2 - 1
    jet = 1.3 * excess * (offset > 0) * np.exp(-((offset / _JET_RADII) ** 2))
    return replace(vessel, radius_mm=vessel.radius_mm * width, jet=jet)


def _aneurysm(rng: np.random.Generator, parent: Vessel, site: int, vessels: list[Vessel]) -> Vessel:
    size = rng.uniform(1.8, 4.5)
    others = np.vstack([vessel.points_mm for vessel in vessels if vessel is not parent])
    place = parent.points_mm[site], parent.tangents[site], parent.radius_mm[site]
    points, radius = sac_beside(rng, size, *place, others)
    pace = parent.flow_ml_s[site] / parent.flow_ml_s[site, 0].real
    even = np.ones(len(points))
    return Vessel(
        points_mm=points,
        radius_mm=radius,
        flow_ml_s=np.outer(np.pi * radius**2 / CM_S_PER_ML_S_MM2, pace),
        lobes=np.outer(even, (0.08, 0.05j)),
        bluntness=2 * even,
        swirl=rng.uniform(40, 80) * radius / size,
        jet=0 * even,
        freshness=0.7 * parent.freshness[site] * even,
        sac=True,
    )
