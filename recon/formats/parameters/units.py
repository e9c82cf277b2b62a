"""Numbers that people type with or without their unit."""

import re
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass

_NUMBER_AND_UNIT = re.compile(r"\s*(\+?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*([a-z/ ]*)")


@dataclass(frozen=True)
class Quantity:
    """A positive quantity. A bare number outside the usual range is probably in another unit.

    Attributes:
        unit: the unit of bare numbers and of the values returned.
        factors: for each accepted unit, its size in `unit`.
        usual: the range in which a bare number is believed.
        possible: the range of a number that comes with its unit.
    """

    unit: str
    factors: Mapping[str, float]
    usual: tuple[float, float]
    possible: tuple[float, float]

    def parse(self, typed: object) -> float:
        """Return a number, or text such as `800 mm/s`, in this quantity's unit."""
        is_scalar = not isinstance(typed, list | dict)
        match = _NUMBER_AND_UNIT.fullmatch(str(typed).lower()) if is_scalar else None
        unit = match[2].replace(" ", "").replace("sec", "s") if match else ""
        if not match or (unit and unit not in self.factors):
            raise ValueError(f"must be a positive number of {self.unit}, not {reprlib.repr(typed)}")
        value = float(match[1]) * self.factors.get(unit, 1)
        if not unit and not self.is_usual(value) and value > 0:
            spellings = " or ".join(f"'{value:g} {name}'" for name in self.factors)
            raise ValueError(f"{value:g} is unusual in {self.unit}; write its unit: {spellings}")
        low, high = self.possible
        if not low <= value <= high:
            raise ValueError(f"must be from {low:g} to {high:g} {self.unit}, not {typed}")
        return value

    def is_usual(self, value: float) -> bool:
        return bool(self.usual[0] <= value <= self.usual[1])

    def spell(self, value: float) -> float | str:
        """Return `value` in a form that `parse` takes back."""
        return float(value) if self.is_usual(value) else f"{value} {self.unit}"


VENC = Quantity("cm/s", {"m/s": 100, "cm/s": 1, "mm/s": 0.1}, (5, 600), (0.01, 2000))
FOV = Quantity("mm", {"m": 1000, "cm": 10, "mm": 1}, (50, 1000), (1, 2000))
FIELD = Quantity("T", {"t": 1, "mt": 1e-3}, (0.01, 25), (0.01, 25))
