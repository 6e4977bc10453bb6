"""The values of the cells that a sparse table does not store."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tmi_xr._arrays import Array

_MOST_VALUES = 2**24  # 128 MB; a fill with more is not worth telling from a dense table


@dataclass(frozen=True, eq=False)
class Fill:
    """Cell (i, j) holds `values[rows[i], columns[j]]`.

    One number would not do: `reindex` fills some columns with NaN, which `fillna(0)` then undoes.
    """

    values: Array
    rows: Array
    columns: Array

    @classmethod
    def of(cls, values: Array, rows: Array, columns: Array) -> "Fill":
        """Keep only the rows and columns of `values` that are in use, and each of them once."""
        for _ in range(2):
            if len(values) > 1:
                used, rows = np.unique(rows, return_inverse=True)
                values = np.ascontiguousarray(values[used])
                as_bytes = values.view(f"V{values[0].nbytes}").ravel()  # so that NaN equals NaN
                _, first, same = np.unique(as_bytes, return_index=True, return_inverse=True)
                values, rows = values[first], same[rows]
            values, rows, columns = values.T, columns, rows
        return cls(values, rows, columns)

    @classmethod
    def broadcast(cls, values: Array, shape: tuple[int, int]) -> "Fill":
        """Spread one row, one column or one cell over a table."""
        return cls.of(values, *(np.arange(n) % m for n, m in zip(shape, values.shape, strict=True)))

    def at(self, rows: Array, columns: Array) -> Array:
        return self.values[self.rows[rows], self.columns[columns]]

    def select(self, rows: Array, columns: Array | slice = slice(None)) -> "Fill":
        return Fill.of(self.values, self.rows[rows], self.columns[columns])

    def transposed(self) -> "Fill":
        return Fill(self.values.T, self.columns, self.rows)


def combined(function: Callable[..., Array], fills: Sequence[Fill]) -> Fill | None:
    """Return `function(*fills)`, cell by cell, or None if that has too many values."""
    some_rows, rows = _distinct([fill.rows for fill in fills])
    some_columns, columns = _distinct([fill.columns for fill in fills])
    if some_rows.size * some_columns.size > _MOST_VALUES:
        return None
    cells = np.ix_(some_rows, some_columns)
    return Fill.of(function(*(fill.at(*cells) for fill in fills)), rows, columns)


def concatenated(fills: Sequence[Fill], axis: int) -> Fill | None:
    """Join fills along an axis, or return None if that has too many values."""
    if axis:
        joined = concatenated([fill.transposed() for fill in fills], 0)
        return joined and joined.transposed()
    some_columns, columns = _distinct([fill.columns for fill in fills])
    starts = np.cumsum([0, *(len(fill.values) for fill in fills)])
    if starts[-1] * some_columns.size > _MOST_VALUES:
        return None
    values = np.vstack([fill.values[:, fill.columns[some_columns]] for fill in fills])
    rows = np.concatenate([fill.rows + start for fill, start in zip(fills, starts, strict=False)])
    return Fill.of(values, rows, columns)


def _distinct(labellings: Sequence[Array]) -> tuple[Array, Array]:
    """Return a position for each distinct combination of labels, and each position's number."""
    first, joint = np.zeros(1, np.intp), np.zeros_like(labellings[0])
    for labels in filter(np.any, labellings):
        pairs = joint * (labels.max() + 1) + labels
        _, first, joint = np.unique(pairs, return_index=True, return_inverse=True)
    return first, joint
