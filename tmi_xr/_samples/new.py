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
from tmi_xr._words.record import Counting, check_counted_alike
from tmi_xr._words.texts import Texts, fewest_texts, from_texts

TableOrTexts = xr.Dataset | xr.DataArray | Texts


def new_table(model: Model, data: TableOrTexts) -> xr.DataArray:
    """Return the table of `data`, without the model's stop words. Texts are counted first."""
    data = [data] if isinstance(data, str) else data
    table = as_data(from_texts(data) if _are_texts(data) else data)  # type: ignore[arg-type]
    check_counted_alike(table, model.extensive, "model")
    if (counting := Counting.of(model.extensive)) is None:
        return table
    return _with_states(table, ~table.indexes["state"].isin(counting.stop_words))


def new_batch(model: Model, data: TableOrTexts, min_df: float | None) -> xr.DataArray:
    """Return what `update` adds: the known states, and the new ones that are common enough."""
    table = new_table(model, data)
    if min_df is None:
        min_df = (Counting.of(model.extensive) or Counting()).min_df
    if (fewest := np.inf if min_df is None else fewest_texts(min_df, len(table))) > 1:
        table = without_rare_states(model, table, min_prevalence=fewest)
    old, new = model.intensive.indexes.get("sample", pd.Index([])), table.indexes["sample"]
    if are_positions(table) and new.astype(str).isin(old.astype(str)).any():
        last = int(pd.to_numeric(old, errors="coerce").max())
        table = table.assign_coords(sample=new + last + (new.min() == 0))
    return table


def without_rare_states(
    model: Model, data: TableOrTexts, min_count: float = 0, min_prevalence: float = 0
) -> xr.DataArray:
    """Filter the states as `filter` does, but keep all that the model knows."""
    totals, prevalence = check_table(table := new_table(model, data)).survey.column_sums
    fewest = fewest_texts(min_prevalence, len(table)) if min_prevalence < 1 else min_prevalence
    common = (totals >= min_count) & (prevalence >= fewest)
    return _with_states(table, common | table.indexes["state"].isin(model.states))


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
    return isinstance(data, Iterator) or any(isinstance(item, str) for item in items)
