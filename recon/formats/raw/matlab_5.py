"""The numeric arrays of a `.mat` file before version 7.3 (MathWorks, "MAT-File Format", level 5).

`scipy.io.loadmat` ends the process with a segmentation fault where an element's type is damaged.
"""

import math
import struct
import zlib
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice
from pathlib import Path

import numpy as np

from recon.formats.raw.arrays import LazyArray
from recon.plumbing.errors import InputError

_HEADER_BYTES, _DESCRIPTION_BYTES = 128, 1024
_COMPRESSED, _COMPLEX = 15, 0x800
_CLASSES = {6: np.float64, 7: np.float32}
_TYPES = {1: "i1", 2: "u1", 3: "<i2", 4: "<u2", 5: "<i4", 6: "<u4", 7: "<f4", 9: "<f8"}
"""MATLAB stores whole numbers of any class in the smallest of these that holds them."""
_MAX_BYTES = 2**32


def list_variables(path: Path, is_wanted: Callable[[str], bool]) -> dict[str, LazyArray]:
    """Describe arrays by their names in lower case. Each is read whole, and then kept."""
    variables, position, end = {}, _HEADER_BYTES, path.stat().st_size
    with path.open("rb") as file:
        if file.read(_HEADER_BYTES)[-2:] != b"IM":
            raise InputError("is damaged, or was saved on a big-endian machine")
        while position < end:
            file.seek(position)
            kind, size = struct.unpack("<II", file.read(8))
            if position + 8 + size > end:
                raise InputError("is truncated or damaged")
            read = partial(_body, path, position + 8, size, kind == _COMPRESSED)
            flags, dimensions, *rest = (part for _, part in islice(_parts(read(0)), 3))
            if is_wanted(name := b"".join(rest).decode("latin1")):
                (word,), shape = struct.unpack_from("<I", flags), np.frombuffer(dimensions, "<u4")
                if word & 0xFF not in _CLASSES:
                    raise InputError(f"{name} must be an array of single or double")
                dtype = np.result_type(_CLASSES[word & 0xFF], 1j if word & _COMPLEX else 1)
                array = partial(_array, read, sizes := tuple(shape.tolist()), dtype)
                variables[name.lower()] = LazyArray(sizes, dtype, cache(array))
            position += 8 + size
    return variables


def _body(path: Path, start: int, size: int, is_compressed: bool, values: int) -> memoryview:
    """Return a variable's description, and with it its `values` bytes if that is not 0."""
    with path.open("rb") as file:
        file.seek(start)
        stored = file.read(size if values else min(size, 2**16))
    if not is_compressed:
        return memoryview(stored)
    unpacker = zlib.decompressobj()
    body = unpacker.decompress(stored, min(values, _MAX_BYTES) + _DESCRIPTION_BYTES)
    if values and not unpacker.eof:  # only there is the checksum tested
        raise InputError("is damaged: a variable does not end where it should")
    return memoryview(body)[8:]


def _parts(body: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Yield the type and the bytes of each element."""
    while body:
        kind, size = struct.unpack_from("<II", body)
        if short := kind >> 16:  # up to 4 bytes lie in the tag itself
            yield kind & 0xFFFF, body[4 : 4 + short]
        else:
            yield kind, body[8 : 8 + size]
        body = body[8 if short else 8 + -(-size // 8) * 8 :]


def _array(
    read: Callable[[int], memoryview], shape: tuple[int, ...], dtype: np.dtype
) -> np.ndarray:
    count = math.prod(shape)
    stored = list(islice(_parts(read(count * dtype.itemsize + 1)), 3, 6))
    parts = [np.frombuffer(data, _TYPES[kind]) for kind, data in stored if kind in _TYPES]
    if [len(part) for part in parts] != [count] * (1 + (dtype.kind == "c")):
        raise InputError(f"is damaged: an array does not have the values for its shape, {shape}")
    array = parts[0].astype(dtype)
    if dtype.kind == "c":
        array.imag = parts[1]
    return array.reshape(shape, order="F")
