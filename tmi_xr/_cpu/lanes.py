"""A few SIMD registers of float32 as one Numba value, which LLVM maps onto any processor.

Left to itself, LLVM vectorises at half of AVX-512's width, and keeps no sums in registers.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import extending, types
from numba.core import cgutils
from numba.core.base import BaseContext as Context
from numba.core.registry import cpu_target
from numba.core.types import Type
from numba.core.typing import Signature
from numba.extending import models, register_model

from tmi_xr._arrays import Array

# These features also key Numba's cache, so cached code always has the same width.
WIDTH = 32 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 16
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_LINE = 64  # bytes in a line of the cache
intrinsic: Any = extending.intrinsic  # callers leave out the context, which mypy cannot know
Values: TypeAlias = list[Value]
Typed: TypeAlias = tuple[Signature, Callable[..., Value | None]]  # with what emits the code


def zeros_in_lanes(n_rows: int, n_columns: int) -> Array:
    """Return float32 zeros in whole lanes, which start on a cache line so that loads are quick."""
    width = -(-n_columns // WIDTH) * WIDTH
    spare = np.zeros(n_rows * width + _LINE, np.float32)
    return spare[-spare.ctypes.data % _LINE // 4 :][: n_rows * width].reshape(n_rows, width)


def padded(matrix: Array) -> Array:
    """Return a matrix as `zeros_in_lanes` lays one out, with columns of zeros added."""
    if matrix.dtype == np.float32 and matrix.flags.c_contiguous and not matrix.shape[1] % WIDTH:
        return matrix
    result = zeros_in_lanes(*matrix.shape)
    result[:, : matrix.shape[1]] = matrix
    return result


class _Lanes(Type):
    def __init__(self) -> None:
        super().__init__(name="lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: object, kind: Type) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Context, builder: IRBuilder, signature: Signature, args: Values) -> Value:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, args[0])
    first = cgutils.get_item_pointer(context, builder, kind, array, args[1:3])
    return builder.bitcast(first, _VECTOR.as_pointer())


@intrinsic
def load(_: object, matrix: Type, _row: Type, _column: Type) -> Typed:
    """Return matrix[row, column : column + WIDTH]. No bounds are checked."""

    def build(context: Context, builder: IRBuilder, signature: Signature, args: Values) -> Value:
        return builder.load(_address(context, builder, signature, args), align=4, typ=_VECTOR)

    return _Lanes()(matrix, types.intp, types.intp), build


@intrinsic
def store(_: object, matrix: Type, _row: Type, _column: Type, lanes: Type) -> Typed:
    """Do the reverse of `load`."""

    def build(context: Context, builder: IRBuilder, signature: Signature, args: Values) -> None:
        builder.store(args[3], _address(context, builder, signature, args), align=4)

    return types.none(matrix, types.intp, types.intp, lanes), build


@intrinsic
def zeros(_: object) -> Typed:
    return _Lanes()(), lambda *_: ir.Constant(_VECTOR, None)


def _in_every_lane(builder: IRBuilder, number: Value) -> Value:
    index = ir.IntType(32)
    single = builder.insert_element(ir.Constant(_VECTOR, None), number, index(0))
    return builder.shuffle_vector(single, single, ir.VectorType(index, WIDTH)(None))


@intrinsic
def spread(_: object, _number: Type) -> Typed:
    """Return one number in every lane."""
    return _Lanes()(types.float32), lambda _c, builder, _s, args: _in_every_lane(builder, args[0])


@intrinsic
def add_multiple(_: object, total: Type, _factor: Type, lanes: Type) -> Typed:
    """Return total + factor·lanes."""

    def build(_context: object, builder: IRBuilder, _signature: object, args: Values) -> Value:
        product = builder.fmul(_in_every_lane(builder, args[1]), args[2], flags=["contract"])
        return builder.fadd(args[0], product, flags=["contract"])

    return _Lanes()(total, types.float32, lanes), build


@intrinsic
def add_product(_: object, total: Type, left: Type, right: Type) -> Typed:
    """Return total + left·right, lane by lane."""

    def build(_context: object, builder: IRBuilder, _signature: object, args: Values) -> Value:
        product = builder.fmul(args[1], args[2], flags=["contract"])
        return builder.fadd(args[0], product, flags=["contract"])

    return _Lanes()(total, left, right), build


@intrinsic
def lane_sum(_: object, lanes: Type) -> Typed:
    def build(_context: object, builder: IRBuilder, _signature: object, args: Values) -> Value:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        name = f"llvm.vector.reduce.fadd.v{WIDTH}f32"
        reduce = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(reduce, [ir.FloatType()(0), args[0]], fastmath=["reassoc", "nsz"])

    return types.float32(lanes), build
