"""Vectors of numbers for Numba kernels, where the compiler would not keep a loop's in registers.

A vector may be longer than the machine's, which then takes several registers. Arithmetic stays
within a vector's own type, and a scalar beside a vector stands for a vector of it.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

SIGNS = np.int32(-0x7F7F7F80)  # the top bit of each byte: flipping it adds 128 to an int8
_LINE = 64  # bytes
_REGISTER = 16  # numbers of 32 bits in an AVX-512 instruction


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count, self.real = dtype, count, dtype == types.float32
        bits = 1 if dtype == types.boolean else dtype.bitwidth
        self.ir = ir.VectorType(ir.FloatType() if self.real else ir.IntType(bits), count)
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.ir)


@numba.njit
def aligned(count: int, dtype: Any) -> np.ndarray:
    """Like `np.empty`, but no vector of it straddles two cache lines."""
    spare = np.empty(count + _LINE, dtype)
    first = -np.int64(spare.ctypes.data) % _LINE // spare.itemsize
    return spare[first : first + count]


@numba.njit
def shifted_norm(row: np.ndarray, shift: int) -> np.int32:
    """Σ x·(x + shift) over int8: the squared norm, or with 256 what a product with SIGNS needs."""
    total = np.int32(0)
    for column in range(len(row)):
        total = np.int32(total + row[column] * np.int16(row[column] + shift))
    return total


def _lowered(define: Callable[..., Any]) -> Any:
    """`define` takes types. It gives the result's, and a function that builds it from values."""

    @intrinsic(prefer_literal=True)
    def typed(_: Any, *given: Any) -> Any:
        result, build = define(*given)

        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            return build(_Code(context, builder), *cgutils.unpack_tuple(builder, packed[0]))

        return result(types.StarArgTuple(given)), generate

    return typed


@_lowered
def load(array: Any, offset: Any, count: Any) -> Any:
    """`count` numbers of a contiguous array, from `offset` in its flat order, unchecked."""
    lanes = Lanes(array.dtype, count.literal_value)
    return lanes, lambda c, at, by, _: c.builder.load(c.address(array, at, by, lanes), align=1)


@_lowered
def store(array: Any, offset: Any, given: Lanes) -> Any:
    """The opposite of `load`. The numbers take the array's type."""
    lanes = Lanes(array.dtype, given.count)

    def build(code: _Code, at: Any, by: Any, values: Any) -> Any:
        values = code.converted(values, given, lanes)
        code.builder.store(values, code.address(array, at, by, lanes), align=1)
        return code.context.get_dummy_value()

    return types.none, build


@_lowered
def filled(value: Any, count: Any) -> Any:
    lanes = Lanes(value, count.literal_value)
    return lanes, lambda code, scalar, _: code.converted(scalar, value, lanes)


@_lowered
def cast(given: Any, kind: Any) -> Any:
    """A vector or a scalar as another type of number."""
    result = Lanes(kind.dtype, given.count) if isinstance(given, Lanes) else kind.dtype
    return result, lambda code, value, _: code.converted(value, given, result)


@_lowered
def where(condition: Any, chosen: Any, other: Any) -> Any:
    """For vectors or scalars. The result has the type of `chosen`."""
    return chosen, lambda c, flags, x, y: c.builder.select(flags, x, c.converted(y, other, chosen))


@_lowered
def count_of(flags: Lanes) -> Any:
    def build(code: _Code, values: Any) -> Any:
        builder = code.builder
        count = builder.ctpop(builder.bitcast(values, ir.IntType(flags.count)))
        return builder.trunc(count, ir.IntType(16))

    return types.int16, build


@_lowered
def bits_of(flags: Lanes) -> Any:
    """Of 64 lanes, the first lowest."""
    return types.uint64, lambda code, values: code.builder.bitcast(values, ir.IntType(64))


@_lowered
def sqrt(given: Lanes) -> Any:
    return given, lambda code, values: code.call(f"llvm.sqrt.v{given.count}f32", values)


@_lowered
def reciprocal(given: Lanes) -> Any:
    """Only to one part in 2¹⁴, on processors where that is quicker than dividing."""

    def build(code: _Code, values: Any) -> Any:
        if not code.can("avx512f"):
            return code.builder.fdiv(given.ir(1.0), values)
        name, every_lane = "llvm.x86.avx512.rcp14.ps.512", ir.IntType(_REGISTER)(-1)
        return code.by_register(lambda v: code.call(name, v, v, every_lane), values)

    return given, build


