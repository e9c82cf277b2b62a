"""A first look at a volume, in cells of 2³ voxels: its background, and where vessels may be."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage

from accel_study.segmentation.images import Images
from accel_study.segmentation.intensity import vessel_level
from recon.plumbing.threads import in_threads

HEIGHT, MAGNITUDE, FLOW = 0, 1, slice(2, 5)
"""The channels of `Survey.means`."""

WIDEST_VESSEL = 44
"""In voxels. Whatever holds a cube of this side is background."""

_NOISE_BLOCK = 8
_SEED_SDS, _ALONE_SDS, _BESIDE_SDS, _WIDE_SDS = 5.5, 3.5, 1.7, 7.0
_FAINTEST, _SURELY_BRIGHT = 0.002, 0.5
_TINY = np.finfo(np.float32).tiny


class Levels(NamedTuple):
    """How bright a whole volume is.

    Attributes:
        vessel: the height of the bright vessels above the angiogram's background.
        tissue: the magnitude of most of what gives signal; 0 with no magnitude.
    """

    vessel: float
    tissue: float


@dataclass(frozen=True, eq=False)
class Survey:
    """Each array's (z, y, x) counts cells.

    Attributes:
        means: (5, z, y, x) float32: the angiogram above its background, the magnitude, and the
            three components of `flow_vectors`. An angiogram alone has just the first.
        background: (z, y, x) float32, of the angiogram.
        candidates: (z, y, x) bool, the cells that may hold a vessel.
        levels: the volume's.
    """

    means: np.ndarray
    background: np.ndarray
    candidates: np.ndarray
    levels: Levels

    @classmethod
    def of(cls, images: Images, levels: Levels | None = None) -> Self:
        """Survey a volume, or a block of a volume that has these `levels`."""
        means = _cell_means(images)
        background = _plateau(means[HEIGHT])
        means[HEIGHT] -= background
        some = means[MAGNITUDE:, ::2, ::2, ::2][:1].astype(float)
        tissue = float(np.square(some).sum() / (some.sum() + _TINY))
        levels = levels or Levels(vessel_level(np.maximum(means[HEIGHT], 0)), tissue)
        signal = means[:1] if images.velocity is None else means[FLOW]
        return cls(means, background, _candidates(signal, levels.vessel), levels)


def flow_vectors(angiogram: np.ndarray, velocity: np.ndarray) -> np.ndarray:
    """Return (3, ...) vectors that are as long as the angiogram and point along the velocity."""
    return velocity / (_length(velocity) + _TINY) * angiogram


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("c...,c...->...", vectors, vectors))


def _cell_means(images: Images) -> np.ndarray:
    depth, height, width = images.angiogram.shape
    channels = 1 if images.velocity is None else 5
    means = np.empty((channels, *_halves((depth, height, width))), np.float32)
    step = 1 + 2**15 // (height * width)

    def average(start: int) -> None:
        slab = images.map(lambda volume: volume[..., 2 * start : 2 * (start + step), :, :])
        slab, out = slab.from_velocity(), means[:, start : start + step]
        out[HEIGHT] = _halved(slab.angiogram)
        if slab.velocity is not None and slab.magnitude is not None:
            out[MAGNITUDE] = _halved(slab.magnitude)
            out[FLOW] = _halved(flow_vectors(slab.angiogram, slab.velocity))

    in_threads(average, range(0, means.shape[1], step))
    return means


def _halves(shape: tuple[int, ...]) -> list[int]:
    return [(size + 1) // 2 for size in shape]


def _halved(volume: np.ndarray) -> np.ndarray:
    """Average (..., z, y, x) over cubes of 2³. An odd side repeats its last plane."""
    if any(odd := [size % 2 for size in volume.shape[-3:]]):
        volume = np.pad(volume, [(0, 0)] * (volume.ndim - 3) + [(0, n) for n in odd], "edge")
    volume = volume[..., ::2, :, :] + volume[..., 1::2, :, :]
    volume = volume[..., ::2, :] + volume[..., 1::2, :]
    return (volume[..., ::2] + volume[..., 1::2]) / 8


def _enlarged(coarse: np.ndarray, factor: int, shape: tuple[int, ...]) -> np.ndarray:
    for axis in (2, 1, 0):
        coarse = coarse.repeat(factor, axis)
    return coarse[*map(slice, shape)]


def _smoothed(cells: np.ndarray) -> np.ndarray:
    """Blur a little, so that a thin vessel counts alike wherever it cuts the cells."""
    cells = np.pad(cells, 1, "edge")
    cells = 5 * cells[1:-1] + cells[2:] + cells[:-2]
    cells = 5 * cells[:, 1:-1] + cells[:, 2:] + cells[:, :-2]
    return (5 * cells[..., 1:-1] + cells[..., 2:] + cells[..., :-2]) / 7**3


def _plateau(cells: np.ndarray) -> np.ndarray:
    """Return what is left of a volume without its vessels: an opening by reconstruction.

    Unlike a smooth background, it follows the step at the skin, and no vessel raises it.
    """
    coarse = _halved(cells)
    cube = [min(WIDEST_VESSEL // 4, size - 1 + size % 2) for size in coarse.shape]
    lowest = coarse.min()
    plateau = ndimage.minimum_filter(coarse, cube, mode="constant", cval=lowest)
    plateau = ndimage.maximum_filter(plateau, cube)
    for _ in range(3):  # into the round parts, which the cube's corners keep it out of
        plateau = np.minimum(ndimage.maximum_filter(plateau, 3), coarse)
    return _enlarged(ndimage.maximum_filter(plateau, 3), 2, cells.shape)


def _candidates(signal: np.ndarray, level: float) -> np.ndarray:
    """Return the cells of (component, z, y, x) that stand out from the noise, and those beside."""
    score = _score(signal, level)
    # Slow blood in a sinus shows only in the mean of many cells.
    wide = _enlarged(_score(_halved(signal), level) > _WIDE_SDS, 2, score.shape)
    seeds = score > _SEED_SDS
    # Beside a sure vessel, little evidence is enough for its wall or a faint branch.
    beside = _dilated(_dilated(seeds) | wide) & (score > _BESIDE_SDS)
    found = _dilated(seeds, diagonally=False) | beside | wide & (score > 0) | (score > _ALONE_SDS)
    return found & (level > 0)


def _score(signal: np.ndarray, level: float) -> np.ndarray:
    """Return by how many SDs of the noise round it each cell stands out."""
    if len(signal) == 1:
        strength = _smoothed(signal[0])
    else:
        # Noise points anywhere and cancels, whereas blood beside blood moves the same way.
        strength = _length(np.array([_smoothed(component) for component in signal]))
    typical, spread = _local_noise(strength)
    # Inside a wide vessel these would be the vessel's own.
    typical = np.minimum(typical, _SURELY_BRIGHT / 2 * level)
    spread = np.clip(spread, _FAINTEST * level, _SURELY_BRIGHT / 2 * level / _SEED_SDS) + _TINY
    strength -= _enlarged(typical, _NOISE_BLOCK, strength.shape)
    return strength / _enlarged(spread, _NOISE_BLOCK, strength.shape)


def _local_noise(strength: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each block's median and SD, from the lower half, which vessels barely touch."""
    side = _NOISE_BLOCK
    padded = np.pad(strength, [(0, -size % side) for size in strength.shape], "symmetric")
    blocks = padded.reshape([n for size in padded.shape for n in (size // side, side)])
    blocks = blocks[:, ::2, :, ::2].transpose(0, 2, 4, 1, 3, 5)
    values = np.sort(blocks.reshape(*blocks.shape[:3], -1))
    low, median = (values[..., round(share * values.shape[-1])] for share in (0.16, 0.5))
    typical, spread = (ndimage.median_filter(x, 3, mode="mirror") for x in (median, median - low))
    return typical, spread


def _dilated(cells: np.ndarray, diagonally: bool = True) -> np.ndarray:
    """Add each true cell's 26 or 6 neighbours, in a tenth of SciPy's time."""
    grown = cells.copy()
    for axis in range(3):
        source = np.moveaxis(grown.copy() if diagonally else cells, axis, 0)
        target = np.moveaxis(grown, axis, 0)
        target[1:] |= source[:-1]
        target[:-1] |= source[1:]
    return grown
