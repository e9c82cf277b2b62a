"""Short DFTs of packs with exp(+2πi jk/n), traced into straight-line code."""

import cmath
import math
from collections.abc import Callable, Iterator, Sequence

from recon.nufft.cpu.pack import Pack, swap_parts

_FIRST_STAGES = {6: 2, 8: 2, 9: 3, 10: 2, 12: 3, 15: 3, 16: 4, 18: 9, 20: 4, 24: 8, 25: 5}
RADICES = {n: (rows, n // rows) for n, rows in ({2: 1, 3: 1, 4: 1, 5: 1} | _FIRST_STAGES).items()}
"""The two stages of each length that a pass can take. The longest fills AVX-512's registers."""


def butterfly(
    radix: int, get: Callable[[int], Pack], park: Callable[[int, Pack], Callable[[], Pack]]
) -> Iterator[dict[int, Pack]]:
    """Trace a DFT in two stages, yielding a few outputs at a time, after all inputs were got.

    Between the stages a value is handed to `park`, which returns the way to get it back.
    """
    rows, columns = RADICES[radix]
    # Coprime factors need no twiddles between the stages, in Good and Thomas's order.
    is_coprime, parked = math.gcd(rows, columns) == 1, {}
    for column in range(columns):
        start = column * rows if is_coprime else column
        values = _dft([get((start + row * columns) % radix) for row in range(rows)])
        for row, value in enumerate(values):
            turned = _rotated(value, 0 if is_coprime else row * column / radix)
            parked[row, column] = park(row * columns + column, turned)
        values[0].keep_order()
    for row in range(rows):
        indices = sorted(range(row, radix, rows), key=lambda k: k % columns if is_coprime else k)
        values = _dft([parked[row, column]() for column in range(columns)])
        yield dict(zip(indices, values, strict=True))
        values[0].keep_order()


def _dft(values: Sequence[Pack]) -> Sequence[Pack]:
    if len(values) == 1:
        return values
    if len(values) <= 5:
        return (_two, _three, _four, _five)[len(values) - 2](*values)
    parts = butterfly(len(values), values.__getitem__, in_register)
    return [value for _, value in sorted(item for part in parts for item in part.items())]


def in_register(_: int, value: Pack) -> Callable[[], Pack]:
    return lambda: value


def _rotated(value: Pack, cycles: float) -> Pack:
    root = cmath.exp(2j * math.pi * cycles)
    return value * root.real + swap_parts(value) * (-root.imag, root.imag) if cycles else value


def _plus_minus_i(even: Pack, odd: Pack, scale: float) -> tuple[Pack, Pack]:
    """even ± i · scale · odd, in one shuffle and two fused multiply-adds."""
    swapped = swap_parts(odd)
    return even + swapped * (-scale, scale), even + swapped * (scale, -scale)


def _two(a: Pack, b: Pack) -> tuple[Pack, ...]:
    return a + b, a - b


def _three(a: Pack, b: Pack, c: Pack) -> tuple[Pack, ...]:
    total = b + c
    return a + total, *_plus_minus_i(a + total * -0.5, b - c, math.sin(2 * math.pi / 3))


def _four(a: Pack, b: Pack, c: Pack, d: Pack) -> tuple[Pack, ...]:
    zeroth, second = _two(a + c, b + d)
    first, third = _plus_minus_i(a - c, b - d, 1)
    return zeroth, first, second, third


def _five(a: Pack, b: Pack, c: Pack, d: Pack, e: Pack) -> tuple[Pack, ...]:
    sine, ratio, half_gap = math.sin(2 * math.pi / 5), (math.sqrt(5) - 1) / 2, math.sqrt(5) / 4
    (outer, outer_odd), (inner, inner_odd) = _two(b, e), _two(c, d)
    total, gap = _two(outer, inner)
    middle = a + total * -0.25
    first, fourth = _plus_minus_i(middle + gap * half_gap, outer_odd + inner_odd * ratio, sine)
    second, third = _plus_minus_i(middle + gap * -half_gap, outer_odd * ratio - inner_odd, sine)
    return a + total, first, second, third, fourth
