"""A SIMD value for numba: `WIDTH` floats with the arithmetic of one.

numba's automatic vectoriser keeps the running values of a nested loop in memory. A `Lanes` value stays in
registers, and LLVM maps it to whatever vectors the CPU has.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 64 if binding.get_host_cpu_features().get("avx512f") else 32  # four registers hide the latencies
REGISTER = WIDTH // 4

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_FUSE = ("contract",)  # multiply-adds may fuse; NaN and infinity keep their meaning


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = Lanes()
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _in_every_lane(builder: Any, vector: Any, scalar: Any) -> Any:
    first = builder.insert_element(vector(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    return _in_every_lane(builder, _FLOATS, context.cast(builder, value, kind, types.float32))


def _define_arithmetic(operation: Callable[..., Any], instruction: str) -> None:
    @type_callable(operation)
    def result_type(_: Any) -> Any:
        return lambda left, right: _LANES if _LANES in (left, right) else None

    @lower_builtin(operation, Lanes, Lanes)
    @lower_builtin(operation, Lanes, types.Number)
    @lower_builtin(operation, types.Number, Lanes)
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = (_spread(context, builder, *pair) for pair in zip(values, signature.args, strict=True))
        return getattr(builder, instruction)(left, right, flags=_FUSE)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_arithmetic(getattr(operator, _name), _instruction)
    _define_arithmetic(getattr(operator, f"i{_name}"), _instruction)


def _row_pointer(context: Any, builder: Any, signature: Any, values: Any, row: Any = _FLOATS) -> Any:
    rows = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(builder.bitcast(rows.data, row.as_pointer()), [values[1]])


def _call(builder: Any, name: str, result: Any, values: list[Any], suffix: str = "") -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"{name}.v{WIDTH}f32{suffix}"), values)


@intrinsic
def full(_: Any, value: Any) -> Any:
    return _LANES(value), lambda context, builder, signature, values: _spread(context, builder, values[0], value)


@intrinsic
def load(_: Any, rows: Any, row: Any) -> Any:
    """One row of a C-ordered float32 array whose last axis is `WIDTH` long."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_row_pointer(context, builder, signature, values), align=4)

    return _LANES(rows, types.intp), emit


@intrinsic
def store(_: Any, rows: Any, row: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _row_pointer(context, builder, signature, values), align=4)

    return types.void(rows, types.intp, _LANES), emit


@intrinsic
def accumulate(_: Any, sums: Any, row: Any, value: Any) -> Any:
    """Adds the four registers of `value` to one row of `sums`, whose last axis is `REGISTER` long.

    Sums over nodes then take a quarter of the cache, and of the stores.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        places = ir.VectorType(ir.IntType(32), REGISTER)
        a, b, c, d = (
            builder.shuffle_vector(values[2], values[2], places(list(range(first, first + REGISTER))))
            for first in range(0, WIDTH, REGISTER)
        )
        pointer = _row_pointer(context, builder, signature, values, a.type)
        added = builder.fadd(builder.fadd(a, b), builder.fadd(c, d))
        builder.store(builder.fadd(builder.load(pointer, align=4), added), pointer, align=4)

    return types.void(sums, types.intp, _LANES), emit


def _masked(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The pointer, alignment and mask that LLVM's masked loads and stores take."""
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    count = _in_every_lane(builder, _INTEGERS, builder.trunc(values[2], ir.IntType(32)))
    mask = builder.icmp_signed("<", _INTEGERS(list(range(WIDTH))), count)
    return [builder.bitcast(builder.gep(data, [values[1]]), _FLOATS.as_pointer()), ir.IntType(32)(4), mask]


@intrinsic
def load_some(_: Any, array: Any, start: Any, count: Any) -> Any:
    """`count` values from `start` on in a contiguous float32 array's flat data, and zeros in the other lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = [*_masked(context, builder, signature, values), _FLOATS(None)]
        return _call(builder, "llvm.masked.load", _FLOATS, arguments, suffix=".p0")

    return _LANES(array, types.intp, types.intp), emit


@intrinsic
def store_some(_: Any, array: Any, start: Any, count: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arguments = [values[3], *_masked(context, builder, signature, values)]
        _call(builder, "llvm.masked.store", ir.VoidType(), arguments, suffix=".p0")

    return types.void(array, types.intp, types.intp, _LANES), emit


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    return _LANES(_LANES), lambda context, builder, signature, values: _call(builder, "llvm.sqrt", _FLOATS, [*values])


@intrinsic
def _frexp(_: Any, value: Any) -> Any:
    """A positive `value` as a mantissa between sqrt(1/2) and sqrt(2), and a power of two."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sqrt_half, mantissa_bits = _INTEGERS(0x3F3504F3), _INTEGERS(23)
        bits = builder.bitcast(values[0], _INTEGERS)
        exponent = builder.ashr(builder.sub(bits, sqrt_half), mantissa_bits)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, mantissa_bits)), _FLOATS)
        return context.make_tuple(builder, signature.return_type, [mantissa, builder.sitofp(exponent, _FLOATS)])

    return types.UniTuple(_LANES, 2)(_LANES), emit


@njit(inline="always")
def log(value: Lanes) -> Lanes:
    """For positive values, by the series of 2 artanh. LLVM's own logarithm takes the lanes one at a time."""
    mantissa, exponent = _frexp(value)
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    return exponent * math.log(2) + ratio * (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))
