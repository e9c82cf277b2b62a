"""Reading `MRI_Raw.h5` as `uwmri/mri_recon` (C++) and `uwmri/flow_recon` (Python) write it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from recon.formats.limits import MAX_NOISE_SAMPLES, check_size
from recon.formats.parameters.orientation import RAS_FROM_LPS, is_orthonormal
from recon.formats.parameters.overrides import ScanOverrides, parse_overrides
from recon.formats.parameters.units import FOV
from recon.formats.raw.contents import Contents, Request, Space, no_coordinates
from recon.formats.raw.hdf5_arrays import check_apart, checked_dataset, viewer
from recon.formats.raw.physiology import usable
from recon.formats.raw.trajectory import as_spokes, checked_spokes
from recon.plumbing.errors import InputError
from recon.scan import Spokes

_THREE_ENCODES = (
    "UW's own three encodes are (reference, x, y), which give no 3D velocity; "
    "write 'encoding: 3-point' if these are the x, y and z encodes"
)


def read_uw(path: Path, file: h5py.File, request: Request) -> Contents:
    """Describe the open `file`. Samples are read later, from `path`."""
    if (group := file["Kdata"]).file != file:
        raise InputError("only links to a scan; give the file that holds it")
    if _number(group, "Num_Frames") > 1:
        raise InputError("is already sorted into frames; give the ungated scan and use --frames")
    if 0 in [_number(group, f"trajectory_type{axis}") for axis in "XYZ"]:
        raise InputError("has a Cartesian axis (2D or stack of stars); 3D radial is needed")
    encodes, coils = _counts(group)
    check_size(encodes, coils, 1)
    pattern = "KX_E{}" if "KX_E0" in group else "KData_E{}_C0"
    sizes = [_dataset(group, pattern.format(encode)).size for encode in range(encodes)]
    check_size(encodes, coils, sum(sizes))
    views = {
        (encode, coil): viewer(path, _dataset(group, f"KData_E{encode}_C{coil}", size), "c")
        for encode, size in enumerate(sizes)
        for coil in range(coils)
    }
    check_apart(group)
    missing = {}
    if encodes == 3 and request.keys.encoding is None:
        missing["encoding"] = _THREE_ENCODES
    fov = np.array([_number(group, f"fov{axis}") for axis in "xyz"])
    return Contents(
        "UW MRI_Raw.h5",
        checked_spokes(_spokes(path, file, sizes)),
        coils,
        lambda encode, numbers: [views[encode, coil]() for coil in numbers],
        viewer(path, _dataset(group, "Noise"), "c") if _has_noise(group, coils) else None,
        _header(group, fov),
        shown=Space(np.full(3, np.nan), fov[::-1]) if all(map(FOV.is_usual, fov)) else None,
        missing=missing,
    )


def _number(group: h5py.Group, name: str) -> float:
    """Return a scalar or one-element attribute, or NaN."""
    value = np.ravel(group.attrs.get(name, []))
    return float(value[0]) if value.size == 1 and value.dtype.kind in "fiub" else np.nan


def _counts(group: h5py.Group) -> tuple[int, int]:
    """Return the encodes and coils that the attributes promise or the datasets show."""
    matches = [re.fullmatch(r"KData_E(\d{1,9})_C(\d{1,9})", name) for name in group]
    shown = [(int(match[1]) + 1, int(match[2]) + 1) for match in matches if match]
    promised = np.nan_to_num([_number(group, "Num_Encodings"), _number(group, "Num_Coils")])
    encodes, coils = np.vstack([*shown, promised]).max(axis=0)
    return int(encodes), int(coils)


def _dataset(group: h5py.Group, name: str, size: int | None = None) -> h5py.Dataset:
    match = re.fullmatch(r"KData_E(\d+)_C(\d+)", name)
    what = f"coil {match[2]} of encode {match[1]} ({name})" if match else f"{group.name}/{name}"
    dataset = checked_dataset(group, name, what)
    if size is not None and dataset.size != size:
        raise InputError(f"{what} has {dataset.size} values, but the trajectory has {size}")
    return dataset


def _has_noise(group: h5py.Group, coils: int) -> bool:
    return "Noise" in group and 0 < (group["Noise"].size or 0) <= coils * MAX_NOISE_SAMPLES


def _spokes(path: Path, file: h5py.File, sizes: list[int]) -> Iterator[Spokes]:
    def view(name: str, size: int) -> np.ndarray:
        return viewer(path, _dataset(file["Kdata"], name, size), "f")()

    axes: list[np.ndarray] = []
    for encode, size in enumerate(sizes):
        if "KX_E0" in file["Kdata"]:
            earlier, axes = axes, [view(f"K{axis}_E{encode}", size) for axis in "XYZ"]
            if not earlier or not all(map(np.array_equal, earlier, axes)):
                k = as_spokes(np.stack(axes, axis=-1))
        else:
            length = (1, *file[f"Kdata/KData_E{encode}_C0"].shape)[-1]
            k = no_coordinates(size // length, length)
        density = None
        if f"KW_E{encode}" in file["Kdata"]:
            density = view(f"KW_E{encode}", size).astype(np.float32).reshape(k.shape[:2])
        ecg, time = (_stamps(file, name, encode, len(sizes), k.shape) for name in ("ECG", "TIME"))
        # Files hold s or ms. No heart beats less than once in 20 s, and no TR is as long as 1 s.
        if ecg is not None and np.median(ecg) > 10:
            ecg = ecg / 1000
        if time is not None and np.median(np.diff(np.sort(time))) > 1:
            time = time / 1000
        yield Spokes(k, density, ecg, time)


def _stamps(
    file: h5py.File, name: str, encode: int, encodes: int, k_shape: tuple[int, ...]
) -> np.ndarray | None:
    """Return one value per spoke from `/Gating`, which has one per spoke or per sample."""
    dataset = file.get(f"Gating/{name}_E{encode}", file.get(f"Gating/{name.lower()}"))
    if not isinstance(dataset, h5py.Dataset):
        return None
    spokes, length, _ = k_shape
    if dataset.name.endswith(name.lower()) and dataset.size == encodes * spokes:
        return usable(dataset[()].reshape(encodes, spokes)[encode].astype(float))
    if dataset.size not in (spokes, spokes * length):
        return None
    return usable(dataset[()].reshape(spokes, -1)[:, 0].astype(float))


def _header(group: h5py.Group, fov: np.ndarray) -> ScanOverrides:
    """Return the geometry where it is plausible: the writer leaves it zero or uninitialised.

    `i`, `j` and `k` are the steps from voxel to voxel and `s` the first voxel, in LPS mm.
    """
    *steps, start = np.array([[_number(group, row + axis) for axis in "xyz"] for row in "ijks"])
    lengths = np.linalg.norm(steps, axis=1, keepdims=True)
    directions = steps / lengths @ RAS_FROM_LPS
    centre = start @ RAS_FROM_LPS + fov / 2 @ directions
    found: dict[str, Any] = {}
    if is_orthonormal(directions) and ((lengths > 0.01) & (lengths < 100)).all():
        found["orientation"] = directions
        if all(map(FOV.is_usual, fov)) and (np.abs(centre) < 1000).all():
            found["centre_mm"] = centre
    return parse_overrides(found, "its header")
