"""Retrospective acceleration by dropping whole spokes."""

import math
from dataclasses import replace

import numpy as np

from recon.plumbing.errors import InputError
from recon.scan import RawScan


def kept_spokes(spoke_count: int, accel: float, seed: int) -> np.ndarray:
    """Return the sorted indices of a random `spoke_count / accel` of the spokes.

    A spoke's rank depends only on its index and the seed. So the choice is nested across
    accelerations, and encodes keep the same spokes; where their counts differ, they agree but for
    the few spokes at the margin.
    """
    if not 1 <= accel < math.inf:
        raise InputError(f"accel must be a number of at least 1, not {accel}")
    count = round(spoke_count / accel)
    if count < 1:
        raise InputError(f"accel {accel:g} keeps none of the {spoke_count} spokes")
    ranks = np.random.default_rng(seed).random(spoke_count)
    return np.sort(np.argsort(ranks, kind="stable")[:count])


def subsample(scan: RawScan, accel: float, seed: int) -> RawScan:
    """The scan with one in `accel` of each encode's spokes kept."""
    encodes = (
        replace(spokes, kept=spokes.used[kept_spokes(len(spokes.used), accel, seed)])
        for spokes in scan.spokes
    )
    return replace(scan, spokes=tuple(encodes))
