"""The vessels of the time average, to be taken from the samples before frames are gridded.

Only the spokes across a straight vessel see it. So its brightness flickers with their number in
each frame, which would pass for a pulse, and its streaks are most of the noise of the others.
"""

from collections.abc import Sequence

import numpy as np

from recon.methods.coarse import CoarseGrid
from recon.plumbing.arrays import Array, to_host, unit
from recon.plumbing.threads import in_threads

CLEAR = 100.0
"""Times a low difference between the encodes, in energy. The weights must stay sparse: the
time average also holds each frame's own streaks, and with them the pulse would be taken too."""

LEAST_DIFFERENCE = 0.02
"""Of the magnitude. Static tissue differs by less, even without noise."""


def flow_images(average: Array, coarse: np.ndarray, own: Sequence[int]) -> np.ndarray:
    """Return (encode, z, y, x), band-limited: what each encode has apart from the rest, in vessels.

    Args:
        average: (encode, z, y, x) images of all spokes.
        coarse: the same on the coarse grid.
        own: the calibration encodes. No other shapes their images.
    """
    grid, wide, own = CoarseGrid(average.shape[1:]), CoarseGrid(coarse.shape[1:]), list(own)
    magnitude = np.abs(coarse[own[0]])
    usual = magnitude.mean() or np.float32(1)
    reference = (coarse[own[0]] / usual).conj()

    def background(image: np.ndarray) -> np.ndarray:
        product = image / usual * reference
        product /= np.maximum(np.abs(product), 1)  # or bright blood would set it
        return wide.spread(unit(wide.trend(product)))

    turn = np.stack(in_threads(background, coarse))

    def apart(images: np.ndarray) -> np.ndarray:
        return images - turn * (images[own] * turn[own].conj()).mean(axis=0)

    def weight(energy: np.ndarray) -> np.ndarray:
        low = float(np.quantile(energy[magnitude >= magnitude.mean()][::5], 0.2))
        level = energy / (CLEAR * low + np.square(LEAST_DIFFERENCE * magnitude / usual) + 1e-12)
        return np.square(np.minimum(level, 1)) * (level > 0.5)

    energy = np.square(np.abs(apart(coarse) / usual))
    images = apart(np.stack([to_host(one) for one in in_threads(grid.band_limited, average)]))
    vessels = weight(energy[own].mean(axis=0))
    for encode, image in enumerate(images):
        # Blood along (1, 1, 1) shows only against the reference.
        image *= vessels if encode in own else np.maximum(vessels, weight(energy[encode]))
    return images
