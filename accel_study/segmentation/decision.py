"""From the default network's log odds to a mask. The limits were chosen on validation data."""

import numpy as np

from accel_study.segmentation.features import cube_indices
from accel_study.segmentation.images import Images
from accel_study.segmentation.intensity import background_and_margin

SURE, SURE_IF_DENOISED = 4, 8
_REFUTED, _POSSIBLE, _PROVEN = -3, -1, 5
_BRIGHT_WALL = 2
"""In margins of the threshold method."""


def decide(log_odds: np.ndarray, images: Images) -> tuple[np.ndarray, np.ndarray]:
    """Return the (z, y, x) bool voxels that are likely to be vessel, and those that surely are."""
    if images.is_denoised:
        return log_odds > 0, log_odds > SURE_IF_DENOISED
    if images.velocity is None:
        return _with_threshold(log_odds, images.angiogram), log_odds > SURE
    return log_odds > 0, log_odds > SURE


def _with_threshold(log_odds: np.ndarray, angiogram: np.ndarray) -> np.ndarray:
    """Leave the walls of bright vessels to the threshold method, unless the network is sure.

    An angiogram alone does not tell whether its edges are slow blood or partial volume.
    """
    background, margin = background_and_margin(angiogram)
    above = angiogram > background + margin
    mask = above & (log_odds > _REFUTED) | (log_odds > _PROVEN)
    open_voxels = np.argwhere((log_odds > _POSSIBLE) & ~mask)
    brightest = angiogram.take(cube_indices(open_voxels - 1, 3, angiogram.shape)).max(axis=1)
    mask[*open_voxels.T] = brightest <= background + _BRIGHT_WALL * margin
    return mask
