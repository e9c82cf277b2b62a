"""The circle of Willis and the venous sinuses, with flow conserved at every junction.

Waypoints are in head coordinates (see `head`), for the right side. Radii are in mm and flows
in mL/s, both for an adult.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from recon.simulation.growth import Grower
from recon.simulation.head import Head
from recon.simulation.tubes import Tube, unit

STENOSIS_CHANCE = 0.35
ANEURYSM_CHANCE = 0.25

_ICA = ((0.36, -0.04, -1.4), (0.37, -0.02, -0.95), (0.33, 0.04, -0.74), (0.25, 0.1, -0.58))
_SIPHON = ((0.25, 0.29, -0.48), (0.24, 0.34, -0.35), (0.23, 0.2, -0.24))
_ICA_TIP = ((0.26, 0.19, -0.06),)
_M1 = ((0.44, 0.25, -0.04), (0.61, 0.16, 0.0))
_A1 = ((0.16, 0.31, 0.0), (0.09, 0.4, 0.03))
_A2 = ((0.095, 0.54, 0.15), (0.095, 0.5, 0.34), (0.11, 0.3, 0.43))
_VERTEBRAL = ((0.17, -0.32, -1.4), (0.17, -0.3, -1.0), (0.11, -0.2, -0.8))
_BASILAR = ((0.0, -0.14, -0.68), (0.0, -0.08, -0.45), (0.0, -0.11, -0.2))
_P1 = ((0.1, -0.1, -0.15), (0.22, -0.11, -0.16))
_P2 = ((0.35, -0.22, -0.13), (0.33, -0.4, -0.04), (0.26, -0.52, 0.08))
_SAGITTAL_ANGLES_DEG = (40, 66, 92, 118)
_SINUS_RADIUS = 0.77
_CONFLUENCE = (0.0, -0.74, -0.22)
_STRAIGHT = ((0.0, -0.2, 0.2), (0.0, -0.45, 0.0))
_TRANSVERSE = ((0.33, -0.65, -0.28), (0.57, -0.42, -0.32), (0.6, -0.29, -0.52))
_JUGULAR = ((0.56, -0.25, -0.8), (0.57, -0.25, -1.4))


def grow_vessels(
    rng: np.random.Generator, head: Head, fov_mm: float
) -> tuple[list[Tube], tuple[str, ...]]:
    """Return a subject's vessels and a description of each lesion."""
    grower = Grower(rng, head, fov_mm)
    inflow = _lay_arteries(grower)
    _lay_sinuses(grower, inflow)
    grower.grow_trees()

    tubes, lesions = grower.tubes, []
    names = [tube.name for tube in tubes]
    if rng.random() < STENOSIS_CHANCE:
        name = str(rng.choice(["LICA", "RICA", "LMCA", "RMCA", "BA"]))
        tubes[names.index(name)] = _narrowed(rng, tubes[names.index(name)])
        lesions.append(f"stenosis {name}")
    if rng.random() < ANEURYSM_CHANCE:
        name = str(rng.choice(["LICA", "RICA", "LMCA", "RMCA", "BA"]))
        tubes.append(_aneurysm(rng, tubes[names.index(name)], tubes, grower.calibre))
        lesions.append(f"aneurysm {name}")
    return tubes, tuple(lesions)


def _lay_arteries(grower: Grower) -> float:
    """Lay the arteries to the brain, and return their total flow."""
    rng, route, add = grower.rng, grower.route, grower.add
    perfusion = rng.uniform(0.75, 1.15)
    basilar = route(_BASILAR)
    across = rng.uniform(0.08, 0.4) * rng.choice([-1, 1]) * perfusion
    basilar_flow, total, a1_ends = 0.0, 0.0, []
    for side, letter in ((-1, "L"), (1, "R")):
        mca, aca, pca, sca = perfusion * rng.uniform(0.85, 1.15, 4) * (2.4, 1.35, 1.0, 0.35)
        # One side in five is of the fetal kind: the carotid feeds most of its PCA.
        pcomm = pca * (rng.uniform(0.6, 0.85) if rng.random() < 0.2 else rng.uniform(0.05, 0.3))
        a1_flow = aca + side * across
        ica, tip, m1, a1, a2, p1, p2 = (
            route(part, side) for part in (_ICA + _SIPHON, _ICA_TIP, _M1, _A1, _A2, _P1, _P2)
        )
        add(ica, mca + a1_flow + pcomm, speed=27, freshness=1.0, name=f"{letter}ICA")
        add([ica[-1], *tip], mca + a1_flow, speed=31, freshness=0.9)
        grower.plant(add([*tip, *m1], mca, 35, 0.85, f"{letter}MCA"), levels=3)
        add([*tip, *a1], a1_flow, speed=30, freshness=0.85)
        grower.plant(add([a1[-1], *a2], aca, 28, 0.75, f"{letter}ACA"), levels=2)
        add([ica[-1], p1[-1]], pcomm, speed=20, freshness=0.85)
        add([basilar[-1], *p1], pca - pcomm, speed=25, freshness=0.85)
        grower.plant(add([p1[-1], *p2], pca, 25, 0.75, f"{letter}PCA"), levels=2)
        cerebellar = route(((0.12, -0.22, -0.3), (0.25, -0.33, -0.38)), side)
        grower.plant(add([basilar[-1], *cerebellar], sca, 21, 0.75), levels=1)
        basilar_flow += pca - pcomm + sca
        total += mca + aca + pca + sca
        a1_ends.append(a1[-1])
    add(a1_ends[::-1] if across > 0 else a1_ends, abs(across), speed=18, freshness=0.8)
    add(basilar, basilar_flow, speed=27, freshness=0.92, name="BA")
    left = rng.uniform(0.35, 0.7)
    for side, share in ((-1, left), (1, 1 - left)):
        add([*route(_VERTEBRAL, side), basilar[0]], share * basilar_flow, speed=22, freshness=1.0)
    return total


