"""Where the air round a body is."""

import numpy as np
from scipy import ndimage

from recon.velocity.static_tissue import DARKEST, Thinned, find_tissue


def in_air(magnitude: np.ndarray) -> np.ndarray:
    """Return what is dark in a (z, y, x) magnitude, and lies outside all that is bright.

    Darkness alone would not do: bone is dark, and so is a head's centre with surface coils.
    """
    typical = find_tissue(Thinned.of(magnitude.shape).take(magnitude))[1]
    bright = magnitude > DARKEST * typical
    enclosing_axes = np.zeros(magnitude.shape, np.uint8)
    for axis in range(3):
        before = np.logical_or.accumulate(bright, axis)
        after = np.flip(np.logical_or.accumulate(np.flip(bright, axis), axis), axis)
        enclosing_axes += before & after
    return ndimage.maximum_filter(enclosing_axes, 3) < 2
