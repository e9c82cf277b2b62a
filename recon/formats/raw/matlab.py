"""MATLAB's `.mat` files, which hold the arrays of the SigPy style in either order of axes."""

from pathlib import Path

import h5py
import numpy as np

from recon.formats.limits import MAX_TRAJECTORY_POINTS
from recon.formats.raw.arrays import ARRAY_NAMES, LazyArray, named_contents
from recon.formats.raw.contents import Contents, Request
from recon.formats.raw.hdf5_arrays import checked_dataset, viewer
from recon.formats.raw.matlab_5 import list_variables
from recon.plumbing.errors import InputError

_SAMPLES_NAMES = ("ksp", "kspace", "kdata", "data")


def is_matlab(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(6) == b"MATLAB"


def read_matlab(path: Path, request: Request) -> Contents:
    variables = _hdf5_variables(path) if h5py.is_hdf5(path) else list_variables(path, _wanted)
    samples = next((name for name in _SAMPLES_NAMES if name in variables), None)
    if samples is None:
        raise InputError(f"has no array of samples named {', '.join(_SAMPLES_NAMES)}")
    return named_contents("MATLAB", variables | {"ksp": variables[samples]}, request)


def _wanted(name: str) -> bool:
    return name.lower() in (*_SAMPLES_NAMES, *ARRAY_NAMES)


def _hdf5_variables(path: Path) -> dict[str, LazyArray]:
    variables = {}
    with h5py.File(path, "r") as file:
        for name in filter(_wanted, file):
            dataset = checked_dataset(file, name, name)
            is_complex = dataset.dtype.kind in "Vc"
            if not is_complex and dataset.size > 3 * MAX_TRAJECTORY_POINTS:
                raise InputError(f"{name} has shape {dataset.shape}, beyond the size limit")
            view = viewer(path, dataset, "c" if is_complex else "f", by_rows=is_complex)
            dtype = np.dtype(complex) if is_complex else dataset.dtype
            variables[name.lower()] = LazyArray(dataset.shape, dtype, view)
    return variables
