"""The result file: HDF5, written frame by frame."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from recon.geometry import Geometry
from recon.plumbing.errors import InputError
from recon.plumbing.hdf5 import atomic_hdf5
from recon.result import VOLUMES, Result
from recon.version import __version__

FORMAT_VERSION = 1


def write_result(
    path: str | Path,
    frames: Result | Iterable[Result],
    frame_count: int = 1,
    finish: Callable[[Result], None] = lambda result: None,
) -> None:
    """Write a result atomically, or `frame_count` frames as they arrive, holding one at a time.

    `finish` may amend the written volumes before the file takes its name.
    """
    if isinstance(frames, Result):
        frame_count, frames = frames.frame_count, [frames]
    with atomic_hdf5(Path(path)) as file:
        start = 0
        for part in frames:
            for name, volume in part.volumes.items():
                dataset = file.require_dataset(name, (frame_count, *volume.shape[1:]), volume.dtype)
                dataset[start : start + part.frame_count] = volume
            start += part.frame_count
            file.attrs.update(_attributes(part))
            del part, volume  # or they would stay in memory while the next frame is made
        if start != frame_count:
            raise ValueError(f"expected {frame_count} frames, but got {start}")
        finish(_describe(path, file))


def _attributes(result: Result) -> dict[str, Any]:
    attributes = {
        **result.attributes,
        "format_version": FORMAT_VERSION,
        "radial_flow_version": __version__,
        "venc_cm_s": result.venc_cm_s,
        "voxel_size_mm": result.geometry.voxel_size_mm,
        "affine": result.geometry.affine,
    }
    return {name: value for name, value in attributes.items() if value is not None}


@contextmanager
def open_result(path: str | Path) -> Iterator[Result]:
    """Open a result file. Its volumes are HDF5 datasets, read only where they are indexed."""
    if not Path(path).is_file():
        raise InputError(f"{path}: no such file")
    try:
        file = h5py.File(path, "r")
    except OSError as error:
        cause = f"is not a readable HDF5 file, as recon-radial's results are: {error}"
        raise InputError(f"{path}: {cause}") from error
    with file:
        yield _describe(path, file)


def _describe(path: str | Path, file: h5py.File) -> Result:
    attributes = {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in file.attrs.items()
    }
    if not {"format_version", "affine"} <= attributes.keys() or "magnitude" not in file:
        raise InputError(f"{path}: is not a result file; make one with recon-radial")
    if (version := attributes.pop("format_version")) != FORMAT_VERSION:
        raise InputError(f"{path}: has format version {version}; upgrade radial-flow to read it")
    volumes = {name: file[name] for name in VOLUMES if name in file}
    frames, shape = volumes["magnitude"].shape[:1], volumes["magnitude"].shape[1:]
    for name, volume in volumes.items():
        components = (3,) if name in ("velocity", "three_point_input") else ()
        if len(shape) != 3 or volume.shape != frames + components + shape:
            raise InputError(f"{path}: {name} has the wrong shape, {volume.shape}")
    attributes.pop("voxel_size_mm", None)
    geometry = Geometry(shape, attributes.pop("affine"))
    venc_cm_s = attributes.pop("venc_cm_s", None)
    return Result(geometry, **volumes, venc_cm_s=venc_cm_s, attributes=attributes)


def read_result(path: str | Path) -> Result:
    """Read a whole result file into memory."""
    with open_result(path) as result:
        return replace(result, **{name: volume[()] for name, volume in result.volumes.items()})


def has_attributes(path: Path, expected: Mapping[str, Any]) -> bool:
    """Tell whether `path` is a result that this version made with the `expected` attributes."""
    try:
        with open_result(path) as result:
            found: Any = result.attributes
    except InputError:
        return False
    expected = {**expected, "radial_flow_version": __version__}
    return all(np.array_equal(found.get(name), value) for name, value in expected.items())
