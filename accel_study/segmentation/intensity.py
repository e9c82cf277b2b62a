"""An angiogram's brightness, and the threshold method that needs nothing else."""

import numpy as np

VESSEL_SHARE = 0.1
"""Of the vessels' contrast: the threshold where there is little noise."""

NOISE_SDS = 3.0
_OUTLIERS = 8
_SD_PER_MAD = 1.4826


def vessel_level(angiogram: np.ndarray) -> float:
    """Return the brightness of the bright vessels in a non-negative (z, y, x) angiogram.

    It is a mean weighted by the cube of the height above the noise, so that, unlike a percentile,
    it barely depends on the share of the volume that vessels fill. Hot voxels do not move it.
    """
    background, noise = background_and_noise(angiogram)
    floor = min(background + 4 * noise, (background + float(angiogram.max())) / 2)
    heights = angiogram[angiogram > floor].astype(float) - floor
    if not heights.size:
        return 0.0
    rank = max(heights.size - 1 - _OUTLIERS, 0)
    heights = np.minimum(heights, np.partition(heights, rank)[rank])
    return floor + float(np.average(heights, weights=heights**3))


def background_and_noise(values: np.ndarray) -> tuple[float, float]:
    """Return a (z, y, x) volume's median and robust SD, which vessels are too few to move."""
    values = values[(slice(None, None, max(1, round(values.size ** (1 / 3) / 64))),) * 3]
    background = np.median(values)
    return float(background), _SD_PER_MAD * float(np.median(np.abs(values - background)))


def threshold(angiogram: np.ndarray) -> np.ndarray:
    """Return the voxels that stand clear of the noise and reach a share of the vessel level."""
    return angiogram > sum(background_and_margin(angiogram))


def background_and_margin(angiogram: np.ndarray) -> tuple[float, float]:
    """Return the background, and how far above it the threshold lies."""
    background, noise = background_and_noise(angiogram)
    contrast = vessel_level(angiogram) - background
    return background, max(NOISE_SDS * noise, VESSEL_SHARE * contrast)
