"""Telling where a path only passes from one vessel into another that touches it.

A mask alone cannot tell such a contact from a junction or a stenosis, but no blood goes through it.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter1d

from accel_study.flow.voxels import Voxels

NECK_VOXELS = 4
TURN_VOXELS = 8
PASSING_SHARE = 0.35
MIN_COSINE = 0.5
STEADY_VOXELS = 10
MIN_STEP = 0.3
"""A flow that changes by this share at once has passed an unseen fork, or is another vessel's."""


def crosses_neck(mask: Voxels, path: list[int], velocity: np.ndarray) -> np.ndarray:
    """For each step of a path of voxels, whether the mask narrows there and little blood passes."""
    depth, speed = mask.depth_mm[path], np.linalg.norm(velocity[path], axis=1)
    narrowing = _on_both_sides(depth, NECK_VOXELS) - np.minimum(depth[1:], depth[:-1])
    # A thin, slow vessel between two fast ones is a neck too, but its blood follows the path.
    least = np.minimum(
        PASSING_SHARE * _on_both_sides(speed, NECK_VOXELS),
        MIN_COSINE * (speed[1:] + speed[:-1]) / 2,
    )
    return (narrowing > mask.size_mm / 2) & (_passing(mask.mm[path], velocity[path]) < least)


def leaves_flow(points_mm: np.ndarray, velocity: np.ndarray) -> np.ndarray:
    """For each step of a smooth axis, whether it turns across a flow that it follows either side.

    This finds the contacts that are too broad to have a neck. The axis's ends are spared, since
    every side branch turns across its parent's flow.
    """
    passing = _passing(points_mm, velocity)
    leaves = passing < PASSING_SHARE * _on_both_sides(np.append(passing, 0), TURN_VOXELS)
    leaves[:TURN_VOXELS] = leaves[-TURN_VOXELS:] = False
    return leaves


def changes_flow(points_mm: np.ndarray, flux: np.ndarray) -> np.ndarray:
    """For each step of a smooth axis, whether it is the one where one steady flow becomes another.

    This finds the vessels that touch end to end, as an artery and the vein beside it do where both
    leave the mask: the blood follows the path out and back, but not as much of it.

    Args:
        points_mm: (point, 3).
        flux: (point, 3) the summed velocities of the lumen round each point.
    """
    changes, gap = np.zeros(len(points_mm) - 1, bool), STEADY_VOXELS // 2
    if len(points_mm) < 2 * STEADY_VOXELS + gap + 4:
        return changes
    steps = np.gradient(points_mm, axis=0)
    carried = gaussian_filter1d(np.sum(flux * steps, axis=1), 2)
    flow = (carried / gaussian_filter1d(np.sum(steps**2, axis=1), 2).clip(1e-9))[2:-2]
    low, middle, high = np.percentile(
        sliding_window_view(flow, STEADY_VOXELS), (10, 50, 90), axis=1
    )
    before, after = slice(-STEADY_VOXELS - gap), slice(STEADY_VOXELS + gap, None)
    step = np.abs(middle[before] - middle[after])
    is_large = step > MIN_STEP * np.maximum(np.abs(middle[before]), np.abs(middle[after]))
    unsteady = (high - low)[before] + (high - low)[after]
    clarity = is_large * (step - 2 * unsteady)
    first = clarity.argmax() + STEADY_VOXELS // 2
    steepest = first + np.abs(np.diff(flow[first : first + STEADY_VOXELS + gap])).argmax()
    changes[steepest + 2] = clarity.max() > 0
    return changes


def _passing(points_mm: np.ndarray, velocity: np.ndarray) -> np.ndarray:
    """The speed along each step, without its sign, which aliasing in a stenosis would flip."""
    steps = np.diff(points_mm, axis=0)
    carried = np.abs(np.sum(np.stack([velocity[1:], velocity[:-1]]) * steps, axis=2)).mean(axis=0)
    return carried / np.linalg.norm(steps, axis=1).clip(1e-9)


def _on_both_sides(values: np.ndarray, reach: int) -> np.ndarray:
    """For each step between `values`, the level that they attain both before and after it."""
    highest = sliding_window_view(np.pad(values, reach - 1), reach).max(axis=1)
    return np.minimum(highest[:-reach], highest[reach:])
