"""Takes out of encodes 1 to 3 what static tissue says about them, with no need of encode 0.

That is each encode's Maxwell and eddy-current phase, the smooth part of the phase they share, and
the local brightness. What is left does not depend on the images' global phase or scale, and is
close to 1 in static tissue.

That smooth phase follows a vessel's a little. So a more careful estimate of the background stands
in for the missing encode, with a magnitude that says how well static tissue supports it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from accel_study.networks.outline import enclosed
from accel_study.networks.tiling import STRIDE, Window
from recon.velocity.background import fit_background
from recon.velocity.quadric import on_grid

SMOOTHING_CELLS = 1.25
"""Standard deviation of the low-pass filter, in cells of `STRIDE`³ voxels."""

FLOW_CONTRAST = 0.06
"""A cell whose encodes differ by this share of the tissue's brightness holds a vessel."""

AIR_LEVEL = 0.12
"""Cells darker than this share of the tissue's brightness hold air."""

SOLID_LEVEL, SPOT_LEVEL = 0.3, 0.8
"""Streaks in the air hardly reach these shares of it, when smoothed and in single cells."""

BRIDGING_CELLS = 3.5
"""Standard deviation of the filter that carries the background across a wide vessel."""

STRAY_RAD = 0.06
"""A cell whose phase is this far from the background's, noise aside, counts half."""


@dataclass(frozen=True, eq=False)
class Demodulation:
    """Smooth maps of one image, with an entry per cell of `STRIDE`³ voxels.

    Attributes:
        gain: (2, 4, z, y, x), real and imaginary parts of the factor for each encode, and last
            of the stand-in for encode 0.
        tissue: (z, y, x) bool, the head with its cavities and a rim of air.
        solid: (z, y, x) bool, the part of that which lies between bright cells or near them, and
            so holds no island of streaks.
        busiest: (3,) the voxel (z, y, x) with the most flow around it.
        is_reversed: true for just one of an image and its conjugate, in which all flow is reversed.
    """

    gain: Tensor
    tissue: np.ndarray
    solid: np.ndarray
    busiest: np.ndarray
    is_reversed: bool

    @classmethod
    def estimate(cls, encodes: np.ndarray, fit_offsets: bool = True) -> Self:
        """Estimate the maps from (3, z, y, x) complex64, whose static phases may be known equal."""
        cells = _cell_means(torch.from_numpy(encodes)).numpy()
        offsets = np.ones_like(cells)
        if fit_offsets:
            offsets = np.exp(-1j * _encode_offsets(encodes, cells.shape[1:]))
        brightness = np.abs(cells).mean(axis=0).astype(np.float64)
        # Weighting by brightness makes this level independent of how much air there is.
        level = np.average(brightness, weights=brightness) if brightness.any() else 1.0
        brightness /= level
        aligned = cells * offsets / np.float32(level)
        common = aligned.mean(axis=0)
        spread = aligned.std(axis=0)
        static = 1 / (1 + (spread / FLOW_CONTRAST) ** 4)
        phase = np.angle(_smooth(common * static))
        weight = static * brightness
        local = (_smooth(weight * brightness) + 0.02) / (_smooth(weight) + 0.04)
        gain = offsets * (np.exp(-1j * phase) / (local * level)).astype(np.complex64)
        stand_in = _background(common.astype(np.complex64), spread) * np.exp(-1j * phase)
        gain = np.concatenate([gain, stand_in[None]], dtype=np.complex64)
        busiest = np.unravel_index(
            ndimage.uniform_filter(spread**2, 8, mode="constant").argmax(), spread.shape
        )
        parts = torch.from_numpy(np.stack([gain.real, gain.imag]))
        lead = (aligned[0] + 2 * aligned[1] - 3 * aligned[2]) * common.conj()
        is_reversed = bool(np.sum(lead.imag * spread**2) < 0)
        head = _find_head(aligned)
        bright = (np.abs(_smooth(common)) > SOLID_LEVEL) | (brightness > SPOT_LEVEL)
        solid = ndimage.binary_dilation(head & enclosed(bright), iterations=4, mask=head)
        return cls(
            parts,
            head,
            solid,
            STRIDE * np.array(busiest),
            is_reversed,
        )

    def apply(self, encodes: Tensor, window: Window) -> Tensor:
        """Demodulate (3, z, y, x) complex encodes, cut out at `window`, and add the stand-in."""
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
        demodulated = torch.complex(*gain)
        demodulated[:3] *= encodes
        return demodulated

    def tissue_voxels(self, window: Window) -> Tensor:
        """`tissue` at full resolution, in a window that is made of whole cells."""
        mask = self.tissue[*(slice(side.start // STRIDE, side.stop // STRIDE) for side in window)]
        return torch.from_numpy(mask.repeat(STRIDE, 2).repeat(STRIDE, 1).repeat(STRIDE, 0))


def _background(common: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """(z, y, x) complex64: the phase of static tissue, with its sureness as the magnitude.

    Cells are left out where the encodes `spread` more than noise makes them. Flow along (1, 1, 1)
    turns all alike; it shows by outshining the tissue around, or by straying from its phase.
    """
    size = np.abs(common) + np.float32(1e-6)
    direction, noise = common / size, np.percentile(spread[size >= min(0.5, size.max())], 30)
    # A mean of logarithms, which a bright vessel hardly raises, over what is not air.
    solid = np.minimum(size / (2 * AIR_LEVEL), 1) ** 2
    relative = size / np.exp(_bridged(solid * np.log(size)) / _bridged(solid))
    weight = solid * np.minimum(relative, 1) ** 2 / (1 + np.minimum(relative / 1.35, 9) ** 8)
    weight /= 1 + (spread / np.float32(0.02 + 2 * noise)) ** 4
    background, trusted = np.ones_like(direction), weight
    for blur, least in [
        (_bridged, 0),
        (_bridged, 0),
        (_bridged, 0),
        (_smooth, 0.05),
        (_smooth, 0.05),
    ]:
        support = blur(trusted * direction * background.conj())
        background *= _unit(support + np.float32(least))
        closeness = (direction * background.conj()).real
        trusted = weight / (1 + (1 - closeness) * np.float32(2 / (STRAY_RAD + 2 * noise) ** 2))
    # A magnitude of 0 is kept for a shared phase that is of no use.
    return background * np.minimum(0.15 + 1.3 * np.abs(support), 1)


def _bridged(cells: np.ndarray) -> np.ndarray:
    return ndimage.gaussian_filter(cells, BRIDGING_CELLS, truncate=2.5)


def _unit(values: np.ndarray) -> np.ndarray:
    return values / (np.abs(values) + np.float32(1e-20))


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
