"""The whole check of a GPU: agreement with the CPU at every stage, then timings beside the peers.

It needs no outside file, prints Markdown tables, and ends with status 1 if anything failed. A peer
that is not installed is left out, and so is a timing that would start after `--minutes`. To try the
script itself without a card: `--device cpu --matrix 32 --timed-matrix 32`.
"""

import os
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import typer
from nufft import OURS, Case, best_setting, in_a_process, measure, noise, trajectory
from peers import PEERS

import accel_study as study
import recon
from recon.device import array_module, nufft_error
from recon.formats import write_uw
from recon.plumbing.arrays import to_host
from recon.plumbing.console import run
from recon.plumbing.gpu import describe
from recon.simulation import TEST_SEEDS, Protocol, simulate_subject

BALANCED = np.array([(-1, -1, -1), (1, 1, -1), (1, -1, 1), (-1, 1, 1)]) / np.sqrt(8)
RECONSTRUCTIONS = {
    "Gridding, corrections and velocities": {},
    "The same at 4×": {"accel": 4},
    "Coil compression and ESPIRiT": {"virtual_coils": 4, "maps": "espirit"},
    "`sense`": {"method": "sense", "accel": 2, "iterations": 3},
    "`llr`": {"frames": 4},
    "View sharing": {"frames": 3, "view_sharing": 1},
}


class Check(NamedTuple):
    """`work` gives a difference from the CPU or the truth, which must be at most `limit`."""

    stage: str
    measure: str
    limit: float
    work: Callable[[], float]


def relative(found: Any, expected: Any) -> float:
    return float(np.linalg.norm(to_host(found) - expected) / np.linalg.norm(expected))


def nufft_difference(xp: Any, matrix: int) -> float:
    """With unequal sides, and 15 coils: one group of each size."""
    rng, case = np.random.default_rng(0), Case((matrix - 1, matrix + 10, matrix), 15)
    k, maps, image = trajectory(case), noise(rng, 15, 9, 9, 9), noise(rng, *case.shape)
    cpu, gpu = recon.Nufft(k, case.shape), recon.Nufft(xp.asarray(k), case.shape)
    samples = cpu.forward(image, maps)
    forward = relative(gpu.forward(image, maps), samples)
    return float(
        np.max([forward, relative(gpu.adjoint(samples, maps), cpu.adjoint(samples, maps))])
    )


def drifting(scan: recon.RawScan) -> recon.RawScan:
    """The scan with a drift of phase and only every second sample, so that all corrections act."""
    turn = np.exp(1j * np.linspace(0, 1, len(scan.spokes[0].k)))[:, None].astype(np.complex64)
    k = np.ascontiguousarray(scan.spokes[0].k[:, ::2])
    spokes = tuple(replace(one, k=k, density=None) for one in scan.spokes)
    return replace(scan, spokes=spokes, read=lambda *which: scan.read(*which)[..., ::2] * turn)


def checks(device: Any, matrix: int) -> Iterator[Check]:
    xp = array_module(device)
    yield Check("NUFFT", "against the exact DFT", 2e-3, partial(nufft_error, xp))
    yield Check("NUFFT", "relative", 1e-4, partial(nufft_difference, xp, matrix))

    protocol = Protocol(matrix, coils=9, pulsatile=True, gradient_delays=(0.5, -0.3, 0.2))
    scan = simulate_subject(TEST_SEEDS[0], protocol).scan.in_memory()
    balanced = replace(protocol, pulsatile=False, first_moments=tuple(map(tuple, BALANCED)))
    cases = {stage: (scan, options) for stage, options in RECONSTRUCTIONS.items()}
    cases["Drift, and coarse readouts"] = drifting(scan), {}
    cases["Balanced encodes"] = simulate_subject(TEST_SEEDS[0], balanced).scan, {}

    @cache
    def result(stage: str, where: str) -> recon.Result:
        scan, options = cases[stage]
        return recon.reconstruct(scan, recon.Settings(**options, device=where))

    def images(stage: str) -> float:
        return relative(*(result(stage, on).three_point_input for on in (device, "cpu")))

    def velocities(make: Callable[[str], recon.Result]) -> float:
        found, expected = make(device), make("cpu")
        angiogram = expected.time_average.volumes["angiogram"][0]
        difference = found.volumes["velocity"] - expected.volumes["velocity"]
        in_vessels = difference[..., angiogram > np.quantile(angiogram, 0.99)]
        return float(np.sqrt(np.mean(in_vessels**2))) / protocol.venc_cm_s

    for stage in cases:
        yield Check(stage, "images, relative", 1e-2, partial(images, stage))
        yield Check(
            stage, "vessels, RMS in venc", 1e-2, partial(velocities, partial(result, stage))
        )

    def inferred(where: str) -> recon.Result:
        return study.infer(result(next(iter(cases)), "cpu"), study.load_model("default", where))

    def masks() -> float:
        plain = result(next(iter(cases)), "cpu")
        found, expected = (study.segment_result(plain, device=on) for on in (device, "cpu"))
        return float((found != expected).sum() / (found.sum() + expected.sum()))

    yield Check("The 3-point network", "vessels, RMS in venc", 2e-2, partial(velocities, inferred))
    yield Check("The segmentation network", "1 − Dice", 2e-2, masks)


