"""A cine from the network's time average and the changes that `llr` found.

The background phase is the same in every frame, so the changes of velocity need no reference.
"""

import math
from dataclasses import replace

import numpy as np

from accel_study.three_point.partial_volume import blood_share
from recon.plumbing.arrays import Array
from recon.products_cine import voxel_angiogram, with_changes
from recon.result import Result
from recon.sparse_frames import take_voxels
from recon.velocity.cine import phase_waveforms

NOISE_RAD = 0.02


def with_phase_changes(average: Result, inputs: Array, moments: np.ndarray) -> Result:
    """Return the cine of a one-frame 3-point result.

    Args:
        average: from the network.
        inputs: (frame, 3, z, y, x), which differ from the average's in few voxels.
        moments: (3, 3) their first moments.
    """
    assert average.venc_cm_s
    still = average.volumes["three_point_input"]
    voxels = _changing(inputs, still)
    images, mean = take_voxels(inputs, voxels), take_voxels(average.velocity, voxels)
    encoding = (moments * np.pi / average.venc_cm_s).astype(np.float32)
    phases = phase_waveforms(images * take_voxels(still, voxels).conj())
    phases -= phases.mean(axis=0)
    share = _share(average, voxels, mean, np.linalg.pinv(encoding) @ phases)
    phases += _shared_correction(phases, encoding @ mean[0] / np.maximum(share, 0.3))[:, None]
    values = {"three_point_input": images, "magnitude": np.abs(images).mean(axis=1)}
    values["velocity"] = mean + share * (np.linalg.pinv(encoding) @ phases)
    return _cine(average, voxels, values)


def with_velocity_changes(average: Result, measured: Result) -> Result:
    """Return the cine of a denoised time `average`, with the changes of the `measured` cine."""
    voxels = _changing(measured.magnitude, measured.time_average.magnitude)
    mean, changes = (take_voxels(one.velocity, voxels) for one in (average, measured))
    assert average.venc_cm_s and measured.venc_cm_s
    changes = (changes - changes.mean(axis=0)) * (average.venc_cm_s / measured.venc_cm_s)
    values = {"magnitude": take_voxels(measured.magnitude, voxels)}
    values["velocity"] = mean + _share(average, voxels, mean, changes) * changes
    return replace(_cine(average, voxels, values), three_point_input=measured.three_point_input)


def _changing(frames: Array, still: Array) -> np.ndarray:
    """The flat indices at which (frame, [3,] z, y, x) `frames` differ from their time average."""
    return np.flatnonzero((frames[0] != still[0]).reshape(-1, math.prod(still.shape[-3:])).any(0))


def _share(
    average: Result, voxels: np.ndarray, mean: np.ndarray, changes: np.ndarray
) -> np.ndarray:
    """(voxel,) what makes measured (frame, 3, voxel) `changes` match the network's `mean`."""
    if not average.attributes.get("velocity_is_voxel_mean"):
        return np.ones(len(voxels), np.float32)
    energy = np.square(mean + changes).sum(axis=1).mean(axis=0)
    signal = take_voxels(average.magnitude, voxels)[0]
    return blood_share(signal, energy, voxels, average.geometry.shape)


def _cine(average: Result, voxels: np.ndarray, values: dict[str, np.ndarray]) -> Result:
    assert average.venc_cm_s
    values["angiogram"] = voxel_angiogram(values, average.venc_cm_s)
    return replace(with_changes(average, voxels, values), uncertainty=None)


def _shared_correction(changes: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """(frame, voxel) what to add to all three of the (frame, 3, voxel) phase `changes`.

    The phase that they share is the hardest to measure. Where their differences show a pulse that
    just scales the (3, voxel) `mean` flow, that phase must scale with it.
    """
    shared, apart = mean.mean(axis=0), mean - mean.mean(axis=0)
    moved = changes.mean(axis=1)
    strength = np.square(apart).sum(axis=0) + np.float32(1e-12)
    pulse = np.einsum("tev,ev->tv", changes, apart) / strength
    energy = np.square(pulse).sum(axis=0) + np.float32(1e-12)
    explained = energy * strength / (np.square(changes - moved[:, None]).sum(axis=(0, 1)) + 1e-12)
    clearness = strength / (strength + np.square(shared / 10) + NOISE_RAD**2)
    clearness /= 1 + np.square(energy / len(pulse))  # a pulse larger than its mean scales nothing
    missing = shared - (moved * pulse).sum(axis=0) / energy
    return clearness * np.minimum(explained, 1) ** 4 * missing * pulse
