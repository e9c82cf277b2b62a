"""Lists of accelerations and of seeds, as people type them."""

import re
from collections.abc import Iterable

from recon.plumbing.errors import InputError
from recon.settings import Settings

MAX_ACCELERATIONS = 100
MAX_SEEDS = 100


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


def parse_seeds(seeds: str | int | Iterable[int]) -> tuple[int, ...]:
    """Return `0,1,2` or such subsampling seeds, checked and in rising order."""
    listed = seeds if isinstance(seeds, Iterable) else [seeds]
    words = seeds.replace(",", " ").split() if isinstance(seeds, str) else list(map(str, listed))
    numbers = [re.fullmatch(r"(\d{1,18})(\.0*)?", word) for word in words]
    if not all(numbers) or not 1 <= len(numbers) <= MAX_SEEDS:
        raise InputError(f"seed must be 1 to {MAX_SEEDS} whole numbers such as 0,1, not {seeds!r}")
    return tuple(sorted({int(number[1]) for number in numbers if number}))


def seeds_for(seeds: str | int | Iterable[int] | None, settings: Settings) -> tuple[int, ...]:
    """The seeds that were listed, or else the one in `settings`."""
    chosen = parse_seeds(settings.seed if seeds is None else seeds)
    if len(chosen) > 1 and settings.subsampling == "first":
        raise InputError("subsampling first keeps the same spokes with every seed: give one seed")
    return chosen
