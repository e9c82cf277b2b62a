"""The FFT of a line of packs: eight transforms at once, with no shuffling between lanes.

Each length gets machine code of its own, in two passes where it can be. The first pass gathers and
pads, the last one crops and scatters, and both fetch what the caller needs next, so that memory
and arithmetic overlap. Library FFTs would need the eight lanes gathered and scattered again, which
takes longer than the transform.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import cache
from itertools import combinations_with_replacement
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from recon.nufft.cpu.butterflies import RADICES, butterfly, in_register
from recon.nufft.cpu.pack import (
    PACK_BYTES,
    PAIR_BYTES,
    Pack,
    address,
    load,
    load_index,
    load_repeated,
    prefetch,
    store,
    stream,
    swap_parts,
)
from recon.nufft.cpu.tracing import INDEX, inlined, lowering
from recon.nufft.grid import WIDTH, GridAxis

_CODE, LENGTH, _STREAMS, ZERO, _END, INPUTS = range(6)
"""A route is int64: these fields, then offsets in bytes to read, to write and to prefetch.

Source and target need one spare place at their ends, for a zero and for the dropped outputs.
"""

_HAS_ROOM = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]
"""Whether a whole butterfly fits in the registers."""


def to_voxels(
    axis: GridAxis,
    ahead: np.ndarray,
    cell_step: int = 1,
    voxel_step: int = 1,
    streams: bool = False,
) -> np.ndarray:
    """The route from a folded line of cells to voxels. Steps and `ahead` are in packs."""
    voxels = np.full(axis.period + 1, axis.voxels)
    voxels[axis.frequencies] = np.arange(axis.voxels)
    return _route(cell_step * np.arange(axis.period + 1), voxel_step * voxels, ahead, streams)


def to_cells(
    axis: GridAxis, ahead: np.ndarray, cell_step: int = 1, voxel_step: int = 1
) -> np.ndarray:
    """The route from voxels to a line of cells, which is still to be unfolded."""
    voxels = np.full(axis.period + 1, axis.voxels)
    voxels[-axis.frequencies % axis.period] = np.arange(axis.voxels)  # mirrored: exp(−2πi jk/n)
    return _route(voxel_step * voxels, cell_step * np.arange(axis.period + 1), ahead, False)


def _route(inputs: np.ndarray, outputs: np.ndarray, ahead: np.ndarray, streams: bool) -> np.ndarray:
    length = len(inputs) - 1
    digit_reversed = np.arange(length).reshape(_radices(length)[::-1]).T.ravel()
    spread = ahead[np.arange(length) * len(ahead) // length]
    offsets = np.r_[inputs[-1], outputs[-1], inputs[:-1], outputs[digit_reversed], spread]
    return np.r_[_code(length).address, length, streams, PACK_BYTES * offsets]


@inlined(types.void)
def transform(route: Any, source: Any, target: Any, ahead: Any, line: Any) -> None:
    """Transform `source` into `target`, which may be the same, with `line` as work space.

    The route's offsets to prefetch count from `ahead`. Contiguous cells may be their own `line`.
    """
    kind = ir.FunctionType(ir.VoidType(), [INDEX] * 5).as_pointer()
    code = route.emit("inttoptr", load_index(route, _CODE), kind)
    route.emit("call", code, [one.llvm for one in (route, source, target, ahead, line)])


@inlined(types.void)
def fold(route: Any, cells: Any, step: Any) -> None:
    """Add the overhang of a line of cells, `step` packs apart, to its start."""
    overhang = address(cells, load_index(route, LENGTH) * step)
    for cell in range(WIDTH):
        store(cells, step * cell, load(cells, step * cell) + load(overhang, step * cell))


@inlined(types.void)
def unfold(route: Any, cells: Any, step: Any) -> None:
    """Repeat the start of a line of cells in its overhang."""
    overhang = address(cells, load_index(route, LENGTH) * step)
    for cell in range(WIDTH):
        store(overhang, step * cell, load(cells, step * cell))


@cache
def _radices(length: int) -> tuple[int, ...]:
    """As few passes as there can be, and as even."""
    choices = (one for n in (1, 2, 3) for one in combinations_with_replacement(RADICES, n))
    return min((one for one in choices if math.prod(one) == length), key=lambda r: (len(r), sum(r)))


@cache
def _code(length: int) -> Any:
    def line_fft(route: int, source: int, target: int, ahead: int, line: int) -> None:
        _traced(length, route, source, target, ahead, line)

    # Each length is cached in a file of its own, so that processes cannot mix them up.
    line_fft.__qualname__ = f"line_fft_{length}"
    return numba.cfunc(types.void(*[types.int64] * 5), cache=True, error_model="numpy")(line_fft)


@intrinsic(prefer_literal=True)
def _traced(
    _: Any, length: Any, route: Any, source: Any, target: Any, ahead: Any, line: Any
) -> Any:
    generate = lowering(lambda _, *addresses: _passes(length.literal_value, *addresses))
    return types.void(length, route, source, target, ahead, line), generate


def _passes(length: int, route: Any, source: Any, target: Any, ahead: Any, line: Any) -> None:
    """Decimation in frequency, from `source` through `line` to `target`."""
    radices, end, stack = _radices(length), load_index(route, _END), route.stack(max(RADICES))
    store(source + load_index(route, ZERO), 0, route.zeros())

    def on_stack(slot: int, value: Pack) -> Callable[[], Pack]:
        store(stack, slot, value)  # LLVM's own spilling takes half as long again
        return lambda: load(stack, slot)

    def outputs(number: int, turn: Any, first: Any) -> Iterator[dict[int, Pack]]:
        radix, stride = radices[number], math.prod(radices[number + 1 :])
        # Each pass does its share of the prefetching, a little in every butterfly.
        share = -(-radix // len(radices))
        start = min(length * number // len(radices), length - share * length // radix)

        def get(index: int) -> Pack:
            if index < share:
                fetched = turn * share + (INPUTS + 2 * length + start + index)
                prefetch(ahead + load_index(route, fetched), 0)
            if number:
                return load(line, first + index * stride)
            return load(source + load_index(route, first + (INPUTS + index * stride)), 0)

        return butterfly(radix, get, in_register if _HAS_ROOM else on_stack)

    for number, radix in enumerate(radices[:-1]):
        stride = math.prod(radices[number + 1 :])
        twiddles = route.table(_twiddles(radix, stride))
        for turn in route.loop(length // radix):
            first = turn + turn // stride * ((radix - 1) * stride) if number else turn
            roots = twiddles + (turn % stride if number else turn) * (2 * PAIR_BYTES * radix)
            for some in outputs(number, turn, first):
                for index, value in some.items():
                    cos, sin = (load_repeated(roots, 2 * index + part) for part in (0, 1))
                    turned = value * cos + swap_parts(value) * sin if index else value
                    store(line, first + index * stride, turned)

    for streams in (False, True):
        with load_index(route, _STREAMS).compare("==", int(streams)).only_if():
            for turn in route.loop(length // radices[-1]):
                first = turn * radices[-1]
                for some in outputs(len(radices) - 1, turn, first):
                    # Where loads may not pass stores, as in many virtual machines, a load between
                    # two of these stores would stall.
                    offsets = [load_index(route, first + (INPUTS + length + n)) for n in some]
                    for offset, value in zip(offsets, some.values(), strict=True):
                        with offset.compare("<", end).only_if() if streams else nullcontext():
                            (stream if streams else store)(target + offset, 0, value)


def _twiddles(radix: int, stride: int) -> np.ndarray:
    """(stride, radix, 4) float32: the roots of unity as (cos, cos, −sin, sin)."""
    angles = 2 * np.pi * np.outer(range(stride), range(radix)) / (radix * stride)
    cos, sin = np.cos(angles), np.sin(angles)
    return np.stack([cos, cos, -sin, sin], axis=-1).astype(np.float32)
