"""Training blocks of random tubes, which show a network the flows that heads seldom do.

They run in any direction and often near (1, 1, 1), are up to 28 voxels wide, reach 1.9 venc, and
lie in tissue or in air.
"""

import math

import numpy as np
import torch
from scipy import fft, ndimage
from scipy.spatial.transform import Rotation

from accel_study.networks.chance import log_uniform, random_field, random_region
from accel_study.three_point.reference import MOMENTS

MAPS_SD_VOXELS = 6.7
"""Coil maps take up the images' phase, blurred by about this much."""


def draw_tubes(rng: np.random.Generator, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return (4, z, y, x) complex64 encodes, the reference last, and the true velocity in venc."""
    fineness = 2 if rng.random() < 0.8 else 1  # at 1, no voxel is part blood and part tissue
    fine, blood = (side * fineness,) * 3, log_uniform(rng, 0.9, 12 if rng.random() < 0.5 else 4)
    flowing, velocity = np.zeros((4, *fine), np.complex64), np.zeros((3, *fine), np.float32)
    filled, peak = np.zeros(fine, np.float32), rng.triangular(0.1, 0.7, 1.9)
    for number in range(rng.choice([1, 1, 2, 3])):
        lumen, flow = _tube(rng, side, fineness, widest=5 if number or rng.random() < 0.7 else 14)
        velocity[:, lumen] = flow = flow * np.float32(peak * (rng.uniform(0.3, 1) if number else 1))
        phases = math.pi * (MOMENTS.numpy() @ flow) + rng.normal(0, 0.3) * (rng.random() < 0.1)
        flowing[:, lumen] = blood * rng.uniform(0.8, 1.1) * (np.cos(phases) + 1j * np.sin(phases))
        filled[lumen] = 1
    if fineness > 1:
        flowing, filled = _imaged(flowing, side), _imaged(filled, side).real
        velocity = torch.nn.functional.avg_pool3d(torch.from_numpy(velocity), fineness).numpy()
    encodes = (flowing + _tissue(rng, side) * (1 - filled)) * np.exp(1j * _phase(rng, side))
    encodes += _noise(rng, side) * log_uniform(rng, 0.004, 0.2) * max(blood, 2) ** 0.7
    if rng.random() < 0.6:
        encodes *= np.exp(-1j * np.angle(_blurred(encodes[:3].mean(axis=0))))
    return encodes.astype(np.complex64), velocity


def _tube(
    rng: np.random.Generator, side: int, fineness: int, widest: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return a bent tube's lumen on the fine grid, and (3, voxel) flow whose peak is about 1.

    The tube is a² + b² < 1 for two smooth functions a and b. Then f(a, b) ∇a × ∇b runs along it
    and has no divergence, whatever the profile f.
    """
    axis, bend = rng.normal(size=3), rng.uniform(0, 1) * (rng.random() < 0.7)
    if rng.random() < 0.35:
        axis = 1 + axis * rng.uniform(0, 0.3)
    frame = Rotation.align_vectors([axis, rng.normal(size=3)], np.eye(3)[[0, 1]], [np.inf, 1])[0]
    along, *across = frame.as_matrix().T.astype(np.float32)
    radius = log_uniform(rng, 0.9 if widest < 6 else 4, widest)
    line = (np.arange(side * fineness, dtype=np.float32) + 0.5) / fineness - side / 2
    x, y, z = line, line[:, None], line[:, None, None]
    squeeze = 1 + bend * 0.3 * random_field(rng, len(line), 25 * fineness).clip(-2, 2)
    a, b = (
        (one[0] * x + one[1] * y + one[2] * z + _warp(rng, len(line), fineness, bend, radius))
        * (squeeze / np.float32(radius * stretch))
        for one, stretch in zip(across, (1, max(1, rng.uniform(0, 1.6))), strict=True)
    )
    lumen = a * a + b * b < 1
    places = np.argwhere(lumen).T
    slope_a, slope_b = (_gradient(one, places) for one in (a, b))
    onward = np.cross(slope_a, slope_b, axis=0)
    onward /= np.percentile(np.linalg.norm(onward, axis=0), 80) if lumen.any() else 1
    a, b = a[lumen], b[lumen]
    power = max(2.0, rng.uniform(-1, 7)) if rng.random() < 0.93 else 40.0
    profile = 1 - (a * a + b * b) ** (power / 2)
    swirl = np.cross(a * slope_a + b * slope_b, along[:, None], axis=0) * radius * fineness
    flow = onward * (1 + bend * rng.normal(0, 0.3) * a) + swirl * bend * rng.normal(0, 0.3)
    return lumen, (flow * profile * rng.choice([-1, 1])).astype(np.float32)


def _warp(
    rng: np.random.Generator, count: int, fineness: int, bend: float, radius: float
) -> np.ndarray:
    """How far a tube is shifted sideways at each of count³ points, in voxels."""
    length = rng.uniform(10, 20) + 2 * radius
    sway = np.float32(0.3 * bend * length) * random_field(rng, count, length * fineness)
    return sway - sway.mean() + np.float32(rng.normal(0, 4))


def _gradient(field: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(3, voxel) along x, y and z, at (3, voxel) indices (z, y, x)."""
    inner = np.ravel_multi_index(tuple(places.clip(1, len(field) - 2)), field.shape)
    steps = len(field) ** np.arange(3)[:, None]
    return (field.take(inner + steps) - field.take(inner - steps)) / 2


def _imaged(fine: np.ndarray, side: int) -> np.ndarray:
    """Keep the ball of k-space that a radial scan of `side` voxels does."""
    k, count = np.rint(fft.fftfreq(side, 1 / side)).astype(int), fine.shape[-1]
    centred = np.exp(1j * np.pi * k * (1 / side - 1 / count)).astype(np.complex64) * (side / count)
    for _ in range(3):
        fine = np.moveaxis(fft.fft(fine)[..., k] * centred, -1, -3)
    ball = k**2 + k[:, None] ** 2 + k[:, None, None] ** 2 <= (side / 2) ** 2
    return fft.ifftn(fine * ball, axes=(-3, -2, -1))


def _tissue(rng: np.random.Generator, side: int) -> np.ndarray:
    texture = np.exp(rng.uniform(0, 0.3) * random_field(rng, side, rng.uniform(2, 10)))
    return texture * (random_region(rng, side) if rng.random() < 0.2 else rng.random() > 0.1)


def _phase(rng: np.random.Generator, side: int) -> np.ndarray:
    """The background, which is mostly smooth."""
    smooth = rng.uniform(0, 0.6) * random_field(rng, side, rng.uniform(20, 60))
    return smooth + max(0, rng.uniform(-1.2, 0.3)) * random_field(rng, side, rng.uniform(3, 10))


def _noise(rng: np.random.Generator, side: int) -> np.ndarray:
    """(4, z, y, x) thermal noise, and streaks that all encodes share."""
    noise = rng.standard_normal((5, side, side, 2 * side), np.float32).view(np.complex64)
    return noise[:4] + noise[4] * max(0, rng.uniform(-1, 2))


def _blurred(image: np.ndarray) -> np.ndarray:
    return ndimage.gaussian_filter(image, MAPS_SD_VOXELS, mode="mirror", truncate=2.5)
