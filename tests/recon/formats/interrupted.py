"""Writes that meet a full disk or a kill, each in a process of its own.

python -m tests.recon.formats.interrupted FOLDER

leaves FOLDER/WRITER/EVENT, where one result was written whole and then partly replaced. Beside
it are `.before`, a copy from in between, `.txt`, the error, and `.status`, the exit status.
"""

import multiprocessing
import resource
import shutil
import signal
import sys
from pathlib import Path

import numpy as np

from recon import Geometry, InputError, Result
from recon.formats import export, scan_from_arrays, write_result, write_uw
from recon.plumbing.hdf5 import atomic_hdf5
from tests.recon.formats.examples import example

ROOM_BYTES = 30_000


def result(value):
    volumes = np.full((2, 3, 16, 16, 16), value, "f4")
    return Result(Geometry.from_fov((16, 16, 16), 200), volumes[:, 0], volumes, venc_cm_s=80)


def scan(value):
    return scan_from_arrays(value * example().samples, example().k, venc_cm_s=50 + value)


def chunks(path, value, side):
    """As in a training set, where HDF5 writes only when it closes a dataset."""
    volume = np.random.default_rng(value).random((80, 80, 80), "f4")
    with atomic_hdf5(path) as file:
        for name, compression in {"plain": None, "packed": "lzf"}.items():
            file.create_dataset(name, data=volume, chunks=(side,) * 3, compression=compression)
        assert np.array_equal(file["plain"][40], volume[40])


WRITERS = {
    "result": lambda folder, value: write_result(folder / "r.h5", result(value)),
    "uw": lambda folder, value: write_uw(folder / "s.h5", scan(value)),
    "chunks": lambda folder, value: chunks(folder / "c.h5", value, 8),
    "large-chunks": lambda folder, value: chunks(folder / "c.h5", value, 80),
    "nifti": lambda folder, value: export(result(value), "nifti", folder / "r", True),
    "vtk": lambda folder, value: export(result(value), "vtk", folder / "r", True),
    "qvt": lambda folder, value: export(result(value), "qvt", folder / "r", True),
}
EVENTS = {"full": signal.SIG_IGN, "kill": signal.SIG_DFL}
"""Past a limit on file size, a write fails as on a full disk, or its signal ends the process."""


def replace_without_room(write, folder, event):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (ROOM_BYTES, ROOM_BYTES))
    signal.signal(signal.SIGXFSZ, EVENTS[event])
    sys.stderr = folder.with_suffix(".txt").open("w")
    try:
        write(folder, 2)
    except InputError as error:
        print(error, file=sys.stderr)


if __name__ == "__main__":
    for name, write in WRITERS.items():
        for event in EVENTS:
            write(folder := Path(sys.argv[1], name, event), 1)
            shutil.copytree(folder, folder.with_suffix(".before"))
            context = multiprocessing.get_context("fork")
            child = context.Process(target=replace_without_room, args=(write, folder, event))
            child.start()
            child.join()
            folder.with_suffix(".status").write_text(str(child.exitcode))
