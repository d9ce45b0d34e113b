"""Vectors of integers for Numba kernels, where the compiler would not keep a loop's in registers.

A vector may be longer than the machine's, which then takes several registers. Arithmetic wraps
within the vector's own type, and a scalar on the right stands for a vector of it.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

_LINE = 64  # bytes
_REGISTER = 16  # int32 in the AVX-512 instruction for `add_dots`


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        self.ir = ir.VectorType(ir.IntType(dtype.bitwidth), count)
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


def _lowered(define: Callable[..., Any]) -> Any:
    """`define` maps types to a result's type, and to a function from a builder and values to it."""

    @intrinsic(prefer_literal=True)
    def typed(_: Any, *given: Any) -> Any:
        result, build = define(*given)

        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            return build(context, builder, *cgutils.unpack_tuple(builder, packed[0]))

        return result(types.StarArgTuple(given)), generate

    return typed


@_lowered
def load(array: Any, offset: Any, count: Any) -> Any:
    """`count` numbers of a contiguous array, from `offset` in its flat order, unchecked."""
    lanes = Lanes(array.dtype, count.literal_value)
    return lanes, lambda c, b, at, by, _: b.load(_address(c, b, array, at, by, lanes), align=1)


@_lowered
def store(array: Any, offset: Any, given: Lanes) -> Any:
    """The opposite of `load`. The numbers take the array's type."""
    lanes = Lanes(array.dtype, given.count)

    def build(context: Any, builder: Any, at: Any, by: Any, values: Any) -> Any:
        address = _address(context, builder, array, at, by, lanes)
        builder.store(_converted(context, builder, values, given, lanes), address, align=1)
        return context.get_dummy_value()

    return types.none, build


@_lowered
def filled(value: Any, count: Any) -> Any:
    """A scalar or a vector, repeated until there are `count` numbers."""
    lanes = Lanes(value.dtype if isinstance(value, Lanes) else value, count.literal_value)
    return lanes, lambda c, b, given, _: _converted(c, b, given, value, lanes)


@_lowered
def add_dots(total: Lanes, unsigned: Lanes, signed: Lanes) -> Any:
    """Adds to each int32 the inner product of its lane's four bytes in two other int32."""

    def build(context: Any, builder: Any, sums: Any, u: Any, s: Any) -> Any:
        if "+avx512vnni" in context.codegen().magic_tuple()[2]:
            return _dots_by_vnni(builder, sums, u, s)
        halves = ir.VectorType(ir.IntType(16), 2 * total.count)
        eight = ir.Constant(halves, 8)
        u, s = builder.bitcast(u, halves), builder.bitcast(s, halves)
        for a, b in ((u, s), (builder.shl(u, eight), builder.shl(s, eight))):
            a, b = builder.lshr(a, eight), builder.ashr(b, eight)
            wide = ir.VectorType(ir.IntType(32), halves.count)
            products = builder.mul(builder.sext(a, wide), builder.sext(b, wide))
            pair = (_picked(builder, range(at, halves.count, 2), products) for at in (0, 1))
            sums = builder.add(sums, builder.add(*pair))
        return sums

    return total, build


def _dots_by_vnni(builder: Any, *vectors: Any) -> Any:
    if (count := vectors[0].type.count) > _REGISTER:
        halves = range(count // 2), range(count // 2, count)
        parts = [_dots_by_vnni(builder, *(_picked(builder, h, v) for v in vectors)) for h in halves]
        return _picked(builder, range(count), *parts)
    return _call(builder, "llvm.x86.avx512.vpdpbusd.512", *vectors)


def _address(context: Any, builder: Any, array: Any, at: Any, offset: Any, lanes: Lanes) -> Any:
    first = context.make_array(array)(context, builder, at).data
    return builder.bitcast(builder.gep(first, [offset]), lanes.ir.as_pointer())


def _converted(context: Any, builder: Any, value: Any, given: Any, lanes: Lanes) -> Any:
    if not isinstance(given, Lanes):
        scalar, given = context.cast(builder, value, given, lanes.dtype), Lanes(lanes.dtype, 1)
        value = builder.bitcast(scalar, given.ir)
    value = _picked(builder, [lane % given.count for lane in range(lanes.count)], value)
    if given.dtype.bitwidth >= lanes.dtype.bitwidth:
        return builder.trunc(value, lanes.ir)
    return (builder.sext if given.dtype.signed else builder.zext)(value, lanes.ir)


def _picked(builder: Any, lanes: Any, *vectors: Any) -> Any:
    places = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
    return builder.shuffle_vector(vectors[0], vectors[-1], places)


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = ir.FunctionType(vectors[0].type, [vector.type for vector in vectors])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), vectors)


def _define(function: Callable[..., Any], build: Callable[[Any, Any, Any], Any]) -> None:
    @_lowered
    def apply(left: Lanes, right: Any) -> Any:
        return left, lambda c, b, x, y: build(b, x, _converted(c, b, y, right, left))

    @overload(function, strict=False)
    def for_lanes(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if isinstance(left, Lanes) else None


_define(operator.add, ir.IRBuilder.add)
_define(operator.sub, ir.IRBuilder.sub)
_define(operator.xor, ir.IRBuilder.xor)
_define(operator.rshift, ir.IRBuilder.ashr)
_define(min, lambda b, x, y: b.select(b.icmp_signed("<", x, y), x, y))
_define(max, lambda b, x, y: b.select(b.icmp_signed(">", x, y), x, y))
