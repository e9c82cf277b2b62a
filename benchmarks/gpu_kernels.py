"""Estimate, without a card, how long an H100 takes to grid a scan of the paper's size.

The kernels are compiled for sm_90, and the instructions in each of their loops are counted. How
often a warp runs each loop comes from the sorted trajectory: as often as its busiest lane. A stage
takes as long as its instructions or its memory traffic, whichever is slower. Stalls and caches are
not modelled, so a card will be slower. `ptxas` and `nvdisasm` must be on the PATH.
"""

import math
import re
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from numba import cuda, float32, int32, typeof, uint32, uint64

from recon.nufft.cuda import kernels
from recon.nufft.cuda.layout import CENTRE_PARTS, Layout
from recon.nufft.grid import WIDTH, GridAxis

WARP = 32
INSTRUCTIONS_PER_S = 132 * 4 * 1.755e9
"""Of whole warps: an H100 SXM's multiprocessors, their schedulers and their clock."""

BYTES_PER_S = 3.0e12
SECTOR_BYTES = 32

_GRID, _TABLE, _POSITIONS = uint64[:, :, :, ::1], uint64[:, ::1], float32[:, ::1]
_WITH_MAPS = _GRID, _GRID, uint32[:, ::1], _TABLE, _POSITIONS, uint64[:, :, ::1]
SIGNATURES = {
    "gather_cells": (int32[::1], _POSITIONS, _TABLE, typeof((0, 0, 0)), uint64[:, :, :, :, ::1]),
    "combine_coils": _WITH_MAPS,
    "expand_coils": _WITH_MAPS,
    "interpolate_samples": (uint32[::1], _POSITIONS, _GRID, _TABLE),
}


class Compiled(NamedTuple):
    """Registers a thread, and the instructions of each nested loop alone, the innermost first."""

    registers: int
    loops: list[int]


def compile_for_h100(name: str) -> str:
    """Return a kernel's PTX."""
    # Numba asks the current card what to compile device functions for.
    h100 = SimpleNamespace(compute_capability=(9, 0))
    with patch("numba.cuda.dispatcher.get_current_device", return_value=h100):
        return cuda.compile_ptx(getattr(kernels, name).py_func, SIGNATURES[name], cc=(9, 0))[0]


def disassemble(name: str) -> Compiled:
    with tempfile.TemporaryDirectory() as folder:
        ptx, binary = Path(folder, "kernel.ptx"), Path(folder, "kernel.cubin")
        # Any `ptxas` of CUDA 13 will do, though Numba's compiler may be newer.
        ptx.write_text(re.sub(r"\.version \S+", ".version 9.0", compile_for_h100(name)))
        command = ["ptxas", "-v", "-arch=sm_90", ptx, "-o", binary]
        report = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
        listing = subprocess.check_output(["nvdisasm", "-c", binary], text=True)
    assert " 0 bytes spill stores" in report
    count, labels, spans = 0, {}, []
    for line in listing.splitlines():
        if line.startswith(".L_x_"):
            labels[line.rstrip(":")] = count
        elif line.lstrip().startswith("/*"):
            count += 1
            if (jump := re.search(r"BRA .*(\.L_x_\d+)", line)) and jump[1] in labels:
                spans.append(count - labels[jump[1]])
    nested = [span for span in spans if span > 1]
    nested[-1] = count - sum(line.endswith("NOP;") for line in listing.splitlines())
    registers = int(re.findall(r"Used (\d+) registers", report)[0])
    return Compiled(registers, np.diff([0, *nested]).tolist())


def gather_trips(starts: np.ndarray, shape: tuple[int, ...], parts: int) -> np.ndarray:
    """How often all warps run each loop of `gather_cells`: samples, rows, planes and threads."""
    counts = np.diff(starts[: math.prod(shape) + 1]).reshape(shape)
    warps = math.ceil(shape[1] * shape[2] / WARP)
    samples = []
    for plane in counts:
        reach = sum(np.roll(plane, step, axis=1) for step in range(WIDTH))
        lanes = np.resize(-(-reach // parts), (warps, WARP))
        samples.append(WIDTH * int(lanes.max(axis=1).sum()))
    firsts = range(0, shape[0], kernels.RUN)
    planes = [z for at in firsts for z in range(at - WIDTH + 1, min(at + kernels.RUN, shape[0]))]
    rows = WIDTH * (1 + min(1, (WARP + WIDTH) / shape[2]))  # the warps at x = 0 look twice
    steps = warps * len(planes)
    return parts * np.array(
        [np.take(samples, planes).sum(), rows * steps, steps, warps * len(firsts)]
    )


def main() -> None:
    from nufft import SUITES, trajectory

    case = SUITES["paper"][0]
    layout, k = Layout(tuple(map(GridAxis, case.shape))), trajectory(case).reshape(-1, 3)
    cells, voxels, coils = math.prod(layout.periods), math.prod(case.shape), kernels.MAX_COILS
    starts, groups = layout.sort(k).starts, 4 * case.coils / coils
    compiled = {name: disassemble(name) for name in SIGNATURES}
    print("| Kernel | Registers | Instructions in each loop, the innermost first |\n|---|---|---|")
    for name, (registers, loops) in compiled.items():
        print(f"| `{name}` | {registers} | {', '.join(map(str, loops))} |")

    trips = gather_trips(starts, layout.periods, 1)
    trips += gather_trips(starts[cells:], layout.centre_shape, CENTRE_PARTS)
    centre = 2 * CENTRE_PARTS * math.prod(layout.centre_shape)
    stages = {
        "Sorting and weighting the samples": (0, coils * len(k) * (SECTOR_BYTES + 4 * 8)),
        "Gathering": (
            trips @ compiled["gather_cells"].loops,
            8 * coils * (cells + centre + len(k)) + layout.plan_bytes(len(k)),
        ),
        "cuFFT, as three passes": (0, coils * 3 * 2 * 8 * cells),
        "Combining the coils": (
            voxels / WARP * np.dot((coils, 1), compiled["combine_coils"].loops),
            8 * voxels * (coils + 2),
        ),
    }
    print("\n| Stage | 10⁹ warp instructions | GB | Estimate, s |\n|---|---|---|---|")
    total = 0.0
    for stage, (instructions, traffic) in stages.items():
        seconds = groups * max(instructions / INSTRUCTIONS_PER_S, traffic / BYTES_PER_S)
        counted = f"{groups * instructions / 1e9:.0f}" if instructions else ""
        print(f"| {stage} | {counted} | {groups * traffic / 1e9:.0f} | {seconds:.2f} |")
        total += seconds
    print(f"| All | | | {total:.2f} |")


if __name__ == "__main__":
    main()
