"""Giving back the velocity that a prior took, by what gridding, which has no prior, shows."""

from collections.abc import Sequence

import numpy as np

from recon.methods.along import line_average, smoothed
from recon.methods.coarse import CoarseGrid
from recon.methods.filters import blurred
from recon.methods.scattered import apply, normalised
from recon.methods.vessels import Vessels
from recon.plumbing.arrays import Array, host_voxels, namespace, phasor, to_host, unit

VESSEL_SHARE = 0.06
"""Of the field of view: the part with the most flow is looked at."""

RESTORED, RESTORED_SIGMA = 0.7, 0.8

CLASSES, LARGEST_GAIN = 8, 1.6
"""Faint vessels lose more than bright ones, so each class of strength has a gain of its own."""


def restore_flow(images: Array, gridded: Array, flow: Array, own: Sequence[int]) -> None:
    """Smooth `images` along their vessels, and scale their flow phases to `gridded`'s, in place.

    Args:
        images: (encode, z, y, x) from a regularised method.
        gridded: the same from gridding.
        flow: (z, y, x) how much the encodes differ, on any scale.
        own: the calibration encodes, from which alone the gains and directions are learnt.
    """
    xp, grid, own = namespace(images), CoarseGrid(images.shape[1:]), list(own)
    scale = 1 / (float(abs(images[own[0]]).max()) or 1)
    coarse = np.stack([to_host(grid.restrict(image)) for image in images]) * scale
    strength = to_host(grid.restrict(flow))
    is_vessel = strength > np.quantile(strength, 1 - VESSEL_SHARE)
    if len(own) < 2 or not is_vessel.any():
        return
    vessels = Vessels.around(is_vessel, grid)
    background = unit(blurred(coarse * coarse[own[0]].conj(), 4))
    _restore_differences(images, gridded, [grid.spread(one) for one in background], own)
    aligned = (coarse * background.conj())[own]
    directions = vessels.directions(aligned - aligned.mean(axis=0))
    average = line_average(vessels.voxels, grid.fine_shape, directions)
    turn, at = unit(vessels.interpolate(background)).conj(), xp.asarray(vessels.voxels)

    def take(volumes: Array) -> np.ndarray:
        return host_voxels(volumes, vessels.voxels).T * scale

    def flow_phases(values: np.ndarray) -> np.ndarray:
        values = values * turn
        phases = np.angle(values * values[:, own].sum(axis=1, keepdims=True).conj())
        return phases - phases[:, own].mean(axis=1, keepdims=True)

    values = smoothed(take(images), average)
    phases, brightness = flow_phases(values), np.abs(values[:, own]).mean(axis=1, keepdims=True)
    # A voxel is judged by its neighbours, since it shares its own noise with the gridded one.
    others = average.copy()
    others.setdiag(0)
    expected = apply(normalised(others), phases[:, own] * brightness) * brightness
    wanted, found = (
        (expected * one[:, own]).sum(axis=1) for one in (flow_phases(take(gridded)), phases)
    )
    classes = _classes(np.sqrt(apply(average, np.square(expected).sum(axis=1))))
    gains = np.bincount(classes, wanted) / np.maximum(np.bincount(classes, found), 1e-30)
    values *= phasor((np.clip(gains, 1, LARGEST_GAIN)[classes, None] - 1) * phases)
    images.reshape(len(images), -1)[:, at] = xp.asarray(values.T / scale)


def _restore_differences(
    images: Array, gridded: Array, background: list[np.ndarray], own: list[int]
) -> None:
    """Add what the encodes' differences lost below the noisy edge of k-space, in place.

    That reaches vessels too faint to be found. The streaks stay out, since the encodes share them.
    """
    turns = [namespace(images).asarray(one) for one in background]
    shared = sum((gridded[e] - images[e]) * turns[e].conj() for e in own) / len(own)
    for image, whole, turn in zip(images, gridded, turns, strict=True):
        image += RESTORED * blurred(whole - image - shared * turn, RESTORED_SIGMA)


def _classes(strength: np.ndarray) -> np.ndarray:
    """Number (voxel,) strengths from the weakest class up, so that each has the same sum."""
    order, classes = np.argsort(strength), np.empty(len(strength), int)
    running = np.cumsum(strength[order], dtype=float)
    classes[order] = np.minimum(CLASSES * running / (running[-1] or 1), CLASSES - 1)
    return classes
