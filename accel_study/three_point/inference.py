"""A network's velocities for a whole result."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from accel_study.networks.model_file import Model
from accel_study.three_point.cine import with_phase_changes, with_velocity_changes
from accel_study.three_point.doubts import doubts
from accel_study.three_point.loading import load_model
from accel_study.three_point.prediction import predict
from accel_study.three_point.reference import rebuilt_encodes
from accel_study.three_point.shared_moment import usable
from accel_study.three_point.stages import Prediction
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
from recon.velocity.vessel_graph import local_mean

PRESCALED = "three_point_input_is_scaled"
"""Marks a result read from a training file, whose image the paper's network takes as it is."""

JET_VENC, WRONG_VENC = 0.55, 0.4

STALE = (
    "quality_aliased_share",
    "quality_velocity_noise_cm_s",
    "quality_static_offset_cm_s",
    "quality_vessel_noise_cm_s",
    "quality_vnr",
    "quality_snr",
    "quality_model_uncertainty",
    "model_warning",
)
"""What describes the input's velocities, and must not pass for the network's."""


def infer(
    result: Result,
    model: Model | str | Path = "default",
    *,
    venc_cm_s: float | str | None = None,
    correct_background: bool = False,
) -> Result:
    """Return `result` with the velocity, magnitude and angiogram that a network gives.

    A 3-point model reads encodes 1 to 3 alone. `four-point` reads the measured velocities too.
    The velocities are unwrapped if `result` was. Of an `llr` cine the network sees only the time
    average: the background phase is the same in every frame, so the changes need no reference.

    Args:
        result: with any number of frames. A 3-point model needs its `three_point_input`.
        model: from `load_model`, or what that takes.
        venc_cm_s: replaces the result's, if it has one: a number, or text such as `800 mm/s`.
        correct_background: subtract a second-order fit to static tissue.
    """
    loaded = model if isinstance(model, Model) else load_model(model)
    parts = infer_parts(result, loaded, venc_cm_s, correct_background)
    inferred = join_frames(parts, result.frame_count)
    return inferred if isinstance(result.magnitude, SparseFrames) else inferred.in_memory()


def infer_parts(
    result: Result, model: Model, venc_cm_s: float | str | None, correct_background: bool
) -> Iterator[Part]:
    """Yield `infer`'s result, holding at most one whole frame at a time."""
    require_input(result, model)
    venc, is_rebuilt = _choose_venc(result, venc_cm_s), result.three_point_input is None
    moments = REFERENCED[1:] if is_rebuilt else _moments(result.attributes)
    gains, unwrap = three_point_gains(moments), is_rebuilt or bool(result.attributes.get("unwrap"))
    parameters = ScanParameters(result.geometry, REFERENCED * gains, venc)
    attributes = {key: value for key, value in result.attributes.items() if key not in STALE}
    attributes |= model_attributes(model, correct_background)
    to_cm_s = (venc / gains).astype(np.float32)[:, None, None, None]

    def infer_frame(
        source: Result, frame: int, moment: np.ndarray | None
    ) -> tuple[Result, np.ndarray | None]:
        encodes, measured = _read_frame(source, frame, gains, model.recipe.encodes)
        magnitude = measured[0][0] if measured else _by_slab(_mean_magnitude, encodes)
        velocity, sd, moment = _predict(encodes, measured, model, result, gains, moment)
        if measured:
            _keep_jets(velocity, measured[1])
        velocity *= to_cm_s
        if correct_background:
            velocity = remove_offset(velocity, magnitude, venc)
        vessels = _by_slab(partial(angiogram, venc_cm_s=venc), magnitude, velocity)
        inferred = Result(
            result.geometry,
            magnitude=magnitude[None],
            velocity=velocity[None],
            angiogram=vessels[None],
            three_point_input=None if is_rebuilt else encodes[None],
            venc_cm_s=venc,
            attributes=attributes,
            uncertainty=None if sd is None else np.multiply(sd, np.abs(to_cm_s).mean(), sd)[None],
        )
        return inferred, moment

    average, shared = infer_frame(result.time_average, 0, usable(moments.mean(axis=0) / gains))
    field = VelocityField(*(average.volumes[name][0] for name in VelocityField._fields))
    wraps = Wraps.find(average.velocity, field.magnitude, field.angiogram, parameters)
    attributes |= flow_quality(field, parameters, wraps=wraps) | doubts(average, shared)
    if unwrap:
        wraps.mend(average.velocity, average.magnitude, average.angiogram, venc)
    is_llr = result.average and attributes.get("method") == "llr"
    if result.frame_count == 1:
        yield average
    elif is_llr and model.recipe.encodes == 4:
        yield with_velocity_changes(average, result)
    elif is_llr:
        if shared is not None:
            moments = moments - moments.mean(axis=0) + shared * gains
        yield with_phase_changes(average, result.three_point_input, moments)
    else:  # in a gridded frame, the phase that the encodes share is mostly streaks
        numbers = progress(range(result.frame_count), "Frames", result.frame_count)
        frames = (infer_frame(result, frame, shared)[0] for frame in numbers)
        yield from cine_parts(frames, average, parameters, unwrap)


