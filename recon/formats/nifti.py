"""NIfTI volumes. The file holds our (z, y, x) grid as (x, y, z), placed by its affine."""

import gzip
import math
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import IO

import nibabel
import numpy as np
from numpy.typing import DTypeLike

from recon.formats.limits import MAX_MATRIX
from recon.geometry import Geometry
from recon.plumbing.errors import InputError, reading_file
from recon.plumbing.outputs import atomic

_MM_PER_UNIT = {"meter": 1000, "micron": 0.001}


def write_nifti(
    path: str | Path, volume: np.ndarray, geometry: Geometry, description: str = ""
) -> None:
    """Write a (z, y, x) volume to `.nii` or `.nii.gz`, with up to 80 characters of description."""
    path = Path(path)
    if not path.name.lower().endswith((".nii", ".nii.gz")):
        raise InputError(f"{path}: the name of a NIfTI file must end in .nii or .nii.gz")
    with atomic(path) as partial, partial.open("wb") as file:
        is_packed = path.suffix.lower() == ".gz"
        with packed(file, volume.dtype) if is_packed else nullcontext(file) as stream:
            dump_nifti(stream, [volume], (), geometry, description=description)


def packed(file: IO[bytes], dtype: DTypeLike) -> gzip.GzipFile:
    """Wrap `file` in gzip. Noisy floats are only stored: deflating is slow and saves little."""
    level = 0 if np.issubdtype(dtype, np.inexact) else 1
    return gzip.GzipFile("", "wb", level, file, mtime=0)


def dump_nifti(
    file: IO[bytes] | gzip.GzipFile,
    volumes: Iterable[np.ndarray],
    counts: tuple[int, ...],
    geometry: Geometry,
    frame_s: float | None = None,
    description: str = "",
) -> None:
    """Write (z, y, x) volumes as they arrive, holding one at a time.

    Args:
        file: open for writing.
        volumes: with the frame changing fastest, then the component.
        counts: (), (frames,), or (frames, 3) for vectors.
        geometry: the grid.
        frame_s: the time from frame to frame, if it is known.
        description: up to 80 characters.
    """
    for index, volume in enumerate(volumes):
        data = np.ascontiguousarray(volume, np.uint8 if volume.dtype == bool else None)
        if data.shape != tuple(geometry.shape):
            raise ValueError(f"a volume of {data.shape} does not fit a grid of {geometry.shape}")
        if index == 0:
            _header(data.dtype, counts, geometry, frame_s, description).write_to(file)
        for plane in data:
            file.write(plane.tobytes())


def _header(
    dtype: np.dtype, counts: tuple[int, ...], geometry: Geometry, frame_s: float | None, text: str
) -> nibabel.Nifti1Header:
    header = nibabel.Nifti1Header()
    header.set_data_dtype(dtype)
    header.set_data_shape((*geometry.shape[::-1], *counts))
    header.set_qform(geometry.affine, "scanner")
    header.set_sform(geometry.affine, "scanner")
    header.set_xyzt_units("mm", "sec" if frame_s else None)
    header["pixdim"][4] = frame_s or 1
    header["descrip"] = text.encode()[:79]
    if len(counts) == 2:
        # ITK turns the grid to LPS, but the components with it only under this intent.
        header.set_intent("displacement vector")
    return header


def read_nifti(path: str | Path) -> tuple[np.ndarray, Geometry]:
    """Return the (z, y, x) volume as the file orders it, and where it lies in the world.

    A time series is averaged over its frames.
    """
    frames, geometry = read_nifti_frames(path)
    with reading_file(path):
        total, count = next(frames), 1
        for frame in frames:
            total, count = total * np.float32(1) + frame, count + 1
        return total / count if count > 1 else total, geometry


def read_nifti_frames(path: str | Path) -> tuple[Iterator[np.ndarray], Geometry]:
    """Return a file's (z, y, x) frames, each read when it is asked for, and where they lie."""
    with reading_file(path):
        image, geometry = open_nifti(Path(path))
        if math.prod(image.shape[4:]) > 1:
            needed = "one 3D volume or a time series of them is needed"
            raise InputError(f"has shape {image.shape}; {needed}")
        frames = (*image.shape, 1)[3]
        proxy = nibabel.arrayproxy.reshape_dataobj(image.dataobj, (*image.shape[:3], frames))
        volumes = (np.asarray(proxy[..., frame]).T for frame in range(frames))
        return (np.array(one, one.dtype.newbyteorder("="), order="C") for one in volumes), geometry


def open_nifti(path: Path) -> tuple[nibabel.Nifti1Pair, Geometry]:
    """Read and check a file's header. Call it under `reading_file`."""
    if not path.is_file():
        raise InputError("no such file")
    nibabel.imageglobals.logger.disabled = True  # it would print each fault that it then raises
    try:
        image = nibabel.load(path, keep_file_open=True)
    except (nibabel.filebasedimages.ImageFileError, nibabel.spatialimages.HeaderDataError):
        image = None
    finally:
        nibabel.imageglobals.logger.disabled = False
    if not isinstance(image, nibabel.Nifti1Pair):
        raise InputError("is not a NIfTI file")
    if image.get_data_dtype().kind not in "fiuc":
        raise InputError(f"must hold numbers, not {image.get_data_dtype()}")
    if len(shape := image.shape) < 3 or min(shape) < 1:
        raise InputError(f"has shape {shape}; one 3D volume or a time series of them is needed")
    if math.prod(shape[:3]) > MAX_MATRIX**3:
        raise InputError(f"has shape {shape}; at most {MAX_MATRIX}³ voxels are supported")
    affine = np.array(image.affine)
    affine[:3] *= _MM_PER_UNIT.get(image.header.get_xyzt_units()[0], 1)
    geometry = Geometry((int(shape[2]), int(shape[1]), int(shape[0])), affine)
    if not geometry.is_sound:
        raise InputError("has an affine that gives its voxels no volume")
    return image, geometry
