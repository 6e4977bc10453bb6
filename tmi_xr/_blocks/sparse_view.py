"""A sparse table shown as an ordinary lazy dense array.

Each operation is Dask's own. Beside it, the array notes the same operation on the sparse rows, if
there is one, so that our methods can read those instead.
"""

import operator
import uuid
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, TypeGuard

import dask.array as da
import numpy as np
from dask.delayed import Delayed
from numpy.typing import DTypeLike

from tmi_xr._arrays import Array, Rows
from tmi_xr._blocks.expressions import (
    BLOCK_ENTRIES,
    Cellwise,
    Concatenation,
    Expression,
    Function,
    InMemory,
    Operand,
)
from tmi_xr._blocks.scheduler import task
from tmi_xr._errors import warn

DENSE_CHUNK_CELLS = 2**22  # 32 MB, so that every thread can hold a few chunks
LARGE_CELLS = 2**24  # from which going dense takes time that a user notices
_MOST_STEPS = 100  # of an expression, which is walked and pickled by recursion
_NAME = "sparse-table-"  # by which a graph shows that it began with a sparse table
_CELLWISE = {np.where, np.round, np.around, np.clip, np.full_like, np.zeros_like}
Options = dict[str, object]


class _CountsAsDaskArray(type):
    """xarray refuses to compute lazy arrays together unless their types are equal."""

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is da.Array

    def __hash__(cls) -> int:
        return hash(da.Array)


class _SparseArray(da.Array, metaclass=_CountsAsDaskArray):
    """A Dask array that equals `table`, or its transpose, for as long as it has `first_name`."""

    table: Expression
    transposed: bool
    first_name: str  # an assignment to cells renames the array

    def __getitem__(self, key: Any) -> da.Array:
        parts = key if isinstance(key, tuple) else (key,)
        parts += (slice(None),) * (2 - len(parts))
        if not _is_table(self) or len(parts) != 2:
            return super().__getitem__(key)
        rows, columns = parts[::-1] if self.transposed else parts
        if type(columns) is int and isinstance(rows, slice):
            column = (self.T if self.transposed else self)[rows, np.array([columns])]
            return da.squeeze(da.Array.copy(column), axis=1)
        lists = [part for part in parts if not isinstance(part, slice)]
        if len(lists) > 1 or not all(map(_is_list, lists)):
            return super().__getitem__(key)
        table = self.table.select(rows, columns)
        # Dask would make whole rows dense to take a few columns, and reorders rows with a task
        # for each pair of chunks.
        anew = lists or table.shape[1] < self.table.shape[1]
        if anew and all(table.shape) and not table.needs_compute and table.is_sparse():
            return lazy_dense(table).T if self.transposed else lazy_dense(table)
        return _noted(super().__getitem__(key), table, self.transposed)

    def __array_ufunc__(self, numpy_ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        result = super().__array_ufunc__(numpy_ufunc, method, *inputs, **options)
        plain_call = method == "__call__" and not numpy_ufunc.signature
        return _cellwise(result, numpy_ufunc, inputs, options) if plain_call else result

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        result = super().__array_function__(function, types, args, options)
        if function in _CELLWISE:
            return _cellwise(result, function, args, options)
        if function is np.concatenate:
            return _concatenate(result, *args, **options)
        return _sum(result, *args, **options) if function is np.sum else result

    def astype(self, dtype: DTypeLike, **options: object) -> da.Array:
        result = super().astype(dtype, **options)
        return _cellwise(result, np.astype, (self, result.dtype), {})

    def round(self, decimals: int = 0) -> da.Array:
        return _cellwise(super().round(decimals), np.round, (self, decimals), {})

    def transpose(self, *axes: Any) -> da.Array:
        swapped = not axes or axes[0] is None or np.ravel(axes)[0] in (1, -1)
        return self._noting(super().transpose(*axes), swapped)

    def rechunk(self, *args: object, **options: object) -> da.Array:
        return self._noting(super().rechunk(*args, **options))

    def copy(self) -> da.Array:
        return self._noting(super().copy())

    def __reduce__(self) -> Any:
        if not _is_table(self):
            return super().__reduce__()
        return _noted, (super().copy(), self.table, self.transposed)

    def _noting(self, result: da.Array, swapped: bool = False) -> da.Array:
        return _noted(result, self.table, self.transposed != swapped) if _is_table(self) else result


def _follow_operator(name: str, reflected: bool = False) -> None:
    """Dask's operators do not go through `__array_ufunc__`."""
    method = f"__r{name}__" if reflected else f"__{name}__"

    def follow(*operands: object) -> da.Array:
        result, function = getattr(da.Array, method)(*operands), getattr(operator, f"__{name}__")
        return _cellwise(result, function, operands[::-1] if reflected else operands, {})

    setattr(_SparseArray, method, follow)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
    _follow_operator(_name)
    _follow_operator(_name, reflected=True)
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "abs", "invert"):
    _follow_operator(_name)


def _is_table(array: object) -> TypeGuard[_SparseArray]:
    return isinstance(array, _SparseArray) and array.name == array.first_name


def _is_list(key: object) -> bool:
    return isinstance(key, np.ndarray) and key.ndim == 1 and key.dtype.kind in "biu"


def _noted(array: da.Array, table: Expression, transposed: bool) -> da.Array:
    """Return the array with a note of the table that it equals, if SciPy can hold its values."""
    fits = array.dtype.kind in "biuf" and array.dtype != np.float16 and array.dtype.isnative
    if not fits or not array.size or table.depth > _MOST_STEPS:
        return array
    noted = _SparseArray(array.dask, array.name, array.chunks, array.dtype)
    noted.table, noted.transposed, noted.first_name = table, transposed, array.name
    return noted


