"""The records of an MRD file, with the place of each one's samples.

The HDF5 library reads every sample of a record whenever any field of it is asked for. To list the
headers alone and to read a few coils at a time, this follows the references into HDF5's global
heap itself (HDF5 File Format Specification, "Global Heap").
"""

import struct
from io import FileIO
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from recon.formats.limits import MAX_RECORDS
from recon.plumbing.errors import InputError

_REFERENCE = np.dtype([("count", "<u4"), ("collection", "<u8"), ("index", "<u4")])
_COLLECTION_HEADER = struct.Struct("<4s4xQ")
_OBJECT_HEADER = struct.Struct("<H6xQ")


class Acquisitions(NamedTuple):
    """Those of one file.

    Attributes:
        head: (record,) acquisition headers.
        trajectory_at: (record,) the byte at which its (sample, dimension) float32 begin.
        samples_at: (record,) the byte at which its (channel, sample) complex64 begin.
    """

    head: np.ndarray
    trajectory_at: np.ndarray
    samples_at: np.ndarray


def list_acquisitions(path: Path, dataset: h5py.Dataset) -> Acquisitions:
    """List the acquisitions in `dataset`, reading none of their samples."""
    raw = _raw_records(path, dataset)
    head = raw["head"]
    length = head["number_of_samples"].astype(np.int64)
    floats = {
        "traj": length * head["trajectory_dimensions"],
        "data": length * head["active_channels"] * 2,
    }
    for name, expected in floats.items():
        if len(wrong := np.flatnonzero(raw[name]["count"] != expected)):
            raise InputError(f"the {name} of record {wrong[0]} does not have its header's size")
    references = np.concatenate([raw["traj"], raw["data"]])
    with FileIO(path) as file:
        starts = _resolve(file, references, dataset.file.userblock_size)
    return Acquisitions(head, starts[: len(raw)], starts[len(raw) :])


def _raw_records(path: Path, dataset: h5py.Dataset) -> np.ndarray:
    """Return the records as they lie in the file, with references in place of their arrays."""
    fields = dataset.dtype.fields
    if dataset.ndim != 1 or not 1 <= len(dataset) <= MAX_RECORDS:
        raise InputError(f"has {dataset.size} records; from 1 to {MAX_RECORDS:,} are supported")
    if (
        any(h5py.check_vlen_dtype(fields[name][0]) != "<f4" for name in ("traj", "data"))
        or dataset.id.get_create_plist().get_nfilters()
        or dataset.file.id.get_create_plist().get_sizes() != (8, 8)
    ):
        raise InputError("does not store its records as ISMRMRD does: uncompressed, in float32")
    layout: Any = {
        "names": ["head", "traj", "data"],
        "formats": [fields["head"][0], _REFERENCE, _REFERENCE],
        "offsets": [fields[name][1] for name in ("head", "traj", "data")],
        "itemsize": dataset.id.get_type().get_size(),
    }
    if dataset.chunks is None:
        return np.fromfile(path, np.dtype(layout), len(dataset), offset=dataset.id.get_offset())
    starts = range(0, len(dataset), dataset.chunks[0])
    stored = b"".join(dataset.id.read_direct_chunk((start,))[1] for start in starts)
    return np.frombuffer(stored, np.dtype(layout), len(dataset))


def _resolve(file: FileIO, references: np.ndarray, base: int) -> np.ndarray:
    """Return the byte at which each referenced array of float32 begins."""
    collections: dict[int, dict[int, tuple[int, int]]] = {}
    starts = []
    for count, address, index in references.tolist():
        start = 0
        if count:
            if address not in collections:
                collections[address] = _objects(file, base + address)
            start, size = collections[address].get(index, (0, 0))
            if size != 4 * count:
                raise InputError("is damaged: a record points at no samples of its size")
        starts.append(start)
    return np.array(starts)


def _objects(file: FileIO, address: int) -> dict[int, tuple[int, int]]:
    """Return the start and size in bytes of each object in a heap collection, by index."""

    def unpack(header: struct.Struct, position: int) -> tuple:
        file.seek(position)
        return header.unpack(file.read(header.size).ljust(header.size, b"\0"))

    signature, size = unpack(_COLLECTION_HEADER, address)
    position, end = address + _COLLECTION_HEADER.size, address + size
    objects: dict[int, tuple[int, int]] = {}
    while signature == b"GCOL" and position + _OBJECT_HEADER.size <= end:
        index, size = unpack(_OBJECT_HEADER, position)
        if index == 0 or index in objects:  # index 0 is the free space at the end
            break
        objects[index] = position + _OBJECT_HEADER.size, size
        position += _OBJECT_HEADER.size + -(-size // 8) * 8
    return objects
