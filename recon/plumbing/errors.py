"""The one error that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager
from tokenize import TokenError
from zipfile import BadZipFile
from zlib import error as ZlibError

# What h5py, NumPy, zipfile and the XML parser raise on damaged files.
_DAMAGE = (
    *(OSError, EOFError, ArithmeticError, LookupError, RuntimeError, TypeError, ValueError),
    *(AttributeError, SyntaxError, TokenError, BadZipFile, ZlibError),
)


class InputError(ValueError):
    """A file or setting cannot be used. The message is one line that names it and the cause."""


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put `source` in front of an `InputError` from code that does not know which file it has."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(str(source)):
            raise
        raise InputError(f"{source}: {error}") from error


@contextmanager
def reading_file(name: object) -> Iterator[None]:
    """Turn whatever goes wrong while reading into one line that starts with `name`.

    Readers check for NaN and overflow themselves, so NumPy's warnings of them are off.
    """
    import numpy as np  # late, so that `--help` stays quick

    with naming(name), np.errstate(all="ignore"):
        try:
            yield
        except InputError:
            raise
        except _DAMAGE as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"is damaged or cannot be read: {cause}") from error
