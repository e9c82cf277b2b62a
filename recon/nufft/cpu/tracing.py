"""Writes straight-line SIMD code for Numba's kernels in plain Python.

A function marked `inlined` runs once, while its caller is compiled, on `Value`s that emit LLVM
instructions. So its loops unroll, its lists live in registers, and it adds next to nothing to the
time that Numba takes to compile.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partialmethod, wraps
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

FLOATS = 16
VECTOR = ir.VectorType(ir.FloatType(), FLOATS)
INDEX = ir.IntType(64)


class _PackType(types.Type):
    pass


PACK = _PackType("pack")
register_model(_PackType)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))


@dataclass(frozen=True)
class Value:
    """A pack, a float32 or an int64 in the code being written. An array is its address."""

    builder: Any
    llvm: Any

    def emit(self, instruction: str, *operands: Any, **options: Any) -> "Value":
        plain = (one.llvm if isinstance(one, Value) else one for one in operands)
        return Value(self.builder, getattr(self.builder, instruction)(*plain, **options))

    def like(self, number: Any) -> "Value":
        """A constant of this type. A pack repeats a number or a sequence to fill its floats."""
        if isinstance(number, Value):
            return number
        is_pack = self.llvm.type == VECTOR
        filled = np.resize(np.float32(number), FLOATS).tolist() if is_pack else number
        return Value(self.builder, self.llvm.type(filled))

    def pointer(self, element: Any, index: Any) -> "Value":
        """Point to the `index`-th `element` from this address."""
        start = self.emit("inttoptr", self, element.as_pointer())
        return self.emit("gep", start, [self.like(index).llvm])

    def table(self, values: np.ndarray) -> "Value":
        """The address of a copy of `values` that is kept with the code."""
        module, data = self.builder.module, cgutils.make_bytearray(values.tobytes())
        stored = cgutils.global_constant(module, module.get_unique_name("table"), data)
        stored.align = 64
        return self.emit("ptrtoint", stored, INDEX)

    def zeros(self) -> "Value":
        return Value(self.builder, VECTOR(None))

    def stack(self, packs: int) -> "Value":
        """The address of some packs on the stack, which LLVM may not keep in registers instead."""
        memory = cgutils.alloca_once(self.builder, VECTOR, packs)
        self.builder.asm(ir.FunctionType(ir.VoidType(), [memory.type]), "", "r", [memory], True)
        return self.emit("ptrtoint", memory, INDEX)

    def keep_order(self) -> None:
        """Let no load or store move past here, which would need more registers."""
        self.builder.asm(ir.FunctionType(ir.VoidType(), []), "", "~{memory}", [], True)

    def loop(self, count: int) -> Iterator["Value"]:
        """`for i in value.loop(n)` is a loop in the compiled code; its body is traced once."""
        with cgutils.for_range(self.builder, INDEX(count)) as loop:
            yield Value(self.builder, loop.index)

    def compare(self, relation: str, other: Any) -> "Value":
        return self.emit("icmp_signed", relation, self, self.like(other))

    def choose(self, if_true: "Value", if_false: "Value") -> "Value":
        return self.emit("select", self, if_true, if_false)

    @contextmanager
    def only_if(self) -> Iterator[None]:
        with self.builder.if_then(self.llvm):
            yield

    def _arithmetic(self, name: str, other: Any) -> "Value":
        if self.llvm.type == INDEX:
            return self.emit(name, self, self.like(other))
        return self.emit(f"f{name}", self, self.like(other), flags=["contract"])

    __add__ = __radd__ = partialmethod(_arithmetic, "add")
    __mul__ = __rmul__ = partialmethod(_arithmetic, "mul")
    __sub__ = partialmethod(_arithmetic, "sub")
    __floordiv__ = partialmethod(_arithmetic, "udiv")
    __mod__ = partialmethod(_arithmetic, "urem")


def inlined(returns: Any = PACK) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Let kernels call a function of `Value`s. Other such functions call it as it is."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        type_callable(function)(lambda context: wraps(function)(lambda *kinds: returns))
        lower_builtin(function, types.VarArg(types.Any))(lowering(function))
        return function

    return register


def lowering(function: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's code generator for a function of `Value`s."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def traced(kind: Any, value: Any) -> Value:
            if isinstance(kind, types.Array):
                data = context.make_array(kind)(context, builder, value).data
                return Value(builder, builder.ptrtoint(data, INDEX))
            usual = types.float32 if isinstance(kind, types.Float) else types.int64
            return Value(
                builder, value if kind == PACK else context.cast(builder, value, kind, usual)
            )

        result = function(*map(traced, signature.args, arguments))
        return context.get_dummy_value() if result is None else result.llvm

    return generate
