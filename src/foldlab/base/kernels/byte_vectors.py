"""128 signed bytes as one Numba value, with the saturating arithmetic that Numba lacks. Indices are not checked."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, register_model

LANES = 128
_BYTES = ir.VectorType(ir.IntType(8), LANES)


class _ByteVectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"int8x{LANES}")


@register_model(_ByteVectorType)
class _ByteVectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _BYTES)


_VECTOR = _ByteVectorType()
type Generate = Callable[..., Any]


def _address(context: Any, builder: Any, array_type: Any, array: Any, row: Any) -> Any:
    return builder.gep(
        builder.bitcast(context.make_array(array_type)(context, builder, array).data, _BYTES.as_pointer()), [row]
    )


@intrinsic
def splat(_: Any, value: Any) -> tuple[Any, Generate]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_BYTES(ir.Undefined), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)([0] * LANES))

    return _VECTOR(types.int8), generate


@intrinsic
def load(_: Any, array: Any, row: Any) -> tuple[Any, Generate]:
    """A row of a contiguous (..., LANES) array."""
    return _VECTOR(array, types.intp), lambda context, builder, signature, given: builder.load(
        _address(context, builder, array, *given), align=1
    )


@intrinsic
def store(_: Any, array: Any, row: Any, vector: Any) -> tuple[Any, Generate]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=1)

    return types.none(array, types.intp, _VECTOR), generate


def _binary(name: str) -> Any:
    def generate(context: Any, builder: Any, signature: Any, both: Any) -> Any:
        kind = ir.FunctionType(_BYTES, [_BYTES, _BYTES])
        return builder.call(get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}i8"), both)

    return intrinsic(lambda _, a, b: (_VECTOR(_VECTOR, _VECTOR), generate))


add, subtract, maximum = _binary("sadd.sat"), _binary("ssub.sat"), _binary("smax")
