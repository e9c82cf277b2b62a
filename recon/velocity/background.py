"""The background phase of each encode: Maxwell terms, plus a polynomial fit to static tissue."""

from dataclasses import dataclass
from functools import cached_property
from types import ModuleType

import numpy as np

from recon.geometry import Shape
from recon.plumbing.arrays import Array, namespace, phasor
from recon.scan import ScanParameters
from recon.settings import BackgroundFit
from recon.velocity import cubic
from recon.velocity.body import static_weight
from recon.velocity.maxwell import maxwell_quadric
from recon.velocity.phase_fit import fit_phase, without
from recon.velocity.polar import angle, polar
from recon.velocity.refinement import refine
from recon.velocity.slabs import for_each_slab
from recon.velocity.static_tissue import Thinned, find_tissue, smooth

NOISE_FLOOR = 0.4
"""Of the median voxel's distance from its local average: what noise leaves in that average."""

WORST_MISFIT_RAD, LARGE_OFFSET_RAD = 0.14, np.pi / 2
"""What fits worse is mostly a haze of streaks, which has the phase of blood. A fit to it errs by
more than eddy currents do, so it is kept only where the offset is large."""


@dataclass(frozen=True, eq=False)
class Background:
    """The phase that static tissue has in each encode, relative to the first.

    Attributes:
        quadrics: (encode, 4, 4) in radians, see `recon.velocity.quadric`. The first is zero.
        tissue_level: the typical magnitude of tissue.
        tissue: mask of the body of tissue, on the `Thinned` grid. None if there is none.
        order: of the fit; 0 if only the known Maxwell terms are included.
        cubics: (encode, 4, 4, 4), what the last pass of the fit adds to `quadrics`.
    """

    quadrics: np.ndarray
    tissue_level: float
    tissue: np.ndarray | None = None
    order: int = 0
    cubics: np.ndarray | None = None

    @property
    def is_fitted(self) -> bool:
        return self.order > 0

    @property
    def attributes(self) -> dict[str, int]:
        """What a result records."""
        return {"background_order": self.order, "quality_background_fitted": self.is_fitted}

    def phases(self, shape: Shape, planes: slice = slice(None), xp: ModuleType = np) -> Array:
        """Return (encode, z, y, x) float32 radians on some z planes of the grid."""
        return cubic.on_planes(self._whole, shape, planes, xp)

    def at(self, voxels: np.ndarray, shape: Shape) -> np.ndarray:
        """Return (encode, voxel) float32 radians at flat indices into the grid."""
        return cubic.at_voxels(self._whole, voxels, shape)

    @cached_property
    def _whole(self) -> np.ndarray:
        return cubic.of_quadrics(self.quadrics) + (0 if self.cubics is None else self.cubics)


def fit_background(
    images: Array, parameters: ScanParameters | None = None, fit: BackgroundFit = "auto"
) -> Background:
    """Find the smooth, possibly wrapped, phase differences between encodes in static tissue.

    Args:
        images: (encode, z, y, x) complex64, any two or more encodes on any grid.
        parameters: the scan's, for its Maxwell terms. The fit finds them too if they are unknown.
        fit: see `Settings.background`.
    """
    grid = Thinned.of(images.shape[1:])
    thinned = grid.take(images)
    known = np.zeros((len(images), 4, 4))
    if parameters is not None and parameters.maxwell_rad_m2 is not None:
        differences = parameters.maxwell_rad_m2 - parameters.maxwell_rad_m2[0]
        known = np.stack([maxwell_quadric(row, parameters.geometry) for row in differences])
    sizes, phases = polar(thinned)
    magnitude, phases = sizes.mean(0), without(phases[1:] - phases[0], grid.from_full(known[1:]))
    # Streaks in air can be as bright as tissue, but they cancel in a complex average.
    averaged = smooth(thinned)
    floor = NOISE_FLOOR * float(np.median(np.abs(thinned[-1] - averaged[-1])))
    weight = static_weight(np.abs(averaged).mean(axis=0), magnitude, phases, fit, floor)
    return _fit(thinned, phases, weight, grid, fit, known, find_tissue(magnitude)[1])


def fit_offset(
    velocity: Array, magnitude: Array, venc_cm_s: float, fit: BackgroundFit = "auto"
) -> Background:
    """Fit the static tissue of given velocities, as if they were encodes 1 to 3 of four.

    Args:
        velocity: (3, z, y, x) float32 in cm/s, or (frame, 3, z, y, x), whose mean is fitted.
        magnitude: (z, y, x) or (frame, z, y, x).
        venc_cm_s: the encoding velocity.
        fit: see `Settings.background`.
    """
    grid = Thinned.of(velocity.shape[-3:])
    phases = grid.take(velocity).reshape(-1, 3, *grid.shape).mean(axis=0)
    phases *= np.float32(np.pi / venc_cm_s)
    brightness = grid.take(magnitude).reshape(-1, *grid.shape).mean(axis=0)
    weight = static_weight(brightness, brightness, phases, fit)
    images = phasor(_with_first(phases))
    return _fit(images, phases, weight, grid, fit, np.zeros((4, 4, 4)), find_tissue(brightness)[1])


def remove_offset(
    velocity: Array, magnitude: Array, venc_cm_s: float, fit: BackgroundFit = "auto"
) -> Array:
    """Return velocities less a polynomial fit to their static tissue. See `fit_offset`."""
    background = fit_offset(velocity, magnitude, venc_cm_s, fit)
    xp, shape = namespace(velocity), velocity.shape[-3:]
    corrected = xp.empty_like(velocity)

    def correct(planes: slice) -> None:
        offset = background.phases(shape, planes, xp)[1:] * (float(venc_cm_s) / np.pi)
        corrected[..., planes, :, :] = velocity[..., planes, :, :] - offset

    for_each_slab(correct, velocity)
    return corrected


def _fit(
    images: np.ndarray,
    phases: np.ndarray,
    weight: np.ndarray | None,
    grid: Thinned,
    fit: BackgroundFit,
    known: np.ndarray,
    level: float,
) -> Background:
    """Add to the `known` quadrics a fit to the phase differences that they leave in the images."""
    if weight is None or fit == "off":
        return Background(known, level, None if weight is None else weight > 0)
    fitted = fit_phase(phases, weight)
    quadrics = known + _with_first(grid.to_full(fitted))
    if fit == "second-order":
        return Background(quadrics, level, weight > 0, 2)
    left = phasor(without(np.zeros(images.shape, np.float32), grid.from_full(quadrics))) * images
    order, cubics, misfit = refine(left, weight, grid.step, fit)
    if fit == "auto" and misfit > WORST_MISFIT_RAD and _offset(phases, weight) < LARGE_OFFSET_RAD:
        return Background(known, level, weight > 0)
    return Background(quadrics, level, weight > 0, order, _with_first(cubics))


def _offset(phases: np.ndarray, weight: np.ndarray) -> float:
    """Return the typical length of the tissue's vector of phases, with little noise in it."""
    local = angle(smooth(phasor(phases) * weight)[:, weight > 0])
    return float(np.median(np.linalg.norm(local, axis=0)))


def _with_first(differences: np.ndarray) -> np.ndarray:
    return np.insert(differences, 0, 0, axis=0)
