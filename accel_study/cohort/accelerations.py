"""Lists of accelerations, as people type them."""

from collections.abc import Iterable

from recon.plumbing.errors import InputError
from recon.settings import Settings

MAX_ACCELERATIONS = 100


def parse_accelerations(accels: str | Iterable[float]) -> tuple[float, ...]:
    """Return `1,2,4.5` or such numbers, checked and in rising order."""
    words = accels.lower().replace(",", " ").split() if isinstance(accels, str) else accels
    try:
        # Six digits, as in file names, where two accelerations must never meet.
        values = {float(f"{float(str(word).rstrip('x×')):g}") for word in words}
    except ValueError:
        raise InputError(f"accel must be numbers such as 1,2,4.5, not {accels!r}") from None
    if not 1 <= len(values) <= MAX_ACCELERATIONS:
        raise InputError(f"accel must list from 1 to {MAX_ACCELERATIONS} numbers")
    return tuple(sorted(Settings(accel=value).accel for value in values))