@_lowered
def add_dots(total: Lanes, unsigned: Lanes, signed: Lanes) -> Any:
    """Adds to each int32 the inner product of its lane's four bytes in two other int32."""

    def build(code: _Code, sums: Any, u: Any, s: Any) -> Any:
        if code.can("avx512vnni"):
            return code.by_register(partial(code.call, "llvm.x86.avx512.vpdpbusd.512"), sums, u, s)
        builder = code.builder
        short, long = (Lanes(kind, 2 * total.count).ir for kind in (types.int16, types.int32))
        u, s, eight = builder.bitcast(u, short), builder.bitcast(s, short), short(8)
        for a, b in ((u, s), (builder.shl(u, eight), builder.shl(s, eight))):
            a, b = builder.lshr(a, eight), builder.ashr(b, eight)
            products = builder.mul(builder.sext(a, long), builder.sext(b, long))
            pair = (code.picked(range(at, long.count, 2), products) for at in (0, 1))
            sums = builder.add(sums, builder.add(*pair))
        return sums

    return total, build


class _Code:
    """Writes LLVM instructions."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def can(self, feature: str) -> bool:
        return f"+{feature}" in self.context.codegen().magic_tuple()[2].split(",")

    def by_register(self, instruction: Callable[..., Any], *vectors: Any) -> Any:
        if (count := vectors[0].type.count) == _REGISTER:
            return instruction(*vectors)
        halves = range(count // 2), range(count // 2, count)
        parts = ([self.picked(half, vector) for vector in vectors] for half in halves)
        return self.picked(range(count), *(self.by_register(instruction, *p) for p in parts))

    def address(self, array: Any, value: Any, offset: Any, lanes: Lanes) -> Any:
        first = self.context.make_array(array)(self.context, self.builder, value).data
        return self.builder.bitcast(self.builder.gep(first, [offset]), lanes.ir.as_pointer())

    def converted(self, value: Any, given: Any, wanted: Any) -> Any:
        builder = self.builder
        if not isinstance(wanted, Lanes):
            return self.context.cast(builder, value, given, wanted)
        if not isinstance(given, Lanes):
            scalar = self.context.cast(builder, value, given, wanted.dtype)
            return self.picked(
                [0] * wanted.count, builder.bitcast(scalar, Lanes(wanted.dtype, 1).ir)
            )
        if given.real != wanted.real:
            return (builder.fptosi if given.real else builder.sitofp)(value, wanted.ir)
        if given == wanted or given.ir.element.width >= wanted.ir.element.width:
            return builder.trunc(value, wanted.ir)
        return (builder.sext if given.dtype in types.signed_domain else builder.zext)(
            value, wanted.ir
        )

    def picked(self, lanes: Any, *vectors: Any) -> Any:
        places = Lanes(types.int32, len(lanes)).ir(list(lanes))
        return self.builder.shuffle_vector(vectors[0], vectors[-1], places)

    def call(self, name: str, *vectors: Any) -> Any:
        kind = ir.FunctionType(vectors[0].type, [vector.type for vector in vectors])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, vectors)


def _define(function: Callable[..., Any], whole: str, real: str | None = None) -> None:
    """Gives vectors an operator, by its instruction for integers and for floats, or its symbol."""

    @_lowered
    def apply(left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, Lanes) else right

        def build(code: _Code, x: Any, y: Any) -> Any:
            builder = code.builder
            x, y = code.converted(x, left, lanes), code.converted(y, right, lanes)
            if whole.isidentifier():
                return getattr(builder, real if lanes.real and real else whole)(x, y)
            flags = (builder.fcmp_ordered if lanes.real else builder.icmp_signed)(whole, x, y)
            return builder.select(flags, x, y) if function in (min, max) else flags

        compares = not (whole.isidentifier() or function in (min, max))
        return Lanes(types.boolean, lanes.count) if compares else lanes, build

    @overload(function, strict=False)
    def for_lanes(left: Any, right: Any) -> Any:
        applies = isinstance(left, Lanes) or isinstance(right, Lanes)
        return (lambda left, right: apply(left, right)) if applies else None


_define(operator.add, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.truediv, "fdiv")
_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")
_define(operator.lshift, "shl")
_define(operator.rshift, "ashr")
_define(operator.eq, "==")
_define(operator.lt, "<")
_define(operator.gt, ">")
_define(min, "<")
_define(max, ">")
