"""Getting samples out of files at the speed of the page cache."""

import math
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np

from recon.formats.raw.consistency import check_echoes
from recon.formats.raw.contents import Contents
from recon.plumbing.errors import InputError, reading_file
from recon.plumbing.threads import in_threads

_CACHED_SAMPLES = 2**16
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


class CheckedReader:
    """`RawScan.read` for `contents`, whose trajectory is in cycles per FOV.

    Each coil is checked the first time that it is read.
    """

    def __init__(self, name: str, contents: Contents, conjugate: bool) -> None:
        self._name, self._contents, self._conjugate = name, contents, conjugate
        self._sound: set[tuple[int, int]] = set()

    def __call__(self, encode: int, coils: slice) -> np.ndarray:
        return self._read(encode, coils, may_view=False)

    def each(self, encode: int, coils: slice) -> Sequence[np.ndarray] | np.ndarray:
        return self._read(encode, coils, may_view=not self._conjugate)

    def _read(self, encode: int, coils: slice, may_view: bool) -> Any:
        numbers, k = range(self._contents.coil_count)[coils], self._contents.spokes[encode].k
        is_new = not self._sound.issuperset(keys := {(encode, coil) for coil in numbers})
        with reading_file(self._name):
            samples = sources = self._contents.load(encode, numbers)
            if not isinstance(sources, np.ndarray):
                samples = sources = [coil.reshape(k.shape[:2]) for coil in sources]
                if not (may_view and all(map(_is_ready, sources))):
                    samples = np.empty((len(numbers), *k.shape[:2]), np.complex64)
            if is_new or self._conjugate or samples is not sources:
                pairs = list(zip(sources, samples, strict=True))
                spread = in_threads if len(pairs) * k.size > 3 * _SAMPLES_WORTH_THREADS else map
                copy = partial(_copy_and_check, conjugate=self._conjugate)
                for coil, fault in zip(numbers, spread(copy, pairs), strict=True):
                    if fault:
                        raise InputError(f"encode {encode}, coil {coil} has {fault}")
            if is_new:
                check_echoes(k, samples)
        self._sound |= keys
        return samples


def _is_ready(coil: np.ndarray) -> bool:
    return coil.dtype == np.complex64 and coil.flags.c_contiguous and coil.flags.aligned


def _copy_and_check(pair: tuple[np.ndarray, np.ndarray], conjugate: bool) -> str | None:
    """Copy one coil, unless the two are one, and name its fault if it has one.

    The energy of each piece, taken while the piece is in the cache, reveals both kinds of fault.
    """
    source, target = pair
    step = _CACHED_SAMPLES // target.shape[1]
    energies = {}
    with np.errstate(all="ignore"):
        for start in range(0, len(target), step):
            if conjugate:
                np.conjugate(source[start : start + step], out=target[start : start + step])
            elif not np.may_share_memory(source, target):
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
