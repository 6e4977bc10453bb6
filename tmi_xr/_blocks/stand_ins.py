"""Stand-ins for a dense chunk, which know how it is made from sparse rows and hold no values."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tmi_xr._arrays import Array
from tmi_xr._blocks.cellwise import Call, Leaf, evaluate_at_zero, thinnest
from tmi_xr._blocks.combined import FormulaSource, StackedSource
from tmi_xr._blocks.sparse_view import MemorySource, SparseView


class Untraceable(Exception):
    """Something was asked for that sparse rows cannot give."""


class StandIn(NDArrayOperatorsMixin):
    """It can be indexed, joined, transposed, summed and computed with cell by cell."""

    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        raise NotImplementedError

    @property
    def dtype(self) -> np.dtype[Any]:
        raise NotImplementedError

    def view(self) -> SparseView:
        """Return the sparse rows that this equals."""
        raise NotImplementedError

    def leaves(self) -> Iterator["Positions"]:
        raise NotImplementedError

    def _outer(self, key: tuple[Any, Any]) -> "StandIn":
        raise NotImplementedError

    def _transposed(self) -> "StandIn":
        raise NotImplementedError

    def __getitem__(self, key: Any) -> "StandIn":
        key = tuple(key) if isinstance(key, tuple) else (key,)
        key += (slice(None),) * (2 - len(key))
        if not any(isinstance(part, slice) for part in key):
            raise Untraceable  # NumPy would pair the two up
        return self.outer(key)

    def outer(self, key: tuple[Any, ...]) -> "StandIn":
        """Index each axis by itself."""
        if len(key) != 2 or not all(isinstance(k, slice) or np.ndim(k) == 1 for k in key):
            raise Untraceable
        return self._outer((key[0], key[1]))

    def pointwise(self, key: tuple[Array, Array]) -> "StandIn":
        """Index with two 2-D arrays, of which each must vary along an axis of its own."""
        if any(np.ndim(part) != 2 for part in key):
            raise Untraceable
        for shown, (first, second) in ((self, key), (self.transpose(), key[::-1])):
            if (first == first[:, :1]).all() and (second == second[:1]).all():
                first, second = np.broadcast_arrays(first, second)
                return shown.outer((first[:, 0], second[0]))
        raise Untraceable

    def transpose(self, axes: Any = (1, 0)) -> "StandIn":
        return self if tuple(axes) == (0, 1) else self._transposed()

    def astype(self, dtype: Any, **_options: Any) -> "StandIn":
        return _formula(np.ndarray.astype, self, np.dtype(dtype))

    def sum(self, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Any:
        """Read the rows, so that a table can be divided by its own totals."""
        if next(self.leaves()).transposed:
            flipped = axis if axis is None else tuple(1 - np.atleast_1d(axis) % 2)
            return self.transpose().sum(flipped, dtype, keepdims).T
        axes = (0, 1) if axis is None else tuple(np.atleast_1d(axis) % 2)
        rows = self.view().read().astype(dtype or np.zeros(0, self.dtype).sum().dtype)
        return np.expand_dims(rows.sum(int(axes[0])), axes[0]).sum(
            axes, rows.dtype, keepdims=keepdims
        )

    def __array__(self, *args: Any, **kwargs: Any) -> Array:
        raise Untraceable

    def __bool__(self) -> bool:
        raise Untraceable

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> "StandIn":
        if method != "__call__" or ufunc.nout != 1 or ufunc.signature or options:
            raise Untraceable
        return _formula(ufunc, *inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function not in _FUNCTIONS:
            raise Untraceable
        return _FUNCTIONS[function](*args, **kwargs)


@dataclass(frozen=True, eq=False)
class Positions(StandIn):
    """Some rows and columns of one source."""

    source: Any
    axes: tuple[Array, Array]  # positions in the source, along each axis as shown
    transposed: bool = False  # the first axis shows the source's columns

    @classmethod
    def of(cls, view: SparseView) -> "Positions":
        return cls(view.source, (view.rows, view.columns))

    @property
    def shape(self) -> tuple[int, int]:
        return self.axes[0].size, self.axes[1].size

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.source.dtype

    def view(self) -> SparseView:
        if not self.transposed:
            return SparseView(self.source, *self.axes)
        if not isinstance(self.source, MemorySource):
            raise Untraceable  # a store cannot be read by columns
        return SparseView.whole(MemorySource(self._transposed().view().read().T))

    def leaves(self) -> Iterator["Positions"]:
        yield self

    def _outer(self, key: tuple[Any, Any]) -> "Positions":
        return replace(self, axes=(self.axes[0][key[0]], self.axes[1][key[1]]))

    def _transposed(self) -> "Positions":
        return Positions(self.source, (self.axes[1], self.axes[0]), not self.transposed)


@dataclass(frozen=True, eq=False)
class Formula(StandIn):
    """A function of each cell, of stand-ins, of single rows or columns, and of constants."""

    function: Callable[..., Any]
    operands: tuple[Any, ...]

    @property
    def shape(self) -> tuple[int, int]:
        return next(self.leaves()).shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._at_zero().dtype

    def view(self) -> SparseView:
        # SciPy takes no other types.
        if self.dtype.kind not in "biuf" or self.dtype == np.float16 or not self.dtype.isnative:
            raise Untraceable
        if self._at_zero().any():
            raise Untraceable
        seen: list[Positions] = []

        def number(leaf: Positions) -> int:
            if not any(_same(leaf, other) for other in seen):
                seen.append(leaf)
            return next(i for i, other in enumerate(seen) if _same(leaf, other))

        call = self._call(number)
        return SparseView.whole(FormulaSource(call, [leaf.view() for leaf in seen], self.dtype))

    def leaves(self) -> Iterator[Positions]:
        for operand in self.operands:
            if isinstance(operand, StandIn):
                yield from operand.leaves()

    def _at_zero(self) -> Array:
        return evaluate_at_zero(self._call(lambda _: 0))

    def _call(self, number: Callable[[Positions], int]) -> Call:
        def plain(operand: Any) -> Any:
            if isinstance(operand, Positions):
                return Leaf(number(operand), operand.dtype)
            return operand._call(number) if isinstance(operand, Formula) else operand

        return Call(self.function, tuple(map(plain, self.operands)))

    def _outer(self, key: tuple[Any, Any]) -> "Formula":
        def cut(operand: Any) -> Any:
            if isinstance(operand, np.ndarray):
                rows, columns = (
                    part if size == whole else slice(None)
                    for part, size, whole in zip(key, operand.shape, self.shape, strict=True)
                )
                return thinnest(operand[rows][:, columns])
            return operand._outer(key) if isinstance(operand, StandIn) else operand

        return Formula(self.function, tuple(map(cut, self.operands)))

    def _transposed(self) -> "Formula":
        turned = (
            o.transpose() if isinstance(o, StandIn | np.ndarray) else o for o in self.operands
        )
        return Formula(self.function, tuple(turned))


def _formula(function: Callable[..., Any], *operands: Any) -> Formula:
    operands = tuple(thinnest(o) if isinstance(o, np.ndarray) else o for o in operands)
    result = Formula(function, operands)
    for operand in operands:
        if isinstance(operand, StandIn):
            fits = operand.shape == result.shape
        elif isinstance(operand, np.ndarray):
            spread = np.broadcast_shapes(operand.shape, result.shape)
            fits = 1 in operand.shape and spread == result.shape
        else:
            fits = np.isscalar(operand) or isinstance(operand, np.dtype)
        if not fits:
            raise Untraceable
    return result


def _where(condition: Any, kept: Any, other: Any) -> Formula:
    if isinstance(condition, np.ndarray) and 1 not in (condition := thinnest(condition)).shape:
        # Reindexing both dims at once masks some rows and some columns.
        rows, columns = condition.any(1, keepdims=True), condition.any(0, keepdims=True)
        if np.count_nonzero(condition) == rows.sum() * columns.sum():
            condition, kept = rows, _formula(np.where, columns, kept, other)
    return _formula(np.where, condition, kept, other)


def join(parts: Sequence[Any], axis: int = 0) -> StandIn:
    """Concatenate, and keep neighbouring chunks of one table together, so that it is read once."""
    if not all(isinstance(part, StandIn) for part in parts):
        raise Untraceable
    runs = [[parts[0]]]
    for part in parts[1:]:
        if not _alike(runs[-1][0], part, axis):
            runs.append([])
        runs[-1].append(part)
    merged = [_merged(run, [part.shape[axis] for part in run], axis) for run in runs]
    if len(merged) == 1:
        return merged[0]
    if next(merged[0].leaves()).transposed:
        return _stacked([part.transpose() for part in merged], 1 - axis).transpose()
    return _stacked(merged, axis)


def _stacked(parts: Sequence[StandIn], axis: int) -> Positions:
    return Positions.of(SparseView.whole(StackedSource([part.view() for part in parts], axis)))


def _alike(first: Any, second: Any, axis: int) -> bool:
    """Tell whether two chunks, or two operands, differ only along this axis."""
    if type(first) is not type(second):
        return False
    if isinstance(first, Positions):
        return _same(first, second, axes=[1 - axis])
    if isinstance(first, Formula):
        pairs = zip(first.operands, second.operands, strict=False)
        return first.function is second.function and all(_alike(*pair, axis) for pair in pairs)
    if isinstance(first, np.ndarray):
        if first.dtype != second.dtype:
            return False
        if first.shape[1 - axis] == second.shape[1 - axis] == 1:
            return True
        return np.array_equal(first, second, equal_nan=True)
    return repr(first) == repr(second)


def _merged(parts: Sequence[Any], sizes: Sequence[int], axis: int) -> Any:
    first = parts[0]
    if len(parts) == 1:
        return first
    if isinstance(first, Positions):
        joined = np.concatenate([part.axes[axis] for part in parts])
        return replace(first, axes=(first.axes[0], joined) if axis else (joined, first.axes[1]))
    if isinstance(first, Formula):
        columns = zip(*(part.operands for part in parts), strict=True)
        return Formula(first.function, tuple(_merged(each, sizes, axis) for each in columns))
    if isinstance(first, np.ndarray) and first.shape[1 - axis] == 1:
        strips = [np.broadcast_to(p.ravel(), n) for p, n in zip(parts, sizes, strict=True)]
        return thinnest(np.expand_dims(np.concatenate(strips), 1 - axis))
    return first


def _same(first: Positions, second: Positions, axes: Sequence[int] = (0, 1)) -> bool:
    def equal(a: Array, b: Array) -> bool:
        # Thousands of chunks share one array of columns, which need not be read for each.
        return a.__array_interface__ == b.__array_interface__ or np.array_equal(a, b)

    return (
        first.source is second.source
        and first.transposed == second.transposed
        and all(equal(first.axes[axis], second.axes[axis]) for axis in axes)
    )


def _nansum(array: StandIn, *args: Any, **options: Any) -> Any:
    return _where(np.isnan(array), 0, array).sum(*args, **options)  # type: ignore[call-overload]


def _clip(array: Any, low: Any, high: Any) -> Any:
    array = array if low is None else np.maximum(array, low)
    return array if high is None else np.minimum(array, high)


_FUNCTIONS: dict[Any, Any] = {
    np.concatenate: join,
    np.take: lambda array, indices, axis: array[(slice(None),) * axis + (indices,)],
    np.transpose: StandIn.transpose,
    np.where: _where,
    np.sum: StandIn.sum,
    np.nansum: _nansum,
    np.round: lambda array, decimals=0: _formula(np.round, array, decimals),
    np.clip: _clip,
}
