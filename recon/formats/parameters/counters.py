"""The loop counters of MRD and twix records, as people name them."""

from collections.abc import Mapping
from typing import Any

COUNTERS = (
    *("line", "partition", "average", "slice", "contrast", "phase", "repetition", "set", "segment"),
    *(f"user_{number}" for number in range(8)),
)
"""MRD's loop counters, which twix files have too."""

_COUNTER_NAMES = {
    **{"lin": "line", "kspace_encode_step_1": "line", "par": "partition", "eco": "contrast"},
    **{"kspace_encode_step_2": "partition", "echo": "contrast", "ave": "average", "avg": "average"},
    **{"sli": "slice", "slc": "slice", "phs": "phase", "rep": "repetition", "seg": "segment"},
    **{f"id{letter}": f"user_{number}" for number, letter in enumerate("abcde")},
}


def counter_name(name: Any, *others: str) -> str:
    key = str(name).strip().lower().removeprefix("idx.")
    if (key := _COUNTER_NAMES.get(key, key)) not in (*COUNTERS, *others):
        known = ", ".join([*others, *COUNTERS[:10]])
        raise ValueError(f"{name!r} is no counter; they are {known} to {COUNTERS[-1]}")
    return key


def parse_selection(value: Any) -> Any:
    if not isinstance(value, Mapping):
        raise ValueError("must give counters their values, as in {contrast: 0}")
    return {counter_name(k): v if isinstance(v, list | tuple) else [v] for k, v in value.items()}
