"""The one error that users are meant to see, and which other errors become it."""

import errno
import os
import struct
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from tokenize import TokenError
from zipfile import BadZipFile
from zlib import error as ZlibError

_DAMAGE = (
    *(OSError, EOFError, OverflowError, ValueError),
    *(struct.error, TokenError, BadZipFile, ZlibError),
)
"""What libraries raise on damaged data, compiled ones too, which leave no frame of their own."""

_DAMAGE_OR_BUG = (
    *(ArithmeticError, AttributeError, LookupError, RuntimeError, SyntaxError, TypeError),
)
"""Damage if a library raised it, and a bug if our own code did."""

_OWN_PACKAGES = {"recon", "accel_study"}
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class InputError(ValueError):
    """A file or setting cannot be used. The message is one line that names it and the cause."""


class NoRoomError(InputError):
    """The disk, a quota or the limit on a file's size is used up, so more work would be lost."""


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put `source` in front of an `InputError` from code that does not know which file it has."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(str(source)) or isinstance(error, NoRoomError):
            raise
        raise InputError(f"{source}: {error}") from error


@contextmanager
def reading_file(name: object) -> Iterator[None]:
    """Turn what damaged data make a library raise into one line that starts with `name`.

    A bug in our own code keeps its traceback. Readers check for NaN and overflow themselves, so
    NumPy's warnings of them are off.
    """
    import numpy as np  # late, so that `--help` stays quick

    with naming(name), np.errstate(all="ignore"):
        try:
            yield
        except InputError:
            raise
        except _DAMAGE + _DAMAGE_OR_BUG as error:
            is_damage = isinstance(error, _DAMAGE) or _is_library_s(error)
            if not is_damage or is_out_of_memory(error) or is_out_of_room(error):
                raise
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"is damaged or cannot be read: {cause}") from error


@contextmanager
def writing_file(name: object) -> Iterator[None]:
    """Turn a failed write into one line that starts with `name`."""
    try:
        yield
    except OSError as error:
        if is_out_of_memory(error):
            raise
        cause = os.strerror(error.errno) if error.errno else str(error)
        kind = NoRoomError if is_out_of_room(error) else InputError
        raise kind(f"{name}: cannot be written: {cause}") from error


def plain_cause(error: BaseException) -> str | None:
    """Return the one line that a user needs of `error`, or None if it is a bug."""
    text = " ".join(str(error).split())
    if isinstance(error, InputError):
        return str(error)
    if is_out_of_memory(error):
        detail = f" ({text[:120]})" if text else ""
        return f"out of memory{detail}; allow more, or ask for fewer voxels, frames or threads"
    return f"no room to write: {text}" if is_out_of_room(error) else None


def is_out_of_room(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in _NO_ROOM


def is_out_of_memory(error: BaseException) -> bool:
    """Tell a lack of memory, however NumPy, CuPy, PyTorch, threads or the loader report it."""
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return True
    signs = ["allocate memory", "out of memory", "can't start new thread", "failed to map segment"]
    signs += ["ALLOC_FAILED"]  # cuFFT and cuBLAS
    is_coded = isinstance(error, RuntimeError | ImportError | OSError)
    return is_coded and any(sign in str(error) for sign in signs)


def _is_library_s(error: Exception) -> bool:
    """Tell whether `error` arose in a library, and not in the code that called it."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    # A name that a library lacks is the caller's typo.
    frames = [frame for frame in frames if frame.f_code.co_name != "__getattr__"]
    packages = [frame.f_globals.get("__name__", "").partition(".")[0] for frame in frames]
    # The first frame is `reading_file`, and the second holds the `with` statement.
    return packages[-1] not in _OWN_PACKAGES | {*packages[:2]}
