"""Putting samples on the states of a model or an embedding."""

from dataclasses import replace

import numpy as np
import xarray as xr

from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._kernels.arrays import Array, Rows
from tmi_xr._kernels.tables.reading import Reading
from tmi_xr._samples.samples import Samples


def on_states(samples: Samples, cells: xr.Dataset, owner: str, *, real: bool = False) -> Samples:
    """Match states and factors by label: drop the others with a warning, and fill gaps with 0.

    `owner` is what has these `cells`. With `real`, the values are no counts.
    """
    have, wanted = samples.states, cells.indexes["state"]
    columns = have.get_indexer(wanted)
    if (columns < 0).all():
        raise InputError(
            f"The data share no state with the {owner}: theirs are {name_some(have)}, and its are "
            f"{name_some(wanted)}. None is shared, so label them alike, as with "
            "tmi_xr.from_table(table, state=...), and check that the table is not transposed."
        )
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


def _lost(before: Samples, after: Samples) -> float:
    if before.reading.form == "counts":
        return 1 - after.survey.totals.sum() / (before.survey.totals.sum() or np.nan)
    whole, kept = (np.logaddexp.reduce(each.map(_log_totals)) for each in (before, after))
    return -np.expm1(kept - whole)


def _log_totals(rows: Rows, reading: Reading) -> Array:
    return np.logaddexp.reduce(rows, axis=1)
