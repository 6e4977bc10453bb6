"""Putting new samples on the states of an embedding."""

from dataclasses import replace

import numpy as np
import xarray as xr

from tmi_xr._embed.source import Source
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._kernels.arrays import Array, Rows, dense
from tmi_xr._kernels.embed.divergences import Reading
from tmi_xr._schema.data import filled_samples


def on_states(source: Source, cells: xr.Dataset, *, real: bool = False) -> Source:
    """Match states and factors by label: drop the others with a warning, and fill gaps with 0."""
    have, wanted = source.cells.indexes["state"], cells.indexes["state"]
    columns = have.get_indexer(wanted)
    if (columns < 0).all():
        raise InputError(
            f"The new samples have the states {name_some(have)}, and the embedding was made on "
            f"{name_some(wanted)}. None is shared: give them the same labels."
        )
    if real and (columns < 0).any():
        warn(f"The new samples lack the states {name_some(wanted[columns < 0])}: they count as 0.")
    if (name := source.independent) is not None:
        factors = source.cells.indexes[name].get_indexer(cells.indexes[name])
        if len(odd := source.cells.indexes[name].symmetric_difference(cells.indexes[name])):
            raise InputError(
                f"The new samples and the reference differ along {name!r}, in {name_some(odd)}. "
                "Give both the same factors."
            )
        columns = np.where(columns < 0, -1, factors[:, None] * len(have) + columns).ravel()
    if np.array_equal(columns, np.arange(source.width)):
        return source
    matched = replace(source, cells=cells, reader=replace(source.reader, columns=columns))
    extra = have.difference(wanted, sort=False)
    if not len(extra):
        return matched
    dropped = f"{len(extra):,} state(s) that the embedding lacks are dropped: {name_some(extra)}."
    if real:
        warn(dropped)
        return matched
    before, after = source.map(_log_totals), matched.map(_log_totals)
    if (empty := after.min(axis=1) == -np.inf).all():
        raise InputError(
            "The new samples hold nothing on the embedding's states. Check the labels."
        )
    top = before.max()
    if (lost := 1 - np.exp(after - top).sum() / np.exp(before - top).sum()) > 1e-14:
        warn(f"{dropped} They hold {100 * lost:.3g}% of the counts.")
    labels = source.points[source.dim].rename({source.dim: "sample"})
    return matched.take(np.flatnonzero(filled_samples(labels, ~empty)))


def _log_totals(rows: Rows, reading: Reading) -> Array:
    """Return the log of each factor's total."""
    shape = (rows.shape[0], reading.n_factors, -1)
    if reading.form != "counts":
        return np.logaddexp.reduce(rows.reshape(shape), axis=2)
    totals = rows.sum(axis=1) if reading.n_factors == 1 else dense(rows).reshape(shape).sum(axis=2)
    with np.errstate(divide="ignore"):
        return np.log(totals).reshape(shape[:2])
