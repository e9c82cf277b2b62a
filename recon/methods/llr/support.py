"""Finding where a cine can change: where blood moves on average, or where the signal pulses."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from recon.methods.coarse import CoarseGrid
from recon.methods.llr.noise import FrameNoise, flicker_factor, is_quick
from recon.plumbing.arrays import unit
from recon.plumbing.threads import in_threads, split

FAINTEST = 0.25
"""Of the tissue's magnitude."""

LEAST_SPREAD = 0.025
"""Of the tissue's magnitude. The encodes of static tissue differ by less, even without noise."""

MOVING, PULSING, JOINED = 6.0, 7.0, 3.5
"""In robust standard deviations of the noise. The last is enough with other evidence: for a cell
that is joined to a clear vessel, or turned."""

TURNED_RAD = 0.15
"""Blood that runs along (1, 1, 1) turns the three encodes of a 3-point scan alike."""


@dataclass(frozen=True, eq=False)
class Support:
    """Maps on the coarse grid.

    Attributes:
        is_active: (z, y, x) the cells that may change.
        pulsing: (z, y, x) from 0 to 1, how clearly they do.
        static: (encode, z, y, x) the smooth signal of the static tissue nearby.
    """

    is_active: np.ndarray
    pulsing: np.ndarray
    static: np.ndarray

    @classmethod
    def find(
        cls, average: np.ndarray, changes: list[np.ndarray], scale: np.float32, noise: FrameNoise
    ) -> Self:
        """Take each encode's average, with tissue at 1, and changes that `scale` brings to that."""
        magnitude = np.abs(average).mean(axis=0)
        is_signal = magnitude > FAINTEST
        pulse = _pulse_scores(changes, scale, noise, is_signal)
        is_moving = pulse > PULSING
        for _ in range(2):  # the second time without the vessels
            static = _static(average, np.minimum(magnitude, 1) ** 2, is_moving)
            aligned = average * unit(static).conj()
            shared = aligned.mean(axis=0)
            spread = np.square(np.abs(aligned - shared)).mean(axis=0)
            is_turned = np.abs(shared.imag) > TURNED_RAD * np.abs(shared.real)
            moving = _scores(spread, is_signal) * (spread > LEAST_SPREAD**2)
            is_clear = (moving > MOVING) | (pulse > PULSING)
            is_moving = is_clear | (is_turned & (pulse > JOINED))
        is_moving |= ndimage.binary_propagation(is_clear, mask=np.maximum(moving, pulse) > JOINED)
        return cls(is_moving & is_signal, np.clip(pulse / PULSING, 0, 1), static)


def _static(average: np.ndarray, weight: np.ndarray, is_moving: np.ndarray) -> np.ndarray:
    grid = CoarseGrid(weight.shape)
    weight = weight * np.where(is_moving, np.float32(1e-3), np.float32(1))
    total = grid.trend(weight) + np.float32(1e-20)

    def smooth(image: np.ndarray) -> np.ndarray:
        return grid.spread(grid.trend(image * weight) / total)

    return np.stack(in_threads(smooth, average))


def _pulse_scores(
    changes: list[np.ndarray], scale: np.float32, noise: FrameNoise, where: np.ndarray
) -> np.ndarray:
    """How far the first two harmonics exceed the noise, in the encodes' differences or sum."""
    frames = len(changes[0])
    order = np.abs(np.fft.fftfreq(frames, 1 / frames))
    bands = np.stack([(order > 0) & (order <= 2), is_quick(order)])
    rows = np.fft.fft(np.eye(frames), norm="ortho")[bands.any(axis=0)] * scale
    means = bands[:, bands.any(axis=0)] / np.maximum(bands.sum(axis=1, keepdims=True), 1)
    rows, means = rows.astype(np.complex64), means.astype(np.float32)
    energy = np.empty((len(changes), 2, *where.shape), np.float32)

    def measure(planes: slice) -> None:
        harmonics = [rows @ cine[:, planes].reshape(frames, -1) for cine in changes]
        modes = np.tensordot(noise.whitening, np.stack(harmonics), 1).view(np.float32)
        power = means @ np.square(modes, out=modes)
        energy[:, :, planes] = (power[..., ::2] + power[..., 1::2]).reshape(
            energy[:, :, planes].shape
        )

    in_threads(measure, split(len(where), 1))
    energy /= noise.level_at(np.ix_(*map(np.arange, where.shape)))[:, None]

    def pooled_scores(modes: slice) -> np.ndarray:
        slow, quick = ndimage.gaussian_filter(
            energy[modes].mean(axis=0), 0.7, radius=1, axes=(1, 2, 3)
        )
        return _scores(slow / flicker_factor(quick), where)

    return np.max(in_threads(pooled_scores, noise.mode_groups), axis=0)


def _scores(energy: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Standard scores of an energy's cube root, which for noise is close to normal.

    Only the lower half of the values sets the scale, as that holds no signal.
    """
    root = np.cbrt(energy)
    low, middle = np.quantile(root[where][::5], [0.16, 0.5]).tolist() if where.any() else (0, 0)
    return (root - middle) / max(middle - low, 1e-6)
