"""MATLAB's `.mat` files, which hold the arrays of the SigPy style in either order of axes."""

import math
from functools import cache, partial
from pathlib import Path

import h5py
import numpy as np

from recon.formats.limits import MAX_TRAJECTORY_POINTS
from recon.formats.raw.arrays import ARRAY_NAMES, LazyArray, named_contents
from recon.formats.raw.contents import Contents, Request
from recon.formats.raw.hdf5_arrays import checked_dataset, viewer
from recon.plumbing.errors import InputError

_SAMPLES_NAMES = ("ksp", "kspace", "kdata", "data")
_MAX_VALUES = 2**29
"""Before version 7.3 an array holds 4 GB at most."""


def is_matlab(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(6) == b"MATLAB"


def read_matlab(path: Path, request: Request) -> Contents:
    variables = _hdf5_variables(path) if h5py.is_hdf5(path) else _packed_variables(path)
    samples = next((name for name in _SAMPLES_NAMES if name in variables), None)
    if samples is None:
        raise InputError(f"has no array of samples named {', '.join(_SAMPLES_NAMES)}")
    return named_contents("MATLAB", variables | {"ksp": variables[samples]}, request)


def _wanted(name: str) -> bool:
    return name.lower() in (*_SAMPLES_NAMES, *ARRAY_NAMES)


def _packed_variables(path: Path) -> dict[str, LazyArray]:
    """Before version 7.3 an array can only be read whole, so it is kept once it has been."""
    from scipy.io import matlab  # slow to import, and seldom needed

    @cache
    def load(name: str) -> np.ndarray:
        return matlab.loadmat(path, variable_names=[name])[name]

    try:
        listed = [entry for entry in matlab.whosmat(path) if _wanted(entry[0])]
    except matlab.MatReadError as error:
        raise InputError(f"is damaged: {error}") from error
    for name, shape, kind in listed:
        if kind not in ("single", "double") or math.prod(shape) > _MAX_VALUES:
            raise InputError(f"{name} must be an array of single or double, not {kind} {shape}")
    return {name.lower(): LazyArray(shape, None, partial(load, name)) for name, shape, _ in listed}


def _hdf5_variables(path: Path) -> dict[str, LazyArray]:
    variables = {}
    with h5py.File(path, "r") as file:
        for name in filter(_wanted, file):
            dataset = checked_dataset(file, name, name)
            is_complex = dataset.dtype.kind in "Vc"
            if not is_complex and dataset.size > 3 * MAX_TRAJECTORY_POINTS:
                raise InputError(f"{name} has shape {dataset.shape}, beyond the size limit")
            view = viewer(path, dataset, "c" if is_complex else "f", by_rows=is_complex)
            variables[name.lower()] = LazyArray(dataset.shape, None, view)
    return variables
