"""Random numbers and fields for training blocks."""

import numpy as np
from scipy import ndimage


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def random_field(rng: np.random.Generator, side: int, length: float) -> np.ndarray:
    """Return (side,)³ float32 of unit variance, which changes over about `length` voxels."""
    knots = np.arange(-1, side / length + 2) * length - rng.uniform(0, length)
    weights = np.exp(-(((np.arange(side)[:, None] - knots) / length) ** 2)).astype(np.float32)
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    field = rng.standard_normal((len(knots),) * 3, np.float32)
    for _ in range(3):
        field = np.tensordot(field, weights, (0, 1))
    return field


def random_region(rng: np.random.Generator, side: int) -> np.ndarray:
    """Return (side,)³ float32 that is 1 in a piece of a ball as large as a head, else 0."""
    radius, outward = rng.uniform(45, 150), rng.normal(size=3)
    centre = side * rng.uniform(0.2, 0.8, 3) - radius * outward / np.linalg.norm(outward)
    z, y, x = np.ix_(*(np.arange(side) - middle for middle in centre))
    inside = (z**2 + y**2 + x**2 < radius**2).astype(np.float32)
    return ndimage.gaussian_filter(inside, rng.uniform(0.3, 1))
