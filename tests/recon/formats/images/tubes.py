"""Poiseuille flow in three oblique tubes through a ball of tissue, from closed forms."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from recon import Geometry

DIRECTIONS = np.array([[3, 1, 0.5], [-0.6, 3, -1.2], [1, 0.4, 3]])
DIRECTIONS /= np.linalg.norm(DIRECTIONS, axis=1, keepdims=True)
POINTS_MM = np.array([[0, 0, -13], [-12, 0, 8], [11, 17, 4]])
RADIUS_MM = 5.5
TILT = Rotation.from_euler("xz", (12, -9), degrees=True).as_matrix()


@dataclass
class Tubes:
    """Volumes are (frame, [3,] z, y, x), and velocities are cm/s along R, A and S."""

    magnitude: np.ndarray
    velocity: np.ndarray
    measured: np.ndarray
    """With a background, noise and wraps."""
    lumen: np.ndarray
    static: np.ndarray


def grid(axes=TILT, shape=(30, 32, 36), voxel_mm=(2, 2, 2)):
    return Geometry.from_fov(shape, np.multiply(shape, voxel_mm), axes, (3, -2, 1))


def tubes(geometry, frames=3, peak=60, venc=80, offset=6):
    """`venc` is one number, or one for each of the grid's x, y and z."""
    index = np.indices(geometry.shape)[::-1]
    world = np.einsum("ij,jzyx->zyxi", geometry.affine[:3, :3], index) + geometry.affine[:3, 3]
    tissue = np.linalg.norm(world, axis=-1) < 29
    steady, lumen = np.zeros(world.shape), np.zeros(geometry.shape, bool)
    for direction, point in zip(DIRECTIONS, POINTS_MM, strict=True):
        squared = (np.cross(world - point, direction) ** 2).sum(axis=-1) / RADIUS_MM**2
        steady += (np.maximum(1 - squared, 0) * tissue)[..., None] * direction
        lumen |= (squared < 1) & tissue
    pulse = 0.8 + 0.2 * np.cos(2 * np.pi * np.arange(frames) / frames)
    velocity = peak * np.einsum("t,zyxc->tczyx", pulse, steady)
    x, y, z = np.moveaxis(world / 30, -1, 0)
    background = offset * np.stack([1 + x, y * y - z, x * z - 0.5])
    vencs = np.broadcast_to(venc, 3)[:, None, None, None]
    phase = np.pi / vencs * np.einsum("ci,tczyx->tizyx", geometry.axes, velocity + background)
    noise = np.random.default_rng(0).normal(0, 0.02, (*phase.shape, 2)).view(complex)[..., 0]
    signal = tissue * np.exp(1j * phase) + noise
    measured = np.einsum("ci,tizyx->tczyx", geometry.axes, np.angle(signal) * vencs / np.pi)
    return Tubes(np.abs(signal).mean(axis=1), velocity, measured, lumen, tissue & ~lumen)


def errors(result, **truth):
    """RMS errors in cm/s in the lumen and of static tissue's mean, on the result's own grid."""
    true = tubes(result.geometry, result.frame_count, **truth)
    found = np.einsum("ci,tizyx->tczyx", result.geometry.axes, result.velocity[()])
    error = found - true.velocity
    in_lumen = np.sqrt(np.mean(error[:, :, true.lumen] ** 2))
    return in_lumen, np.abs(error[:, :, true.static].mean(axis=(0, 2))).max()
