"""UW-Madison's reconstructed images: a folder of `.dat` volumes, or `Flow.h5`.

The names, types and units are those that the loaders of `uwmri/QVT` take.
"""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from recon.formats.images.parameters import ImageOverrides
from recon.formats.images.stored import StoredImages, check_extent, cycle_attributes
from recon.formats.images.uw_header import HEADER_NAME, Header
from recon.formats.images.volumes import Reader
from recon.formats.raw.hdf5_arrays import check_apart, checked_dataset
from recon.formats.raw.samples import StoredArray
from recon.geometry import Geometry
from recon.plumbing.errors import InputError

FLOW_NAME = "flow.h5"

_VOLUME = re.compile(r"mag|comp_vd_[123]|ph_\d{3}_(mag|vd_[123])")
_ROOT_NAMES = ("MAG", "VX", "VY", "VZ")


def dat_files(path: Path, given: ImageOverrides) -> list[Path]:
    """Return the header and the volumes, given their folder or one of them; else nothing."""
    is_member = path.name.lower() in (HEADER_NAME, "cd.dat") or _is_volume(path)
    if not (path.is_dir() or is_member):
        return []
    folder = path if path.is_dir() else path.parent
    for place in (folder, folder / "dat"):
        if place.is_dir() and (volumes := sorted(filter(_is_volume, place.iterdir()))):
            above = [place.resolve().parent] if place.resolve().name == "dat" else []
            return [*_named(HEADER_NAME, place, *above), *volumes]
    return []


def flow_files(path: Path, given: ImageOverrides) -> list[Path]:
    """Return `Flow.h5` and any header beside it, given the file or its folder; else nothing."""
    if path.is_dir() or path.name.lower() == HEADER_NAME:
        found = _named(FLOW_NAME, path if path.is_dir() else path.parent)
    elif path.name.lower() == FLOW_NAME or _has_flow_layout(path):
        found = [path]
    else:
        found = []
    return found and [*found, *_named(HEADER_NAME, found[0].parent)]


@contextmanager
def open_dat(path: Path, given: ImageOverrides) -> Iterator[StoredImages]:
    header_file, *files = dat_files(path, given)
    if header_file.name.lower() != HEADER_NAME:
        raise InputError(f"has no {HEADER_NAME}, which gives the size of its volumes")
    header = Header.read(header_file)
    if (shape := header.shape) is None:
        raise InputError(f"{HEADER_NAME} lacks matrixx, matrixy or matrixz")
    check_extent(shape, 1)
    arrays = {file.stem.lower(): StoredArray(file, 0, shape, np.dtype("<i2")) for file in files}
    for file in files:
        arrays[file.stem.lower()].check_end(file.name, file.stat().st_size)
    yield _by_name(arrays, lambda name, planes: arrays[name].view()[planes], shape, header, given)


@contextmanager
def open_flow(path: Path, given: ImageOverrides) -> Iterator[StoredImages]:
    flow, *beside = flow_files(path, given)
    with h5py.File(flow, "r") as file:
        # The text goes first, as in QVT: some `Flow.h5` have the wrong matrix in their own.
        inner = dict(file["Header"].attrs) if "Header" in file else {}
        header = Header(inner | dict(Header.read(beside[0]).values if beside else {}))
        if "venc_cm_s" in file.attrs:
            yield _own_export(file, Header(dict(file.attrs)))
        else:
            yield _flow(file, header, given)


def _flow(file: h5py.File, header: Header, given: ImageOverrides) -> StoredImages:
    if not all(name in file for name in _ROOT_NAMES):
        group = file.get("Data")
        names = [*map(str, group)] if isinstance(group, h5py.Group) else []
        data = _datasets(group, [name for name in names if _VOLUME.fullmatch(name.lower())])
        shape = next(iter(data.values())).shape
        return _by_name(data, lambda name, planes: data[name][planes], shape, header, given)
    mag, *components = _datasets(file, _ROOT_NAMES).values()
    frame_count, shape = (mag.shape[0], mag.shape[1:]) if mag.ndim == 4 else (1, mag.shape)

    def reader(data: h5py.Dataset) -> Reader:
        return lambda frame, planes: data[frame, planes] if data.ndim == 4 else data[planes]

    return _images(shape, frame_count, [*map(reader, (mag, *components))], header, given, 1)


