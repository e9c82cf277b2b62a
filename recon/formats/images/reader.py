"""Opening a result, or images of any format as one."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import h5py

from recon.formats import result_file
from recon.formats.images import dcm2niix, own_nifti, uw
from recon.formats.images.nifti_file import is_nifti
from recon.formats.images.parameters import ImageOverrides, image_sidecar, resolve_overrides
from recon.formats.images.stored import StoredImages, as_result
from recon.formats.parameters.overrides import ScanOverrides
from recon.plumbing.errors import InputError, reading_file
from recon.plumbing.identity import digest, file_identity
from recon.result import Result


@dataclass(frozen=True)
class ImageFormat:
    """One kind of reconstructed images.

    Attributes:
        name: as users know it.
        files: all that the images at a path lie in, or nothing if it is of another kind.
        open: describes the images, leaving their values for later.
    """

    name: str
    files: Callable[[Path, ImageOverrides], list[Path]]
    open: Callable[[Path, ImageOverrides], AbstractContextManager[StoredImages]]


FORMATS = (
    ImageFormat("Flow.h5", uw.flow_files, uw.open_flow),
    ImageFormat("UW .dat volumes", uw.dat_files, uw.open_dat),
    ImageFormat("a NIfTI export", own_nifti.export_files, own_nifti.open_export),
    ImageFormat("NIfTI magnitude and phase series", dcm2niix.series_files, dcm2niix.open_series),
)


@contextmanager
def open_result(
    path: str | Path, overrides: ScanOverrides | None = None, **parameters: Any
) -> Iterator[Result]:
    """Open a result file or images. The volumes are read only where they are indexed.

    Args:
        path: a result file, or images in one of `FORMATS`.
        overrides: parameters that go before the sidecar's, such as a manifest's.
        parameters: keys of `ImageOverrides`, which go before all others. A result file needs none.
    """
    path = Path(path)
    found = _find(path, overrides, parameters)
    if found is None and not (path.is_dir() or (is_nifti(path) and path.exists())):
        if parameters:
            raise InputError(f"{path}: {min(parameters)} goes with images, not with a result")
        with result_file.open_result(path) as result:
            yield result
        return
    given = resolve_overrides(path, overrides, parameters)
    if found is None:
        expected = ", ".join(one.name for one in FORMATS)
        raise InputError(f"{path}: holds no flow images: expected {expected}")
    image_format, files = found
    with ExitStack() as opened:
        with reading_file(path):
            stored = opened.enter_context(image_format.open(path, given))
        source = digest(file_identity(*files), given.model_dump(mode="json"))[:32]
        made = {**stored.attributes, "imported_from": image_format.name, "source": source}
        yield as_result(replace(stored, attributes=made), given, str(path))


def read_result(
    path: str | Path, overrides: ScanOverrides | None = None, **parameters: Any
) -> Result:
    """Read a whole result file, or images, into memory. See `open_result`."""
    with open_result(path, overrides, **parameters) as result:
        return result.in_memory()


def is_result(path: str | Path, overrides: ScanOverrides | None = None) -> bool:
    """Tell whether `path` is a result or flow images, and not k-space or a lone angiogram."""
    with suppress(OSError, KeyError, RuntimeError), h5py.File(path, "r") as file:
        if "magnitude" in file:
            return True
    with suppress(InputError):
        return _find(Path(path), overrides, {}) is not None
    return False


def result_files(path: str | Path, overrides: ScanOverrides | None = None) -> list[Path]:
    """Return every file that `open_result` reads for `path`, a sidecar included."""
    if (found := _find(path := Path(path), overrides, {})) is None:
        return [path]
    return [*found[1], *filter(None, [image_sidecar(path)])]


def result_identity(path: str | Path, overrides: ScanOverrides | None = None) -> str:
    """Return a digest that changes with any of `result_files`."""
    return file_identity(*result_files(path, overrides))


def _find(
    path: Path, overrides: ScanOverrides | None, parameters: dict[str, Any]
) -> tuple[ImageFormat, list[Path]] | None:
    if not (path.is_file() or path.is_dir()):
        return None
    given = ImageOverrides()
    with suppress(InputError):  # it may be a raw scan's sidecar, and is checked on opening
        given = resolve_overrides(path, overrides, parameters)
    with reading_file(path):
        return next(((one, files) for one in FORMATS if (files := one.files(path, given))), None)
