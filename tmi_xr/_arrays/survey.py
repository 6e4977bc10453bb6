"""One look at some rows of a table: their totals, and what is wrong with them."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tmi_xr._arrays import Array, Rows, dense
from tmi_xr._arrays.reading import Reading

_CELLS_NAMED = 5  # in an error, which should fit in a few lines
_OF_ROWS = 5  # the fields that come first, with an entry for each row


class Survey(NamedTuple):
    totals: Array
    smallest: Array  # positive entry; infinite for an empty row
    n_positive: Array
    n_fractional: Array  # entries that are not whole numbers
    has_empty_factor: Array
    column_sums: Array  # each column's total, and its number of positive entries
    faults: dict[str, tuple[int, list[tuple[int, int]]]]  # kind: how many, and the first cells

    @property
    def whole(self) -> bool:
        return not self.n_fractional.any()

    @property
    def of_counts(self) -> bool:
        """Whether the entries are counts. A few that were imputed or averaged do not undo that."""
        return bool(self.n_fractional.sum() <= 0.1 * self.n_positive.sum())

    def take(self, rows: Array) -> "Survey":
        """The other fields still speak of all rows."""
        return self._replace(
            **{name: getattr(self, name)[rows] for name in self._fields[:_OF_ROWS]}
        )


def survey_rows(rows: Rows, reading: Reading, first_row: int, least_total: float) -> Survey:
    """Survey rows that begin at `first_row` of their table. Columns sum those of `least_total`."""
    if reading.form != "counts":  # any finite log is a positive probability, and −∞ is zero
        rows = np.where(np.isfinite(rows), 1.0, np.maximum(rows, 0))
    rows, n_states = sparse.csr_array(rows), rows.shape[1] // reading.n_factors
    values, lengths, faults = rows.data, np.diff(rows.indptr), {}
    tests = {
        "NaN": np.isnan(values),
        "infinite": np.isinf(values),
        "negative": np.isfinite(values) & (values < 0),
    }
    for kind, at_fault in tests.items():
        if (places := np.flatnonzero(at_fault)).size:
            named = places[:_CELLS_NAMED]
            row = first_row + np.searchsorted(rows.indptr, named, side="right") - 1
            faults[kind] = places.size, list(zip(row, rows.indices[named] % n_states, strict=True))

    def by_row(combine: np.ufunc, terms: Array, empty: float) -> Array:
        result = np.full(rows.shape[0], empty)
        result[lengths > 0] = combine.reduceat(terms, rows.indptr[:-1][lengths > 0])
        return result

    with np.errstate(invalid="ignore", over="ignore"):
        totals, positive = by_row(np.add, values, 0.0), values > 0
        fractional = (values != np.rint(values)) | (reading.form != "counts")
        largest, counted = totals[:, None], np.repeat(totals >= least_total, lengths)
        if reading.n_factors > 1:
            largest = dense(rows).reshape(len(totals), -1, n_states).max(axis=2)
        sums = [np.bincount(rows.indices, v * counted, rows.shape[1]) for v in (values, positive)]
        return Survey(
            totals=totals,
            smallest=by_row(np.minimum, np.where(positive, values, np.inf), np.inf),
            n_positive=by_row(np.add, positive.astype(np.int64), 0),
            has_empty_factor=(largest == 0).any(axis=1),
            column_sums=np.stack(sums),
            n_fractional=by_row(np.add, fractional.astype(np.int64), 0),
            faults=faults,
        )


def join_surveys(*parts: Survey) -> Survey:
    """Join the surveys of consecutive blocks."""
    faults: dict[str, tuple[int, list[tuple[int, int]]]] = {}
    for part in parts:
        for kind, (count, cells) in part.faults.items():
            earlier_count, earlier = faults.get(kind, (0, []))
            faults[kind] = (earlier_count + count, (earlier + cells)[:_CELLS_NAMED])
    *of_rows, column_sums, _ = zip(*parts, strict=True)
    return Survey._make([*map(np.concatenate, of_rows), sum(column_sums), faults])
