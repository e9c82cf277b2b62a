"""Opening a raw scan of any format."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from recon.formats.parameters.overrides import ScanOverrides, find_sidecar, read_sidecar
from recon.formats.raw.assemble import assemble
from recon.formats.raw.contents import Contents
from recon.formats.raw.table import data_files, format_of
from recon.plumbing.errors import InputError, reading_file
from recon.plumbing.identity import file_identity
from recon.scan import RawScan


def read_scan(
    path: str | Path, overrides: ScanOverrides | None = None, flags: ScanOverrides | None = None
) -> RawScan:
    """Open a scan, checking all but its samples, which are read when they are asked for.

    Args:
        path: a UW `MRI_Raw.h5`, an MRD file, an `.npz`, a folder of `.npy`, or a BART `.cfl`.
        overrides: parameters that go before the file's and the sidecar's, such as a manifest's.
        flags: parameters that go before all others.
    """
    path = locate(path)
    layers = parameter_layers(path, overrides, flags)
    with reading_file(path):
        files = data_files(path)
        opened_as = _versions(files)
        contents = read_contents(path)
        digest = file_identity(*files)

    def load(encode: int, coils: range) -> Iterable[np.ndarray]:
        if _versions(files) != opened_as:
            raise InputError("changed while it was being read")
        return contents.load(encode, coils)

    scan = assemble(str(path), digest, replace(contents, load=load), layers)
    return replace(scan, files=tuple(scan_files(path)))


def scan_files(path: str | Path) -> list[Path]:
    """Return every file that `read_scan` reads for this scan, its sidecar included."""
    path = locate(path)
    sidecar = find_sidecar(path)
    with reading_file(path):
        return data_files(path) + ([sidecar] if sidecar else [])


def scan_identity(path: str | Path) -> str:
    """Return a digest that changes with the scan's files or its sidecar, without opening it."""
    files = scan_files(path)
    with reading_file(path):
        return file_identity(*files)


def locate(path: str | Path) -> Path:
    """Return the file or folder that stands for the scan, given any of its names."""
    path = Path(path)
    if path.suffix == ".hdr":
        path = path.with_suffix(".cfl")
    elif not path.exists() and Path(f"{path}.cfl").exists():
        path = Path(f"{path}.cfl")
    if not path.exists():
        raise InputError(f"{path}: no such file")
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path}: is not a regular file")
    return path.parent if path.suffix.lower() == ".npy" else path


def parameter_layers(
    path: Path, overrides: ScanOverrides | None, flags: ScanOverrides | None
) -> dict[str, ScanOverrides]:
    """Return the sources of parameters besides the file, in rising priority."""
    sidecar = find_sidecar(path)
    layers = {"sidecar": read_sidecar(sidecar) if sidecar else None}
    layers |= {"manifest": overrides, "flags": flags}
    return {origin: layer for origin, layer in layers.items() if layer is not None}


def read_contents(path: Path) -> Contents:
    """Describe the scan at a located path."""
    return format_of(path).read(path)


def _versions(files: Iterable[Path]) -> list[tuple[int, int, int]]:
    return [(stat.st_ino, stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, files)]
