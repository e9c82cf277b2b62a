"""The outline of a body, beyond which no network need look."""

import numpy as np
from scipy import ndimage


def enclosed(bright: np.ndarray) -> np.ndarray:
    """Mark what has (z, y, x) `bright` voxels on both sides along two axes or more, and a rim."""
    count = np.zeros(bright.shape, np.uint8)
    for axis in range(3):
        before = np.logical_or.accumulate(bright, axis)
        count += before & np.flip(np.logical_or.accumulate(np.flip(bright, axis), axis), axis)
    return ndimage.maximum_filter(count, 3) >= 2
