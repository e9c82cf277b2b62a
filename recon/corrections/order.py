"""A trajectory whose spokes are in another order than the samples, which no correction mends."""

import numpy as np
from scipy.spatial import KDTree

from recon.corrections.centre import Centre

LEAST_SPOKES, PROBES = 100, 100

WIDEST_GAP = 1.0
"""In cycles per FOV, over both ends. Neighbours further apart need not look alike."""

NO_CLOSER, PATTERNED = 0.75, 0.1
"""Of the difference between any two spokes: the least by which neighbours on the trajectory must
differ, and the most by which each spoke may differ from the one most like it, as noise cannot."""


def is_out_of_order(centre: Centre) -> bool:
    """Whether spokes have near twins, but not among those that should point the same way."""
    if len(centre.k) < LEAST_SPOKES:
        return False
    samples = centre.samples.reshape(len(centre.k), -1)
    samples = samples / np.maximum(np.linalg.norm(samples, axis=1, keepdims=True), 1e-30)
    probes = np.linspace(0, len(samples) - 1, PROBES).astype(int)
    # Blind to each spoke's own phase and strength.
    unlikeness = 1 - np.square(np.abs(samples[probes] @ samples.conj().T))
    unlikeness[np.arange(PROBES), probes] = np.inf
    span = centre.k[:, -1] - centre.k[:, 0]
    gaps, beside = KDTree(span).query(span[probes], 3)
    if np.median(gaps[:, 1:]) > WIDEST_GAP:
        return False
    usual = np.median(unlikeness[:, :: 1 + len(samples) // 200])
    if usual < 1e-3:  # all spokes look alike, so any order gives the same image
        return False
    neighbours = np.median(np.take_along_axis(unlikeness, beside[:, 1:], axis=1))
    twins = np.median(unlikeness.min(axis=1))
    return bool(neighbours > NO_CLOSER * usual and twins < PATTERNED * usual)