def require_input(result: Result, model: Model) -> None:
    if model.recipe.encodes == 3 and result.three_point_input is None:
        advice = "; its velocities can be denoised with the model four-point" * (
            result.velocity is not None
        )
        raise InputError(
            f"has no three_point_input: that takes a raw scan with three such encodes{advice}"
        )
    if model.recipe.encodes == 4 and (result.velocity is None or not result.venc_cm_s):
        raise InputError(f"has no 4-point velocities, which the model {model.name} needs")
    if model.recipe.encodes == 4 and "model_name" in result.attributes:
        raise InputError(
            f"holds a network's velocities, and the model {model.name} needs measured ones"
        )


def _read_frame(
    result: Result, frame: int, gains: np.ndarray, count: int
) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    """Encodes 1 to 3 and, for a model of 4, the (1, z, y, x) magnitude and gains · v in venc."""
    measured: tuple[np.ndarray, ...] = ()
    if count == 4:
        to_venc = (gains / result.venc_cm_s).astype(np.float32)[:, None, None, None]
        magnitude = np.array(result.magnitude[frame], np.float32)[None]
        measured = magnitude, np.multiply(result.volumes["velocity"][frame], to_venc, dtype="f")
        if not all(np.isfinite(volume).all() for volume in measured):
            raise InputError("holds velocities or magnitudes that are not finite")
    if result.three_point_input is None:
        return rebuilt_encodes(*map(torch.from_numpy, measured)).numpy(), measured
    return np.ascontiguousarray(result.three_point_input[frame], np.complex64), measured


def _keep_jets(velocity: np.ndarray, measured: np.ndarray) -> None:
    """Put back fast flow that is beyond venc, or that the network has clearly got wrong.

    Both are (3, z, y, x) in venc. A voxel whose neighbours are not fast too is mere noise.
    """
    voxels = np.flatnonzero(((measured > JET_VENC) | (measured < -JET_VENC)).any(axis=0))
    voxels = voxels[np.abs(local_mean(measured, voxels)).max(axis=0) > JET_VENC]
    places = np.unravel_index(voxels, measured.shape[1:])
    own, found = measured[:, *places], velocity[:, *places]
    is_wrong = ((np.abs(own) > 1) | (np.abs(own - found) > WRONG_VENC)).any(axis=0)
    velocity[:, *places] = np.where(is_wrong, own, found)


def _moments(attributes: Mapping[str, Any]) -> np.ndarray:
    """(3, 3) the first moments of the 3-point input."""
    moments = np.asarray(attributes.get("first_moments", REFERENCED))
    if (encodes := three_point_encodes(moments)) is None:
        raise InputError("its first_moments do not fit its three_point_input")
    return moments[[*encodes]]


def _predict(
    encodes: np.ndarray,
    measured: tuple[np.ndarray, ...],
    model: Model,
    result: Result,
    gains: np.ndarray,
    moment: np.ndarray | None,
) -> Prediction:
    """Predict gains · v in venc. On a mirrored, stretched grid that is a true flow again."""

    def mirrored(volume: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.flip(volume, tuple(-1 - np.flatnonzero(gains < 0))))

    velocity, sd, moment = predict(
        mirrored(encodes),
        model,
        result.geometry.voxel_size_mm * np.abs(gains)[::-1],
        prescaled=PRESCALED in result.attributes,
        moment=moment,
        measured=tuple(map(mirrored, measured)),
    )
    return Prediction(mirrored(velocity), None if sd is None else mirrored(sd), moment)


def model_attributes(model: Model, correct_background: bool) -> dict[str, Any]:
    """What a network's result records of how it was made."""
    return {
        "velocity_method": "3-point" if model.recipe.encodes == 3 else "4-point, denoised",
        "velocity_is_voxel_mean": model.recipe.target == "voxel_mean",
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
