"""Takes out of encodes 1 to 3 what static tissue says about them, with no need of encode 0.

That is each encode's Maxwell and eddy-current phase, the smooth part of the phase they share, and
the local brightness. What is left does not depend on the images' global phase or scale, and is
close to 1 in static tissue.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from accel_study.networks.tiling import STRIDE, Window
from recon.velocity.background import fit_background
from recon.velocity.quadric import on_grid

SMOOTHING_CELLS = 1.25
"""Standard deviation of the low-pass filter, in cells of `STRIDE`³ voxels."""

FLOW_CONTRAST = 0.06
"""A cell whose encodes differ by this share of the tissue's brightness holds a vessel."""

AIR_LEVEL = 0.12
"""Cells darker than this share of the tissue's brightness hold air."""


@dataclass(frozen=True, eq=False)
class Demodulation:
    """Smooth maps of one image, with an entry per cell of `STRIDE`³ voxels.

    Attributes:
        gain: (2, 3, z, y, x), real and imaginary parts of the factor for each encode.
        tissue: (z, y, x) bool, the head with its cavities and a rim of air.
    """

    gain: Tensor
    tissue: np.ndarray

    @classmethod
    def estimate(cls, encodes: np.ndarray) -> Self:
        """Estimate the maps from (3, z, y, x) complex64."""
        cells = _cell_means(torch.from_numpy(encodes)).numpy()
        offsets = np.exp(-1j * _encode_offsets(encodes, cells.shape[1:]))
        brightness = np.abs(cells).mean(axis=0).astype(np.float64)
        # Weighting by brightness makes this level independent of how much air there is.
        level = np.average(brightness, weights=brightness) if brightness.any() else 1.0
        brightness /= level
        aligned = cells * offsets / np.float32(level)
        common = aligned.mean(axis=0)
        static = 1 / (1 + (aligned.std(axis=0) / FLOW_CONTRAST) ** 4)
        phase = np.angle(_smooth(common * static))
        weight = static * brightness
        local = (_smooth(weight * brightness) + 0.02) / (_smooth(weight) + 0.04)
        gain = offsets * (np.exp(-1j * phase) / (local * level)).astype(np.complex64)
        return cls(torch.from_numpy(np.stack([gain.real, gain.imag])), _find_head(aligned))

    def apply(self, encodes: Tensor, window: Window) -> Tensor:
        """Demodulate (3, z, y, x) complex encodes, which were cut out at `window`."""
        cells = [
            slice(max(side.start // STRIDE - 1, 0), side.stop // STRIDE + 2) for side in window
        ]
        gain = self.gain[:, :, *cells].to(encodes.device)
        z, y, x = (
            _interpolation(side, part.start, count).to(encodes.device)
            for side, part, count in zip(window, cells, gain.shape[2:], strict=True)
        )
        gain = y @ (gain @ x.T)
        gain = (z @ gain.flatten(3)).unflatten(3, gain.shape[3:])
        return torch.complex(*gain).mul_(encodes)

    def tissue_voxels(self, window: Window) -> Tensor:
        """`tissue` at full resolution, in a window that is made of whole cells."""
        mask = self.tissue[*(slice(side.start // STRIDE, side.stop // STRIDE) for side in window)]
        return torch.from_numpy(mask.repeat(STRIDE, 2).repeat(STRIDE, 1).repeat(STRIDE, 0))


def _find_head(cells: np.ndarray) -> np.ndarray:
    """Mark what is not air in (3, z, y, x) aligned encodes, which are near 1 in tissue.

    The streaks of an accelerated scan are as bright as dim tissue, but they cancel when smoothed.
    So does a thin tube in air, which is kept if it stands well above them.
    """
    smoothed = _smooth(common := cells.mean(axis=0))
    streaks = np.median(np.abs(common - smoothed))
    body = np.abs(smoothed) > AIR_LEVEL + streaks / 2
    spots = np.abs(cells).mean(axis=0) > AIR_LEVEL + 5 * streaks
    return ndimage.binary_fill_holes(ndimage.maximum_filter(body | spots, 3))


def _cell_means(volume: Tensor) -> Tensor:
    """Average (..., z, y, x) over cells of `STRIDE`³ voxels, counting zeros beyond its ends."""
    for axis in (-3, -2, -1):
        along = volume.movedim(axis, 0)
        total = along[::STRIDE].clone()
        for offset in range(1, STRIDE):
            part = along[offset::STRIDE]
            total[: len(part)] += part
        volume = total.movedim(0, axis)
    return volume.contiguous() / STRIDE**3


def _encode_offsets(encodes: np.ndarray, cells: tuple[int, ...]) -> np.ndarray:
    """(3, *cells), the second-order phase of static tissue relative to the encodes' mean."""
    voxel_from_cell = np.diag([STRIDE, STRIDE, STRIDE, 1.0])
    voxel_from_cell[:3, 3] = (STRIDE - 1) / 2
    quadrics = (
        voxel_from_cell.T @ fit_background(encodes, fit="second-order").quadrics @ voxel_from_cell
    )
    shape = (cells[0], cells[1], cells[2])
    return np.stack([on_grid(quadric, shape) for quadric in quadrics - quadrics.mean(axis=0)])


def _smooth(cells: np.ndarray) -> np.ndarray:
    return ndimage.gaussian_filter(cells, SMOOTHING_CELLS, mode="nearest")


def _interpolation(side: slice, first_cell: int, cell_count: int) -> Tensor:
    """(voxel, cell) weights of linear interpolation. As matrix products it is many times faster."""
    positions = (torch.arange(side.start, side.stop) + 0.5) / STRIDE - 0.5 - first_cell
    distances = positions.clamp(0, cell_count - 1)[:, None] - torch.arange(cell_count)
    return (1 - distances.abs()).clamp(min=0)
