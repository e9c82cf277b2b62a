"""Training blocks of random tubes and blobs, which teach a network more than one anatomy."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from accel_study.networks.chance import log_uniform, random_field, random_region
from accel_study.segmentation.blocks import Block
from accel_study.segmentation.images import Images
from accel_study.segmentation.survey import Levels
from recon.velocity.angiogram import angiogram

_ACROSS_A_VOXEL = np.linspace(-0.43, 0.43, 6, dtype=np.float32)[:, None]


class _Tube(NamedTuple):
    """One shape.

    Attributes:
        near: (z, y, x) bool, the voxels that it touches.
        rho: (point, voxel), how many radii from its axis some points across each of those lie.
        axis: (3,), its direction.
    """

    near: np.ndarray
    rho: np.ndarray
    axis: np.ndarray


def draw_angiogram(rng: np.random.Generator, side: int) -> Block:
    """Draw shapes that are evenly bright, or as bright as their flow is fast."""
    signal, mask = np.zeros((2, side, side, side), np.float32)
    is_blurred = rng.random() < 0.25
    for near, rho, _ in _tubes(rng, side, widest=4 if is_blurred else 16):
        peak = rng.uniform(0.2, np.pi / 2)
        profile = rho < 1 if rng.random() < 0.5 else np.sin(peak * _speed(rng, rho)) / np.sin(peak)
        brightness = log_uniform(rng, 0.15 if is_blurred else 0.35, 1.3)
        signal[near] = np.maximum(signal[near], brightness * profile.mean(axis=0))
        mask[near] = np.maximum(mask[near], rho.mean(axis=0) < 1)
    if is_blurred:  # No wall is left to find, so the vessel is wherever its signal is.
        signal = ndimage.gaussian_filter(signal, rng.uniform(0.6, 1.2, 3))
        mask[:] = signal > 0.05
    sd = (0.15 if mask.any() else 0.35) * max(0.0, rng.uniform(-0.2, 1)) ** 2
    noise = sd * rng.standard_normal((rng.integers(1, 4), *signal.shape), np.float32)
    noise[0] += signal
    floor = rng.uniform(-1, 4) * sd
    noisy = np.linalg.norm(noise, axis=0) if len(noise) > 1 else np.maximum(noise[0] + floor, 0)
    return Block(Images(noisy), mask, Levels(1, 0))


def draw_flow(rng: np.random.Generator, side: int, vessels: bool = True) -> Block:
    """Draw four encodes of flow in tissue or in air, with noise and ghosts, and decode them."""
    shape, blood = (side,) * 3, log_uniform(rng, 0.7, 12)
    is_bare = vessels and rng.random() < 0.12
    tissue = np.exp(rng.uniform(0, 0.3) * random_field(rng, side, rng.uniform(2, 10)))
    if rng.random() < 0.4:  # skin, with fat under it
        inside = random_region(rng, side)
        fat = inside - ndimage.minimum_filter(inside, int(rng.integers(3, 12)))
        tissue *= inside + rng.uniform(0, 2) * fat
    encodes = np.repeat(tissue[None] * (not is_bare), 4, axis=0).astype(np.complex64)
    mask, top_speed = np.zeros(shape, np.float32), log_uniform(rng, 0.15, 1.5)
    for near, rho, axis in _tubes(rng, side) if vessels else ():
        lumen, speed = rho < 1, top_speed * rng.uniform(0.4, 1.1) * _speed(rng, rho)
        phases = (np.pi * np.append(0, axis)[:, None, None] * speed).astype(np.float32)
        moving = blood * rng.uniform(0.6, 1.2) * (np.cos(phases) + 1j * np.sin(phases))
        encodes[:, near] = np.where(lumen, moving, encodes[:, None, near]).mean(axis=1)
        mask[near] = np.maximum(mask[near], rho.mean(axis=0) < 1)
    levels = Levels(0.7 * blood * np.sin(np.pi / 2 * min(top_speed, 1)), blood if is_bare else 1.2)
    if rng.random() < 0.3 and not is_bare:
        encodes += _ghost(rng, side)
    sd = levels.vessel * (0.12 if vessels else 0.25) * max(0.0, rng.uniform(-0.15, 1)) ** 2
    encodes += float(sd) * rng.standard_normal((4, side, side, 2 * side), np.float32).view("c8")
    velocity = np.angle(encodes[1:] * encodes[0].conj()) / np.float32(np.pi)
    magnitude = np.abs(encodes).mean(axis=0)
    return Block(Images(angiogram(magnitude, velocity, 1), magnitude, velocity), mask, levels)


def draw_noise(rng: np.random.Generator, side: int) -> Block:
    """Draw an angiogram of noise whose level drifts, as streaks leave it in air."""
    drift = np.exp(rng.uniform(0, 0.25) * random_field(rng, side, rng.uniform(6, 20)))
    noise = rng.standard_normal((rng.integers(2, 5), side, side, side), np.float32)
    noisy = rng.uniform(0.06, 0.3) * drift * np.sqrt(np.mean(noise**2, axis=0))
    return Block(Images(noisy), np.zeros_like(noisy), Levels(1, 0))


def _ghost(rng: np.random.Generator, side: int) -> np.ndarray:
    """Return (4, z, y, x) streaks or folded tissue, whose phase differs between the encodes."""
    normal = Rotation.random(rng=rng).as_matrix()[0] * log_uniform(rng, 0.1, 2.5)
    wave = np.tensordot(normal.astype(np.float32), np.indices((side,) * 3, np.float32), 1)
    envelope = random_field(rng, side, log_uniform(rng, 3, 30)) * log_uniform(rng, 0.02, 0.2)
    turns = np.exp(1j * rng.uniform(0, np.pi) * rng.uniform(-1, 1, (4, 1, 1, 1)))
    return turns.astype(np.complex64) * (envelope * (np.cos(wave) + 1j * np.sin(wave)))


def _tubes(rng: np.random.Generator, side: int, widest: float = 16) -> Iterator[_Tube]:
    warp = rng.uniform(0, 2.5) * np.array([random_field(rng, side, 14) for _ in range(3)])
    place = np.indices((side,) * 3, np.float32) + warp
    offsets = _ACROSS_A_VOXEL if rng.random() < 0.85 else np.zeros((1, 1), np.float32)
    for _ in range(rng.choice(5, p=(0.06, 0.3, 0.28, 0.2, 0.16))):
        frame = Rotation.random(rng=rng).as_matrix() if rng.random() < 0.8 else np.eye(3)
        radius = log_uniform(rng, 0.8, widest if rng.random() < 0.5 else 4)
        rho = _distance(rng, place, frame.astype(np.float32)) / radius
        steepness = np.linalg.norm(np.gradient(rho), axis=0)
        near = rho - steepness / 2 < 1
        yield _Tube(near, np.abs(rho[near] + offsets * steepness[near]), frame[0])


def _distance(rng: np.random.Generator, place: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Return a stretched distance from a random segment, for (3, z, y, x) coordinates."""
    side = place.shape[-1]
    offset = place - rng.uniform(0.1 * side, 0.9 * side, (3, 1, 1, 1)).astype(np.float32)
    along, wide, narrow = np.tensordot(frame, offset, 1)
    half_length = rng.choice([rng.uniform(0, side / 3), 2 * side], p=[0.25, 0.75])
    beyond = np.maximum(np.abs(along) - float(half_length), 0)
    flattening = max(1.0, rng.uniform(-2, 3))
    bulge = 1 + rng.uniform(0, 0.6) ** 2 * np.sin(along / log_uniform(rng, 2, 30))
    return np.sqrt(beyond**2 + (wide / flattening) ** 2 + narrow**2) / bulge


def _speed(rng: np.random.Generator, rho: np.ndarray) -> np.ndarray:
    """Return a parabolic, blunt or plug flow whose peak is 1."""
    power = max(2.0, rng.uniform(-2, 6)) if rng.random() < 0.92 else 40.0
    return 1 - np.minimum(rho, 1) ** power
