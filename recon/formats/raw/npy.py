"""SigPy-style arrays, as an `.npz` or a folder of `.npy` files."""

import io
import shutil
import struct
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np

from recon.formats.raw.arrays import ARRAY_NAMES, LazyArray, named_contents
from recon.formats.raw.contents import Contents, Request
from recon.formats.raw.samples import StoredArray, unpacked_once
from recon.plumbing.errors import InputError

_MAX_HEADER_BYTES = 4096


def folder_files(folder: Path) -> list[Path]:
    return [path for name in ARRAY_NAMES if (path := folder / f"{name}.npy").is_file()]


def stored_npy(path: Path) -> StoredArray:
    with path.open("rb") as file:
        return _layout(file, path, path.name, path.stat().st_size)


def read_folder(folder: Path, request: Request) -> Contents:
    stored = {path.stem: stored_npy(path) for path in folder_files(folder)}
    members = {name: LazyArray(one.shape, one.dtype, one.view) for name, one in stored.items()}
    return _contents("folder of SigPy-style arrays", members, request)


def read_npz(path: Path, request: Request) -> Contents:
    with zipfile.ZipFile(path) as archive:
        entries = {Path(entry.filename).stem: entry for entry in archive.infolist()}
        members = {
            name: _member(path, archive, entries[name]) for name in ARRAY_NAMES if name in entries
        }
    return _contents("SigPy-style arrays", members, request)


def _contents(format_name: str, members: dict[str, LazyArray], request: Request) -> Contents:
    if "ksp" not in members:
        raise InputError(
            "has no array named ksp; an .npz or a folder is read as SigPy-style arrays, "
            "ksp and coord, so name any other scan by its file"
        )
    return named_contents(format_name, members, request)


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


def _member(path: Path, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> LazyArray:
    with archive.open(entry) as file:
        stored = _layout(file, path, entry.filename, entry.file_size)
    if entry.compress_type != zipfile.ZIP_STORED:

        def unpack(target: IO[bytes]) -> None:
            with zipfile.ZipFile(path) as reopened, reopened.open(entry) as source:
                shutil.copyfileobj(source, target, 2**22)

        scratch = unpacked_once(unpack, entry.file_size)
        return LazyArray(stored.shape, stored.dtype, lambda: replace(stored, file=scratch()).view())
    with path.open("rb") as file:
        # A member's data follow its local header: 30 bytes, the name and the extra field.
        file.seek(entry.header_offset + 26)
        start = entry.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))
    stored = replace(stored, offset=start + stored.offset)
    return LazyArray(stored.shape, stored.dtype, stored.view)
