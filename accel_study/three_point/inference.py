"""3-point velocities of a whole result."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from accel_study.networks.model_file import Model
from accel_study.three_point.prediction import predict_velocity
from recon.formats.parameters.units import VENC
from recon.plumbing.console import progress
from recon.plumbing.errors import InputError
from recon.result import Result, join_frames
from recon.scan import ScanParameters
from recon.velocity.angiogram import angiogram
from recon.velocity.background import remove_offset
from recon.velocity.encoding import REFERENCED
from recon.velocity.slabs import for_each_slab
from recon.velocity.unwrap import unwrap_velocity

PRESCALED = "three_point_input_is_scaled"
"""Marks a result read from a training file, whose image the paper's network takes as it is."""

STALE = ("quality_aliased_share", "quality_velocity_noise_cm_s", "quality_static_offset_cm_s")
"""Figures that describe the 4-point velocities, and must not pass for the 3-point ones'."""


def infer(
    result: Result,
    model: Model,
    *,
    venc_cm_s: float | str | None = None,
    correct_background: bool = False,
) -> Result:
    """Return `result` with the velocity, magnitude and angiogram that encodes 1 to 3 give.

    The velocities alias beyond venc as 4-point ones do, unless `result` was unwrapped.

    Args:
        result: with a `three_point_input`, and any number of frames.
        model: from `load_model`.
        venc_cm_s: replaces the result's, if it has one: a number, or text such as `800 mm/s`.
        correct_background: subtract a second-order fit to static tissue from each frame.
    """
    inferred = join_frames(infer_frames(result, model, venc_cm_s, correct_background))
    unwrap_if_asked(inferred)
    return inferred


def infer_frames(
    result: Result, model: Model, venc_cm_s: float | str | None, correct_background: bool
) -> Iterator[Result]:
    """Read and yield one frame of `infer` at a time, before any unwrapping."""
    if result.three_point_input is None:
        raise InputError("has no three_point_input: its scan lacks the three referenced encodes")
    venc = _choose_venc(result, venc_cm_s)
    attributes = {key: value for key, value in result.attributes.items() if key not in STALE}
    attributes |= model_attributes(model, correct_background)

    def infer_frame(encodes: np.ndarray) -> Result:
        magnitude = _by_slab(_mean_magnitude, encodes)
        velocity = predict_velocity(
            encodes, model, result.geometry.voxel_size_mm, prescaled=PRESCALED in attributes
        )
        velocity *= venc
        if correct_background:
            velocity = remove_offset(velocity, magnitude, venc)
        vessels = _by_slab(partial(angiogram, venc_cm_s=venc), magnitude, velocity)
        return Result(
            result.geometry,
            magnitude=magnitude[None],
            velocity=velocity[None],
            angiogram=vessels[None],
            three_point_input=encodes[None],
            venc_cm_s=venc,
            attributes=attributes,
        )

    for frame in progress(range(result.frame_count), "Frames", result.frame_count):
        yield infer_frame(np.ascontiguousarray(result.three_point_input[frame], np.complex64))


def unwrap_if_asked(inferred: Result) -> None:
    """Unwrap all the frames in place, if the reconstruction's settings ask for it."""
    if inferred.attributes.get("unwrap"):
        parameters = ScanParameters(inferred.geometry, REFERENCED, inferred.venc_cm_s)
        unwrap_velocity(inferred.velocity, inferred.magnitude, inferred.angiogram, parameters)


def model_attributes(model: Model, correct_background: bool) -> dict[str, Any]:
    """What a 3-point result records of how it was made."""
    return {
        "velocity_method": "3-point",
        "model_name": model.name,
        "model_identity": model.identity,
        "model_notice": model.notice,
        "correct_background": correct_background,
    }


def _choose_venc(result: Result, given: float | str | None) -> float:
    if given is None:
        if result.venc_cm_s is None:
            raise InputError("holds no venc; give it in cm/s with --venc")
        return float(result.venc_cm_s)
    try:
        return VENC.parse(given)
    except ValueError as error:
        raise InputError(f"venc: {error}") from error


def _by_slab(function: Callable[..., np.ndarray], *volumes: np.ndarray) -> np.ndarray:
    """Map (..., z, y, x) volumes voxel by voxel to one (z, y, x), in threads and in cache."""
    out = np.empty(volumes[0].shape[-3:], np.float32)

    def work(planes: slice) -> None:
        out[planes] = function(*(volume[..., planes, :, :] for volume in volumes))

    for_each_slab(work, out)
    return out


def _mean_magnitude(encodes: np.ndarray) -> np.ndarray:
    magnitude = np.abs(encodes).mean(axis=0)
    if not np.isfinite(magnitude).all():
        raise InputError("three_point_input holds values that are not finite")
    return magnitude
