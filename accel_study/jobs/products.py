"""Knowing which work is finished: files keyed by their input, settings and code."""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from recon.plumbing.outputs import atomic

STAMP_VERSION = 1


@dataclass(frozen=True)
class Product:
    """Files that one piece of work makes, all in one folder.

    A hidden stamp beside them holds the key and their sizes. The sizes are written last, so work
    that was cut short never looks finished.
    """

    files: tuple[Path, ...]
    key: str

    @property
    def stamp(self) -> Path:
        return self.files[0].with_name(f".{self.files[0].name}.stamp")

    def is_done(self) -> bool:
        try:
            return self.stamp.read_bytes() == self._record()
        except FileNotFoundError:
            return False

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Clear away stale files, and stamp what the block writes."""
        _remove_stamped(self.stamp)
        # The files are listed before they exist, so that `remove_products` can always find them.
        self._write_stamp(self._record(finished=False))
        yield
        self._write_stamp(self._record())

    def _record(self, finished: bool = True) -> bytes:
        sizes = {path.name: path.stat().st_size if finished else None for path in self.files}
        return json.dumps({"version": STAMP_VERSION, "key": self.key, "files": sizes}).encode()

    def _write_stamp(self, record: bytes) -> None:
        with atomic(self.stamp) as partial:
            partial.write_bytes(record)


def remove_products(folder: Path, keep: Collection[Path]) -> int:
    """Delete and count the products in `folder` whose first file is not in `keep`."""
    unwanted = [stamp for stamp in folder.glob(".*.stamp") if folder / stamp.stem[1:] not in keep]
    for stamp in unwanted:
        _remove_stamped(stamp)
    return len(unwanted)


def _remove_stamped(stamp: Path) -> None:
    try:
        names = json.loads(stamp.read_bytes())["files"]
    except (FileNotFoundError, ValueError):
        return
    for name in names:
        stamp.with_name(name).unlink(missing_ok=True)
    stamp.unlink(missing_ok=True)
