"""A number for each of several neighbouring cells, as one value inside a kernel.

Every cell has its own small matrices. Written with these values, their algebra reads as it would for one
cell, and runs on the vector units. A loop over the cells in each innermost step takes four times as long.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

intrinsic: Any = extending.intrinsic  # the result is called without the function's first argument
LANES = 32
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):
    """numba's name for the value."""


_LANES = _Lanes("lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, kind: Any, array: Any, *index: Any) -> tuple[Any, Any]:
    """Of an element of a contiguous float32 matrix, and the elements from there to its row's end."""
    assert (kind.ndim, kind.layout, kind.dtype) == (2, "C", types.float32)
    made = context.make_array(kind)(context, builder, array)
    address = cgutils.get_item_pointer(
        context, builder, kind, made, index, boundscheck=context.enable_boundscheck
    )
    return builder.bitcast(address, _VECTOR.as_pointer()), builder.sub(
        builder.extract_value(made.shape, 1), index[1]
    )


@intrinsic
def get(_: Any, work: Any, row: Any) -> Any:
    """``work[row]``, of an array with `LANES` columns."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, work, *arguments, cgutils.intp_t(0))[0], align=4)

    return _LANES(work, types.intp), build


@intrinsic
def put(_: Any, work: Any, row: Any, value: Any) -> Any:
    """The inverse of `get`."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(
            arguments[2], _address(context, builder, work, *arguments[:2], cgutils.intp_t(0))[0], align=4
        )

    return types.none(work, types.intp, _LANES), build


@intrinsic
def read(_: Any, array: Any, row: Any, first: Any) -> Any:
    """``array[row, first : first + LANES]``, with zeros beyond the row's end."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address, room = _address(context, builder, array, *arguments)
        short, spare = builder.icmp_signed("<", room, room.type(LANES)), cgutils.alloca_once(builder, _VECTOR)
        with builder.if_then(short, likely=False):
            builder.store(_VECTOR(None), spare)
            cgutils.raw_memcpy(builder, spare, address, room, 4)
        return builder.load(builder.select(short, spare, address), align=4)

    return _LANES(array, types.intp, types.intp), build


@intrinsic
def write(_: Any, array: Any, row: Any, first: Any, value: Any) -> Any:
    """The inverse of `read`."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        address, room = _address(context, builder, array, *arguments[:3])
        short, spare = builder.icmp_signed("<", room, room.type(LANES)), cgutils.alloca_once(builder, _VECTOR)
        builder.store(arguments[3], builder.select(short, spare, address), align=4)
        with builder.if_then(short, likely=False):
            cgutils.raw_memcpy(builder, address, spare, room, 4)

    return types.none(array, types.intp, types.intp, _LANES), build


@intrinsic
def each(_: Any, number: Any) -> Any:
    """The same number in every lane."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        single = builder.insert_element(_VECTOR(ir.Undefined), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), LANES)(None))

    return _LANES(types.float32), build


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def compute(_: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=["contract"])

        return _LANES(_LANES, _LANES), build

    @overload(operation)
    def _(left, right):  # type: ignore[no-untyped-def]  # numba compares the two signatures
        return (lambda left, right: compute(left, right)) if left == right == _LANES else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
