"""A SIMD type for Numba: a pack of eight complex64 numbers, one cache line.

LLVM maps a pack to one AVX-512 register, two AVX2 registers or four NEON registers. The operators
`+`, `-` and `*` act on each of its 16 floats; `times` is the complex product. Where a function
takes `data`, that is a contiguous array or an `address`. Nothing checks an index.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, type_callable

from recon.nufft.cpu.tracing import FLOATS, INDEX, PACK, VECTOR, inlined, lowering

LANES = FLOATS // 2
Pack: TypeAlias = Any

# Kernels allocate nothing, and without reference counts threads do not fight over shared arrays.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
compiled = numba.njit(cache=True, nogil=True, **_OPTIONS)
subroutine = numba.njit(no_cpython_wrapper=True, **_OPTIONS)
"""For a function that only kernels call, which compiles sooner so."""

PACK_BYTES, PAIR_BYTES = 4 * FLOATS, 8
_INT = ir.IntType(32)
_PAIR = ir.DoubleType()


def empty_packs(*shape: int) -> np.ndarray:
    """Allocate (*shape, LANES) complex64, aligned to a cache line as `stream` requires."""
    size = math.prod(shape) * PACK_BYTES
    memory = np.empty(size + PACK_BYTES, np.uint8)
    start = -memory.ctypes.data % PACK_BYTES
    return memory[start : start + size].view(np.complex64).reshape(*shape, LANES)


for _operator in (operator.add, operator.sub, operator.mul):
    type_callable(_operator)(lambda context: lambda a, b: PACK if a == b == PACK else None)
    lower_builtin(_operator, PACK, PACK)(lowering(_operator))


@inlined(types.int64)
def address(data: Any, index: Any) -> Any:
    """Where the `index`-th pack lies."""
    return data + index * PACK_BYTES


@inlined()
def load(data: Any, index: Any) -> Pack:
    return data.emit("load", data.pointer(VECTOR, index), align=4)


def load_index(data: Any, index: Any) -> Any:
    """The `index`-th int64."""
    return data.emit("load", data.pointer(INDEX, index))


@inlined()
def load_float(data: Any, index: Any) -> Pack:
    """The `index`-th float32, in all 16 floats."""
    return splat(data.emit("load", data.pointer(ir.FloatType(), index)))


@inlined()
def load_repeated(data: Any, index: Any) -> Pack:
    """The `index`-th pair of floats, in every lane."""
    return _repeat(data.emit("load", data.pointer(_PAIR, index), align=4), LANES)


@inlined()
def load_lanes(addresses: Any, index: Any) -> Pack:
    """The `index`-th pair of floats from each of eight addresses."""
    sources = (load_index(addresses, lane).pointer(INDEX, index) for lane in range(LANES))
    return pack_of([source.emit("load", source, align=1) for source in sources])


def pack_of(pairs: Sequence[Any]) -> Pack:
    """Join eight pairs of floats, each loaded as one int64."""
    lanes = ir.VectorType(INDEX, LANES)(ir.Undefined)
    for lane, pair in enumerate(pairs):
        lanes = pair.emit("insert_element", lanes, pair, _INT(lane))
    return lanes.emit("bitcast", lanes, VECTOR)


@inlined(types.void)
def store(data: Any, index: Any, value: Pack) -> None:
    data.emit("store", value, data.pointer(VECTOR, index), align=4)


@inlined(types.void)
def stream(data: Any, index: Any, value: Pack) -> None:
    """Store into an array from `empty_packs`, bypassing the cache."""
    write = data.emit("store", value, data.pointer(VECTOR, index), align=PACK_BYTES)
    write.llvm.set_metadata("nontemporal", data.builder.module.add_metadata([_INT(1)]))


@inlined(types.void)
def prefetch(data: Any, index: Any) -> None:
    """Start fetching the `index`-th pack into the L2 cache. Harmless past the array's end."""
    place = data.emit("bitcast", data.pointer(VECTOR, index), cgutils.voidptr_t).llvm
    kind = ir.FunctionType(ir.VoidType(), [place.type, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(data.builder.module, kind, "llvm.prefetch.p0")
    data.emit("call", function, [place, _INT(0), _INT(2), _INT(1)])


@inlined()
def splat(number: Any) -> Pack:
    """A real number in all 16 floats."""
    return _repeat(number, FLOATS)


def positive_part(value: Pack) -> Pack:
    zero = value.like(0)
    return value.emit("fcmp_ordered", ">", value, zero).choose(value, zero)


@inlined()
def times(left: Pack, right: Pack) -> Pack:
    """The complex product, lane by lane."""
    return left * _real_parts(right) + swap_parts(left) * _imaginary_parts(right) * (-1, 1)


def times_conjugate(left: Pack, right: Pack) -> Pack:
    return left * _real_parts(right) + swap_parts(left) * _imaginary_parts(right) * (1, -1)


def _shuffle(first: Any, second: Any, picks: Sequence[int]) -> Any:
    return first.emit("shuffle_vector", first, second, ir.VectorType(_INT, len(picks))([*picks]))


def _repeat(scalar: Any, count: int) -> Pack:
    empty = ir.VectorType(scalar.llvm.type, 1)(ir.Undefined)
    single = scalar.emit("insert_element", empty, scalar, _INT(0))
    return scalar.emit("bitcast", _shuffle(single, single, [0] * count), VECTOR)


def _within_lanes(real: int, imaginary: int) -> Callable[..., Pack]:
    picks = [2 * lane + part for lane in range(LANES) for part in (real, imaginary)]
    return lambda value: _shuffle(value, value, picks)


def _across_packs(lanes: Sequence[int]) -> Callable[..., Pack]:
    picks = [2 * lane + part for lane in lanes for part in (0, 1)]
    return lambda first, second: _shuffle(first, second, picks)


swap_parts = _within_lanes(1, 0)
_real_parts = _within_lanes(0, 0)
_imaginary_parts = _within_lanes(1, 1)

# Two packs as 16 lanes in a row: `evens` and `odds` unzip them; `zip_low` and `zip_high` undo that.
evens = _across_packs(range(0, 16, 2))
odds = _across_packs(range(1, 16, 2))
zip_low = _across_packs([0, 8, 1, 9, 2, 10, 3, 11])
zip_high = _across_packs([4, 12, 5, 13, 6, 14, 7, 15])
