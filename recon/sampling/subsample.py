"""Retrospective acceleration by dropping whole spokes."""

import math
from dataclasses import replace

import numpy as np

from recon.plumbing.errors import InputError
from recon.scan import RawScan, Spokes
from recon.settings import Settings


def kept_spokes(spoke_count: int, accel: float, seed: int) -> np.ndarray:
    """Return the sorted indices of a random `spoke_count / accel` of the spokes.

    A spoke's rank depends only on its index and the seed. So the choice is nested across
    accelerations, and encodes keep the same spokes; where their counts differ, they agree but for
    the few spokes at the margin.
    """
    ranks = np.random.default_rng(seed).random(spoke_count)
    return np.sort(np.argsort(ranks, kind="stable")[: _kept_count(spoke_count, accel)])


def subsample(scan: RawScan, settings: Settings) -> RawScan:
    """The scan with one in `settings.accel` of each encode's spokes kept."""

    def keep(spokes: Spokes) -> np.ndarray:
        used = spokes.used
        if settings.subsampling == "random":
            return used[kept_spokes(len(used), settings.accel, settings.seed)]
        return np.sort(in_time_order(spokes)[: _kept_count(len(used), settings.accel)])

    return replace(scan, spokes=tuple(replace(one, kept=keep(one)) for one in scan.spokes))


def in_time_order(spokes: Spokes) -> np.ndarray:
    """Return the used spokes' indices as they were acquired; as stored if there is no clock."""
    used = spokes.used
    return used if spokes.time_s is None else used[np.argsort(spokes.time_s[used], kind="stable")]


def _kept_count(spoke_count: int, accel: float) -> int:
    if not 1 <= accel < math.inf:
        raise InputError(f"accel must be a number of at least 1, not {accel}")
    count = round(spoke_count / accel)
    if count < 1:
        raise InputError(f"accel {accel:g} keeps none of the {spoke_count} spokes")
    return count
