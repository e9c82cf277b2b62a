"""Getting samples out of files at the speed of the page cache."""

import math
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Literal

import numpy as np

from recon.formats.raw.consistency import check_echoes
from recon.formats.raw.contents import Contents
from recon.plumbing.errors import InputError, reading_file
from recon.plumbing.threads import in_threads

_CACHED_SAMPLES = 2**15
_SAMPLES_WORTH_THREADS = 2**20
_STRAY_SHARE = 0.75
"""Of a coil's energy. Every spoke passes the centre, so no true sample comes near it."""


@dataclass(frozen=True)
class StoredArray:
    """An array that lies uncompressed in a file."""

    file: Path | IO[bytes]
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    order: Literal["C", "F"] = "C"

    def check_end(self, name: str, size: int) -> None:
        """Refuse a file of `size` bytes unless it ends with the array."""
        if size != (end := self.offset + math.prod(self.shape) * self.dtype.itemsize):
            raise InputError(f"{name} is truncated or damaged: it has {size:,} bytes, not {end:,}")

    def view(self) -> np.ndarray:
        """Map the array afresh. Its pages leave this process's memory when the view is dropped."""
        mapped = np.memmap(self.file, self.dtype, "r", self.offset, self.shape, self.order)
        return np.asarray(mapped)


def unpacked_once(unpack: Callable[[IO[bytes]], None], size: int) -> Callable[[], IO[bytes]]:
    """Return a function that gives a nameless temporary file, which `unpack` fills on first use.

    It serves formats that cannot be read coil by coil. `size` is the room needed, in bytes.
    """
    lock = threading.Lock()
    ready: list[IO[bytes]] = []

    def scratch() -> IO[bytes]:
        with lock:
            if not ready:
                if size > shutil.disk_usage(folder := tempfile.gettempdir()).free:
                    raise InputError(f"needs {size / 1e9:.1f} GB in {folder}; set TMPDIR elsewhere")
                file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the scan
                weakref.finalize(scratch, file.close)
                unpack(file)
                file.flush()
                ready.append(file)
        return ready[0]

    return scratch


def checked_reader(
    name: str, contents: Contents, conjugate: bool
) -> Callable[[int, slice], np.ndarray]:
    """Return `RawScan.read` for `contents`, whose trajectory is in cycles per FOV."""
    copy = partial(_copy_and_check, conjugate=conjugate)

    def read(encode: int, coils: slice) -> np.ndarray:
        numbers = range(contents.coil_count)[coils]
        shape = len(numbers), *contents.spokes[encode].k.shape[:2]
        with reading_file(name):
            loaded = contents.load(encode, numbers)
            samples = loaded if isinstance(loaded, np.ndarray) else np.empty(shape, np.complex64)
            pairs = list(zip(loaded, samples, strict=True))
            spread = in_threads if samples.size > _SAMPLES_WORTH_THREADS else map
            for coil, fault in zip(numbers, spread(copy, pairs), strict=True):
                if fault:
                    raise InputError(f"encode {encode}, coil {coil} has {fault}")
            check_echoes(contents.spokes[encode].k, samples)
        return samples

    return read


def _copy_and_check(pair: tuple[np.ndarray, np.ndarray], conjugate: bool) -> str | None:
    """Copy one coil, and name its fault if it has one.

    The energy of each piece, taken while the piece is in the cache, reveals both kinds of fault.
    """
    source, target = pair[0].reshape(pair[1].shape), pair[1]
    step = _CACHED_SAMPLES // target.shape[1]
    energies = {}
    with np.errstate(all="ignore"):
        for start in range(0, len(target), step):
            if conjugate:
                np.conjugate(source[start : start + step], out=target[start : start + step])
            else:  # NumPy skips this where the two are one
                target[start : start + step] = source[start : start + step]
            floats = target[start : start + step].view(np.float32).ravel()
            energies[start] = float(np.dot(floats, floats))
    if not math.isfinite(total := sum(energies.values())):
        return "samples that are NaN, infinite or beyond 1e17"
    for start in (start for start, energy in energies.items() if energy > _STRAY_SHARE * total):
        sizes = np.abs(target[start : start + step])
        if float(sizes.max()) ** 2 > _STRAY_SHARE * total:
            spoke = start + sizes.max(axis=1).argmax()
            return f"a stray sample of {sizes.max():g} in spoke {spoke}, larger than all the rest"
    return None