def _cellwise(result: Any, function: Function, args: Sequence[Any], options: Options) -> Any:
    """Note that the result is `function(*args, **options)`, cell by cell."""
    if not isinstance(result, da.Array) or not all(map(_is_constant, options.values())):
        return result
    whole = [arg for arg in args if _is_table(arg) and arg.shape == result.shape]
    if not whole:
        return result
    transposed, shape, tables = whole[0].transposed, whole[0].table.shape, {}
    for place, arg in enumerate(args):
        if any(arg is each for each in whole) and arg.transposed == transposed:
            tables[place] = arg.table
        elif type(arg) is np.ndarray or isinstance(arg, da.Array):
            array = arg[(None,) * (2 - arg.ndim)]
            if array.dtype.kind not in ("biuf" if 1 in array.shape else "b"):
                return result
            tables[place] = Operand(array.T if transposed else array, shape)
        elif not _is_constant(arg):
            return result
    constants = {place: arg for place, arg in enumerate(args) if place not in tables}
    call = partial(_call, partial(function, **options), constants, result.dtype)
    return _noted(result, Cellwise(call, result.dtype, list(tables.values())), transposed)


def _is_constant(value: object) -> bool:
    return value is None or np.isscalar(value) or isinstance(value, np.dtype | type)


def _call(function: Function, constants: dict[int, object], dtype: np.dtype, *at: Array) -> Array:
    args: list[object] = list(at)
    for place, constant in constants.items():
        args.insert(place, constant)
    with np.errstate(all="ignore"):  # what is not finite is refused, by name, later on
        return function(*args).astype(dtype)


def _concatenate(result: da.Array, arrays: Sequence[Any], axis: int | None = 0, **_: Any) -> Any:
    arrays = [array for array in arrays if all(np.shape(array))]
    if axis is None or not all(map(_is_table, arrays)) or len({a.transposed for a in arrays}) != 1:
        return result
    transposed = arrays[0].transposed
    table = Concatenation([array.table for array in arrays], (axis + transposed) % 2)
    return _noted(result, table, transposed)


def _sum(result: da.Array, array: Any, axis: Any = None, *_: Any, **options: Any) -> da.Array:
    """Add up the entries alone, so that a wide table can be divided by its own totals."""
    axes = {0, 1} if axis is None else {each % 2 for each in np.ravel(axis).tolist()}
    if not axes or "out" in options or not _is_table(array) or not array.table.is_sparse():
        return result
    table, over = array.table, {(each + array.transposed) % 2 for each in axes}
    cuts = np.flatnonzero(np.diff(np.cumsum(table.row_sizes) // BLOCK_ENTRIES)) + 1
    parts = []
    for start, stop in pairwise([0, *cuts.tolist(), table.shape[0]]):
        block = task(_block_sum, table.block(np.arange(start, stop)), max(over), result.dtype)
        parts.append((block, (stop - start, 1) if 1 in over else (1, table.shape[1])))
    return from_blocks(parts, result.dtype).sum(tuple(over), result.dtype).reshape(result.shape)


def _block_sum(rows: Rows, axis: int, dtype: np.dtype) -> Array:
    return np.expand_dims(rows.astype(dtype).sum(axis, dtype), axis)


def from_blocks(parts: Iterable[tuple[Delayed, tuple[int, int]]], dtype: np.dtype) -> da.Array:
    """Join lazy dense blocks of rows, each given with its shape."""
    return da.concatenate([da.from_delayed(block, shape, dtype) for block, shape in parts])


def _dense_rows(table: Expression, chunk: tuple[slice, slice]) -> Array:
    return table.read(chunk[0]).toarray()


def lazy_dense(table: Expression) -> da.Array:
    """Show a table whose fill is zero as a Dask array, in chunks of whole rows."""
    width = max(1, table.shape[1])
    array = da.from_array(
        table,
        chunks=(max(1, DENSE_CHUNK_CELLS // width), width),
        name=_NAME + uuid.uuid4().hex,
        getitem=_dense_rows,
        meta=np.empty((0, 0), table.dtype),
    )
    return _noted(array, table, transposed=False)


def lazy_from_sparse(matrix: Rows) -> da.Array:
    """Show a SciPy matrix, free of duplicate entries, as a Dask array."""
    return lazy_dense(InMemory(matrix))


def dense_chunk(chunk: Rows) -> Array:
    """Turn a chunk of a user's Dask array, on which xarray cannot work while it is SciPy's."""
    return chunk.toarray()


def sparse_beneath(array: Array | da.Array) -> Expression | None:
    """Return the sparse table that an array equals. Warn if a large one has become dense."""
    if _is_table(array) and array.table.is_sparse():
        if not array.transposed:
            return array.table
        if array.table.in_memory:  # a store cannot be read by columns
            return InMemory(array.table.read().T)
    steps = array.dask.layers if isinstance(array, da.Array) and array.size >= LARGE_CELLS else ()
    if any(str(step).startswith((_NAME, dense_chunk.__name__)) for step in steps):
        size = " × ".join(f"{n:,}" for n in array.shape)
        warn(
            f"This sparse table of {size} is read as a dense one, which is far slower. A step "
            "before this fills its zeros, as x + 1 or reindex without fill_value=0 does, or cannot "
            "be followed on sparse rows. Leave that step out, or do it in SciPy before "
            "tmi_xr.from_table. To add to every cell, use pseudocount=."
        )
    return None