def _lay_sinuses(grower: Grower, inflow: float) -> None:
    """Lay the sinuses, which drain most of `inflow`; the rest leaves by veins too small to see."""
    rng, route = grower.rng, grower.route
    freshness = rng.uniform(0.15, 0.4)

    def add(waypoints: list[np.ndarray], flow: float, speed: float, name: str = "") -> Tube:
        return grower.add(waypoints, flow, speed, freshness, name, venous=True)

    def on_vault(angles_deg: ArrayLike) -> list[np.ndarray]:
        angles = np.deg2rad(angles_deg)
        return route(_SINUS_RADIUS * np.c_[0 * angles, np.cos(angles), np.sin(angles)])

    sagittal, straight = inflow * rng.uniform(0.45, 0.55), inflow * rng.uniform(0.13, 0.18)
    (confluence,) = route([_CONFLUENCE])
    inlets = on_vault(_SAGITTAL_ANGLES_DEG)
    veins = sagittal * rng.dirichlet(np.full(2 * len(inlets), 8)).reshape(-1, 2)
    for number, (inlet, pair) in enumerate(zip(inlets, veins, strict=True)):
        angle = np.deg2rad(_SAGITTAL_ANGLES_DEG[number] - 8)
        for side, flow in zip((-1, 1), pair, strict=True):
            source = route([(0.3, 0.73 * np.cos(angle), 0.73 * np.sin(angle))], side)
            grower.plant(add([*source, inlet], flow, speed=13), levels=1)
        if number < len(inlets) - 1:
            bend = on_vault([np.mean(_SAGITTAL_ANGLES_DEG[number : number + 2])])
            add([inlet, *bend, inlets[number + 1]], veins[: number + 1].sum(), speed=15 + number)
    add([inlets[-1], *on_vault((145, 172)), confluence], sagittal, speed=19, name="SSS")
    grower.plant(add([*route(_STRAIGHT), confluence], straight, speed=18, name="STR"), levels=2)
    right = rng.uniform(0.35, 0.8)
    for side, letter, share in ((-1, "L", 1 - right), (1, "R", right)):
        transverse, flow = route(_TRANSVERSE, side), share * (sagittal + straight)
        add([confluence, *transverse], flow, speed=17, name=f"{letter}TS")
        add([transverse[-1], *route(_JUGULAR, side)], flow, speed=18)


def _narrowed(rng: np.random.Generator, tube: Tube) -> Tube:
    """Take 25% to 50% off the diameter, over about two diameters of length."""
    along_mm = np.arange(len(tube.points_mm)) * tube.step_mm
    offset = (along_mm - rng.uniform(0.65, 0.8) * along_mm[-1]) / tube.radius_mm.mean()
    narrowing = rng.uniform(0.25, 0.5) * np.exp(-((offset / 1.5) ** 2))
    return replace(tube, radius_mm=tube.radius_mm * (1 - narrowing))


def _aneurysm(rng: np.random.Generator, parent: Tube, tubes: list[Tube], calibre: float) -> Tube:
    """Return a ball of circling blood on the wall near `parent`'s end, where there is most room."""
    radius = calibre * rng.uniform(1.8, 3.8)
    site = int(0.88 * len(parent.points_mm))
    others = np.concatenate([tube.points_mm for tube in tubes if tube is not parent])
    place = parent.points_mm[site], parent.tangents[site], parent.radius_mm[site]
    points, radii = sac_beside(rng, radius, *place, others)
    return Tube(
        points_mm=points,
        radius_mm=radii,
        flow_ml_s=np.zeros_like(radii),
        swirl_cm_s=rng.uniform(40, 80),
        freshness=0.7 * parent.freshness,
    )


def sac_beside(
    rng: np.random.Generator,
    radius_mm: float,
    point_mm: np.ndarray,
    tangent: np.ndarray,
    wall_mm: float,
    others_mm: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the axis and the radii of a ball on a vessel's wall, clear of (n, 3) `others_mm`."""
    outward = unit(np.cross(tangent, rng.normal(size=(12, 3))))
    centres = point_mm + outward * (0.85 * radius_mm + 0.8 * wall_mm)
    best = np.linalg.norm(centres[:, None] - others_mm, axis=-1).min(axis=1).argmax()
    axis = np.cross(tangent, outward[best])
    height = np.linspace(-0.98, 0.98, 25)
    return centres[best] + radius_mm * height[:, None] * axis, radius_mm * np.sqrt(1 - height**2)
