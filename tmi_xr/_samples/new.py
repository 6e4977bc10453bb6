"""New texts or a new table, made ready for a model."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._samples.samples import check_table
from tmi_xr._schema.data import as_data
from tmi_xr._schema.model import Model
from tmi_xr._words.counter import commonest, number_of_texts
from tmi_xr._words.record import Counting, check_counted_alike
from tmi_xr._words.texts import Texts, from_texts
from tmi_xr._words.tokens import as_tokens

TableOrTexts = xr.Dataset | xr.DataArray | Texts


def new_table(model: Model, data: TableOrTexts) -> xr.DataArray:
    """Return the table of `data`, without the model's stop words. Texts are counted first."""
    data = [data] if isinstance(data, str) else data
    if _are_texts(data):
        data = from_texts(data, like=model.extensive)  # type: ignore[arg-type]
    table = as_data(data)  # type: ignore[arg-type]
    check_counted_alike(table, model.extensive, "model")
    if (counting := Counting.of(model.extensive)) is None:
        return table
    return _with_states(table, ~table.indexes["state"].isin(counting.left_out))


def new_batch(model: Model, data: TableOrTexts, min_df: float | None) -> xr.DataArray:
    """Return what `update` adds: the known states, and the new ones that are common enough."""
    table, counting = new_table(model, data), Counting.of(model.extensive) or Counting()
    min_df, most = (counting.min_df, counting.max_words) if min_df is None else (min_df, None)
    fewest = np.inf if min_df is None else number_of_texts("min_df", min_df, len(table))
    if fewest > 1 or most:
        table = without_rare_states(model, table, min_prevalence=fewest, most=most)
    old, new = model.intensive.indexes.get("sample", pd.Index([])), table.indexes["sample"]
    if are_positions(table) and new.astype(str).isin(old.astype(str)).any():
        last = int(pd.to_numeric(old, errors="coerce").max())
        table = table.assign_coords(sample=new + last + (new.min() == 0))
    return table


def without_rare_states(
    model: Model,
    data: TableOrTexts,
    min_count: float = 0,
    min_prevalence: float = 0,
    most: int | None = None,
) -> xr.DataArray:
    """Filter the states as `filter` does, but keep all that the model knows.

    `most` limits the number of states that the model would have with them.
    """
    totals, prevalence = check_table(table := new_table(model, data)).survey.column_sums
    if min_prevalence < 1:
        min_prevalence = number_of_texts("min_prevalence", min_prevalence, len(table))
    known = (states := table.indexes["state"]).isin(model.states)
    added = (totals >= min_count) & (prevalence >= min_prevalence) & ~known
    if most:
        added = states.isin(commonest(states[added], totals[added], most - len(model.states)))
    return _with_states(table, known | added)


def are_positions(table: xr.Dataset | xr.DataArray) -> bool:
    """Whether the sample labels only count the rows, or a file's lines, and so identify nothing."""
    labels = table.get_index("sample")
    return "tmi_positions" in table["sample"].attrs or labels.equals(pd.RangeIndex(len(labels)))


def _with_states(table: xr.DataArray, kept: Array) -> xr.DataArray:
    """Leave out states that the model does not want, which is no loss to `check_counted_alike`."""
    if kept.all() or not kept.any():  # the caller's error then names the states
        return table
    table, counting = table.isel(state=np.flatnonzero(kept)), Counting.of(table)
    attrs = replace(counting, n_words=0).attrs if counting else {}
    return table.assign_coords(state=table["state"].assign_attrs(attrs).variable)


def _are_texts(data: TableOrTexts) -> bool:
    if isinstance(data, xr.Dataset) or getattr(data, "ndim", 1) != 1 or not np.iterable(data):
        return False
    if isinstance(data, xr.DataArray):
        return data.dtype.kind in "OUT"
    items = data.values() if isinstance(data, Mapping) else data
    return isinstance(data, Iterator) or any(
        isinstance(item, str) or as_tokens(item) for item in items
    )
