"""Opening a raw scan of any format."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from recon.formats.parameters.overrides import (
    ScanOverrides,
    find_sidecar,
    merged,
    parse_overrides,
    read_sidecar,
)
from recon.formats.raw.assemble import assemble
from recon.formats.raw.contents import Contents, Request
from recon.formats.raw.table import data_files, format_of
from recon.formats.raw.trajectory_file import read_trajectory, trajectory_files, with_trajectory
from recon.plumbing.errors import InputError, reading_file
from recon.plumbing.identity import file_identity
from recon.scan import RawScan


def read_scan(
    path: str | Path,
    overrides: ScanOverrides | None = None,
    flags: ScanOverrides | None = None,
    **parameters: Any,
) -> RawScan:
    """Open a scan, checking all but its samples, which are read when they are asked for.

    Args:
        path: a file of any format in `recon.formats.raw.table`, or a folder of `.npy`.
        overrides: parameters that go before the file's and the sidecar's, such as a manifest's.
        flags: parameters that go before those.
        parameters: keys of the sidecar, such as `venc_cm_s=80`, which go before all others.
    """
    path = locate(path)
    layers = parameter_layers(path, overrides, flags, parameters)
    with reading_file(path):
        files = _data_files(path, layers)
        opened_as = _versions(files)
        contents = read_contents(path, layers)
        digest = file_identity(*files)

    def load(encode: int, coils: range) -> Iterable[np.ndarray]:
        if _versions(files) != opened_as:
            raise InputError("changed while it was being read")
        return contents.load(encode, coils)

    scan = assemble(str(path), digest, replace(contents, load=load), layers)
    return replace(scan, files=tuple(scan_files(path, merged(layers.values()))))


def scan_files(path: str | Path, overrides: ScanOverrides | None = None) -> list[Path]:
    """Return every file that `read_scan` reads for this scan, its sidecar included."""
    path = locate(path)
    sidecar, layers = find_sidecar(path), parameter_layers(path, overrides, None, {})
    with reading_file(path):
        return _data_files(path, layers) + ([sidecar] if sidecar else [])


def scan_identity(path: str | Path, overrides: ScanOverrides | None = None) -> str:
    """Return a digest that changes with the scan's files or its sidecar, without opening it."""
    files = scan_files(path, overrides)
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
    path: Path,
    overrides: ScanOverrides | None,
    flags: ScanOverrides | None,
    parameters: Mapping[str, Any],
) -> dict[str, ScanOverrides]:
    """Return the sources of parameters besides the file, in rising priority."""
    sidecar = find_sidecar(path)
    layers = {"sidecar": read_sidecar(sidecar) if sidecar else None}
    layers |= {"manifest": overrides, "flags": flags}
    layers["arguments"] = parse_overrides(parameters, path) if parameters else None
    return {origin: layer for origin, layer in layers.items() if layer is not None}


def read_contents(path: Path, layers: Mapping[str, ScanOverrides]) -> Contents:
    """Describe the scan at a located path."""
    raw_format, keys = format_of(path), merged(layers.values())
    if (keys.select or keys.encode_counter) and not raw_format.has_counters:
        raise InputError("has no counters: select and encode_counter apply to MRD and twix files")
    request = Request(keys, read_trajectory(keys.trajectory) if keys.trajectory else None)
    return with_trajectory(raw_format.read(path, request), request.trajectory)


def _data_files(path: Path, layers: Mapping[str, ScanOverrides]) -> list[Path]:
    files = data_files(path) + trajectory_files(merged(layers.values()).trajectory)
    return list(dict.fromkeys(files))


def _versions(files: Iterable[Path]) -> list[tuple[int, int, int]]:
    return [(stat.st_ino, stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, files)]
