"""The last pass of the background fit: away from all flow, and to the order that tissue asks for.

Slow blood at a vessel's wall is too like tissue for a robust fit to reject it, so the neighbours of
every outlier are left out as well. Streaks carry the phase of bright blood into tissue, so the
complex images are blurred, which cancels streaks, before their phases are compared.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from recon.plumbing.arrays import phasor
from recon.settings import BackgroundFit
from recon.velocity import cubic
from recon.velocity.phase_fit import BIWEIGHT_LIMIT, biweight, static_weights, wrap
from recon.velocity.polar import angle
from recon.velocity.static_tissue import DARKEST, smooth

MOST_POINTS = 10_000

BLUR = 2.5
"""SD in voxels of the thinned grid."""

BRIGHTEST = 2.5
"""Of the tissue's median magnitude. Anything brighter would rule the blurred images."""

BLOCKS, LEAST_BLOCK = 6, 7
"""Along each side of the tissue's bounding box; each is held out in turn. Blocks of fewer voxels a
side would share their noise with the next."""

CLEAR_GAIN = 0.5
"""The held-out squared error must fall to this share of the second order's."""

LEAST_SCATTER_RAD = 0.003

LEAST_GAIN_RAD = 0.006
"""RMS. Under 0.2% of venc is not worth ten more terms."""

LEAST_GAIN_OVER_MISFIT = 1.3
"""Streaks leave smooth errors, which blocks share, of up to about the size of the misfit."""


class Refinement(NamedTuple):
    """What the last pass adds to the first fit.

    Attributes:
        order: 2 or 3.
        cubics: (map, 4, 4, 4), of the full grid's index.
        misfit_rad: the median distance of the blurred phases from the fit.
    """

    order: int
    cubics: np.ndarray
    misfit_rad: float


def refine(images: np.ndarray, weight: np.ndarray, step: int, fit: BackgroundFit) -> Refinement:
    """Fit what a first fit leaves.

    Args:
        images: (1 + map, z, y, x) complex64, less the first fit. Phases count from the first.
        weight: (z, y, x) float32, zero outside tissue.
        step: voxels of the full grid from one of these to the next.
        fit: `auto` or `third-order`.
    """
    (box,) = ndimage.find_objects((weight > 0).astype(np.int8))
    size, points = np.array(weight[box].shape), np.argwhere(weight[box] > 0)
    points = points[:: 1 + len(points) // MOST_POINTS].T
    design = cubic.monomials((2 * points + 1) / size[:, None] - 1).T
    phases, weights, terms = _static_phases(images[:, *box], weight[box], points, design)
    terms = biweight(design, phases, weights, terms)

    def misfit(terms: np.ndarray) -> float:
        distance = np.linalg.norm(wrap(phases - design[:, : len(terms)] @ terms), axis=1)
        return float(np.median(distance[weights > 0])) if weights.any() else 0

    if fit == "auto":
        blocks = points * np.clip(size // LEAST_BLOCK, 1, BLOCKS)[:, None] // size[:, None]
        block = np.ravel_multi_index(tuple(blocks), (BLOCKS,) * 3)
        static = static_weights(design, phases, weights, terms)
        least_rad = max(LEAST_GAIN_RAD, LEAST_GAIN_OVER_MISFIT * misfit(terms))
        if not _is_asked_for(design, phases, static, block, least_rad):
            second = slice(cubic.QUADRIC_TERMS)
            terms = biweight(design[:, second], phases, weights, terms[second])
    middle = [side.start for side in box] + (size - 1) / 2
    order = 2 if len(terms) == cubic.QUADRIC_TERMS else 3
    return Refinement(order, cubic.of_terms(terms, middle * step, size * step / 2), misfit(terms))


def _static_phases(
    images: np.ndarray, weight: np.ndarray, points: np.ndarray, design: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return static (point, map) phases, their weights, and a rough fit."""
    local, size = smooth(images * (weight > 0)), np.array(weight.shape)
    phases, magnitude = _differences(local), np.abs(local).mean(axis=0)
    terms = np.zeros((design.shape[1], len(phases)))
    terms = biweight(design, phases[:, *points].T, weight[*points], terms)
    rough = cubic.on_planes(cubic.of_terms(terms, (size - 1) / 2, size / 2), weight.shape)
    distance = np.linalg.norm(wrap(phases - rough), axis=0)
    scatter = float(np.median(distance[*points]))
    is_flow = (distance > BIWEIGHT_LIMIT * scatter + LEAST_SCATTER_RAD) & (weight > 0)
    brightness = np.abs(smooth(images)).mean(axis=0) / np.median(magnitude[*points])
    is_static = ~ndimage.binary_dilation(is_flow | (brightness > BRIGHTEST))
    # Dark voxels stay in, since streaks cancel only where no gaps are cut in them.
    is_static &= (weight > 0) | (brightness < DARKEST)
    # Blurring would bend a phase that varies, so it is given only what the rough fit leaves.
    left = images * is_static
    left[1:] *= phasor(-rough)
    blurred = ndimage.gaussian_filter(left, BLUR, mode="constant", truncate=3, axes=(1, 2, 3))
    weights = (weight * is_static)[*points]
    return _differences(blurred[:, *points]).T + design @ terms, weights, terms


def _differences(images: np.ndarray) -> np.ndarray:
    phases = angle(images)
    return wrap(phases[1:] - phases[0])


def _is_asked_for(
    design: np.ndarray, phases: np.ndarray, weights: np.ndarray, block: np.ndarray, least_rad: float
) -> bool:
    """Compare how well each order predicts a block's mean phase from all the other blocks."""
    totals = np.bincount(block, weights)
    sums = np.stack([np.bincount(block, weights * row) for row in (*design.T, *phases.T)], axis=1)
    # Weighted least squares on the blocks' means is the plain kind on these rows.
    rows = sums[totals > 0] / np.sqrt(totals[totals > 0, None] * totals.sum())
    if len(rows) < len(cubic.POWERS):
        return False
    second, third = (
        _held_out_error(rows[:, :count], rows[:, design.shape[1] :])
        for count in (cubic.QUADRIC_TERMS, len(cubic.POWERS))
    )
    return third < CLEAR_GAIN * second and second - third > least_rad**2


def _held_out_error(design: np.ndarray, values: np.ndarray) -> float:
    """Return the sum of squared leave-one-out errors per map, from the rows' leverages."""
    hat = design @ np.linalg.pinv(design, rcond=1e-6)
    errors = (values - hat @ values) / np.maximum(1 - np.diag(hat), 1e-6)[:, None]
    return float(np.square(errors).sum() / values.shape[1])
