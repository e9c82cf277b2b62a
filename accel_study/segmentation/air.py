"""Where the air round a body is."""

import numpy as np

from accel_study.networks.outline import enclosed
from recon.velocity.static_tissue import DARKEST, Thinned, find_tissue


def in_air(magnitude: np.ndarray) -> np.ndarray:
    """Return what is dark in a (z, y, x) magnitude, and lies outside all that is bright.

    Darkness alone would not do: bone is dark, and so is a head's centre with surface coils.
    """
    typical = find_tissue(Thinned.of(magnitude.shape).take(magnitude))[1]
    return ~enclosed(magnitude > DARKEST * typical)