def agrees(check: Check) -> bool:
    """Print a check's row. An error fails it alone, since time on a card may be short."""
    try:
        difference = check.work()
        found, is_good = f"{difference:.1e}", difference <= check.limit
    except Exception as error:
        traceback.print_exc()
        found, is_good = describe(error), False
    row(
        check.stage, check.measure, found + ("" if is_good else " **FAILED**"), f"{check.limit:.0e}"
    )
    return is_good


def simulate(path: Path, case: Case) -> None:
    protocol = Protocol(case.shape[0], coils=case.coils, spokes=len(trajectory(case)))
    write_uw(path, simulate_subject(TEST_SEEDS[0], protocol).scan)


def second_run_s(work: Callable[[], object]) -> str:
    work()
    started = time.perf_counter()
    work()
    return f"{time.perf_counter() - started:.2f}"


def timings(device: Any, case: Case, scan: Path) -> Iterator[tuple[str, Callable[[], str]]]:
    """Each row's label, and the work that gives its text."""

    @cache
    def transforms(name: str) -> Any:
        return in_a_process(measure, name, device, case, best_setting(name, device, case.shape))

    def four_encodes(name: str) -> str:
        if name != OURS and not find_spec(name.lower()):
            return "not installed"
        own = transforms(name)
        ratio = "" if name == OURS else f", {own.adjoint_s / transforms(OURS).adjoint_s:.1f}× ours"
        rest = f"forward {4 * own.forward_s:.2f}; error {own.error:.1e}; {own.peak_gb:.0f} GB"
        return f"{4 * own.adjoint_s:.2f}{ratio} ({rest})"

    def command(where: str) -> None:
        start = sys.executable, "-c", "from recon.cli import main; main()"
        options = "-o", scan.with_name("result.h5"), "--device", where
        done = subprocess.run([*start, scan, *options], capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr[-250:])

    def infer() -> str:
        model = study.load_model("default", device)
        return second_run_s(partial(study.infer, result(), model))

    for name in (OURS, *PEERS[device]):
        yield f"4 encodes, k-space on the device to images: {name}", partial(four_encodes, name)
    reconstruct = partial(recon.reconstruct, scan, recon.Settings(device=device))
    result = cache(reconstruct)
    yield "`reconstruct`, from the file", partial(second_run_s, reconstruct)
    yield "`infer`", infer
    yield (
        "`segment_result`",
        lambda: second_run_s(partial(study.segment_result, result(), device=device)),
    )
    for where in dict.fromkeys((device, "cpu")):
        yield f"`recon-radial --device {where}`", partial(second_run_s, partial(command, where))


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main(
    device: str = "cuda", matrix: int = 64, timed_matrix: int = 320, minutes: float = 8
) -> None:
    """Check agreement at `matrix`, and time a scan of `timed_matrix` with 32 coils."""
    deadline, case = time.monotonic() + 60 * minutes, Case((timed_matrix,) * 3, 32)
    if (xp := array_module(device)) is not np:
        card = xp.cuda.runtime.getDeviceProperties(0)["name"].decode()
        print(f"{card}, CuPy {xp.__version__}, beside {os.cpu_count()} CPU cores.\n")
    with tempfile.TemporaryDirectory() as folder:
        scan = Path(folder, "scan.h5")
        with ProcessPoolExecutor(1, get_context("spawn")) as beside:
            simulated = beside.submit(simulate, scan, case)
            print(f"| Simulated {matrix}³ | Measure | Difference | Limit |\n|---|---|---|---|")
            outcomes = [agrees(check) for check in checks(device, matrix)]
            simulated.result()
        print(f"\n| {case} | Seconds |\n|---|---|")
        for label, work in timings(device, case, scan):
            try:
                row(label, work() if time.monotonic() < deadline else "left out for lack of time")
            except Exception as error:
                traceback.print_exc()
                row(label, f"{describe(error)} **FAILED**")
                outcomes.append(False)
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(main)
    run(app)
