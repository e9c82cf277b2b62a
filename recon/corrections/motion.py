"""Spokes that were taken while the subject was out of place, or that are otherwise spoilt."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import binary_propagation, median_filter, uniform_filter1d
from scipy.spatial import KDTree

from recon.corrections.centre import Agreement
from recon.sampling.solid_angle import spacing

WINDOW_S = 2.0
"""Longer than a heartbeat, so that the pulse is not taken for motion."""

LEAST_WINDOW = 9
"""Spokes."""

LONE_MISFIT, LONE_FACTOR = 0.15, 5.0
"""A spoke by itself must miss by this much, and by so many times the 90th percentile."""

LASTING_MISFIT, LASTING_FACTOR = 0.03, 3.0
"""Likewise for a window's median, against the quiet quarter of the scan."""

TRADES = ((1.0, 1 / 3), (2.0, 0.6))
"""A shift in voxels, and the most of the signal's energy that is worth giving up for it."""

WIDEST_GAP = 3.0
"""In spacings between evenly spread spokes."""


class Moved(NamedTuple):
    """(spoke,) bool: those that are spoilt, and those of them that the scan is better without."""

    found: np.ndarray
    dropped: np.ndarray


def lone_misfits(agreement: Agreement) -> np.ndarray:
    """(spoke,) bool: spokes far unlike all others, as with a spike in the echo, or no signal."""
    usual = np.quantile(agreement.misfit, 0.9)
    return ~(agreement.misfit <= max(LONE_MISFIT, LONE_FACTOR * usual))


def moved_spokes(
    agreement: Agreement, time_s: np.ndarray, ends: np.ndarray, matrix_xyz: np.ndarray
) -> Moved:
    """Find the stretches of a scan in which the object is shifted, or looks different.

    Args:
        agreement: of each spoke with the centre of k-space.
        time_s: (spoke,).
        ends: (spoke, 2, 3), k at the first and the last sample.
        matrix_xyz: voxels per FOV.
    """
    order, none = np.argsort(time_s, kind="stable"), np.zeros(len(time_s), bool)
    in_window = np.searchsorted(time_s[order], time_s[order] + WINDOW_S) - np.arange(len(order))
    window = max(int(np.median(in_window)), LEAST_WINDOW) | 1
    if 2 * window > len(order):
        return Moved(none, none)
    lasting = median_filter(agreement.misfit[order], window, mode="reflect")
    differs = lasting > max(LASTING_MISFIT, LASTING_FACTOR * np.quantile(lasting, 0.25))
    voxels = _displacement(agreement, order, window, matrix_xyz)
    energy, back = median_filter(np.abs(agreement.gain[order]), window) ** 2, np.argsort(order)
    # The window blurs each end of a movement, which lies where the shift is half as large.
    shifted = [binary_propagation(voxels > least, mask=voxels > least / 2) for least, _ in TRADES]
    found = (differs | shifted[0])[back]
    for is_shifted, (_, share) in zip(shifted, TRADES, strict=True):
        # Of two places that are held about as long, only the shift knows which to keep.
        for spoilt in (differs | is_shifted, is_shifted):
            if 0 < energy[spoilt].sum() <= share * energy.sum():
                return Moved(found, _spare(spoilt[back], ends))
    return Moved(found, none)


def _displacement(
    agreement: Agreement, order: np.ndarray, window: int, matrix_xyz: np.ndarray
) -> np.ndarray:
    """(spoke,) in time order: by how many voxels, at least, the object is from its usual place."""
    is_sound = ~lone_misfits(agreement)[order]
    shift = np.where(is_sound[:, None], agreement.shift[order], 0).astype(float)
    leverage = np.where(is_sound[:, None, None], agreement.leverage[order], 0).astype(float)
    # Spokes that all point one way for a while say nothing of the other ways.
    ridge = 0.01 * np.trace(leverage.mean(axis=0)) * np.eye(3)
    inverse = np.linalg.inv(uniform_filter1d(leverage, window, axis=0) + ridge)
    place = inverse @ uniform_filter1d(shift, window, axis=0)[..., None]
    scatter = (inverse @ (shift[..., None] - leverage @ place))[..., 0] * matrix_xyz
    variance = uniform_filter1d(np.square(scatter).sum(axis=1), window) / window
    place = place[..., 0] * matrix_xyz
    some = place[:: 1 + len(place) // 300]
    company = np.exp(-np.square(some[:, None] - some).sum(axis=-1) * 4).sum(axis=1)
    return np.linalg.norm(place - some[company.argmax()], axis=1) - 2 * np.sqrt(np.abs(variance))


def _spare(spoilt: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Those of the spoilt spokes whose part of k-space others cover. A hole is worse than blur."""
    reach = np.linalg.norm(ends, axis=-1, keepdims=True)
    directions = ends / np.maximum(reach, 1e-9)
    is_far = reach[..., 0] >= 0.9 * reach.max(axis=1)
    kept = directions[is_far & ~spoilt[:, None]]
    gaps = KDTree(kept).query(directions[spoilt])[0] * is_far[spoilt]
    spare = spoilt.copy()
    spare[spoilt] = gaps.max(axis=1) <= WIDEST_GAP * spacing(len(kept))
    return spare
