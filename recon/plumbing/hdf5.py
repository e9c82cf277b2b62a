"""Writing HDF5 files atomically."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from recon.plumbing.outputs import atomic


@contextmanager
def atomic_hdf5(path: Path) -> Iterator[h5py.File]:
    """Yield a new file, which becomes `path` only if the block succeeds."""
    # Through a Python stream a full disk is an OSError; HDF5's own driver can lose it on closing.
    with atomic(path) as partial, partial.open("w+b") as stream, h5py.File(stream, "w") as file:
        yield file
