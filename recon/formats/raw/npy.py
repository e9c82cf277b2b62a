"""SigPy-style arrays, as an `.npz` or a folder of `.npy` files."""

import io
import math
import shutil
import struct
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np

from recon.formats.limits import MAX_TRAJECTORY_POINTS
from recon.formats.raw.arrays import array_contents
from recon.formats.raw.contents import Contents
from recon.formats.raw.samples import StoredArray, unpacked_once
from recon.plumbing.errors import InputError

_ARGUMENTS = {
    "coord": "k",
    "dcf": "density",
    "noise": "noise",
    "ecg_s": "ecg_s",
    "time_s": "time_s",
}
_NAMES = ("ksp", *_ARGUMENTS)
_MAX_HEADER_BYTES = 4096

_Member = tuple[StoredArray, Callable[[], np.ndarray]]
"""An array's layout, and a function that gives a view of it."""


def folder_files(folder: Path) -> list[Path]:
    return [path for name in _NAMES if (path := folder / f"{name}.npy").is_file()]


def read_folder(folder: Path) -> Contents:
    members: dict[str, _Member] = {}
    for path in folder_files(folder):
        with path.open("rb") as file:
            stored = _layout(file, path, path.name, path.stat().st_size)
        members[path.stem] = stored, stored.view
    return _contents("folder of SigPy-style arrays", members)


def read_npz(path: Path) -> Contents:
    with zipfile.ZipFile(path) as archive:
        entries = {Path(entry.filename).stem: entry for entry in archive.infolist()}
        members = {
            name: _member(path, archive, entries[name]) for name in _NAMES if name in entries
        }
    return _contents("SigPy-style arrays", members)


def _contents(format_name: str, members: dict[str, _Member]) -> Contents:
    for name in ("ksp", "coord"):
        if name not in members:
            raise InputError(
                f"has no array named {name}; an .npz or a folder is read as SigPy-style arrays, "
                "ksp and coord, so name any other scan by its file"
            )
    samples, view_samples = members.pop("ksp")
    for name, (stored, _) in members.items():
        if math.prod(stored.shape) > 3 * MAX_TRAJECTORY_POINTS:
            raise InputError(f"{name} has shape {stored.shape}, which is beyond the size limit")
    arrays = {_ARGUMENTS[name]: view() for name, (_, view) in members.items()}
    arrays["k"] = np.atleast_1d(arrays["k"])[..., ::-1]
    return array_contents(format_name, samples.shape, samples.dtype, view_samples, **arrays)


def _layout(file: IO[bytes], path: Path, name: str, size: int) -> StoredArray:
    """Read the header of an `.npy` stream of `size` bytes."""
    header = io.BytesIO(file.read(_MAX_HEADER_BYTES))
    if np.lib.format.read_magic(header) == (1, 0):
        shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(header)
    else:
        shape, is_fortran, dtype = np.lib.format.read_array_header_2_0(header)
    if dtype.kind not in "fiuc":
        raise InputError(f"{name} must hold numbers, not {dtype}")
    stored = StoredArray(path, header.tell(), shape, dtype, "F" if is_fortran else "C")
    stored.check_end(name, size)
    return stored


def _member(path: Path, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> _Member:
    with archive.open(entry) as file:
        stored = _layout(file, path, entry.filename, entry.file_size)
    if entry.compress_type != zipfile.ZIP_STORED:

        def unpack(target: IO[bytes]) -> None:
            with zipfile.ZipFile(path) as reopened, reopened.open(entry) as source:
                shutil.copyfileobj(source, target, 2**22)

        scratch = unpacked_once(unpack, entry.file_size)
        return stored, lambda: replace(stored, file=scratch()).view()
    with path.open("rb") as file:
        # A member's data follow its local header: 30 bytes, the name and the extra field.
        file.seek(entry.header_offset + 26)
        start = entry.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))
    stored = replace(stored, offset=start + stored.offset)
    return stored, stored.view
