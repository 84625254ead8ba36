"""Several numbers that a kernel holds in registers and treats at once.

They are LLVM's vectors, which it splits among whatever registers the processor has. Operators work
lane by lane, a plain number stands for itself in every lane, and a comparison gives one bit for
each lane. No index is checked.
"""

import math
import operator
from collections.abc import Callable
from decimal import Context, Decimal
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from paribus.core.arrays import Array
from paribus.engines.kernel import inline_kernel, kernel

_SIGNS = {operator.lt: "<", operator.gt: ">", operator.ne: "!="}
_ROUNDER = 1.5 * 2.0**52 + 1023
"""Added to a float, it leaves the nearest integer in the lowest bits, with the exponent's bias."""
_LN2_HIGH = math.ldexp(round(math.ldexp(math.log(2), 32)), -32)
_LN2_LOW = float(Decimal(2).ln(Context(40)) - Decimal(_LN2_HIGH))
_PADE = tuple(math.comb(6, power) / math.perm(12, power) for power in range(7))
"""exp(r) is p(r) / p(-r) for this polynomial, to 1e-18 where r is within half of log(2)."""


def aligned(size: int, dtype: type) -> Array:
    """Room for numbers of 8 bytes that starts with a line of the cache, as lanes like it."""
    room: Array = np.empty(size + 8, dtype)
    return room[-room.ctypes.data % 64 // 8 :][:size]


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _address(context: Any, builder: Any, array: Any, values: Any, lanes: _Lanes) -> Any:
    first = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
    return builder.bitcast(first, context.get_value_type(lanes).as_pointer())


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: _Lanes) -> Any:
    if isinstance(kind, _Lanes):
        return value
    empty = context.get_value_type(lanes)(ir.Undefined)
    number = context.cast(builder, value, kind, lanes.dtype)
    first = builder.insert_element(empty, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), lanes.count)(None))


def _load(_: Any, array: Any, at: Any, count: Any) -> Any:
    if not isinstance(count, types.IntegerLiteral) or array.layout != "C":
        return None
    lanes = _Lanes(array.dtype, count.literal_value)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values, lanes), align=1)

    return lanes(array, types.intp, count), emit


def _store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    if array.dtype != lanes.dtype or array.layout != "C":
        return None

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, values, lanes), align=1)

    return types.none(array, types.intp, lanes), emit


def _where(_: Any, bits: Any, yes: Any, no: Any) -> Any:
    lanes = yes if isinstance(yes, _Lanes) else no

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        own = builder.trunc(values[0], ir.IntType(lanes.count))
        mask = builder.bitcast(own, ir.VectorType(ir.IntType(1), lanes.count))
        first = _spread(context, builder, values[1], yes, lanes)
        return builder.select(mask, first, _spread(context, builder, values[2], no, lanes))

    return lanes(types.uint64, yes, no), emit


def _as_floats(_: Any, lanes: Any) -> Any:
    floats = _Lanes(types.float64, lanes.count)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.sitofp(values[0], context.get_value_type(floats))

    return floats(lanes), emit


