import numpy as np
import pytest

from recon import Geometry, Result
from recon.velocity.angiogram import angiogram


@pytest.fixture
def tube():
    """A noisy oblique tube of radius 3 with parabolic flow: its angiogram, mask and grid."""
    shape = (22, 27, 33)
    z, y, x = np.indices(shape)
    rho = np.hypot(y - 9.3 - 0.25 * x, z - 8.2 - 0.15 * x) / 3
    noise = np.random.default_rng(0).normal(0, 0.02, (2, *shape))
    angiogram = np.hypot(np.sqrt(np.maximum(1 - rho**2, 0)) + noise[0], noise[1])
    geometry = Geometry.from_fov(shape, np.multiply(shape, (1.0, 0.8, 0.7)), centre_mm=(5, -9, 2))
    return angiogram.astype(np.float32), rho < 1, geometry


@pytest.fixture
def ball():
    """Makes the result and mask of Poiseuille flow through a ball of tissue, fat and air."""

    def make(snr=30, peak=0.7, offset=0.0, blood=2.5, tissue=1.0, radius=3.0):
        z, y, x = np.indices(shape := (48, 48, 48)) - 23.7
        depth = 21 - np.sqrt(z**2 + y**2 + x**2)
        rho = np.hypot(y - 0.25 * x, z - 0.15 * x) / radius
        mask = (rho < 1) & (depth > 0) & (peak > 0)
        signal = np.where(mask, blood, tissue * np.select([depth > 3, depth > 0], [1, 2.5]))
        direction = np.reshape([0, 0.96, 0.24, 0.14], (4, 1, 1, 1))
        drift = offset * np.array([0 * x, 1 + x / 60, y / 30, -0.5 + z / 60])
        encodes = signal * np.exp(1j * np.pi * (peak * direction * (1 - rho**2) * mask + drift))
        noise = np.random.default_rng(0).standard_normal((4, *shape, 2)).view(complex)[..., 0]
        encodes += blood / snr * noise
        velocity = np.float32(80 / np.pi * np.angle(encodes[1:] * encodes[0].conj()))[None]
        magnitude = np.float32(np.abs(encodes).mean(axis=0))[None]
        volumes = magnitude, velocity, angiogram(magnitude, velocity, 80)
        return Result(Geometry.from_fov(shape, 48), *volumes, venc_cm_s=80), mask

    return make
