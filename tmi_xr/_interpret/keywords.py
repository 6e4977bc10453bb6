"""How much of a query's words each sample has, by the table's own counts."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse
from sklearn.preprocessing import normalize

from tmi_xr._arrays import Array, Rows
from tmi_xr._arrays.reading import Reading
from tmi_xr._blocks.scheduler import compute, shared
from tmi_xr._errors import InputError, name_some
from tmi_xr._samples.samples import Samples, check_table
from tmi_xr._schema.model import Model

_SATURATION, _LENGTH_WEIGHT = 1.2, 0.75  # BM25's usual k₁ and b
LEAST_MATCH = 0.5  # of a word that occurs at all, however long the text, as in BM25+


def match_factors(
    model: Model, labels: pd.Index, data: xr.DataArray, queries: xr.DataArray
) -> tuple[Rows, Rows]:
    """Return rows for the queries and for the samples with these labels, whose product is BM25.

    It is scaled to lie between 0, for none of a query's words, and 1.
    """
    table, asked = check_table(data), check_table(queries)
    if ((rows := table.labels.get_indexer(labels)) < 0).any():
        raise InputError(
            f"data= lacks some of the model's samples: {name_some(labels[rows < 0])}. Pass the "
            "table that was fitted."
        )
    lengths = table.survey.totals[rows]
    if model.depths is not None and (short := lengths < 0.999 * model.depths.ravel()).any():
        raise InputError(
            f"data= has fewer counts than were fitted for {name_some(labels[short])}, so these are "
            "other samples. Pass the table that was fitted."
        )
    used = asked.states[asked.survey.column_sums[1] > 0].intersection(table.states)
    counts = _columns(table, used)[rows]
    holders = np.bincount(counts.indices, minlength=len(used))
    rarity = np.log1p((len(rows) - holders + 0.5) / (holders + 0.5)) * (holders > 0)
    half = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * lengths / lengths.mean())
    counts.data /= counts.data + np.repeat(half, np.diff(counts.indptr))
    counts.data = LEAST_MATCH + (1 - LEAST_MATCH) * counts.data
    weights = sparse.csr_array((_columns(asked, used) > 0) * rarity)
    return sparse.csr_array(normalize(weights, "l1")) if len(used) else weights, counts


def _columns(table: Samples, states: pd.Index) -> Rows:
    parts = table.tasks(table.blocks(), _taken, shared(table.states.get_indexer(states)))
    (counts := sparse.vstack(compute(parts), format="csr", dtype=np.float64)).eliminate_zeros()
    return counts


def _taken(rows: Rows, reading: Reading, columns: Array) -> Rows:
    return sparse.csr_array(rows[:, columns])