def _power_of_two(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        integers = ir.VectorType(ir.IntType(64), lanes.count)
        moved = builder.shl(builder.bitcast(values[0], integers), integers([52] * lanes.count))
        return builder.bitcast(moved, values[0].type)

    return lanes(lanes), emit


def _multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    lanes = next(each for each in (a, b, c) if isinstance(each, _Lanes))

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        x, y, z = (
            _spread(context, builder, *p, lanes) for p in zip(values, (a, b, c), strict=True)
        )
        return builder.fadd(builder.fmul(x, y, flags=["contract"]), z, flags=["contract"])

    return lanes(a, b, c), emit


def _total(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        own, index = values[0], ir.IntType(32)
        while (half := own.type.count // 2) > 0:
            places = (ir.VectorType(index, half)(list(range(at, at + half))) for at in (0, half))
            own = builder.fadd(*(builder.shuffle_vector(own, own, each) for each in places))
        return builder.extract_element(own, index(0))

    return lanes.dtype(lanes), emit


total: Any = intrinsic(_total)
"""The sum of a power of two of floats."""
as_floats: Any = intrinsic(_as_floats)
multiply_add: Any = intrinsic(_multiply_add)
"""`a * b + c`, in one step where the processor has one."""
_from_exponent: Any = intrinsic(_power_of_two)
load: Any = intrinsic(prefer_literal=True)(_load)
"""`load(array, at, count)`: a constant number of entries, from this place in the flat array."""
store: Any = intrinsic(_store)
"""`store(array, at, lanes)`."""
where: Any = intrinsic(_where)
"""`where(bits, yes, no)`: lane k is from `yes` if bit k is set."""


def _define(function: Any, instruction: Callable[[Any, bool, Any, Any], Any]) -> None:
    def typed(_: Any, a: Any, b: Any) -> Any:
        lanes = a if isinstance(a, _Lanes) else b

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            both = (_spread(context, builder, *p, lanes) for p in zip(values, (a, b), strict=True))
            return instruction(builder, isinstance(lanes.dtype, types.Float), *both)

        return (types.uint64 if function in _SIGNS else lanes)(a, b), emit

    apply = intrinsic(typed)

    def choose(a: Any, b: Any) -> Any:
        has_lanes = isinstance(a, _Lanes) or isinstance(b, _Lanes)
        return (lambda a, b: apply(a, b)) if has_lanes else None

    overload(function, strict=False)(choose)


def _compared(sign: str, builder: Any, is_float: bool, a: Any, b: Any) -> Any:
    flags = (builder.fcmp_ordered if is_float else builder.icmp_signed)(sign, a, b)
    return builder.zext(builder.bitcast(flags, ir.IntType(a.type.count)), ir.IntType(64))


_define(operator.add, lambda b, is_float, x, y: (b.fadd if is_float else b.add)(x, y))
_define(operator.sub, lambda b, is_float, x, y: (b.fsub if is_float else b.sub)(x, y))
_define(operator.mul, lambda b, is_float, x, y: (b.fmul if is_float else b.mul)(x, y))
_define(operator.truediv, lambda b, _, x, y: b.fdiv(x, y))
_define(operator.and_, lambda b, _, x, y: b.and_(x, y))
_define(operator.or_, lambda b, _, x, y: b.or_(x, y))
_define(operator.xor, lambda b, _, x, y: b.xor(x, y))
for _function, _sign in _SIGNS.items():
    _define(_function, partial(_compared, _sign))


@inline_kernel
def smaller(a: Any, b: Any) -> Any:
    return where(b < a, b, a)


@inline_kernel
def larger(a: Any, b: Any) -> Any:
    return where(a < b, b, a)


@inline_kernel
def sigmoid(z: Any) -> Any:
    """To within a few units in the last place. It stops at z = -708, near the least float."""
    z = smaller(larger(z, -708.0), 708.0)
    rounded = multiply_add(z, -1 / math.log(2), _ROUNDER)
    whole = rounded - _ROUNDER
    rest = multiply_add(whole, _LN2_LOW, multiply_add(whole, _LN2_HIGH, z))
    square = rest * rest
    even = multiply_add(multiply_add(square, _PADE[6], _PADE[4]), square, _PADE[2])
    even = multiply_add(even, square, 1.0)
    odd = multiply_add(multiply_add(square, _PADE[5], _PADE[3]), square, _PADE[1]) * rest
    return (even + odd) / multiply_add(even - odd, _from_exponent(rounded), even + odd)


@kernel
def sigmoids(z: Array) -> Array:
    """Of each entry of a flat array. NaN stays NaN."""
    y, whole = np.empty(len(z) + 16), len(z) & ~15
    for at in range(0, whole, 16):
        store(y, at, sigmoid(load(z, at, 16)))
    y[whole:] = 0.0
    for at in range(whole, len(z)):
        y[at] = z[at]
    store(y, whole, sigmoid(load(y, whole, 16)))
    return y[: len(z)]
