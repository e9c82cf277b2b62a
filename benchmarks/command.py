"""Time the NUFFT and `recon-radial` against ducc0, with AVX2 alone and with AVX-512.

The scan is simulated into FOLDER once (5.4 GB at the paper's size). The other sizes are cut from
it one at a time, and need 11 GB more. Every scan is read from the page cache.
"""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, TypeVar
from unittest.mock import patch

import numpy as np
import typer
from nufft import OURS, Case, best_setting, best_time, in_a_process, measure
from peers import Ducc
from processes import AVX2_ALONE, into_page_cache, recon_radial

import recon
from recon.formats import write_uw
from recon.scan import Spokes
from recon.simulation import Protocol, simulate_subject

Outcome = TypeVar("Outcome")
Row = tuple[str, list[str]]

PAPER = Protocol(matrix=320, coils=32, spokes=11_000)
SIZES = "128:8,128:48,192:16,288:24,384:8,384:48"
HAS_AVX512 = "avx512f" in Path("/proc/cpuinfo").read_text()
PROCESSORS = {"AVX2 alone": AVX2_ALONE, "AVX-512": {}} if HAS_AVX512 else {"This processor": {}}


def simulate(path: Path, protocol: Protocol) -> None:
    write_uw(path, simulate_subject(3000, protocol).scan)


