"""exp in float32, for all lanes at once."""

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba.core.types import Type

from tmi_xr._cpu.lanes import Typed, Values, intrinsic

_HIGHEST = 60  # of an argument: sums of such results are still finite
_LOG2_E, _LOWEST_POWER = 1.4426950408889634, -72  # the floor keeps later products normal
_ROUNDER = 1.5 * 2**23  # a sum with this has the nearest whole number in its last bits
# Chebyshev's interpolant of 2ᶠ, whose error is far below float32's rounding.
_SERIES = 1.5461444697e-4, 1.3400428177e-3, 9.6180566785e-3, 5.5503272267e-2, 0.24022650922
_SERIES_END = 0.6931472067, 1.0


def _build(_context: object, builder: IRBuilder, _signature: object, args: Values) -> Value:
    """2ⁿ·2ᶠ, with |f| ≤ ½."""
    # An operation without flags would get its caller's, under which the rounding cancels.
    real, fused = args[0].type, ["contract"]
    whole = ir.VectorType(ir.IntType(32), real.count)

    def constant(value: float, kind: ir.Type = real) -> Value:
        return kind([kind.element(value)] * real.count)

    y = builder.fmul(args[0], constant(_LOG2_E))
    for order, bound in ("<", constant(_HIGHEST * _LOG2_E)), (">", constant(_LOWEST_POWER)):
        y = builder.select(builder.fcmp_ordered(order, y, bound), y, bound)
    rounded = builder.fadd(y, constant(_ROUNDER), flags=fused)
    f = builder.fsub(y, builder.fsub(rounded, constant(_ROUNDER), flags=fused), flags=fused)
    p = constant(_SERIES[0])
    for term in _SERIES[1:] + _SERIES_END:
        p = builder.fadd(builder.fmul(p, f, flags=fused), constant(term), flags=fused)
    power = builder.shl(builder.bitcast(rounded, whole), constant(23, whole))
    return builder.bitcast(builder.add(builder.bitcast(p, whole), power), real)


@intrinsic
def exponential(_: object, x: Type) -> Typed:
    return x(x), _build
