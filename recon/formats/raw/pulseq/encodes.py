"""A sequence's flow encodes, and its dummy and pre-scan spokes, from its gradients alone."""

import numpy as np

from recon.formats.limits import MAX_ENCODES
from recon.plumbing.errors import InputError

_SAME_MOMENT = 0.04
"""In s/m: first moments closer than this would have a venc above 12 m/s."""


def find_encodes(moments: np.ndarray, ends: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Return each encode's imaging spokes, and the (encode, 3) first moments that they share.

    Args:
        moments: (spoke, 3) first moments at the echo, in s/m, in the order of acquisition.
        ends: (spoke, 3) the last sample's k.
    """
    directions = ends / np.linalg.norm(ends, axis=1, keepdims=True)
    encoding = moments - ends * _readout_moment(moments, ends)
    groups = _groups(encoding)
    # A group far smaller than the others is a pre-scan with an encoding of its own.
    encodes = [group for group in groups if 2 * len(group) > max(map(len, groups))]
    if len(encodes) > MAX_ENCODES or sum(map(len, encodes)) < 0.6 * len(moments):
        raise InputError("its first moments form no flow encodes that all spokes share")
    encodes = [own[_lead_in(directions[own]) :] for own in encodes]
    encodes.sort(key=lambda own: own[-1])
    return encodes, np.array([np.median(encoding[own], axis=0) for own in encodes])


def _readout_moment(moments: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return, per axis, the first moment that the readout itself has per unit of its last k.

    Spokes that lie one cycle of encodes apart differ by nothing else.
    """
    fits = []
    for lag in range(1, min(MAX_ENCODES, len(ends) // 2) + 1):
        change, turn = moments[lag:] - moments[:-lag], ends[lag:] - ends[:-lag]
        turns = np.abs(turn) > 1e-3 * np.abs(ends).max()
        if turns.any(axis=0).all():
            slope = [np.median(change[t, axis] / turn[t, axis]) for axis, t in enumerate(turns.T)]
            fits.append(
                (np.median(np.abs(change - turn * slope).max(axis=1)[turns.any(axis=1)]), slope)
            )
    if not fits:
        raise InputError("its spokes do not turn in three dimensions; 3D radial is needed")
    return np.array(min(fits, key=lambda fit: fit[0])[1])


def _groups(moments: np.ndarray) -> list[np.ndarray]:
    """Group equal first moments, from the last spoke back, until there are too many groups."""
    left, groups = np.arange(len(moments)), list[np.ndarray]()
    while len(left) and len(groups) < 4 * MAX_ENCODES:
        is_near = np.linalg.norm(moments[left] - moments[left[-1]], axis=1) < _SAME_MOMENT
        groups.append(left[is_near])
        left = left[~is_near]
    return groups


def _lead_in(directions: np.ndarray) -> int:
    """Count the spokes that come before one encode's imaging begins.

    A dummy has a direction that comes again. A pre-scan, for gradient delays, has several
    directions along the axes or in the planes between them.
    """
    count = len(directions)
    _, lasts, kinds = np.unique(np.rint(directions[::-1] * 2e3), True, True, axis=0)
    comes_again = (lasts[kinds] != np.arange(count))[::-1]
    if comes_again.mean() > 0.45:  # the imaging spokes are repeated too
        comes_again = np.r_[kinds[::-1][1:] == kinds[::-1][:-1], False]
        comes_again &= comes_again.mean() < 0.45
    zeros = (np.abs(directions) < 1e-4).sum(axis=1)
    for is_probe, fewest in ((zeros == 1, 6), (zeros == 2, 2)):
        lead = int((comes_again | is_probe | (zeros == 2)).argmin())
        if lead < count / 2 and len(np.unique(kinds[::-1][:lead][is_probe[:lead]])) >= fewest:
            return lead
    return int(comes_again.argmin())
