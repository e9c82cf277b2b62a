"""Regularised CG-SENSE (doi 10.1002/mrm.1241), with a prior that is learnt from the scan.

A plain Tikhonov penalty blurs an undersampled radial image, mixes vessels with static tissue and
loses a third of the velocity. So each image is taken to be smooth, but for detail where the last
estimate has flow or edges: reweighted least squares for a sparse detail. What thin vessels
still lose is given back by `restore_flow`.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from recon.imaging import Imaging
from recon.methods.filters import blurred, filtered
from recon.methods.least_squares import regrid, solve
from recon.methods.method import Method
from recon.methods.unbiased import restore_flow
from recon.plumbing.arrays import Array, namespace
from recon.plumbing.console import progress
from recon.sampling.selection import Selection
from recon.scan import RawScan
from recon.settings import Settings

STEPS, PENALTY = 12, 0.05
FIRST_STEPS, FIRST_PENALTY = 6, 1.0
REWEIGHTINGS = 2

SMOOTH_VARIANCE, SMOOTH_FREQUENCY = 3.0, 0.05
"""The smooth part's spectrum: its height, and its knee in cycles per voxel."""

EDGE_VARIANCE, LEAST_VARIANCE = 0.5, 0.01
STRONG_QUANTILE = 0.998
"""Flow and edges as strong as this quantile get their full variance."""


class Sense(Method):
    name = "sense"

    def images(self, imaging: Imaging, selections: Sequence[Selection]) -> Array:
        known = imaging.coils.maps, imaging.calibration_encodes, imaging.settings
        return sense(imaging.grid(selections), selections, *known)

    def options(self, settings: Settings) -> Mapping[str, Any]:
        penalty = PENALTY if settings.regularisation is None else settings.regularisation
        return {"iterations": settings.iterations or STEPS, "regularisation": penalty}

    def volumes_held(self, encodes: int, settings: Settings) -> int:
        return 2 * encodes + 14

    def reweigh(self, weights: np.ndarray, scan: RawScan, settings: Settings) -> np.ndarray:
        # Delayed spokes have a few negative weights, which least squares cannot take.
        return np.abs(weights)


def sense(
    gridded: Array,
    selections: Sequence[Selection],
    maps: Array,
    calibration_encodes: Sequence[int],
    settings: Settings,
) -> Array:
    """Improve on gridded (encode, z, y, x) images. Only `calibration_encodes` shape the prior."""
    xp = namespace(gridded)
    steps = settings.iterations or STEPS
    penalty = PENALTY if settings.regularisation is None else settings.regularisation
    normals = [partial(regrid, selection=selection, maps=maps) for selection in selections]
    images = xp.zeros_like(gridded)
    for encode in calibration_encodes:
        images[encode] = solve(
            normals[encode], gridded[encode], xp.copy, FIRST_PENALTY, FIRST_STEPS
        )
    for rounds_left in progress(range(REWEIGHTINGS)[::-1], "SENSE"):
        prior = partial(
            _prior, detail=_detail_variance([images[encode] for encode in calibration_encodes])
        )
        for encode in calibration_encodes if rounds_left else range(len(images)):
            images[encode] = solve(normals[encode], gridded[encode], prior, penalty, steps)
    flow = flow_variance([images[encode] for encode in calibration_encodes])
    restore_flow(images, gridded, flow, calibration_encodes)
    return images


def _prior(image: Array, detail: Array) -> Array:
    smooth = filtered(image, lambda f2: SMOOTH_VARIANCE / (1 + f2 / SMOOTH_FREQUENCY**2) ** 2)
    smooth += detail * image
    return smooth


def _detail_variance(images: Sequence[Array]) -> Array:
    scale = 1 / (float(abs(images[0]).max()) or 1)
    edges = sum(abs((image - blurred(image, 2)) * scale) ** 2 for image in images)
    return LEAST_VARIANCE + EDGE_VARIANCE * _saturated(edges) + flow_variance(images)


def flow_variance(images: Sequence[Array]) -> Array:
    """(z, y, x) from 0 to 1: how much the encodes differ, but for their smooth background phase."""
    xp = namespace(images[0])
    scale = 1 / (float(abs(images[0]).max()) or 1)
    aligned = [images[0] * scale]
    for image in images[1:]:
        background = xp.angle(blurred(image * scale * aligned[0].conj(), 8))
        aligned.append(image * scale * xp.exp(-1j * background))
    mean = sum(aligned) / len(aligned)
    return _saturated(sum(abs(image - mean) ** 2 for image in aligned))


def _saturated(energy: Array) -> Array:
    xp = namespace(energy)
    energy = blurred(energy, 0.6).real
    strong = float(xp.quantile(energy, STRONG_QUANTILE))
    return xp.clip(energy / strong, 0, 1) if strong > 0 else xp.zeros(energy.shape, np.float32)
