"""The table of raw formats."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import h5py

from recon.formats.raw import bart, matlab, mrd, npy
from recon.formats.raw.contents import Contents, Request
from recon.formats.raw.twix import read_twix
from recon.formats.raw.uw import read_uw
from recon.plumbing.errors import InputError


@dataclass(frozen=True)
class RawFormat:
    """One kind of raw file.

    Attributes:
        name: as users know it.
        recognises: tells by what a file holds where it can, since `.h5` alone says nothing.
        read: describes the scan, leaving its samples for later.
        files: all that the scan's data lie in, for a format of several files.
        has_counters: its records have them, so that `select` and `encode_counter` apply.
    """

    name: str
    recognises: Callable[[Path], bool]
    read: Callable[[Path, Request], Contents]
    files: Callable[[Path], list[Path]] | None = None
    has_counters: bool = False


def format_of(path: Path) -> RawFormat:
    """Return the first format that recognises `path`."""
    for raw_format in FORMATS:
        if raw_format.recognises(path):
            return raw_format
    raise InputError(f"is not a raw scan: expected {', '.join(one.name for one in FORMATS)}")


def data_files(path: Path) -> list[Path]:
    """Return the files that a scan's data lie in. A damaged scan still has them."""
    return next((one.files(path) for one in FORMATS if one.files and one.recognises(path)), [path])


def _is_zip(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(2) == b"PK"


def _hdf5_with(test: Callable[[h5py.File], bool]) -> Callable[[Path], bool]:
    def recognises(path: Path) -> bool:
        if not h5py.is_hdf5(path):
            return False
        with h5py.File(path, "r") as file:
            return test(file)

    return recognises


def _read_uw(path: Path, request: Request) -> Contents:
    with h5py.File(path, "r") as file:
        return read_uw(path, file, request)


def _read_mrd(path: Path, request: Request) -> Contents:
    with h5py.File(path, "r") as file:
        return mrd.read_mrd(path, mrd.find_group(file), request)


FORMATS = (
    RawFormat("a folder of .npy", Path.is_dir, npy.read_folder, npy.folder_files),
    RawFormat("BART .cfl", lambda path: path.suffix == ".cfl", bart.read_bart, bart.bart_files),
    RawFormat(".npz", _is_zip, npy.read_npz),
    RawFormat("MATLAB .mat", matlab.is_matlab, matlab.read_matlab),
    RawFormat("UW MRI_Raw.h5", _hdf5_with(lambda file: "Kdata" in file), _read_uw),
    RawFormat(
        "MRD", _hdf5_with(lambda file: mrd.find_group(file) is not None), _read_mrd, None, True
    ),
    RawFormat("Siemens .dat", lambda path: path.suffix.lower() == ".dat", read_twix, None, True),
)
