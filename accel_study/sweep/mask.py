"""The paper's vessel mask."""

import numpy as np
from scipy import ndimage

from recon.plumbing.errors import InputError

PAPER_FRACTION = 0.001
MAX_FRACTION = 0.2


def check_fraction(fraction: float) -> None:
    if not 0 < fraction <= MAX_FRACTION:
        raise InputError(
            f"fraction must be above 0 and at most {MAX_FRACTION}, not {fraction} "
            f"(the paper's 0.1% is {PAPER_FRACTION})"
        )


def vessel_mask(angiogram: np.ndarray, fraction: float = PAPER_FRACTION) -> np.ndarray:
    """Return the brightest `fraction` of a (z, y, x) angiogram, less voxels that touch no other.

    Section 2.4 of doi 10.1002/mrm.29469. Voxels touch by a face, an edge or a corner.
    """
    check_fraction(fraction)
    darker = angiogram.size - round(fraction * angiogram.size) - 1
    bright = angiogram > np.partition(angiogram, darker, axis=None)[darker]
    labels, count = ndimage.label(bright, np.ones((3, 3, 3)))
    is_cluster = np.bincount(labels[bright], minlength=count + 1) > 1
    return is_cluster[labels]
