"""The background phase of each encode: Maxwell terms, plus a second-order fit to static tissue."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from recon.plumbing.arrays import Array, namespace
from recon.scan import ScanParameters
from recon.velocity.maxwell import maxwell_quadric
from recon.velocity.phase_fit import fit_phase, without
from recon.velocity.quadric import on_grid
from recon.velocity.slabs import for_each_slab
from recon.velocity.static_tissue import Thinned, find_tissue, smooth

BODY_SIZE, BODY_FILL = 0.25, 0.6
"""Tissue must fill this much of some box with this share of the FOV's sides. Anything thinner is
bare tubing, and a fit to it would take away its flow."""


@dataclass(frozen=True, eq=False)
class Background:
    """The phase that static tissue has in each encode, relative to the first.

    Attributes:
        quadrics: (encode, 4, 4) in radians, see `recon.velocity.quadric`. The first is zero.
        tissue_level: the typical magnitude of tissue.
        tissue: mask of the tissue that was fitted, on the `Thinned` grid. None if there is no
            body of tissue, so that only the known Maxwell terms are included.
    """

    quadrics: np.ndarray
    tissue_level: float
    tissue: np.ndarray | None = None

    @property
    def is_fitted(self) -> bool:
        return self.tissue is not None


def fit_background(images: Array, parameters: ScanParameters | None = None) -> Background:
    """Find the smooth, possibly wrapped, phase differences between encodes in static tissue.

    Args:
        images: (encode, z, y, x) complex64, any two or more encodes on any grid.
        parameters: the scan's, for its Maxwell terms. The fit finds them too if they are unknown.
    """
    grid = Thinned.of(images.shape[1:])
    thinned = grid.take(images)
    known = np.zeros((len(images), 4, 4))
    if parameters is not None and parameters.maxwell_rad_m2 is not None:
        differences = parameters.maxwell_rad_m2 - parameters.maxwell_rad_m2[0]
        known = np.stack([maxwell_quadric(row, parameters.geometry) for row in differences])
    phases = without(np.angle(thinned[1:]) - np.angle(thinned[0]), grid.from_full(known[1:]))
    _, level = find_tissue(np.abs(thinned).mean(axis=0))
    # Streaks in air can be as bright as tissue, but they cancel in a complex average.
    weight = _tissue_weight(np.abs(smooth(thinned)).mean(axis=0))
    if weight is None:
        return Background(known, level)
    known[1:] += grid.to_full(fit_phase(phases, weight))
    return Background(known, level, weight > 0)


def remove_offset(velocity: Array, magnitude: Array, venc_cm_s: float) -> Array:
    """Return velocities less a second-order fit to their static tissue.

    Args:
        velocity: (3, z, y, x) float32 in cm/s, or (frame, 3, z, y, x), whose mean is fitted.
        magnitude: (z, y, x) or (frame, z, y, x).
        venc_cm_s: the encoding velocity.
    """
    shape = velocity.shape[-3:]
    grid = Thinned.of(shape)
    radians = np.float32(np.pi / venc_cm_s)
    phases = grid.take(velocity).reshape(-1, 3, *grid.shape).mean(axis=0) * radians
    weight = _tissue_weight(grid.take(magnitude).reshape(-1, *grid.shape).mean(axis=0))
    if weight is None:
        return velocity.copy()
    offsets = grid.to_full(fit_phase(phases, weight)) / radians
    xp = namespace(velocity)
    corrected = xp.empty_like(velocity)

    def correct(planes: slice) -> None:
        offset = xp.stack([on_grid(quadric, shape, planes, xp) for quadric in offsets])
        corrected[..., planes, :, :] = velocity[..., planes, :, :] - offset

    for_each_slab(correct, velocity)
    return corrected


def _tissue_weight(magnitude: np.ndarray) -> np.ndarray | None:
    """Return each voxel's weight in the fit, or None if there is no body of tissue."""
    tissue, level = find_tissue(magnitude)
    box = [math.ceil(BODY_SIZE * size) for size in tissue.shape]
    if level == 0 or ndimage.uniform_filter(tissue.astype(np.float32), box).max() < BODY_FILL:
        return None
    # Phase variance falls with magnitude squared; the cap keeps bright vessels from ruling.
    return (np.minimum(magnitude / level, 1) ** 2 * tissue).astype(np.float32)
