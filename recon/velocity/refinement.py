"""The last pass of the background fit: away from all flow, and to the order that tissue asks for.

Slow blood at a vessel's wall is too like tissue for a robust fit to reject it, and pulls the fit
towards the flow. So the neighbours of every outlier are left out as well.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from recon.plumbing.arrays import phasor
from recon.settings import BackgroundFit
from recon.velocity import cubic
from recon.velocity.phase_fit import BIWEIGHT_LIMIT, biweight, static_weights
from recon.velocity.static_tissue import smooth

MOST_POINTS = 20_000

BLOCKS, LEAST_BLOCK = 6, 5
"""Along each side of the tissue's bounding box; each is held out in turn. Blocks of fewer voxels a
side would share their noise with the next."""

CLEAR_GAIN = 0.8
"""The held-out squared error must fall to this share of the second order's."""

LEAST_GAIN_RAD = 0.003
"""RMS. A thousandth of venc is not worth ten more terms."""


def refine(
    phases: np.ndarray, weight: np.ndarray, step: int, fit: BackgroundFit
) -> tuple[int, np.ndarray]:
    """Return the order that was fitted, and (map, 4, 4, 4) cubics of the full grid's index.

    Args:
        phases: (map, z, y, x) in radians, what the first fit leaves.
        weight: (z, y, x) float32, zero outside tissue.
        step: voxels of the full grid from one of these to the next.
        fit: see `Settings.background`.
    """
    tissue = _Tissue.of(phasor(phases), weight)
    if fit != "second-order":
        terms, left, weights = tissue.fit(len(cubic.POWERS))
        if fit == "third-order" or _is_asked_for(tissue.design, left, weights, tissue.blocks):
            return 3, tissue.cubics(terms, step)
    return 2, tissue.cubics(tissue.fit(cubic.QUADRIC_TERMS)[0], step)


@dataclass(frozen=True, eq=False)
class _Tissue:
    """Phases in the bounding box of the tissue, and an even sample of its voxels."""

    corner: np.ndarray
    signal: np.ndarray
    weight: np.ndarray
    points: np.ndarray
    design: np.ndarray
    smoothed: np.ndarray

    @classmethod
    def of(cls, signal: np.ndarray, weight: np.ndarray) -> Self:
        (box,) = ndimage.find_objects((weight > 0).astype(np.int8))
        weight, size = weight[box], np.array(weight[box].shape)[:, None]
        points = np.argwhere(weight > 0)
        points = points[:: 1 + len(points) // MOST_POINTS].T
        design = cubic.monomials((2 * points + 1) / size - 1).T
        signal, corner = signal[:, *box] * weight, np.array([side.start for side in box])
        return cls(corner, signal, weight, points, design, np.angle(smooth(signal)))

    @property
    def blocks(self) -> np.ndarray:
        size = np.array(self.weight.shape)[:, None]
        position = self.points * np.clip(size // LEAST_BLOCK, 1, BLOCKS) // size
        return np.ravel_multi_index(tuple(position), (BLOCKS,) * 3)

    def fit(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return (count, map) terms, and the (point, map) phases and weights that gave them."""
        design, weights = self.design[:, :count], self.weight[*self.points]
        terms = np.zeros((count, len(self.signal)))
        terms = biweight(design, self.smoothed[:, *self.points].T, weights, terms)
        size = np.array(self.weight.shape)
        fitted = cubic.on_planes(cubic.of_terms(terms, (size - 1) / 2, size / 2), self.weight.shape)
        distance = np.linalg.norm(self.smoothed - fitted, axis=0) * (self.weight > 0)
        limit = BIWEIGHT_LIMIT * np.median(distance[*self.points]) + LEAST_GAIN_RAD
        is_static = ~ndimage.binary_dilation(distance > limit)
        left = np.angle(smooth(self.signal * is_static)[:, *self.points]).T
        weights = weights * is_static[*self.points]
        terms = biweight(design, left, weights, terms)
        return terms, left, static_weights(design, left, weights, terms)

    def cubics(self, terms: np.ndarray, step: int) -> np.ndarray:
        size = np.array(self.weight.shape)
        return cubic.of_terms(terms, (self.corner + (size - 1) / 2) * step, size * step / 2)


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
