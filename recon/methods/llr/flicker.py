"""The vessels of the time average, to be taken from the samples before frames are gridded.

Only the spokes across a straight vessel see it. So its brightness flickers with their number in
each frame, and that would pass for a pulse.
"""

from collections.abc import Sequence

import numpy as np

from recon.methods.coarse import CoarseGrid
from recon.methods.scattered import unit
from recon.plumbing.threads import in_threads

CLEAR = 200.0
"""Times a low difference between the encodes, in energy. The weights must stay sparse: the
time average also holds each frame's own streaks, and with them the pulse would be taken too."""


def vessel_images(coarse: np.ndarray, calibration_encodes: Sequence[int]) -> np.ndarray:
    """Return the detail of (encode, z, y, x) coarse images, but only where the encodes differ."""
    grid, own = CoarseGrid(coarse.shape[1:]), list(calibration_encodes)
    scale = 1 / (np.abs(coarse[own[0]]).max() or np.float32(1))

    def smooth(image: np.ndarray) -> np.ndarray:
        return grid.spread(grid.trend(image * scale))

    background = np.stack(in_threads(smooth, coarse))
    turn = unit(background)
    detail = (coarse * scale - background) * turn.conj()
    apart = detail - detail[own].mean(axis=0)
    energy = np.square(np.abs(apart))
    brightness = np.abs(background[own[0]])
    is_tissue = brightness >= brightness.mean()

    def weight(energy: np.ndarray) -> np.ndarray:
        clear = (
            CLEAR * float(np.quantile(energy[is_tissue], 0.2))
            + (0.02 * brightness) ** 2
            + np.float32(1e-12)
        )
        return np.square(np.minimum(energy / clear, 1))

    vessels = weight(energy[own].mean(axis=0))
    detail *= vessels
    # Blood along (1, 1, 1) shows only against the reference, which must not shape the others.
    for encode in set(range(len(coarse))) - set(own):
        detail[encode] += (1 - vessels) * weight(energy[encode]) * apart[encode]
    return detail * turn / scale
