"""3-point velocities of a whole result."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from accel_study.networks.model_file import Model
from accel_study.three_point.cine import with_phase_changes
from accel_study.three_point.loading import load_model
from accel_study.three_point.prediction import predict_velocity
from recon.formats.parameters.units import VENC
from recon.plumbing.console import progress
from recon.plumbing.errors import InputError
from recon.quality.figures import flow_quality
from recon.result import Result
from recon.scan import ScanParameters
from recon.sparse_frames import SparseFrames
from recon.velocity.angiogram import angiogram
from recon.velocity.background import remove_offset
from recon.velocity.cine import Part, cine_parts, join_frames
from recon.velocity.encoding import REFERENCED, three_point_encodes, three_point_gains
from recon.velocity.measure import VelocityField
from recon.velocity.slabs import for_each_slab
from recon.velocity.unwrap import Wraps

PRESCALED = "three_point_input_is_scaled"
"""Marks a result read from a training file, whose image the paper's network takes as it is."""

STALE = (
    "quality_aliased_share",
    "quality_velocity_noise_cm_s",
    "quality_static_offset_cm_s",
    "quality_vessel_noise_cm_s",
    "quality_vnr",
    "quality_snr",
)
"""Figures that describe the 4-point velocities, and must not pass for the 3-point ones'."""


def infer(
    result: Result,
    model: Model | str | Path = "default",
    *,
    venc_cm_s: float | str | None = None,
    correct_background: bool = False,
) -> Result:
    """Return `result` with the velocity, magnitude and angiogram that encodes 1 to 3 give.

    The velocities are unwrapped if `result` was. Of an `llr` cine the network sees only the time
    average: the background phase is the same in every frame, so the changes need no reference.

    Args:
        result: with a `three_point_input`, and any number of frames.
        model: from `load_model`, or what that takes.
        venc_cm_s: replaces the result's, if it has one: a number, or text such as `800 mm/s`.
        correct_background: subtract a second-order fit to static tissue.
    """
    loaded = model if isinstance(model, Model) else load_model(model)
    parts = infer_parts(result, loaded, venc_cm_s, correct_background)
    inferred = join_frames(parts, result.frame_count)
    return inferred if isinstance(result.three_point_input, SparseFrames) else inferred.in_memory()


def infer_parts(
    result: Result, model: Model, venc_cm_s: float | str | None, correct_background: bool
) -> Iterator[Part]:
    """Yield `infer`'s result, holding at most one whole frame at a time."""
    require_input(result)
    venc, moments = _choose_venc(result, venc_cm_s), _moments(result.attributes)
    gains, unwrap = three_point_gains(moments), bool(result.attributes.get("unwrap"))
    parameters = ScanParameters(result.geometry, REFERENCED * gains, venc)
    attributes = {key: value for key, value in result.attributes.items() if key not in STALE}
    attributes |= model_attributes(model, correct_background)

    def infer_frame(encodes: np.ndarray) -> Result:
        encodes = np.ascontiguousarray(encodes, np.complex64)
        magnitude = _by_slab(_mean_magnitude, encodes)
        velocity = _predict(encodes, model, result, gains)
        velocity *= (venc / gains).astype(np.float32)[:, None, None, None]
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

    average = infer_frame(result.time_average.volumes["three_point_input"][0])
    field = VelocityField(*(average.volumes[name][0] for name in VelocityField._fields))
    wraps = Wraps.find(average.velocity, field.magnitude, field.angiogram, parameters)
    attributes |= flow_quality(field, parameters, wraps=wraps)
    if unwrap:
        wraps.mend(average.velocity, average.magnitude, average.angiogram, venc)
    if result.frame_count == 1:
        yield average
    elif result.average and attributes.get("method") == "llr":
        yield with_phase_changes(average, result.three_point_input, moments)
    else:  # in a gridded frame, the phase that the encodes share is mostly streaks
        numbers = progress(range(result.frame_count), "Frames", result.frame_count)
        frames = (infer_frame(result.volumes["three_point_input"][frame]) for frame in numbers)
        yield from cine_parts(frames, average, parameters, unwrap)


def require_input(result: Result) -> None:
    if result.three_point_input is None:
        raise InputError("has no three_point_input: that takes a raw scan with three such encodes")


def _moments(attributes: Mapping[str, Any]) -> np.ndarray:
    """(3, 3) the first moments of the 3-point input."""
    moments = np.asarray(attributes.get("first_moments", REFERENCED))
    if (encodes := three_point_encodes(moments)) is None:
        raise InputError("its first_moments do not fit its three_point_input")
    return moments[[*encodes]]


def _predict(encodes: np.ndarray, model: Model, result: Result, gains: np.ndarray) -> np.ndarray:
    """(3, z, y, x) gains · v in venc. On a mirrored, stretched grid that is a true flow again."""
    mirrored = tuple(3 - axis for axis in range(3) if gains[axis] < 0)
    velocity = predict_velocity(
        np.ascontiguousarray(np.flip(encodes, mirrored)),
        model,
        result.geometry.voxel_size_mm * np.abs(gains)[::-1],
        prescaled=PRESCALED in result.attributes,
    )
    return np.ascontiguousarray(np.flip(velocity, mirrored))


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
