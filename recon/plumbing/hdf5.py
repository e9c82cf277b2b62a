"""Writing HDF5 files atomically, and failing cleanly when the disk is full."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from recon.plumbing.outputs import atomic

_CACHE_BYTES = 2**20


@contextmanager
def atomic_hdf5(path: Path) -> Iterator[h5py.File]:
    """Yield a new file, which becomes `path` only if the block succeeds."""
    with atomic(path) as partial, new_hdf5(partial) as file:
        yield file


@contextmanager
def new_hdf5(path: Path) -> Iterator[h5py.File]:
    """Yield a new file. If any write to it fails, the block ends with that `OSError`."""
    with _Stream(path, "w+") as stream:
        try:
            with _File(stream) as file:
                yield file
        finally:
            stream.check()


class _Stream(io.FileIO):
    """Keeps a failed write from HDF5, which crashes if one fails while it empties a cache.

    A write that is too large to come from a cache may fail, so that long work ends early.
    """

    failure: OSError | None = None

    def check(self) -> None:
        if self.failure:
            raise self.failure

    def write(self, data: Any, /) -> int:
        left = memoryview(data).cast("B")
        size = len(left)
        try:
            while left and not self.failure:
                left = left[super().write(left) :]
        except OSError as error:
            self.failure = error
        if size > _CACHE_BYTES:
            self.check()
        return size

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return 0


class _File(h5py.File):
    def __init__(self, stream: _Stream) -> None:
        super().__init__(stream, "w", rdcc_nbytes=_CACHE_BYTES)
        self._stream = stream

    def flush(self) -> None:
        super().flush()
        self._stream.check()
