"""Seconds that the sampling and velocity stages take at the paper's size.

python benchmarks/velocity_speed.py
"""

import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np

from recon.geometry import Geometry
from recon.quality.figures import flow_quality
from recon.sampling.density import density_weights
from recon.sampling.subsample import kept_spokes
from recon.scan import ScanParameters, Spokes
from recon.velocity.background import fit_background
from recon.velocity.encoding import BALANCED, REFERENCED
from recon.velocity.encoding_check import check_encoding
from recon.velocity.measure import measure_velocity, phases_at
from recon.velocity.unwrap import Wraps

SIDE, SPOKES, SAMPLES = 320, 11_000, 480


def report(name: str, work: Callable[[], object]) -> None:
    seconds = []
    for _ in range(3):
        start = np.array([time.perf_counter(), time.process_time()])
        work()
        seconds.append([time.perf_counter(), time.process_time()] - start)
    wall, processor = np.median(seconds, axis=0)
    print(f"{name:45}{wall:6.2f} s, {processor:6.2f} s of processor time", flush=True)


def head(moments: np.ndarray) -> np.ndarray:
    """A noisy ball with eight tubes of radius 7 (300,000 voxels), whose flow peaks at 1.3 venc."""
    y, x = np.mgrid[:SIDE, :SIDE] - SIDE // 2
    tubes = (np.maximum(1 - ((x - at) ** 2 + y**2) / 49, 0) for at in range(-70, 71, 20))
    signal = np.exp(1j * np.pi * np.multiply.outer(moments[:, 2], 1.3 * sum(tubes)))
    rng = np.random.default_rng(0)
    images = rng.standard_normal((4, SIDE, SIDE, 2 * SIDE), np.float32).view(np.complex64)
    images *= 0.1
    for z in range(SIDE):
        images[:, z] += signal * (x**2 + y**2 + (z - SIDE // 2) ** 2 < 135**2)
    return images


def time_density() -> None:
    directions = np.random.default_rng(0).standard_normal((SPOKES, 1, 3))
    directions /= np.linalg.norm(directions, axis=-1, keepdims=True)
    positions = np.linspace(-SIDE / 4, SIDE / 2, SAMPLES)
    k = (directions * positions[:, None]).astype(np.float32)
    stored = np.tile(np.float32(positions**2), (SPOKES, 1))
    for name, spokes in (("computed", Spokes(k)), ("from a file", Spokes(k, stored))):
        for accel in (1, 4):
            work = partial(density_weights, spokes, kept_spokes(SPOKES, accel, 0))
            report(f"density {name}, {accel}×", work)


def time_velocity(name: str, moments: np.ndarray) -> None:
    images = head(moments)
    parameters = ScanParameters(Geometry.from_fov((SIDE, SIDE, SIDE), 220), moments, 80)
    report(f"{name}: background fit", partial(fit_background, images, parameters))
    background = fit_background(images, parameters)
    check = partial(check_encoding, partial(phases_at, images, background), parameters.geometry)
    report(f"{name}: encoding check", partial(check, moments, is_declared=True))
    measure = partial(measure_velocity, images, parameters, background)
    report(f"{name}: velocity, magnitude, angiogram", measure)
    report(
        f"{name}: unwrapping and quality",
        partial(flow_quality, measure(), parameters, background.tissue),
    )


def time_unwrapping() -> None:
    """One frame stands for all 20, so that the memory reported is the method's own."""
    parameters = ScanParameters(Geometry.from_fov((SIDE, SIDE, SIDE), 220), REFERENCED, 80)
    images = head(REFERENCED)
    flow = measure_velocity(images, parameters, fit_background(images, parameters))
    del images
    cine = np.broadcast_to(flow.velocity, (20, *flow.velocity.shape))
    tracemalloc.start()
    start = time.perf_counter()
    Wraps.find(cine, flow.magnitude, flow.angiogram, parameters)
    seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    print(f"{'unwrapping 20 frames':45}{seconds:6.2f} s, {peak / 1e9:.1f} GB")


if __name__ == "__main__":
    time_density()
    time_velocity("referenced", REFERENCED)
    time_velocity("balanced", BALANCED)
    time_unwrapping()
