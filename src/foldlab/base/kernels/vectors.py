"""Sixteen float32 values as one Numba value, which LLVM maps onto whatever vector registers the CPU has.

Numba's own vectoriser will not keep a tile of sums in registers, and a small matrix product depends on that.
Indices are into an array's flat memory, and are not checked.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, register_model
from numpy.polynomial import Chebyshev, Polynomial

from foldlab.base.kernels import LANES

BLOCK = 8
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_VECTOR = _VectorType()
Generate = Callable[..., Any]


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    function = get_or_insert_function(
        builder.module, ir.FunctionType(_FLOATS, [_FLOATS] * len(vectors)), f"llvm.{name}.v{LANES}f32"
    )
    return builder.call(function, vectors)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, count: int) -> Any:
    """Of `count` values, as one."""
    element = builder.gep(context.make_array(array_type)(context, builder, array).data, [index])
    return element if count == 1 else builder.bitcast(element, ir.VectorType(ir.FloatType(), count).as_pointer())


def _repeat(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(_FLOATS(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS([0] * LANES))


@intrinsic
def splat(_: Any, value: Any) -> tuple[Any, Generate]:
    return _VECTOR(types.float32), lambda context, builder, signature, arguments: _repeat(builder, arguments[0])


@intrinsic
def splat_from(_: Any, array: Any, index: Any) -> tuple[Any, Generate]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeat(builder, builder.load(_address(context, builder, array, arguments[0], arguments[1], 1)))

    return _VECTOR(array, types.intp), generate


@intrinsic
def load(_: Any, array: Any, index: Any) -> tuple[Any, Generate]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, arguments[0], arguments[1], LANES), align=4)

    return _VECTOR(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> tuple[Any, Generate]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, arguments[0], arguments[1], LANES), align=4)

    return types.none(array, types.intp, _VECTOR), generate


@intrinsic
def copy_block(_: Any, out: Any, out_index: Any, source: Any, index: Any) -> tuple[Any, Generate]:
    """Eight values."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values = builder.load(_address(context, builder, source, arguments[2], arguments[3], BLOCK), align=4)
        builder.store(values, _address(context, builder, out, arguments[0], arguments[1], BLOCK), align=4)

    return types.none(out, types.intp, source, types.intp), generate


@intrinsic
def transpose_block(
    _: Any, out: Any, out_index: Any, out_stride: Any, source: Any, index: Any, stride: Any
) -> tuple[Any, Generate]:
    """Eight rows of eight values."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def row_addresses(array_type: Any, array: Any, start: Any, step: Any) -> list[Any]:
            starts = (builder.add(start, builder.mul(step, step.type(row))) for row in range(BLOCK))
            return [_address(context, builder, array_type, array, at, BLOCK) for at in starts]

        rows = [builder.load(address, align=4) for address in row_addresses(source, *arguments[3:])]
        mask = ir.VectorType(ir.IntType(32), BLOCK)
        zips = mask([0, 8, 1, 9, 2, 10, 3, 11]), mask([4, 12, 5, 13, 6, 14, 7, 15])
        # Three perfect shuffles are a transposition.
        for _ in range(3):
            rows = [builder.shuffle_vector(rows[row], rows[row + 4], half) for row in range(4) for half in zips]
        for row, address in zip(rows, row_addresses(out, *arguments[:3]), strict=True):
            builder.store(row, address, align=4)

    return types.none(out, types.intp, types.intp, source, types.intp, types.intp), generate


def _binary(operation: Callable[[Any, Any, Any], Any]) -> Any:
    return intrinsic(
        lambda _, a, b: (_VECTOR(_VECTOR, _VECTOR), lambda context, builder, signature, both: operation(builder, *both))
    )


add = _binary(lambda builder, a, b: builder.fadd(a, b))
subtract = _binary(lambda builder, a, b: builder.fsub(a, b))
multiply = _binary(lambda builder, a, b: builder.fmul(a, b))
divide = _binary(lambda builder, a, b: builder.fdiv(a, b))
maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
minimum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
"""Both give the second value where either is NaN."""


@intrinsic
def total(_: Any, vector: Any) -> tuple[Any, Generate]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        for distance in (8, 4, 2, 1):
            sums = builder.fadd(
                sums, builder.shuffle_vector(sums, sums, _INTEGERS([lane ^ distance for lane in range(LANES)]))
            )
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(_VECTOR), generate


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> tuple[Any, Generate]:
    return _VECTOR(_VECTOR, _VECTOR, _VECTOR), lambda context, builder, signature, three: _call(
        builder, "fmuladd", *three
    )


@intrinsic
def exp2(_: Any, exponent: Any) -> tuple[Any, Generate]:
    """To float32's precision, for exponents within ±126. A NaN stays one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # Adding 1.5 × 2²³ rounds to a whole number, and leaves it, plus the exponent's bias, in the lowest bits.
        shift = _FLOATS([1.5 * 2**23 + 127] * LANES)
        shifted = builder.fadd(arguments[0], shift)
        fraction = builder.fsub(arguments[0], builder.fsub(shifted, shift))
        power = _FLOATS([_EXP2_SERIES[0]] * LANES)
        for coefficient in _EXP2_SERIES[1:]:
            power = _call(builder, "fmuladd", power, fraction, _FLOATS([coefficient] * LANES))
        whole = builder.shl(builder.bitcast(shifted, _INTEGERS), _INTEGERS([23] * LANES))
        return builder.fmul(power, builder.bitcast(whole, _FLOATS))

    return _VECTOR(_VECTOR), generate


_EXP2_SERIES = Chebyshev.interpolate(np.exp2, 5, (-0.5, 0.5)).convert(kind=Polynomial).coef[::-1].tolist()


@intrinsic
def lanes_below(_: Any, a: Any, b: Any) -> tuple[Any, Generate]:
    """A bit for each lane in which the first value is less."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered("<", *arguments), ir.IntType(LANES)), ir.IntType(64))

    return types.int64(_VECTOR, _VECTOR), generate


@intrinsic
def first_lane(_: Any, bits: Any) -> tuple[Any, Generate]:
    return types.int64(types.int64), lambda context, builder, signature, one: builder.cttz(one[0], ir.IntType(1)(0))
