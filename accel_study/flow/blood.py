"""The part of a result that flow is measured from: the voxels in and round a mask."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from accel_study.flow.dephasing import dephasing_loss, is_averaged_phase
from accel_study.flow.labels import with_walls
from accel_study.flow.voxels import FACES, Voxels
from accel_study.masks import as_labels
from recon.plumbing.errors import InputError
from recon.result import Result

MAX_MASK_VOXELS = 2_000_000
MAX_VOXEL_MM = 20
MARGIN_VOXELS = 3
MIN_SIGNAL = 0.1
"""Below this share of the mask's bright voxels, a velocity is the phase of noise."""


@dataclass(frozen=True, eq=False)
class Blood:
    """Images at the voxels within `MARGIN_VOXELS` of a mask.

    Attributes:
        voxels: those voxels.
        mask: the mask's own voxels, less any with no signal.
        magnitude: (voxel,), the mean over the frames.
        velocity: (voxel, frame, 3) in cm/s, along the world's x, y and z.
        is_voxel_mean: a network has taken partial volume out of the velocities already.
    """

    voxels: Voxels
    mask: Voxels
    magnitude: np.ndarray
    velocity: np.ndarray
    is_voxel_mean: bool = False

    @cached_property
    def mean_velocity(self) -> np.ndarray:
        """(voxel, 3), over the frames."""
        return self.velocity.mean(axis=1)


def require_measurable(result: Result) -> None:
    """Refuse a result that flow cannot be measured in."""
    if result.velocity is None:
        advice = "make them with accel-study infer"
        cause = advice if result.three_point_input is not None else "the scan has no flow encoding"
        raise InputError(f"the result has no velocities: {cause}")
    if result.attributes.get("fov_origin") == "assumed":
        raise InputError("the result's voxel size is unknown: reconstruct the scan with --fov")
    if (size := result.geometry.voxel_size_mm.max()) > MAX_VOXEL_MM:
        raise InputError(f"the result's voxels are {size:g} mm long; the limit is {MAX_VOXEL_MM}")


def read_blood(result: Result, mask: np.ndarray) -> Blood:
    """Read `result` near a (z, y, x) mask. Whole numbers in it are labels."""
    require_measurable(result)
    masked = _checked_voxels(mask := as_labels(np.asarray(mask)), result)
    voxels = masked.dilated(MARGIN_VOXELS)
    magnitude = voxels.read(result.magnitude).mean(axis=1)
    velocity = voxels.read(result.velocity)
    if not (np.isfinite(magnitude).all() and np.isfinite(velocity).all()):
        raise InputError("the result holds NaN or infinite values at the vessels")
    signal = magnitude[voxels.find(masked.zyx)]
    if not (bright := np.percentile(signal, 90)) > 0:
        raise InputError("the result has no signal inside the mask")
    if is_averaged_phase(result):
        velocity[:, 0] += dephasing_loss(
            velocity[:, 0], magnitude, voxels.neighbours(FACES), result
        )
    to_world = result.geometry.axes.T.astype(np.float32)
    velocity = (velocity.reshape(-1, 3) @ to_world).reshape(velocity.shape)
    masked = masked.subset(signal > MIN_SIGNAL * bright)
    if len(np.unique(labels := mask[tuple(masked.zyx.T)])) > 1:
        masked = with_walls(masked, labels, velocity[voxels.find(masked.zyx)].mean(axis=1))
    is_voxel_mean = bool(result.attributes.get("velocity_is_voxel_mean"))
    return Blood(voxels, masked, magnitude, velocity, is_voxel_mean)


def _checked_voxels(mask: np.ndarray, result: Result) -> Voxels:
    if mask.shape != tuple(result.geometry.shape):
        shapes = f"its shape is {mask.shape}, and the result's is {result.geometry.shape}"
        raise InputError(f"the mask is on another grid: {shapes}")
    if (count := np.count_nonzero(mask)) > min(MAX_MASK_VOXELS, mask.size * 3 // 4):
        limit = f"the limit is three quarters of the grid, and {MAX_MASK_VOXELS}"
        raise InputError(f"the mask has {count} voxels, too many for vessels; {limit}")
    return Voxels.of(mask, result.geometry)
