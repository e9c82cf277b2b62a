from functools import cache

import numpy as np
import pytest

from recon.geometry import Geometry
from recon.scan import ScanParameters
from recon.simulation import Protocol, simulate_subject
from recon.velocity.encoding import REFERENCED


class Phantom:
    """An ellipsoid with tubes along z, on a grid of unequal sides. Lengths are in FOVs."""

    shape = (30, 36, 33)
    venc = 80.0

    def __init__(self):
        self.z, self.y, self.x = np.meshgrid(
            *((np.arange(size) - size // 2) / size for size in self.shape), indexing="ij"
        )
        self.head = (self.x / 0.42) ** 2 + (self.y / 0.46) ** 2 + (self.z / 0.44) ** 2 < 1

    def tube(self, radius=0.1, x=0.0, y=0.0, order=2):
        """The profile: 1 on the axis, 0 from the wall on."""
        return np.maximum(1 - (np.hypot(self.x - x, self.y - y) / radius) ** order, 0)

    def parameters(self, moments=REFERENCED, geometry=None, maxwell=None):
        return ScanParameters(
            geometry or Geometry.from_fov(self.shape, 220), moments, self.venc, maxwell
        )

    def offsets(self, count, turns, seed=0):
        """Second-order phases that span so many turns across the head."""
        x, y, z = self.x, self.y, self.z
        terms = np.stack([x * x, y * y, z * z, x * y, x * z, y * z, x / 3, y / 3, z / 3])
        rng = np.random.default_rng(seed)
        phases = np.tensordot(rng.normal(size=(count, 9)), terms, 1)
        phases *= 2 * np.pi * turns / np.ptp(phases[:, self.head], axis=1)[:, None, None, None]
        return phases + rng.uniform(-np.pi, np.pi, (count, 1, 1, 1))

    def images(self, velocity, moments=REFERENCED, phase=0, magnitude=None, snr=np.inf, seed=0):
        magnitude = self.head if magnitude is None else magnitude
        phase = phase + np.pi / self.venc * np.tensordot(moments, velocity, 1) + 2 * self.x
        noise = np.random.default_rng(seed).normal(size=(*phase.shape, 2)) @ [1, 1j]
        return (magnitude * np.exp(1j * phase) + noise / snr).astype(np.complex64)


@pytest.fixture(scope="session")
def phantom():
    return Phantom()


@pytest.fixture(scope="session")
def head():
    """Simulate a head with thin vessels, once for each change of protocol."""
    usual = {"matrix": 48, "voxel_size_mm": 1.2, "coils": 3, "spokes": 1500}
    return cache(lambda **changes: simulate_subject(2001, Protocol(**usual | changes)))


@pytest.fixture(scope="session")
def slope():
    return lambda found, true: float((found * true).sum() / (true * true).sum())
