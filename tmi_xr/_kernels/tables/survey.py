"""One look at some rows of a table: their totals, and what is wrong with them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tmi_xr._kernels.arrays import Array, Rows

_CELLS_NAMED = 5


class Survey(NamedTuple):
    totals: Array  # of each row
    smallest: Array  # each row's smallest positive entry; infinite for an empty row
    n_positive: Array  # in each row
    whole: bool  # every entry is a whole number
    faults: dict[str, tuple[int, list[tuple[int, int]]]]  # kind: how many, and the first cells


def survey_rows(rows: Rows, first_row: int) -> Survey:
    """Survey rows that begin at position `first_row` of their table."""
    rows = sparse.csr_array(rows, dtype=np.float64)
    values, faults = rows.data, {}
    tests = {
        "NaN": np.isnan(values),
        "infinite": np.isinf(values),
        "negative": np.isfinite(values) & (values < 0),
    }
    for kind, at_fault in tests.items():
        if (places := np.flatnonzero(at_fault)).size:
            named = places[:_CELLS_NAMED]
            row = first_row + np.searchsorted(rows.indptr, named, side="right") - 1
            faults[kind] = (places.size, list(zip(row, rows.indices[named], strict=True)))

    def by_row(combine: np.ufunc, terms: Array, empty: float) -> Array:
        filled = np.diff(rows.indptr) > 0
        result = np.full(rows.shape[0], empty)
        result[filled] = combine.reduceat(terms, rows.indptr[:-1][filled])
        return result

    with np.errstate(invalid="ignore", over="ignore"):
        return Survey(
            totals=by_row(np.add, values, 0.0),
            smallest=by_row(np.minimum, np.where(values > 0, values, np.inf), np.inf),
            n_positive=by_row(np.add, (values > 0).astype(np.int64), 0),
            whole=bool((values == np.rint(values)).all()),
            faults=faults,
        )


def join_surveys(parts: Sequence[Survey]) -> Survey:
    """Join the surveys of consecutive blocks."""
    faults: dict[str, tuple[int, list[tuple[int, int]]]] = {}
    for part in parts:
        for kind, (count, cells) in part.faults.items():
            earlier_count, earlier = faults.get(kind, (0, []))
            faults[kind] = (earlier_count + count, (earlier + cells)[:_CELLS_NAMED])
    return Survey(
        totals=np.concatenate([part.totals for part in parts]),
        smallest=np.concatenate([part.smallest for part in parts]),
        n_positive=np.concatenate([part.n_positive for part in parts]),
        whole=all(part.whole for part in parts),
        faults=faults,
    )