def _own_export(file: h5py.File, root: Header) -> StoredImages:
    """Our own attributes say what QVT's header cannot: an oblique grid, or an unknown cycle."""
    venc = root.number("venc_cm_s")
    if not 0 < venc < 1e4:
        raise InputError(f"is damaged: its venc is {venc:g} cm/s")
    given = ImageOverrides().model_copy(update={"venc_cm_s": venc, "fov_mm": (1, 1, 1)})
    stored = _flow(file, Header({}), given)
    shape = stored.geometry.shape
    if "affine" in root.values:
        geometry = Geometry(shape, np.array(root.values["affine"], float).reshape(4, 4))
    else:
        voxel_mm = np.array(root.values.get("voxel_size_mm"), float).reshape(3)
        geometry = Geometry.from_fov(shape, voxel_mm * shape)
    if not geometry.is_sound:
        raise InputError("is damaged: its attributes describe no grid")
    attributes: dict[str, Any] = cycle_attributes(root.number("cardiac_cycle_s"))
    if "fov_origin" in root.values:
        attributes["fov_origin"] = str(root.values["fov_origin"])
    return replace(stored, geometry=geometry, own_axes=np.eye(3), attributes=attributes)


def _by_name(
    names: Collection[str],
    read: Callable[[str, slice], np.ndarray],
    shape: tuple[int, ...],
    header: Header,
    given: ImageOverrides,
) -> StoredImages:
    """Assemble the C++ reconstruction's volumes. Many archives keep only the time average."""
    numbers = [int(name[3:6]) for name in names if name.startswith("ph_") and "_vd_" in name]
    count = max(numbers, default=0) + 1
    if numbers and "frames" in header.values and header.number("frames") != count:
        raise InputError(f"has {count} frames, but its header says {header.number('frames'):g}")

    def reader(average: str, part: str) -> Reader:
        wanted = [f"ph_{frame:03}_{part}" for frame in range(count)]
        if not numbers or (part == "mag" and not any(name in names for name in wanted)):
            wanted = [average] * count
        if missing := [name for name in wanted if name not in names]:
            raise InputError(f"has no {missing[0].upper() if missing[0] == 'mag' else missing[0]}")
        return lambda frame, planes: read(wanted[frame], planes)

    readers = [reader("mag", "mag"), *(reader(f"comp_vd_{n}", f"vd_{n}") for n in (1, 2, 3))]
    return _images(shape, count, readers, header, given, 10)


def _images(
    shape: Any,
    frame_count: int,
    readers: list[Reader],
    header: Header,
    given: ImageOverrides,
    per_cm_s: float,
) -> StoredImages:
    check_extent(shape, frame_count)
    venc_cm_s, stored_venc = header.scale(given, per_cm_s)
    return StoredImages(
        header.geometry(shape, given),
        frame_count,
        readers[0],
        readers[1:],
        np.multiply.outer(stored_venc, (-1, 1)),
        venc_cm_s,
        # What came from a scanner's P-file points against the array's axes: QVT's viewer and
        # UW's streamline tools both negate it.
        ("-X", "-Y", "-Z") if "pfile" in header.values else ("X", "Y", "Z"),
        is_corrected=header.number("automatic_BGPC_flag") == 1,
        attributes=header.timing(frame_count),
    )


def _datasets(group: Any, names: Collection[str]) -> dict[str, h5py.Dataset]:
    """Return checked datasets of one shape, by their names in lower case."""
    if not names:
        raise InputError("has neither /Data/MAG nor /MAG, /VX, /VY and /VZ")
    found = {name.lower(): checked_dataset(group, name, name) for name in names}
    for dataset in found.values():
        is_standard = dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
        if dataset.dtype.kind not in "fiu" or not is_standard:
            raise InputError(f"{dataset.name} does not hold plain real numbers")
    if len(shapes := {dataset.shape for dataset in found.values()}) > 1:
        raise InputError(f"has volumes of different shapes: {' and '.join(map(str, shapes))}")
    check_apart(group)
    return found


def _has_flow_layout(path: Path) -> bool:
    try:
        with h5py.File(path, "r") as file:
            return "VX" in file or "Data/comp_vd_1" in file
    except (OSError, KeyError, RuntimeError):
        return False


def _is_volume(path: Path) -> bool:
    return path.suffix.lower() == ".dat" and bool(_VOLUME.fullmatch(path.stem.lower()))


def _named(name: str, *folders: Path) -> list[Path]:
    """Return the first file of this name, in any letter case."""
    files = (file for folder in folders for file in sorted(folder.iterdir()))
    return [file for file in files if file.name.lower() == name][:1]
