"""Opening a result, or images of any format as one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import h5py

from recon.formats import result_file
from recon.formats.parameters.overrides import ScanOverrides
from recon.plumbing.identity import file_identity
from recon.result import Result


@contextmanager
def open_result(path: str | Path, overrides: ScanOverrides | None = None) -> Iterator[Result]:
    """Open a result file or images. The volumes are read only where they are indexed.

    Args:
        path: a result file, or images in a format of `docs/images.md`.
        overrides: parameters of images from other software, such as a manifest's.
    """
    with result_file.open_result(path) as result:
        yield result


def read_result(path: str | Path, overrides: ScanOverrides | None = None) -> Result:
    """Read a whole result file, or images, into memory."""
    with open_result(path, overrides) as result:
        return replace(result, **{name: volume[()] for name, volume in result.volumes.items()})


def is_result(path: str | Path) -> bool:
    """Tell whether `path` is a result or images, as opposed to k-space or nothing readable."""
    try:
        with h5py.File(path, "r") as file:
            return "magnitude" in file
    except OSError:
        return False


def result_files(path: str | Path) -> list[Path]:
    """Return every file that `open_result` reads for `path`."""
    return [Path(path)]


def result_identity(path: str | Path) -> str:
    """Return a digest that changes with any of `result_files`."""
    return file_identity(*result_files(path))
