"""A formula over the cells of sparse tables, worked out at their entries alone."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tmi_xr._arrays import Array, Rows


class Leaf(NamedTuple):
    """The place of a table in a formula."""

    number: int
    dtype: np.dtype[Any]


class Call(NamedTuple):
    """Operands are calls, leaves, arrays of one row or one column, and constants."""

    function: Callable[..., Any]
    operands: tuple[Any, ...]

    def take(self, rows: Array) -> "Call":
        def cut(operand: Any) -> Any:
            if isinstance(operand, np.ndarray) and len(operand) > 1:
                return operand[rows]
            return operand.take(rows) if isinstance(operand, Call) else operand

        return Call(self.function, tuple(map(cut, self.operands)))

    def evaluate(self, value_of: Callable[[Any], Any], tidy: Callable[[Array], Array]) -> Array:
        values = [
            o.evaluate(value_of, tidy) if isinstance(o, Call) else value_of(o)
            for o in self.operands
        ]
        with np.errstate(all="ignore"):  # what is not finite is refused, by name, later on
            return tidy(self.function(*values))


def thinnest(array: Array) -> Array:
    """Return a 2-D array with each axis along which it is constant cut down to one entry."""
    array = np.atleast_2d(array)
    has_nan = array.dtype.kind == "f" and bool(np.isnan(array[:1, :1]).any())
    for first in (np.s_[:1], np.s_[:, :1]):
        if np.array_equal(array, np.broadcast_to(array[first], array.shape), equal_nan=has_nan):
            array = array[first].copy()
    return array


def evaluate_at_zero(call: Call) -> Array:
    """Return the formula's values where every table is zero, in a shape that broadcasts."""
    return call.evaluate(
        lambda o: np.zeros((1, 1), o.dtype) if isinstance(o, Leaf) else o, thinnest
    )


def evaluate_sparse(call: Call, tables: Sequence[Rows]) -> Rows:
    """Return the values of a formula that is zero where every table is."""
    pattern = tables[0]
    if len(tables) > 1:
        pattern = sum((table != 0 for table in tables[1:]), pattern != 0)
    rows = np.repeat(np.arange(pattern.shape[0]), np.diff(pattern.indptr))
    if len(tables) == 1:
        entries = [pattern.data]
    else:
        entries = [t[rows, pattern.indices] if rows.size else t.data[:0] for t in tables]

    def value_of(operand: Any) -> Any:
        if isinstance(operand, np.ndarray):
            return operand.ravel()[rows if len(operand) > 1 else pattern.indices % operand.size]
        return entries[operand.number] if isinstance(operand, Leaf) else operand

    values = call.evaluate(value_of, np.asarray)
    result = sparse.csr_array((values, pattern.indices, pattern.indptr), pattern.shape, copy=True)
    result.eliminate_zeros()
    return result
