"""What a cubic adds to the second-order background, and whether held-out tissue asks for it."""

import numpy as np

from recon.plumbing.arrays import phasor
from recon.velocity import cubic
from recon.velocity.phase_fit import biweight, static_weights
from recon.velocity.static_tissue import smooth

MOST_POINTS = 20_000
ROUNDS = 2

BLOCKS = 6
"""Along each side of the tissue's bounding box. Each block is held out in turn."""

CLEAR_GAIN = 0.8
"""The held-out squared error must fall to this share of the second order's."""

LEAST_GAIN_RAD = 0.003
"""RMS. A thousandth of venc is not worth ten more terms."""


def fit_third_order(
    phases: np.ndarray, weight: np.ndarray, step: int, always: bool
) -> np.ndarray | None:
    """Return (map, 4, 4, 4) cubics of the full grid's index, or None if they are not called for.

    Args:
        phases: (map, z, y, x) in radians, what the second-order fit leaves.
        weight: (z, y, x) float32, zero outside tissue.
        step: voxels of the full grid from one of these to the next.
        always: skip the test on held-out tissue.
    """
    points = np.argwhere(weight > 0)
    points = points[:: 1 + len(points) // MOST_POINTS].T
    low, size = points.min(axis=1), np.ptp(points, axis=1) + 1
    middle = low + (size - 1) / 2
    design = cubic.monomials((points - middle[:, None]) / size[:, None] * 2).T
    left = np.angle(smooth(phasor(phases) * weight)[:, *points]).T
    weights = weight[*points]
    terms = np.zeros((len(cubic.POWERS), len(phases)))
    for _ in range(ROUNDS):
        terms = biweight(design, left, weights, terms)
    if not always:
        position = (points - low[:, None]) * BLOCKS // size[:, None]
        block = np.ravel_multi_index(tuple(position), (BLOCKS,) * 3)
        if not _is_asked_for(design, left, static_weights(design, left, weights, terms), block):
            return None
    return cubic.of_terms(terms, middle * step, size * step / 2)


def _is_asked_for(
    design: np.ndarray, phases: np.ndarray, weights: np.ndarray, block: np.ndarray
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
    return third < CLEAR_GAIN * second and second - third > LEAST_GAIN_RAD**2


def _held_out_error(design: np.ndarray, values: np.ndarray) -> float:
    """Return the sum of squared leave-one-out errors per map, from the rows' leverages."""
    hat = design @ np.linalg.pinv(design, rcond=1e-6)
    errors = (values - hat @ values) / np.maximum(1 - np.diag(hat), 1e-6)[:, None]
    return float(np.square(errors).sum() / values.shape[1])
