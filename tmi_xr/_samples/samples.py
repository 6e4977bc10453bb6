"""Labelled rows that come in lazy blocks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array, Rows
from tmi_xr._arrays.reading import Reader, Reading
from tmi_xr._arrays.survey import Survey, join_surveys, survey_rows
from tmi_xr._blocks.scheduler import Delayed, compute, shared, task, tree
from tmi_xr._blocks.table import SPARSE_BELOW, Block, Table, compact
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._model import Family
from tmi_xr._model.missing import Missing
from tmi_xr._schema.data import check_values, values_of
from tmi_xr._schema.model import Model
from tmi_xr._schema.names import coords_over

_DENSE_CELLS = 2**22  # 32 MB, so that every thread can hold a few blocks
_SURVEY_CELLS = 2**19  # of logs or factors, whose survey makes several dense copies


@dataclass(frozen=True)
class Samples:
    """Some rows of a table, or the distributions of a model's points."""

    table: Table  # the data, or λ
    rows: Array  # the positions in use, ascending
    points: xr.Dataset  # the coords of those rows
    cells: xr.Dataset  # the coords of the states, and of the independent factors
    reader: Reader
    dim: str = "sample"  # or "step", for a path
    independent: str | None = None
    model: Model | None = None
    survey: Survey = None  # type: ignore[assignment]  # a model needs none
    gaps: Missing | None = None  # over the stored table; blocks hold 0 there, whatever is stored

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def labels(self) -> pd.Index:
        return self.points.indexes[self.dim]

    @property
    def states(self) -> pd.Index:
        return self.cells.indexes["state"]

    @property
    def reading(self) -> Reading:
        return self.reader.reading

    @property
    def width(self) -> int:
        return len(self.states) * self.reading.n_factors

    @property
    def n_entries(self) -> int:
        return int(self.survey.n_positive.sum())

    @property
    def is_sparse(self) -> bool:
        return bool(self.survey) and self.n_entries < SPARSE_BELOW * len(self) * self.width

    @property
    def totals(self) -> Array:
        """With the pseudocount."""
        width = self.width - (self.missing.counts if self.missing else 0)
        return self.survey.totals + width * self.reading.pseudocount

    @cached_property
    def missing(self) -> Missing | None:
        """The missing cells of the rows in use, over the wanted states."""
        return self.gaps and Missing(
            self.reader.rows(self.gaps.patterns), self.gaps.of_rows[self.rows]
        )

    def check_likelihood(self, family: Family) -> None:
        if family is not family.plain and not self.survey.of_counts:
            raise InputError(
                "A dispersion describes counts, and this table's values are not whole numbers. "
                "Use the raw counts. If these are proportions, multiply each sample by its number "
                "of counts and round, or fit with dispersion=0."
            )

    def surveyed(self, least_total: float = 0) -> "Samples":
        """Read the rows once. Only those of `least_total` count towards the states' sums."""
        reader, plain = shared(self.reader), self.reading.form == "counts" and not self.independent
        blocks = self.stored_blocks() if plain else self.blocks(max(1, _SURVEY_CELLS // self.width))
        parts = [
            task(Reader.__call__, reader, block.data, survey_rows, block.rows.start, least_total)
            for block in blocks
        ]
        return replace(self, survey=compute([tree(join_surveys, parts)])[0])

    def take(self, positions: Array) -> "Samples":
        """Return some rows, given by their ascending positions."""
        points = self.points.isel({self.dim: positions})
        survey = self.survey and self.survey.take(positions)
        return replace(self, rows=self.rows[positions], points=points, survey=survey)

    def filled(self, *, quiet: bool = False) -> "Samples":
        """Leave out the rows that hold nothing, with a warning unless the user has had it."""
        if not self.survey or (filled := self.survey.totals > 0).all():
            return self
        if not filled.any():
            raise InputError(
                f"Every sample is empty ({name_some(self.labels)}), so there is no "
                "distribution to work with. Check the table, and any filter applied to it."
            )
        if not quiet:
            empty = self.labels[~filled]
            warn(f"{len(empty):,} empty sample(s) are left out of the result: {name_some(empty)}.")
        return self.take(np.flatnonzero(filled))

    def stored_blocks(
        self, most_cells: int | None = None, *, by_entries: bool = False, threads: int | None = None
    ) -> list[Block]:
        """Return the rows in use as they are stored. `reader` makes the wanted rows of them."""
        most_cells = most_cells or self.table.block_cells(by_entries)
        blocks = self.table.blocks(most_cells, threads, self.rows)
        if self.gaps is None:
            return blocks
        return [
            Block(rows, task(_cleared, data, self.gaps.take(self.rows[rows]).compact()))
            for rows, data in blocks
        ]

    def blocks(self, most_rows: int = 2**16) -> list[Block]:
        """The same, in blocks that are small enough for work that may make them dense."""
        table, entries = self.table, max(self.width, self.table.shape[1])
        if table.view is not None and self.reading.form == "counts":
            entries = int(table.view.row_sizes.mean() + 1)
        return self.stored_blocks(max(1, min(most_rows, _DENSE_CELLS // entries)) * table.shape[1])

    def tasks(self, blocks: list[Block], function: Callable, *args: object) -> list[Delayed]:
        """Return `function(rows, reading, *args)` for each block, lazily."""
        reader = shared(self.reader)
        return [task(Reader.__call__, reader, block.data, function, *args) for block in blocks]

    def map(self, function: Callable[..., Array], *args: object) -> Array:
        """Compute `function(rows, reading, *args)`, which has a row for each row."""
        return np.concatenate(compute(self.tasks(self.blocks(), function, *map(shared, args))))


def _cleared(rows: Rows, missing: Missing) -> Rows:
    return compact(missing.removed_from(rows))


def check_table(
    data: xr.DataArray,
    pseudocount: float = 0.0,
    *,
    log: bool = False,
    allow_negative: bool = False,
    least_total: float = 0,
    missing: Missing | None = None,
) -> Samples:
    """Read what `as_data` gave once, and refuse bad values. A third dim holds factors."""
    values, factors = values_of(data), data.dims[1:-1]
    n_factors = data.shape[1] if factors else 1
    values = values.reshape(len(data), -1) if factors else values
    samples = Samples(
        Table(values),
        np.arange(len(data)),
        xr.Dataset(coords=coords_over(data, "sample")),
        xr.Dataset(coords=coords_over(data, "state", *factors)),
        Reader(Reading("logits" if log else "counts", n_factors, pseudocount)),
        independent=str(factors[0]) if factors else None,
        gaps=missing,
    ).surveyed(least_total)
    check_values(data, samples.survey, allow_negative=allow_negative)
    return samples
