"""Putting samples on the states of a model or an embedding."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from pandas.api.types import is_numeric_dtype

from tmi_xr._arrays import Array, Rows
from tmi_xr._arrays.reading import Reading
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._samples.samples import Samples
from tmi_xr._schema.model import Model
from tmi_xr._words.record import check_counted_alike


def on_states(samples: Samples, cells: xr.Dataset, owner: str, *, real: bool = False) -> Samples:
    """Match states and factors by label: drop the others with a warning, and fill gaps with 0.

    `owner` is what has these `cells`. With `real`, the values are no counts.
    """
    have, wanted = samples.states, cells.indexes["state"]
    check_counted_alike(samples.cells, cells, owner)
    columns = shared_columns(samples, wanted, owner)
    if real and (columns < 0).any():
        warn(f"The new samples lack the states {name_some(wanted[columns < 0])}: they count as 0.")
    if (name := samples.independent) is not None:
        factors = samples.cells.indexes[name].get_indexer(cells.indexes[name])
        if len(odd := samples.cells.indexes[name].symmetric_difference(cells.indexes[name])):
            raise InputError(
                f"The new samples and the reference differ along {name!r}, in {name_some(odd)}. "
                "Give both the same factors."
            )
        columns = np.where(columns < 0, -1, factors[:, None] * len(have) + columns).ravel()
    if np.array_equal(columns, np.arange(samples.width)):
        return samples
    matched = replace(samples, cells=cells, reader=replace(samples.reader, columns=columns))
    matched = matched.surveyed() if samples.survey else matched
    if len(extra := have.difference(wanted, sort=False)):
        dropped = f"{len(extra):,} state(s) that the {owner} lacks are dropped"
        if real:
            warn(f"{dropped}: {name_some(extra)}.")
        elif (lost := _lost(samples, matched)) > 1e-12:
            share = f"{lost:.1%}" if lost > 1e-3 else f"{100 * lost:.2g}%"
            warn(f"{dropped}, and with them {share} of the counts: {name_some(extra)}.")
    return matched


def shared_columns(samples: Samples, wanted: pd.Index, owner: str) -> Array:
    """Return the samples' column for each wanted state, or −1. They must have at least one."""
    have = samples.states
    if ((columns := have.get_indexer(wanted)) >= 0).any():
        return columns
    if wanted.isin(samples.labels).any() and not is_numeric_dtype(wanted):
        fix = "Its states are their samples, so the table is transposed: swap its two dims."
    elif is_numeric_dtype(have) or is_numeric_dtype(wanted):
        fix = "Label them alike, as with tmi_xr.from_table(table, state=...)."
    else:
        fix = "A text or a query needs at least one known word; a table needs the same labels."
    raise InputError(
        f"The data share no state with the {owner}, which knows none of {name_some(have)}. "
        f"It has {name_some(wanted)}. {fix}"
    )


def check_same_manifold(new: Model, old: Model, name: str) -> None:
    """Refuse λ that belongs to another Y than that of `old`, which the user knows by `name`."""
    columns = new.states.get_indexer(old.states)
    alike = new.extensive.shape == old.extensive.shape and type(new.family) is type(old.family)
    if not (
        alike
        and (columns >= 0).all()
        and np.allclose(new.manifold.rows[:, columns], old.manifold.rows, rtol=1e-6, atol=1e-9)
    ):
        raise InputError(
            "The new samples belong to a model with another Y, or another gauge. Put them on the "
            f"{name} first: {name}.tmi.transform(data)."
        )


def _lost(before: Samples, after: Samples) -> float:
    if before.reading.form == "counts":
        return 1 - after.survey.totals.sum() / (before.survey.totals.sum() or np.nan)
    whole, kept = (np.logaddexp.reduce(each.map(_log_totals)) for each in (before, after))
    return -np.expm1(kept - whole)


def _log_totals(rows: Rows, reading: Reading) -> Array:
    return np.logaddexp.reduce(rows, axis=1)
