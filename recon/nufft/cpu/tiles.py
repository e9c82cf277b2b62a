"""Regroups the lanes of a tile, eight packs that are neighbours in x.

In a slab, a pack is one x with lanes (coil, plane). The FFT along z needs every lane of a pack on
one plane, so there the tile is `coils` lines with lanes (x, coil). With eight coils they are equal.
These functions are traced (see `tracing`). `lines` lie `pitch` packs apart.
"""

from collections.abc import Iterator
from typing import Any

from numba.core import types

from recon.nufft.cpu.pack import LANES, Pack, evens, load, odds, store, stream, zip_high, zip_low
from recon.nufft.cpu.tracing import inlined


def each_count(coils: Any) -> Iterator[int]:
    """Trace a loop's body for each number of coils, to be run only for the right one."""
    for count in (8, 4, 2, 1):
        with coils.compare("==", count).only_if():
            yield count


@inlined(types.void)
def slab_to_lines(source: Any, slab: Any, coils: Any, lines: Any, pitch: Any) -> None:
    for count in each_count(coils):
        tile_to_lines([load(source, x) for x in range(LANES)], slab, count, lines, pitch)


def tile_to_lines(tile: list[Pack], slab: Any, coils: int, lines: Any, pitch: Any) -> None:
    """Put a slab's tile at its planes in `lines` (coil, z)."""
    for _ in range(_halvings(LANES // coils)):
        tile = [unzip(*tile[at : at + 2]) for unzip in (evens, odds) for at in range(0, LANES, 2)]
    for index, pack in enumerate(tile):
        store(lines, _place(index, slab, coils, pitch), pack)


@inlined(types.void)
def lines_to_slab(lines: Any, pitch: Any, slab: Any, coils: Any, target: Any) -> None:
    """Stream a slab's planes in `lines` (coil, z) to the tile at `target`."""
    for count in each_count(coils):
        tile = [load(lines, _place(index, slab, count, pitch)) for index in range(LANES)]
        for _ in range(_halvings(LANES // count)):
            tile = [half(tile[at], tile[at + 4]) for at in range(4) for half in (zip_low, zip_high)]
        for index, pack in enumerate(tile):
            stream(target, index, pack)


def sum_coils(packs: list[Pack]) -> Pack:
    """From a pack of each line, with lanes (x, coil), to one with the sum at each x."""
    while len(packs) > 1:
        pairs = zip(packs[::2], packs[1::2], strict=True)
        packs = [evens(*pair) + odds(*pair) for pair in pairs]
    return packs[0]


def repeat_for_coils(voxels: Pack, coils: int) -> list[Pack]:
    """The adjoint of `sum_coils`."""
    packs = [voxels]
    while len(packs) < coils:
        packs = [half(pack, pack) for pack in packs for half in (zip_low, zip_high)]
    return packs


def _halvings(number: int) -> int:
    return number.bit_length() - 1


def _place(index: int, slab: Any, coils: int, pitch: Any) -> Any:
    return pitch * (index % coils) + slab * (LANES // coils) + index // coils
