"""Writing files without losing any: atomic writes, and the rules for replacing earlier output."""

import glob
import json
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from recon.plumbing.errors import InputError, writing_file
from recon.plumbing.locks import reserved_file

RUN_RECORD = "run.json"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden `.partial` path to write, which becomes `path` only if the block succeeds.

    Other writers to `path` are refused meanwhile. The partial path does not end in `path`'s suffix,
    so writers must be told their format.
    """
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    with reserved_file(path), writing_file(path):
        # With no other writer, these are what killed runs left, and they can be gigabytes.
        for abandoned in path.parent.glob(f".{glob.escape(path.name)}.????????.partial"):
            with suppress(OSError):
                abandoned.unlink()
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def claim_file(
    path: Path,
    *,
    overwrite: bool,
    inputs: Iterable[Path] = (),
    is_same: Callable[[Path], bool] = lambda path: False,
) -> None:
    """Refuse, before any work, to write over an input or over a different earlier result.

    Args:
        path: the file about to be written.
        overwrite: allows replacing a different result, but never an input.
        inputs: the files that the work reads.
        is_same: tells whether the existing file came from this very input and these settings.
    """
    if not path.exists():
        return
    if any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path}: is an input, and inputs are never overwritten")
    if path.is_dir():
        raise InputError(f"{path}: is a folder; give a file name")
    if not overwrite and not is_same(path):
        raise InputError(f"{path}: holds a different result; use --overwrite or another name")


def require_disk(path: Path, size_bytes: int) -> None:
    """Refuse, before any work, to start a file that its disk cannot hold."""
    free = shutil.disk_usage(next(p for p in path.resolve().parents if p.exists())).free
    if size_bytes > free:
        raise InputError(f"{path}: needs {size_bytes / 1e9:.1f} GB, but {free / 1e9:.1f} are free")


def claim_folder(folder: Path, run: Mapping[str, Any], *, overwrite: bool) -> None:
    """Reserve `folder` for the run that `run` describes (its inputs and settings, as JSON).

    An empty folder or one from the same run is taken; any other needs `overwrite`.
    """
    record = folder / RUN_RECORD
    text = json.dumps(run, indent=2, sort_keys=True, default=str) + "\n"
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file; give a folder")
    if record.is_file() and record.read_bytes() == text.encode():
        return
    if not overwrite and any(path != record for path in folder.glob("[!.]*")):
        cause = f"holds other results{_differences(record, json.loads(text))}"
        raise InputError(f"{folder}: {cause}; use --overwrite or another folder")
    with atomic(record) as partial:
        partial.write_bytes(text.encode())


def _differences(record: Path, run: dict[str, Any]) -> str:
    try:
        earlier = dict(json.loads(record.read_bytes()))
    except (OSError, ValueError, TypeError):
        return ""
    names = [name for name in run if earlier.get(name) != run[name]]
    return f", which differ in {', '.join(names)}" if names else ""
