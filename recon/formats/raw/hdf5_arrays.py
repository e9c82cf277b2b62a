"""Arrays in HDF5 files, mapped straight from the file where its layout allows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from typing import IO

import h5py
import numpy as np

from recon.formats.raw.samples import StoredArray, unpacked_once
from recon.plumbing.errors import InputError


def checked_dataset(group: h5py.Group, name: str, what: str) -> h5py.Dataset:
    """Return a dataset whose values lie in this very file. `what` names it for people."""
    if not isinstance(dataset := group.get(name), h5py.Dataset):
        raise InputError(f"{what} is missing")
    if dataset.is_virtual or dataset.external or dataset.file != group.file:
        raise InputError(f"{what} lies in another file, whose changes would go unnoticed")
    if not dataset.id.get_storage_size():
        raise InputError(f"{what} was never written")
    return dataset


def check_apart(group: h5py.Group) -> None:
    """Refuse datasets that overlap: HDF5 has no checksum to reveal a damaged address."""
    datasets = [item.id for item in group.values() if isinstance(item, h5py.Dataset)]
    stored = {(one.get_offset(), one.get_storage_size()) for one in datasets if one.get_offset()}
    for (start, size), (following, _) in pairwise(sorted(stored)):
        if start + size > following:
            raise InputError(f"is damaged: two datasets overlap at byte {following:,}")


def viewer(
    path: Path, dataset: h5py.Dataset, kind: str, by_rows: bool = False
) -> Callable[[], np.ndarray]:
    """Return a function that gives the dataset, which must be complex (`c`) or real (`f`).

    With `by_rows`, one that lies in chunks is unpacked once into `TMPDIR`, and not into memory.
    """
    dtype, stored_type = dataset.dtype, dataset.id.get_type()
    if dtype.names and dtype[0].kind == "f" and dtype == [("real", dtype[0]), ("imag", dtype[0])]:
        dtype = np.dtype(f"{dtype[0].byteorder}c{dtype.itemsize}")
    if dtype.kind != kind:
        expected = "complex" if kind == "c" else "real"
        raise InputError(f"{dataset.name} must hold {expected} numbers, not {dataset.dtype}")
    standard = h5py.h5t.py_create(dataset.dtype)
    if stored_type.get_class() == standard.get_class() and stored_type != standard:
        raise InputError(f"is damaged: {dataset.name} does not hold IEEE numbers")
    stored = StoredArray(path, dataset.id.get_offset() or 0, dataset.shape, dtype)
    if stored.offset:
        return stored.view
    if by_rows:
        scratch = unpacked_once(partial(_unpack, path, dataset.name), dataset.nbytes)
        return lambda: replace(stored, file=scratch()).view()
    return partial(_read_through_hdf5, path, dataset.name, dtype)


def _whole(dataset: h5py.Dataset) -> h5py.Dataset:
    """Ask for each chunk as it is stored, since for a lost one HDF5 would give zeros."""
    if dataset.chunks:
        pairs = zip(dataset.shape, dataset.chunks, strict=True)
        for corner in product(*(range(0, size, step) for size, step in pairs)):
            dataset.id.read_direct_chunk(corner)
    return dataset


def _read_through_hdf5(path: Path, name: str, dtype: np.dtype) -> np.ndarray:
    with h5py.File(path, "r") as file:
        return _whole(file[name])[()].view(dtype)


def _unpack(path: Path, name: str, target: IO[bytes]) -> None:
    with h5py.File(path, "r") as file:
        dataset = _whole(file[name])
        step = dataset.chunks[0] if dataset.chunks else len(dataset)
        for start in range(0, len(dataset), step):
            target.write(dataset[start : start + step].data)