def cut(source: Path, path: Path, matrix: int, coils: int) -> None:
    """Write the same head at another size, since simulating it would take minutes.

    A smaller matrix takes the centre of fewer spokes, and a larger one a wider FOV. Coils repeat.
    """
    scan = recon.read_scan(source)
    geometry, (count, length, _) = scan.parameters.geometry, scan.spokes[0].k.shape
    share, zoom = min(matrix / geometry.shape[0], 1), max(matrix / geometry.shape[0], 1)
    margin = round(length * (1 - share) / 2)
    part = slice(round(count * share**2)), slice(margin, length - margin)
    k, old = scan.spokes[0].k[part] * np.float32(zoom), np.arange(coils) % scan.coil_count

    def read(encode: int, some: slice) -> np.ndarray:
        return np.stack([scan.read_each(encode, slice(c, c + 1))[0][part] for c in old[some]])

    grid = recon.Geometry.from_fov((matrix,) * 3, geometry.fov_mm[0] * zoom)
    clocks = [(own.ecg_s[part[0]], own.time_s[part[0]]) for own in scan.spokes]
    changes = {
        "spokes": tuple(Spokes(k, None, *clock) for clock in clocks),
        "noise": np.stack(
            [np.roll(scan.noise[c], n // scan.coil_count) for n, c in enumerate(old)]
        ),
        "parameters": replace(scan.parameters, geometry=grid),
    }
    write_uw(path, replace(scan, coil_count=coils, read=read, **changes))


def ducc_transforms_s(path: Path, setting: float) -> float:
    """Its best time for one coil's adjoint, times their number: no reading, plan or combination."""
    scan = recon.read_scan(path)
    ducc = Ducc(scan.spokes[0].k, scan.parameters.geometry.shape, setting, 1)
    samples = scan.read(0, slice(1)).reshape(1, -1)
    one = min(best_time(lambda: ducc.to_images(samples), np) for _ in range(3))
    return one * scan.coil_count * len(scan.spokes)


def sweep_s(path: Path) -> float:
    started = time.perf_counter()
    for result in recon.reconstruct_accelerations(path, range(1, 7), recon.Settings(device="cpu")):
        del result
    return time.perf_counter() - started


def on_each(work: Callable[[], Outcome]) -> list[Outcome]:
    outcomes = []
    for environment in PROCESSORS.values():
        with patch.dict(os.environ, environment):
            outcomes.append(work())
    return outcomes


def against(ours: float, theirs: float) -> str:
    return f"{ours:.2f} s, **{theirs / ours:.1f}×** (ducc0 {theirs:.1f} s)"


def setting_for(matrix: int) -> float | None:
    return best_setting("ducc0", "cpu", (matrix,) * 3)


def nufft_rows(protocol: Protocol) -> Iterator[Row]:
    case, setting = Case(protocol.geometry.shape, protocol.coils), setting_for(protocol.matrix)
    ours = on_each(lambda: in_a_process(measure, OURS, "cpu", case, None))
    # ducc0 takes one coil after another, so a quarter of them tells the time of all.
    fewer = case._replace(coils=case.coils // 4)
    theirs = on_each(lambda: in_a_process(measure, "ducc0", "cpu", fewer, setting))
    pairs = list(zip(ours, theirs, strict=True))
    yield "NUFFT, adjoint", [against(a.adjoint_s, 4 * b.adjoint_s) for a, b in pairs]
    yield "NUFFT, forward", [against(a.forward_s, 4 * b.forward_s) for a, b in pairs]
    yield "Its error", [f"{a.error:.1e} (ducc0 {b.error:.1e})" for a, b in pairs]


def command_rows(scan: Path, matrix: int, output: list[object]) -> Iterator[Row]:
    theirs = on_each(lambda: in_a_process(ducc_transforms_s, scan, setting_for(matrix)))
    runs = on_each(lambda: min(recon_radial([into_page_cache(scan), *output]) for _ in range(2)))
    yield "`recon-radial`", [against(r[0].seconds, t) for r, t in zip(runs, theirs, strict=True)]
    yield "Its share outside the NUFFT", [f"{1 - s / whole.seconds:.0%}" for whole, _, s in runs]
    yield "Its peak memory", [f"{whole.peak_gb:.1f} GB" for whole, _, _ in runs]


def size_row(source: Path, matrix: int, coils: int, output: list[object]) -> Row:
    scan, start_up = source.with_name("cut.h5"), ["--matrix", 32, *output]
    in_a_process(cut, source, scan, matrix, coils)
    os.sync()

    def ours() -> float:
        times: list[float] = []
        while sum(times) < 6 and len(times) < 2:
            times.append(recon_radial(start_up, [into_page_cache(scan), *output])[1])
        return min(times)

    cells = on_each(
        lambda: against(ours(), in_a_process(ducc_transforms_s, scan, setting_for(matrix)))
    )
    scan.unlink()
    return f"{matrix}³ with {coils} coils, start-up aside", cells


def first_run_s(output: list[object]) -> float:
    with tempfile.TemporaryDirectory() as empty:
        return recon_radial(["--accel", 4, *output], NUMBA_CACHE_DIR=empty)[0].seconds


def rows(scan: Path, protocol: Protocol, sizes: str, output: list[object]) -> Iterator[Row]:
    on_each(lambda: recon_radial(["--matrix", 32, *output]))  # compiles the kernels
    yield from nufft_rows(protocol)
    yield from command_rows(scan, protocol.matrix, output)
    yield (
        "1× to 6×, in memory",
        on_each(lambda: f"{in_a_process(sweep_s, into_page_cache(scan)):.0f} s"),
    )
    yield "The first `recon-radial --accel 4`", on_each(lambda: f"{first_run_s(output):.1f} s")
    for size in filter(None, sizes.split(",")):
        matrix, coils = map(int, size.split(":"))
        yield size_row(scan, matrix, coils, output)


def main(
    folder: Path,
    sizes: Annotated[str, typer.Option(help="Other sizes, as MATRIX:COILS.")] = SIZES,
    matrix: Annotated[int, typer.Option(help="Less than the paper's, for a trial.")] = PAPER.matrix,
) -> None:
    """Print a Markdown table."""
    is_paper = matrix == PAPER.matrix
    protocol = PAPER if is_paper else Protocol(matrix)
    if not (scan := folder / f"{'paper' if is_paper else matrix}.h5").exists():
        in_a_process(simulate, scan, protocol)
    print(f"| Work | {' | '.join(PROCESSORS)} |\n" + "|---" * (1 + len(PROCESSORS)) + "|")
    with tempfile.TemporaryDirectory(dir=folder) as results:
        output: list[object] = ["-o", Path(results, "result.h5"), "--overwrite", "--device", "cpu"]
        for label, cells in rows(scan, protocol, sizes, output):
            print(f"| {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
