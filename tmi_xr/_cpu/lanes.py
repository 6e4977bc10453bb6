"""A few SIMD registers of float32 as one Numba value, which LLVM maps onto any processor.

Left to itself, LLVM vectorises at half of AVX-512's width, and keeps no sums in registers.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import models, register_model

from tmi_xr._arrays import Array

# These features also key Numba's cache, so cached code always has the same width.
WIDTH = 32 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 16
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_LINE = 64  # bytes in a line of the cache
intrinsic: Any = extending.intrinsic  # callers leave out the context, which mypy cannot know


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


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, args[0])
    first = cgutils.get_item_pointer(context, builder, kind, array, args[1:3])
    return builder.bitcast(first, _VECTOR.as_pointer())


@intrinsic
def load(_context: Any, matrix: Any, _row: Any, _column: Any) -> Any:
    """Return matrix[row, column : column + WIDTH]. No bounds are checked."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4, typ=_VECTOR)

    return _Lanes()(matrix, types.intp, types.intp), build


@intrinsic
def store(_context: Any, matrix: Any, _row: Any, _column: Any, lanes: Any) -> Any:
    """Do the reverse of `load`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], _address(context, builder, signature, args), align=4)

    return types.none(matrix, types.intp, types.intp, lanes), build


@intrinsic
def zeros(_context: Any) -> Any:
    return _Lanes()(), lambda *_: ir.Constant(_VECTOR, None)


def _in_every_lane(builder: Any, number: Any) -> Any:
    index = ir.IntType(32)
    single = builder.insert_element(ir.Constant(_VECTOR, None), number, index(0))
    return builder.shuffle_vector(single, single, ir.VectorType(index, WIDTH)(None))


@intrinsic
def spread(_context: Any, _number: Any) -> Any:
    """Return one number in every lane."""
    return _Lanes()(types.float32), lambda _c, builder, _s, args: _in_every_lane(builder, args[0])


@intrinsic
def add_multiple(_context: Any, total: Any, _factor: Any, lanes: Any) -> Any:
    """Return total + factor·lanes."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        product = builder.fmul(_in_every_lane(builder, args[1]), args[2], flags=["contract"])
        return builder.fadd(args[0], product, flags=["contract"])

    return _Lanes()(total, types.float32, lanes), build


@intrinsic
def add_product(_context: Any, total: Any, left: Any, right: Any) -> Any:
    """Return total + left·right, lane by lane."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        product = builder.fmul(args[1], args[2], flags=["contract"])
        return builder.fadd(args[0], product, flags=["contract"])

    return _Lanes()(total, left, right), build


@intrinsic
def lane_sum(_context: Any, lanes: Any) -> Any:
    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        name = f"llvm.vector.reduce.fadd.v{WIDTH}f32"
        reduce = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(reduce, [ir.FloatType()(0), args[0]], fastmath=["reassoc", "nsz"])

    return types.float32(lanes), build
