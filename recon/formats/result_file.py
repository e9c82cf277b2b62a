"""The result file: HDF5, written frame by frame."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from recon.formats.virtual_frames import create_frames, whole_tiles
from recon.geometry import Geometry
from recon.plumbing.arrays import Array
from recon.plumbing.errors import InputError
from recon.plumbing.hdf5 import atomic_hdf5
from recon.result import VOLUMES, Result
from recon.sparse_frames import SparseFrames
from recon.velocity.cine import Part, fill_frames
from recon.version import __version__

FORMAT_VERSION = 2
"""Version 1 lacks the groups `average` and `changes`, and is otherwise the same."""


def write_result(path: str | Path, frames: Result | Iterable[Part], frame_count: int = 1) -> None:
    """Write a result atomically, or `frame_count` frames as they arrive, holding one at a time."""
    with atomic_hdf5(Path(path)) as file:
        if isinstance(frames, Result):
            frame_count, frames = frames.frame_count, [frames]

        def store(name: str, volume: Array, start: int) -> Array:
            if isinstance(volume, SparseFrames):
                return volume
            dataset = file.require_dataset(name, (frame_count, *volume.shape[1:]), volume.dtype)
            for frame in range(len(volume)):
                dataset[start + frame] = volume[frame]
            return dataset

        result = fill_frames(frames, frame_count, store)
        file.attrs.update(_attributes(result))
        for name, volume in result.average.volumes.items() if result.average else ():
            file[f"average/{name}"] = volume[()]
        for name, volume in result.volumes.items():
            if isinstance(volume, SparseFrames):
                _write_sparse(file, name, volume, result.average)


def _write_sparse(file: h5py.File, name: str, volume: SparseFrames, average: Result | None) -> None:
    group = file.create_group(f"changes/{name}")
    is_average = average is not None and average.volumes.get(name) is volume.still
    group["still"] = file[f"average/{name}"] if is_average else volume.still[()]  # a link is free
    group["voxels"] = voxels = whole_tiles(volume.voxels, volume.still.shape[-3:])
    group["values"] = volume.at(voxels)
    create_frames(name, group["still"], voxels, group["values"])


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
    """Open a result file. Its volumes are read only where they are indexed."""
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
    if (version := attributes.pop("format_version")) not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{path}: has format version {version}; upgrade radial-flow to read it")
    means = {name: file[f"average/{name}"] for name in VOLUMES if f"average/{name}" in file}
    volumes = {name: _volume(path, file, name, means) for name in VOLUMES if name in file}
    frames, shape = volumes["magnitude"].shape[:1], volumes["magnitude"].shape[1:]
    for count, named in ((frames, volumes), ((1,), means)):
        for name, volume in named.items():
            components = (3,) if name in ("velocity", "three_point_input") else ()
            if len(shape) != 3 or volume.shape != count + components + shape:
                raise InputError(f"{path}: {name} has the wrong shape, {volume.shape}")
    attributes.pop("voxel_size_mm", None)
    geometry = Geometry(shape, attributes.pop("affine"))
    venc_cm_s = attributes.pop("venc_cm_s", None)
    result = Result(geometry, **volumes, venc_cm_s=venc_cm_s, attributes=attributes)
    return replace(result, average=replace(result, **means)) if means else result


def _volume(path: str | Path, file: h5py.File, name: str, means: Mapping[str, Array]) -> Array:
    """A volume's dataset, or the parts behind a virtual one, which are quicker to read."""
    if f"changes/{name}" not in file:
        return file[name]
    still, voxels, values = (file.get(f"changes/{name}/{n}") for n in ("still", "voxels", "values"))
    if None in (still, voxels, values) or values.shape[1:] != still.shape[1:-3] + voxels.shape:
        raise InputError(f"{path}: the changes of {name} are incomplete")
    voxels = voxels[()]
    if (np.diff(voxels, prepend=-1, append=math.prod(still.shape[-3:])) <= 0).any():
        raise InputError(f"{path}: the changes of {name} lie at impossible voxels")
    return SparseFrames(means[name] if still == means.get(name) else still, voxels, values)


def has_attributes(path: Path, expected: Mapping[str, Any]) -> bool:
    """Tell whether `path` is a result that this version made with the `expected` attributes."""
    try:
        with open_result(path) as result:
            found: Any = result.attributes
    except InputError:
        return False
    expected = {**expected, "radial_flow_version": __version__}
    return all(np.array_equal(found.get(name), value) for name, value in expected.items())
