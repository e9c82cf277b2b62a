"""What a time average loses where thin vessels come near venc.

A voxel's phase is that of a sum of phasors, which falls short of their mean phase by a sixth of
the third cumulant of their phases. Over a heartbeat a few are far ahead of the rest: those of
systole, on the side of the voxel away from the wall. The loss grows as 1 / venc², to about 9%.
"""

import numpy as np

from recon.result import Result
from recon.velocity.decoding import least_squares

SKEW = 0.6
"""The third cumulant of a voxel's speeds, over its speed times the variance among its neighbours.
Fitted to simulated training heads, each scanned at two vencs."""

MOST_LOSS_RAD = 1.0
"""The series holds no further."""


def is_averaged_phase(result: Result) -> bool:
    """Whether the velocities are phases of a known encoding, averaged over a beating heart."""
    made = result.attributes.keys()
    is_phase = "first_moments" in made and "model_name" not in made
    return is_phase and "cardiac_cycle_s" in made and result.frame_count == 1


def dephasing_loss(
    velocity: np.ndarray, magnitude: np.ndarray, neighbours: np.ndarray, result: Result
) -> np.ndarray:
    """Return what to add to some of a result's velocities.

    Args:
        velocity: (voxel, 3) in cm/s, along the image's axes.
        magnitude: (voxel,).
        neighbours: (voxel, 6), those that share a face; −1 for none.
        result: gives the encoding.
    """
    assert result.venc_cm_s
    moments, to_rad = np.asarray(result.attributes["first_moments"]), np.pi / result.venc_cm_s
    speed = np.linalg.norm(velocity, axis=1, keepdims=True)
    direction = velocity / np.maximum(speed, 1e-9)
    steps = np.einsum("vni,vi->vn", velocity[neighbours], direction) - speed
    weights = magnitude[neighbours] * (neighbours >= 0)
    variance = (weights * steps**2).sum(axis=1) / (weights.sum(axis=1) + magnitude + 1e-30)
    shortfalls = SKEW / 6 * speed * variance[:, None] * (to_rad * direction @ moments.T) ** 3
    loss = (shortfalls[:, 1:] - shortfalls[:, :1]) @ least_squares(moments).T
    return loss.clip(-MOST_LOSS_RAD, MOST_LOSS_RAD) / to_rad
