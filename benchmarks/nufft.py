"""Time the NUFFT beside its peers, each in a process of its own, on the same data.

A run is one encode: all coils, from k-space to the combined image, or back. Plans are made and the
work space is touched before the clock starts. The error is that of the same plan,
against the exact DFT. Each peer gets the loosest of its settings that keeps it within 2e-3.
"""

import itertools
import math
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer
from peers import PEERS, map_positions
from scipy.ndimage import map_coordinates

from recon.device import array_module
from recon.geometry import Shape
from recon.nufft import Nufft
from recon.plumbing.arrays import to_host

OURS = "radial-flow"
TOLERANCE = 2e-3
PROBES = 2000


class Case(NamedTuple):
    shape: Shape
    coils: int
    accel: float = 1

    def __str__(self) -> str:
        return f"{'×'.join(map(str, self.shape))}, {self.coils} coils, R = {self.accel:g}"


class Measured(NamedTuple):
    adjoint_s: float
    forward_s: float
    peak_gb: float
    error: float


SHAPES = [(128,) * 3, (192,) * 3, (288,) * 3, (200, 256, 256)]
SUITES = {
    "paper": [Case((320,) * 3, 32)],
    "small": [Case(SHAPES[0], 5)],
    "sizes": [Case(*case) for case in itertools.product(SHAPES, (1, 5, 8, 20, 48), (1, 6))],
    "spokes": [Case(SHAPES[1], 8, accel) for accel in (1, 0.1)],
}


def noise(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]


def trajectory(case: Case) -> np.ndarray:
    """Full spokes in random directions, as many for the matrix as the paper has."""
    size = max(case.shape)
    directions = np.random.default_rng(0).standard_normal(
        (round(11_000 * (size / 320) ** 2 / case.accel), 3)
    )
    directions *= case.shape[::-1] / np.linalg.norm(directions, axis=1, keepdims=True)
    readout = np.linspace(-0.5, 0.5, 3 * size // 2, endpoint=False, dtype=np.float32)
    return directions.astype(np.float32)[:, None] * readout[:, None]


def make(name: str, device: Any, k: np.ndarray, case: Case, setting: float | None) -> Any:
    k = array_module(device).asarray(k)
    if name == OURS:
        return Nufft(k, case.shape)
    return PEERS[device][name](k, case.shape, setting, case.coils)


def exact_error(transform: Any, k: np.ndarray, maps: Any) -> float:
    """The larger error of the two directions, for a sparse input whose exact sum is affordable."""
    rng, shape, xp = np.random.default_rng(1), transform.shape, transform.xp
    places = rng.choice(k.size // 3, PROBES, replace=False)
    voxels = np.unravel_index(rng.choice(math.prod(shape), PROBES, replace=False), shape)
    offsets = [(index - n // 2) / n for index, n in zip(voxels, shape, strict=True)]
    waves = np.exp(-2j * np.pi * k.reshape(-1, 3)[places] @ np.array(offsets[::-1]))
    points = [axis[index] for axis, index in zip(map_positions(shape, maps), voxels, strict=True)]
    sensitivity = np.stack([map_coordinates(coil, points, order=1) for coil in to_host(maps)])

    values, samples = (
        noise(rng, len(maps), PROBES),
        xp.zeros((len(maps), k.size // 3), np.complex64),
    )
    samples[:, places] = xp.asarray(values)
    ones = xp.ones(k.shape[:-1], np.float32)
    image = transform.adjoint(samples.reshape(len(maps), *ones.shape), maps, ones)
    adjoint = to_host(image[voxels]), (values @ waves.conj() * sensitivity.conj()).sum(axis=0)

    del samples
    image.fill(0)
    image[voxels] = xp.asarray(values[0])
    samples = transform.forward(image, maps).reshape(len(maps), -1)
    forward = to_host(samples[:, places]), values[0] * sensitivity @ waves.T
    return max(
        np.linalg.norm(found - true) / np.linalg.norm(true) for found, true in (adjoint, forward)
    )


def best_time(work: Callable[[], Any], xp: Any) -> float:
    """The shortest of as many runs as fit in half a second."""
    times: list[float] = []
    while sum(times) < 0.5:
        started = time.perf_counter()
        work()
        if xp is not np:
            xp.cuda.Device().synchronize()
        times.append(time.perf_counter() - started)
    return min(times)


def measure(name: str, device: Any, case: Case, setting: float | None) -> Measured:
    rng, k, xp = np.random.default_rng(2), trajectory(case), array_module(device)
    transform = make(name, device, k, case, setting)
    maps = xp.asarray(noise(rng, case.coils, *(max(32, n // 4) for n in case.shape)))
    # Eight coils show the error as well as more would. On a GPU this run also makes the maps.
    some = case.coils if case.coils <= 13 or device == "cuda" else 8
    error = exact_error(transform, k, maps[:some])
    samples = xp.tile(xp.asarray(noise(rng, 1, *k.shape[:-1])), (case.coils, 1, 1))
    weights = xp.asarray(np.square(k).sum(axis=-1))
    image = xp.zeros(case.shape, np.complex64)
    adjoint_s = best_time(lambda: transform.adjoint(samples, maps, weights, image), xp)
    samples = None
    forward_s = best_time(lambda: transform.forward(image, maps), xp)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    if xp is not np:
        free, total = xp.cuda.runtime.memGetInfo()
        peak = total - free
    return Measured(adjoint_s, forward_s, peak / 1e9, error)


def find_setting(name: str, device: Any, shape: Shape, accel: float) -> float:
    case = Case(shape, 1, accel)
    k, maps = trajectory(case), array_module(device).ones((1, 2, 2, 2), np.complex64)
    for setting in PEERS[device][name].settings:
        if exact_error(make(name, device, k, case, setting), k, maps) <= TOLERANCE:
            break
    return setting


def in_a_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


@cache
def best_setting(name: str, device: str, shape: Shape, accel: float = 1) -> float | None:
    return None if name == OURS else in_a_process(find_setting, name, device, shape, accel)


def main(
    suites: Annotated[list[str] | None, typer.Argument(help=", ".join(SUITES))] = None,
    device: str = "cpu",
    skip: Annotated[str, typer.Option(help="Peers to leave out, such as SigPy.")] = "",
) -> None:
    """Print a Markdown table of seconds, peak memory and error."""
    print(
        "| Case | Library | Setting | Adjoint s | Forward s | Peak GB | Error |\n"
        + "|---" * 7
        + "|"
    )
    for case in (case for suite in suites or ["paper"] for case in SUITES[suite]):
        for name in [OURS, *(peer for peer in PEERS[device] if peer not in skip.split(","))]:
            setting = best_setting(name, device, case.shape, case.accel)
            row = in_a_process(measure, name, device, case, setting)
            figures = "{:.3f} | {:.3f} | {:.1f} | {:.1e}".format(*row)
            print(f"| {case} | {name} | {setting or ''} | {figures} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
