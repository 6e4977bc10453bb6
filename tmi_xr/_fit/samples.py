"""A labelled table made ready for the kernels: checked, weighted, and rid of empty samples."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._blocks.scheduler import shared, task
from tmi_xr._blocks.sweep import Sweep, memory_load
from tmi_xr._blocks.table import Block, Table, survey
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._kernels.arrays import Array
from tmi_xr._kernels.families import Family
from tmi_xr._kernels.fit.counts import make_counts, move_columns
from tmi_xr._kernels.tables.survey import Survey
from tmi_xr._schema.data import check_values, filled_samples
from tmi_xr._schema.names import coords_over
from tmi_xr._schema.values import values_of


@dataclass(frozen=True)
class Samples:
    """The samples of a table that hold anything. Arrays and coords speak only of those."""

    coords: xr.Dataset
    totals: Array  # with the pseudocount
    smallest: Array  # each sample's smallest positive entry, with the pseudocount
    whole: bool
    n_states: int
    n_entries: int
    pseudocount: float
    _table: Table
    _blocks: list[Block]
    filled: Array  # which of the table's samples these are

    def sweep(self, weight: Array, family: Family, *, repeated: bool = False) -> Sweep:
        """Return blocks of `Counts`. With `repeated` they stay in memory if they fit."""
        scale = weight / self.totals if family.normalised else weight
        before = np.concatenate([[0], np.cumsum(self.filled)])
        blocks = []
        for block in self._blocks:
            rows = slice(int(before[block.rows.start]), int(before[block.rows.stop]))
            if rows.stop > rows.start:
                own = self.filled[block.rows], weight[rows], scale[rows], self.pseudocount
                blocks.append(Block(rows, task(_counts, block.data, shared(own))))
        return Sweep(blocks, memory_load(self._table, self.n_entries) if repeated else np.inf)


def _counts(rows: Any, own: tuple[Array, Array, Array, float]) -> Any:
    return make_counts(rows, *own)


def check_samples(
    data: xr.DataArray, pseudocount: float, states: pd.Index | None = None
) -> Samples:
    """Check the values of `as_data`'s table. Given `states`, match its columns to those."""
    table = Table(values_of(data))
    blocks = table.blocks()
    found = survey(blocks)
    check_values(data, found)
    n_states = data.sizes["state"]
    if states is not None and not states.equals(data.indexes["state"]):
        blocks, found = _matched(blocks, found, data.indexes["state"], states)
        n_states = len(states)
    filled = filled_samples(data, found.totals)
    smallest = found.smallest
    if pseudocount:
        smallest = np.where(found.n_positive < n_states, 0, smallest) + pseudocount
    return Samples(
        coords=xr.Dataset(coords=coords_over(data, "sample")).isel(sample=filled),
        totals=found.totals[filled] + n_states * pseudocount,
        smallest=smallest[filled],
        whole=found.whole and pseudocount.is_integer(),
        n_states=n_states,
        n_entries=int(found.n_positive.sum()),
        pseudocount=pseudocount,
        _table=table,
        _blocks=blocks,
        filled=filled,
    )


def _matched(
    blocks: list[Block], before: Survey, theirs: pd.Index, ours: pd.Index
) -> tuple[list[Block], Survey]:
    places = ours.get_indexer(theirs)
    if (places < 0).all():
        raise InputError(
            f"The data share no state with the model: theirs are {name_some(theirs)}, and the "
            f"model's are {name_some(ours)}. Label them alike, as with "
            "tmi_xr.from_table(table, state=...), and check that the table is not transposed."
        )
    where = shared(places)
    blocks = [b._replace(data=task(move_columns, b.data, where, len(ours))) for b in blocks]
    after = survey(blocks)
    if (places < 0).any():
        lost = 1 - after.totals.sum() / before.totals.sum() if before.totals.any() else 0
        share = f"{lost:.1%}" if not 1e-12 < lost < 1e-3 else f"{100 * lost:.2g}%"
        warn(
            f"{(places < 0).sum():,} state(s) that the model lacks are dropped, and with them "
            f"{share} of the counts: {name_some(theirs[places < 0])}."
        )
    return blocks, after
