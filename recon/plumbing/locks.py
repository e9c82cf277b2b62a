"""One writer to an output at a time, among threads, processes and machines.

The locks are the operating system's, so they end with their process, however it ends.
"""

import fcntl
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from recon.plumbing.errors import InputError, writing_file

_held: set[tuple[int, Path]] = set()
"""Threads and their lock files, since a thread may reserve again what it already has."""


def reserved_file(path: Path) -> AbstractContextManager[None]:
    """Refuse other writers to `path` during the block. Enter it before `claim_file`."""
    return _reserved(path, path.parent / f".{path.name}.lock")


def reserved_folder(folder: Path) -> AbstractContextManager[None]:
    """Refuse other runs into `folder` during the block. Enter it before `claim_folder`."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file; give a folder")
    return _reserved(folder, folder / ".lock")


@contextmanager
def _reserved(output: Path, lock: Path) -> Iterator[None]:
    holder = threading.get_ident(), Path(os.path.realpath(lock))
    with ExitStack() as release:
        if holder not in _held:
            with writing_file(output):
                for folder in reversed([one for one in holder[1].parents if not one.exists()]):
                    folder.mkdir(exist_ok=True)
                    release.callback(_remove, folder.rmdir)  # if nothing is written there
                release.callback(os.close, _acquire(output, holder[1]))
            release.callback(_remove, holder[1].unlink)
            _held.add(holder)
            release.callback(_held.remove, holder)
        yield


def _acquire(output: Path, lock: Path) -> int:
    """Return the descriptor of the locked file."""
    while True:
        descriptor = os.open(lock, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            raise InputError(f"{output}: another run is writing it; give another name") from None
        except OSError:  # some cluster file systems are mounted without locks
            return descriptor
        # The last holder may have removed the file between our opening and locking it.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), lock.stat()):
                return descriptor
        os.close(descriptor)


def _remove(remove: Callable[[], None]) -> None:
    with suppress(OSError):
        remove()
