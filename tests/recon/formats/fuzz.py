"""Seeded damage to small scans, read under a cap on memory and time.

python -m tests.recon.formats.fuzz SEEDS [FIRST [FORMAT...]]

prints one line for each damaged file that was neither refused in one line nor read rightly.
"""

import contextlib
import io
import multiprocessing
import resource
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import psutil

from recon.formats import describe_scan, read_scan, scan_files
from recon.plumbing.errors import InputError
from tests.recon.formats.examples import (
    WRITERS,
    all_samples,
    example,
    radial,
    write_as,
    write_sidecar,
)
from tests.recon.formats.sequences import interleaved, spiral, write_sequence

SPARE_MEMORY = 2**30
CPU_SECONDS = 5
SIDECAR = {"fov_mm": 200, "matrix": 16, "encoding": "referenced", "maxwell_rad_m2": [[1] * 4] * 4}
WORDS = [b"1e7", b"-", b".nan", b"[", b"{", b": ", b"\n", b"\t", b"&a ", b"*a", b"!!set ", b"? "]


def mutate(data, seed):
    """Return damaged bytes: changed, overwritten, cut, or with something put in or taken out."""
    rng = np.random.default_rng(seed)
    # Headers come first in every format, so half of the damage goes there.
    start = int(rng.integers(len(data) if rng.random() < 0.5 else min(len(data), 3000)))
    head, tail = data[:start], data[start:]
    return [
        head + bytes([tail[0] ^ 1 << rng.integers(8)]) + tail[1:],
        head + rng.bytes(1) + tail[1:],
        head + b"\xff" * 4 + tail[4:],
        head + bytes(4) + tail[4:],
        head,
        head + tail[rng.integers(1, 9) :],
        head + WORDS[rng.integers(len(WORDS))] + tail,
    ][rng.integers(7)]


def fault(path, original):
    """Return what is wrong with how `path` is treated, if anything.

    No format has a checksum throughout, so a few changed values can pass. Nothing more may.
    """
    try:
        describe_scan(path)
        scan = read_scan(path)
        if sum(len(spokes.k) for spokes in scan.spokes) == len(original["k"]) * 4 - 1:
            return None  # an MRD record whose header now says that it is no imaging record
        samples = all_samples(scan)
    except InputError as error:
        message = str(error)
        return None if "\n" not in message and path.stem in message else f"unclear: {message!r}"
    if samples.shape != original["samples"].shape:
        return f"read as {samples.shape}"
    wrong = (samples != original["samples"]).sum()
    wrong += max((spokes.k != original["k"]).sum() for spokes in scan.spokes)
    return f"{wrong} wrong values" if wrong > 2 else None


def damage_in_turn(name, files, seeds, judge):
    """Damage one of `files` for each seed, and print what `judge()` finds wrong, if anything.

    A child process does it, and another goes on if that one crashes or hangs.
    """
    originals, context = (
        {file: file.read_bytes() for file in files},
        multiprocessing.get_context("fork"),
    )
    left, progress = seeds, context.Value("i")

    def attempt(seeds):
        warnings.simplefilter("error", RuntimeWarning)
        limit = psutil.Process().memory_info().vms + SPARE_MEMORY
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        for progress.value in seeds:
            used = int(sum(psutil.Process().cpu_times()[:2]))
            resource.setrlimit(resource.RLIMIT_CPU, (used + CPU_SECONDS, resource.RLIM_INFINITY))
            target = files[progress.value % len(files)]
            target.write_bytes(mutate(originals[target], progress.value))
            try:
                with contextlib.redirect_stderr(io.StringIO()):  # notes on what was left out
                    problem = judge()
            except Exception as error:
                problem = f"traceback: {error!r}"
            if problem:
                print(f"{name}, {target.name}, seed {progress.value}: {problem}", flush=True)
            target.write_bytes(originals[target])

    while left:
        child = context.Process(target=attempt, args=(left,))
        child.start()
        child.join()
        if child.exitcode:
            print(f"{name}, seed {progress.value}: crash or hang, status {child.exitcode}")
            for file, data in originals.items():
                file.write_bytes(data)
        left = range(progress.value + 1, seeds.stop)


def main(fuzz_one, names):
    """Take SEEDS, FIRST and formats from the command line."""
    count, first, *_ = [*map(int, sys.argv[1:3]), 0]
    for name in sys.argv[3:] or names:
        with tempfile.TemporaryDirectory() as folder:
            fuzz_one(name, Path(folder), range(first, first + count))


def write_with_sequence(folder, truth):
    """Write the samples as bare readouts, and a sequence that tells all else."""
    write_sequence(folder / "flow.seq", interleaved(spiral(12)))
    np.savez(
        path := folder / "readouts.npz", ksp=np.moveaxis(truth.samples, 0, 2).reshape(2, 48, -1)
    )
    truth.k = read_scan(write_sidecar(path, trajectory="flow.seq")).spokes[0].k
    return path


def fuzz(name, folder, seeds):
    if name == "flow.seq":
        path = write_with_sequence(folder, truth := example(coils=2, k=radial(12, np.arange(32))))
    else:
        path = write_as(name, folder, truth := example(coils=2, k=radial(12)), **SIDECAR)
    targets = [file for file in scan_files(path) if file.suffix != ".yaml" or name == "stored.npz"]
    targets = [file for file in targets if file.name != "readouts.npz"]
    original = {"samples": truth.samples, "k": truth.k}
    for target in targets:
        damage_in_turn(name, [target], seeds, lambda: fault(path, original))


if __name__ == "__main__":
    main(fuzz, [*WRITERS, "flow.seq"])
