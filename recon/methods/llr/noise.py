"""The noise of the coarse frames, of which much is streaks that the encodes have in common."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

BLOCK = 4
"""Of every second cell along each axis: the noise level is found in blocks of 16³ voxels."""

BLURRED_NOISE = 0.0088
"""The share of a radial image's noise variance that the coarse grid's blur leaves."""

FLICKER, USUAL_EXCESS = 6.0, 1.4

FLOOR = 1e-6
"""Of the strongest mode's variance, so that a scan with no noise can be whitened too."""


@dataclass(frozen=True, eq=False)
class FrameNoise:
    """Interleaved encodes share their spokes, so static tissue's streaks fill just one mode.

    Attributes:
        whitening: (mode, encode) makes the noise of one frame white. The noisiest mode is last.
        levels: (mode, z, y, x) the whitened variance, about 1, in blocks over the field of view.
        voxel_variance: about that of the thermal noise in a voxel of the time average.
    """

    whitening: np.ndarray
    levels: np.ndarray
    voxel_variance: float

    @classmethod
    def of(cls, changes: list[np.ndarray], scale: np.float32) -> Self:
        """Measure each encode's (frame, z, y, x) changes, by what is too quick to be a pulse."""
        frames, step = len(changes[0]), slice(None, None, 2)
        thinned = np.stack([cine[:, step, step, step] * scale for cine in changes])
        order = np.abs(np.fft.fftfreq(frames, 1 / frames))
        quick = np.fft.fft(np.eye(frames), norm="ortho")[order >= max(order.max() * 0.6, 1)]
        noise = quick.astype(np.complex64) @ thinned.reshape(len(changes), frames, -1)
        flat = noise.reshape(len(noise), -1)
        variances, modes = np.linalg.eigh((flat @ flat.conj().T).astype(complex) / flat.shape[1])
        variances = np.maximum(variances, FLOOR * (variances.max() or 1))
        whitening = (modes / np.sqrt(variances)).conj().T.astype(np.complex64)
        energy = np.square(np.abs(whitening @ flat)).reshape(noise.shape).mean(axis=1)
        levels = [_block_means(one.reshape(thinned.shape[2:])) for one in energy]
        voxel_variance = float(variances[0]) / frames / BLURRED_NOISE
        return cls(whitening, np.maximum(levels, np.float32(0.05)), voxel_variance)

    @property
    def mode_groups(self) -> list[slice]:
        """The modes that compare the encodes, and the one that is near their sum."""
        return [slice(-1), slice(-1, None)] if len(self.whitening) > 1 else [slice(None)]

    def level_at(self, cells: tuple[np.ndarray, ...]) -> np.ndarray:
        """(mode, ...) the whitened variance at cells' (z, y, x) indices."""
        return self.levels[(slice(None), *(index // (2 * BLOCK) for index in cells))]


def flicker_factor(quick_energy: np.ndarray) -> np.ndarray:
    """By how much to raise the noise variance, given the whitened energy of the quick harmonics.

    A bright edge, such as the scalp, flickers with the spokes across it. That is one random
    waveform for a whole patch, so only its spectrum tells it from a pulse.
    """
    return 1 + FLICKER * np.maximum(quick_energy - USUAL_EXCESS, 0)


def is_quick(order: np.ndarray) -> np.ndarray:
    """Mark the harmonics that hold next to nothing of a pulse. With few frames there are none."""
    return order >= max(0.6 * order.max(), 3)


def _block_means(energy: np.ndarray) -> np.ndarray:
    smooth = ndimage.uniform_filter(energy, BLOCK + 2)
    return smooth[
        np.ix_(*(np.minimum(np.arange(0, n, BLOCK) + BLOCK // 2, n - 1) for n in smooth.shape))
    ]
