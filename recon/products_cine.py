"""From the voxels that change over the cycle to the volumes of a cine."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from recon.plumbing.arrays import phasor
from recon.products import Decoding
from recon.result import Result
from recon.sparse_frames import SparseFrames, take_voxels
from recon.velocity.angiogram import angiogram
from recon.velocity.cine import Changes, Request, phase_waveforms
from recon.velocity.decoding import Decoder
from recon.velocity.encoding import three_point_encodes

LEAST_FLOW = 0.4
"""Of the tissue's magnitude, in the angiogram. What wraps below it is noise in a dark voxel."""

NEAR = 0.25
"""Of a turn. A waveform's mean phase lies this close to the time average's, unless it swings so
far that the average has no meaning."""


def requests_for(average: Result, decoding: Decoding) -> list[Request]:
    """The cine of all encodes, and last that of the 3-point input, which needs no reference."""
    parameters = decoding.parameters
    every = tuple(range(len(parameters.first_moments)))

    def flow_phases(voxels: np.ndarray) -> np.ndarray:
        velocity = take_voxels(average.velocity, voxels)[0] / average.venc_cm_s
        return (np.pi * parameters.first_moments @ velocity).T.astype(np.float32)

    requests = [Request(every, parameters, None if average.velocity is None else flow_phases)]
    if (three := three_point_encodes(parameters.first_moments)) and three != every:
        requests.append(Request(three, parameters))
    return requests


def decode_changes(
    cines: Sequence[Changes], average: Result, decoding: Decoding, unwrap: bool
) -> Result:
    """The cine, given what `requests_for` asked for. Its volumes are `SparseFrames`."""
    voxels, images = cines[0].voxels, cines[0].images
    values, attributes = {"magnitude": np.abs(images).mean(axis=1)}, dict(average.attributes)
    if average.image is not None:
        values["image"] = images[:, 0]
    if average.velocity is not None:
        assert average.venc_cm_s and decoding.background
        wrapped, unwrapped = _velocities(cines[0], average, decoding)
        mean = {name: volume.mean(axis=0)[None] for name, volume in values.items()}
        speed = np.sqrt(np.square(unwrapped).mean(axis=0))[None]
        flow = voxel_angiogram(mean | {"velocity": speed}, average.venc_cm_s)[0]
        is_vessel = flow > LEAST_FLOW * decoding.background.tissue_level
        values["velocity"] = np.where(is_vessel & unwrap, unwrapped, wrapped)
        values["angiogram"] = voxel_angiogram(values, average.venc_cm_s)
        is_aliased = (np.abs(unwrapped - wrapped) > 0.5 * average.venc_cm_s).any(axis=1)
        worst = is_aliased[:, is_vessel].sum(axis=1).max() / max(is_vessel.sum(), 1)
        attributes["quality_aliased_share"] = float(worst)
    cine = with_changes(replace(average, attributes=attributes), voxels, values)
    if average.three_point_input is None:
        return cine
    inputs = SparseFrames(average.three_point_input, cines[-1].voxels, cines[-1].images)
    return replace(cine, three_point_input=inputs)


def with_changes(average: Result, voxels: np.ndarray, values: Mapping[str, np.ndarray]) -> Result:
    """A cine that is `average` but for the (frame, [3,] voxel) `values` of each named volume."""
    volumes: dict[str, Any] = {
        name: SparseFrames(average.volumes[name], voxels, values[name]) for name in values
    }
    return replace(average, **volumes, average=average)


def voxel_angiogram(values: Mapping[str, np.ndarray], venc_cm_s: float) -> np.ndarray:
    """(frame, voxel), from the `magnitude` and `velocity` of `with_changes`."""
    magnitude, velocity = (values[name][..., None, None] for name in ("magnitude", "velocity"))
    return angiogram(magnitude, velocity, venc_cm_s)[..., 0, 0]


def _velocities(cine: Changes, average: Result, decoding: Decoding) -> tuple[np.ndarray, ...]:
    """(frame, 3, voxel) in cm/s as the phases show them, and unwrapped along each waveform."""
    assert decoding.background and average.venc_cm_s
    moments, venc = decoding.parameters.first_moments, np.float32(average.venc_cm_s)
    signals = cine.images * phasor(-decoding.background.at(cine.voxels, average.geometry.shape))
    turns = phase_waveforms(signals[:, 1:] * signals[:, :1].conj()) / np.float32(2 * np.pi)
    expected = (moments[1:] - moments[0]) @ take_voxels(average.velocity, cine.voxels)[0] / venc / 2
    mean = turns.mean(axis=0)
    whole = np.rint(expected - mean)
    turns += np.where(np.abs(mean + whole - expected) < NEAR, whole, -np.rint(mean))
    decoder, has_signal = Decoder.of(moments), np.ones(len(cine.voxels), bool)
    wrapped = np.stack([decoder.velocity(2 * frame, has_signal) for frame in turns])
    return venc * wrapped, 2 * venc * decoder.matrix @ turns
