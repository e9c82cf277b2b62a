"""What other scanners and programs add to images, and a network must see through."""

import numpy as np

from accel_study.networks.chance import log_uniform, random_field, random_region
from accel_study.segmentation.images import Images
from recon.velocity.angiogram import angiogram


def with_offset(images: Images, rng: np.random.Generator) -> Images:
    """Add a smooth static offset to a cube's velocity, which is in venc."""
    assert images.velocity is not None and images.magnitude is not None
    side = len(images.angiogram)
    offset = np.array([rng.normal() + random_field(rng, side, 40) / 2 for _ in range(3)])
    velocity = images.velocity + log_uniform(rng, 0.008, 0.1) * offset * (images.magnitude > 0)
    velocity -= 2 * np.round(velocity / 2)
    return Images(angiogram(images.magnitude, velocity, 1), images.magnitude, velocity)


def with_background(images: Images, level: float, rng: np.random.Generator) -> Images:
    """Return a cube's angiogram alone, on a background that may be as high as its vessels."""
    vessels, side = images.angiogram / np.float32(level), len(images.angiogram)
    if rng.random() < 0.15:  # the background was cut away
        cut = np.median(vessels) * rng.uniform(1, 3) + rng.uniform(0, 0.08)
        vessels = np.maximum(vessels - cut, 0) if rng.random() < 0.5 else vessels * (vessels > cut)
    height = 1.3 * rng.random() ** 1.5
    texture = rng.uniform(0, 0.3) ** 2 * random_field(rng, side, log_uniform(rng, 2, 30))
    background = height * np.exp(texture + rng.uniform(0, 0.1) * random_field(rng, side, 40))
    if rng.random() < 0.25:  # a step at the skin, of which a whole volume's survey leaves little
        background += rng.uniform(0, 0.15) * random_region(rng, side)
    if (blend := rng.random()) < 0.75:
        total = vessels + background
    else:
        total = np.hypot(vessels, background / 3) if blend < 0.9 else vessels.clip(background / 4)
    noise = rng.standard_normal((2, *total.shape), np.float32)
    noise *= 0.13 * max(0.0, rng.uniform(-0.4, 1)) ** 2
    return Images((level * np.hypot(total + noise[0], noise[1])).astype(np.float32))
