"""From a measured velocity, in which bright blood outweighs tissue, to the mean over the voxel."""

import math

import numpy as np


def blood_share(
    signal: np.ndarray, energy: np.ndarray, voxels: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    """Return (voxel,) signals over that of the fastest, and so purest, blood nearby; at most 1.

    `flow` weights the velocities in each of its planes by the same rule.

    Args:
        signal: (voxel,) the magnitude.
        energy: (voxel,) the squared speed.
        voxels: their flat indices.
        shape: of the grid.
    """
    scratch = np.zeros(math.prod(shape), np.float32)

    def blurred(values: np.ndarray) -> np.ndarray:
        for step in (1, shape[2], shape[2] * shape[1]) * 2:
            scratch[voxels] = values
            before, after = (scratch.take(voxels + way, mode="clip") for way in (-step, step))
            values = before + values + after
        return values

    signal = signal / (signal.max(initial=0) or 1)  # cubes of raw units can leave float32's range
    flux = signal**2 * energy
    return np.minimum(signal * blurred(flux) / (blurred(flux * signal) + np.float32(1e-20)), 1)
