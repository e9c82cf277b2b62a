"""The signal of pure blood, which scales every flow, also where no voxel is pure blood.

A voxel's phase is a mean weighted by signal, so one that is part bright blood and part dark tissue
reads too fast. Weighting its velocity by its signal over that of pure blood undoes this, and also
mutes the random phase of air and bone.
"""

import numpy as np
from scipy.ndimage import median_filter
from scipy.spatial import KDTree

from accel_study.flow.blood import Blood
from accel_study.flow.voxels import FACES

WIDTHS_VOXELS, BLOOD_SHARES = (0.86, 1.08), (0.5, 1.0)
"""The share of blood at a vessel's centre, by the radius that its flow appears to fill. Narrower
vessels all look like the point spread function, so their share cannot be told."""

SMOOTHED_PLANES = 7
TISSUE_VOXELS = 40


def centre_signal(signal: np.ndarray, through: np.ndarray, area: np.ndarray) -> float:
    """The signal of a plane where its flow is strongest, from (voxel, frame) velocities."""
    weights = area * signal**2 * np.mean(through**2, axis=1)
    return float(weights @ signal / weights.sum()) if weights.any() else np.inf


def flowing_area(flux: np.ndarray, area: np.ndarray) -> float:
    """The area that a plane's flow would fill if it were even. It does not depend on the mask."""
    return float((area @ flux) ** 2 / max(area @ flux**2, np.finfo(float).tiny))


class Tissue:
    """The signal round the vessels, at the outermost voxels that were read."""

    def __init__(self, blood: Blood) -> None:
        is_outer = (blood.voxels.neighbours(FACES) < 0).any(axis=1)
        self._places = KDTree(blood.voxels.mm[is_outer], balanced_tree=False)
        self._signal = blood.magnitude[is_outer]

    def thin_vessel_factor(
        self, points_mm: np.ndarray, signal: np.ndarray, width_voxels: np.ndarray
    ) -> np.ndarray:
        """For each plane of a branch, its `centre_signal` over the signal of pure blood."""
        width = median_filter(width_voxels, SMOOTHED_PLANES, mode="reflect")
        share, factor = np.interp(width, WIDTHS_VOXELS, BLOOD_SHARES), np.ones(len(width))
        if (thin := (share < 1) & np.isfinite(signal)).any():
            nearest = self._places.query(points_mm[thin], min(TISSUE_VOXELS, len(self._signal)))[1]
            excess = (1 - np.median(self._signal[nearest], axis=1) / signal[thin]).clip(0)
            factor[thin] = 1 / (1 + excess * (1 / share[thin] - 1))
        return factor
