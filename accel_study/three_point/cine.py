"""A 3-point cine from the network's time average and the phases of the frames.

The background phase is the same in every frame, so the changes of velocity need no reference.
"""

import numpy as np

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
    voxels = np.flatnonzero((inputs[0] != still[0]).any(axis=0))
    images, mean = take_voxels(inputs, voxels), take_voxels(average.velocity, voxels)
    encoding = (moments * np.pi / average.venc_cm_s).astype(np.float32)
    phases = phase_waveforms(images * take_voxels(still, voxels).conj())
    phases -= phases.mean(axis=0)
    phases += _shared_correction(phases, encoding @ mean[0])[:, None]
    values = {"three_point_input": images, "magnitude": np.abs(images).mean(axis=1)}
    values["velocity"] = mean + np.linalg.pinv(encoding) @ phases
    values["angiogram"] = voxel_angiogram(values, average.venc_cm_s)
    return with_changes(average, voxels, values)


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
