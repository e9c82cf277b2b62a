import numpy as np
import pytest


def _spiral(count, z):
    angle = np.arange(count) * np.pi * (3 - np.sqrt(5))
    radius = np.sqrt(1 - z**2)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle), z], axis=-1)


@pytest.fixture(scope="session")
def trajectory():
    """Make (spoke, sample, 3) coordinates from positions along a spoke."""

    def make(count, positions, design="sphere"):
        fraction = (np.arange(count) + 0.5) / count
        z = {
            "sphere": 1 - 2 * fraction,
            "hemisphere": 1 - fraction,
            "crowded poles": np.cos(np.pi * fraction),
        }[design]
        return (_spiral(count, z)[:, None] * np.asarray(positions)[:, None]).astype(np.float32)

    return make


class Blobs:
    """Gaussian blobs, whose image and signal both have closed forms. Lengths are in FOVs."""

    centres = np.array([[0.15, -0.1, 0.05], [-0.12, 0.1, -0.1], [0, 0.05, 0.2], [0.2, 0.2, 0]])
    widths = np.array([0.09, 0.07, 0.05, 0.045])
    heights = np.array([1, 0.8j, -0.6 + 0.5j, 1.2])

    def signal(self, k, gains=1):
        k = np.asarray(k, float)
        decay = 2 * np.pi**2 * self.widths**2 * (k**2).sum(axis=-1, keepdims=True)
        mass = gains * self.heights * (2 * np.pi * self.widths**2) ** 1.5
        return np.exp(-decay - 2j * np.pi * k @ self.centres.T) @ mass

    def error(self, k, weights, signal=None):
        """The relative RMS error of the weighted sum, at the blobs and at points around them."""
        points = np.vstack([self.centres, np.random.default_rng(0).uniform(-0.25, 0.25, (20, 3))])
        distance2 = ((points[:, None] - self.centres) ** 2).sum(axis=-1)
        truth = np.exp(-distance2 / (2 * self.widths**2)) @ self.heights
        samples = (self.signal(k) if signal is None else signal) * weights
        image = samples.ravel() @ np.exp(2j * np.pi * k.reshape(-1, 3) @ points.T)
        return np.linalg.norm(image - truth) / np.linalg.norm(truth)


@pytest.fixture(scope="session")
def blobs():
    return Blobs()
