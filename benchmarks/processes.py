"""Runs a command of the project in a process of its own, and times it."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

AVX2_ALONE = {
    "NUMBA_CPU_NAME": "x86-64-v3",
    "NUMBA_CPU_FEATURES": "",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "DUCC0_MAX_PSABI_LEVEL": "3",
}
"""Keeps these libraries from AVX-512. The C library's copying and xxHash still may use it."""

_RECON_RADIAL = """
import json, sys, time
from recon import Nufft, cli

adjoint, gridding = Nufft.adjoint, []

def timed(*arguments):
    started = time.perf_counter()
    image = adjoint(*arguments)
    gridding.append(time.perf_counter() - started)
    return image

Nufft.adjoint = timed
for sys.argv[1:] in json.loads(sys.argv[1]):
    gridding.clear()
    started = time.perf_counter()
    try:
        cli.main()
    except SystemExit as end:
        if end.code:
            raise
print(json.dumps([time.perf_counter() - started, sum(gridding)]))
"""


class Run(NamedTuple):
    """Seconds of a whole process and of its processors, its peak memory, and what it printed."""

    seconds: float
    processor_s: float
    peak_gb: float
    output: str


def run(*command: object, **environment: str) -> Run:
    """Run Python as it is installed, with no memory of having hashed any scan."""
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile("w+") as output:
        variables = os.environ | {"XDG_CACHE_HOME": cache} | environment
        variables.pop("PYTHONDONTWRITEBYTECODE", None)
        arguments, started = [sys.executable, *map(str, command)], time.perf_counter()
        process = subprocess.Popen(arguments, stdout=output, stderr=output, env=variables)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        output.seek(0)
        if process.returncode:
            sys.exit(output.read())
        return Run(
            seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e9 * 1024, output.read()
        )


def recon_radial(*calls: list[object], **environment: str) -> tuple[Run, float, float]:
    """Call `recon-radial` with each list of arguments in turn, in one process.

    Also returns the seconds of the last call, and those that it spent in the gridding's NUFFT.
    """
    whole = run("-c", _RECON_RADIAL, json.dumps(calls, default=str), **environment)
    last_s, nufft_s = json.loads(whole.output.splitlines()[-1])
    return whole, last_s, nufft_s


def into_page_cache(path: Path) -> Path:
    with path.open("rb", buffering=0) as file:
        buffer = bytearray(2**22)
        while file.readinto(buffer):
            pass
    return path
