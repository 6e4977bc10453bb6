"""Data or a model as one thing: labelled rows that come in lazy blocks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from tmi_xr._blocks.scheduler import compute, shared, task
from tmi_xr._blocks.table import Block, Table
from tmi_xr._errors import InputError, name_some
from tmi_xr._kernels.arrays import Array, Rows, dense
from tmi_xr._kernels.embed.divergences import Reading
from tmi_xr._kernels.tables.survey import Survey, join_surveys, survey_rows
from tmi_xr._schema.arguments import non_negative
from tmi_xr._schema.data import as_data, check_values, expand_sample, filled_samples, with_labels
from tmi_xr._schema.model import Model, as_model
from tmi_xr._schema.names import coords_over, kind_of
from tmi_xr._schema.values import values_of

_DENSE_CELLS = 2**22
_LARGEST_LOG_RATE = 150.0  # beyond this, ‖W‖² overflows


@dataclass(frozen=True)
class Reader:
    """Turns a stored block into float64 rows over the states. It travels to the workers."""

    reading: Reading
    expand: Callable[[Array], Array] | None = None  # from λ to logits
    columns: Array | None = None  # the stored column of each wanted one, or −1

    def __call__(self, stored: Rows, function: Callable[..., Any], *args: Any) -> Any:
        """Return `function(rows, reading, *args)`."""
        rows = stored.astype(np.float64, copy=False)
        if self.reading.form != "counts":
            rows = self.expand(dense(rows)) if self.expand else dense(rows)
        if self.columns is not None:
            rows = rows[:, self.columns]
            if sparse.issparse(rows):
                rows.data[self.columns[rows.indices] < 0] = 0
            else:
                rows[:, self.columns < 0] = 0 if self.reading.form == "counts" else -np.inf
        return function(rows, self.reading, *args)


@dataclass(frozen=True)
class Source:
    table: Table  # the data, or λ
    rows: Array  # the positions in use, ascending
    points: xr.Dataset  # the coords of those rows
    dim: str  # "sample", or "step" for a path
    cells: xr.Dataset  # the coords of the states, and of the independent factors
    reader: Reader
    independent: str | None = None
    model: Model | None = None
    depth: Array | None = None  # of raw counts

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def labels(self) -> pd.Index:
        return self.points.indexes[self.dim]

    @property
    def width(self) -> int:
        return self.cells.sizes["state"] * self.reader.reading.n_factors

    def take(self, positions: Array) -> "Source":
        """Return some rows, given by their ascending positions."""
        return replace(
            self,
            rows=self.rows[positions],
            points=self.points.isel({self.dim: positions}),
            depth=None if self.depth is None else self.depth[positions],
        )

    def blocks(self, most_rows: int = 2**16) -> list[Block]:
        """Return the stored rows in use, in blocks that are small enough once they are read."""
        reading, table = self.reader.reading, self.table
        if table.view is None or reading.form != "counts":
            most_rows = min(most_rows, _DENSE_CELLS // max(self.width, table.shape[1]))
        else:
            most_rows = min(
                most_rows, _DENSE_CELLS // int(table.view.source.row_sizes().mean() + 1)
            )
        whole = table.blocks(max(1, most_rows) * table.shape[1])
        if len(self) == table.shape[0]:
            return whole
        pieces = []
        for block in whole:
            first, last = np.searchsorted(self.rows, [block.rows.start, block.rows.stop]).tolist()
            if first < last:
                chosen = self.rows[first:last] - block.rows.start
                pieces.append(Block(slice(first, last), task(_pick, block.data, chosen)))
        # A few rows from each of many blocks are gathered, or the tiles would be slivers.
        return gathered(pieces, max(block.rows.stop - block.rows.start for block in whole))

    def tasks(self, blocks: list[Block], function: Callable[..., Any], *args: Any) -> list[Any]:
        """Return `function(rows, reading, *args)` for each block, lazily."""
        reader = shared(self.reader)
        return [task(Reader.__call__, reader, block.data, function, *args) for block in blocks]

    def map(self, function: Callable[..., Any], *args: Any) -> Array:
        """Compute `function(rows, reading, *args)`, which has a row for each row."""
        return np.concatenate(compute(self.tasks(self.blocks(), function, *map(shared, args))))


def gathered(blocks: list[Block], most_rows: int) -> list[Block]:
    """Join neighbouring blocks, up to `most_rows`."""
    groups: list[list[Block]] = []
    for block in blocks:
        if not groups or block.rows.stop - groups[-1][0].rows.start > most_rows:
            groups.append([])
        groups[-1].append(block)
    return [
        Block(slice(g[0].rows.start, g[-1].rows.stop), task(_stack, *(b.data for b in g)))
        if len(g) > 1
        else g[0]
        for g in groups
    ]


def _pick(rows: Rows, positions: Array) -> Rows:
    return rows[positions]


def _stack(*parts: Rows) -> Rows:
    if any(sparse.issparse(part) for part in parts):
        return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.vstack(parts)


def as_source(
    obj: xr.Dataset | xr.DataArray,
    *,
    pseudocount: float = 0,
    independent: str | None = None,
    log: bool = False,
    real: bool = False,
    quiet: bool = False,
) -> Source:
    """Check data or a model.

    With `real`, rows are any real vectors, and none counts as empty. With `quiet`, empty samples
    are left out without a warning, because the user has had it.
    """
    pseudocount = non_negative("pseudocount", pseudocount)
    if not isinstance(log, bool | np.bool_):
        raise InputError(f"log must be True or False, not {log!r}.")
    options = {"pseudocount": pseudocount, "independent": independent, "log": log}
    given = " and ".join(f"{name}=" for name, value in options.items() if value)
    if kind_of(obj) == "embedding":
        raise InputError("This is an embedding already. Call this on the data or the model.")
    if kind_of(obj) == "model":
        if given:
            raise InputError(f"Leave out {given}: a model has no zeros, logs or factors to treat.")
        return _from_model(as_model(obj))
    if real and given:
        raise InputError(f"Leave out {given}: Euclidean distances take the values as they are.")
    if log and pseudocount:
        raise InputError("A pseudocount cannot be added to logs. Leave out one of the two.")
    return _from_data(obj, pseudocount, independent, bool(log), real, quiet)


def model_points(model: Model) -> xr.DataArray:
    """Return λ over one labelled dim and `component`."""
    points = model.intensive
    if points.ndim == 1:
        points = expand_sample(points)
    if points.ndim > 2:
        raise InputError(
            f"The model's points lie over {points.dims[:-1]}, and an embedding needs one dim. "
            f"Choose some with .isel, or join the dims with .stack(point={points.dims[:-1]})."
        )
    if not len(points):
        raise InputError("The model has no samples. Check the selection before this.")
    return with_labels(points, str(points.dims[0]))


def _from_model(model: Model) -> Source:
    points, extensive = model_points(model), model.extensive.values
    dim = str(points.dims[0])
    logits = partial(model.manifold.energy, sign=-1.0)
    source = Source(
        Table(points.values),
        np.arange(len(points)),
        xr.Dataset(coords=coords_over(points, dim)),
        dim,
        xr.Dataset(coords=coords_over(model.extensive, "state")),
        Reader(Reading("logits" if model.family.normalised else "log_rates"), logits),
        model=model,
    )
    if not model.family.normalised:
        bounds = np.abs(source.table.array) @ np.abs(extensive).max(axis=1) - model.offset.min()
        if bounds.max() > _LARGEST_LOG_RATE and (huge := source.map(_overflows)).any():
            raise InputError(
                f"The model's rates exp(−λY) are too large to work with at {dim} "
                f"{name_some(source.labels[huge])}. Leave those out, or check the scale of λ."
            )
    return source


def _overflows(log_rates: Array, reading: Reading) -> Array:
    return log_rates.max(axis=1) > _LARGEST_LOG_RATE


def _from_data(
    obj: xr.Dataset | xr.DataArray,
    pseudocount: float,
    independent: str | None,
    log: bool,
    real: bool,
    quiet: bool,
) -> Source:
    factor_dims = () if independent is None else (independent,)
    if factor_dims and (not isinstance(independent, str) or independent in ("sample", "state")):
        raise InputError(
            f"independent must name one dim other than 'sample' and 'state', not {independent!r}. "
            "Join several into one with .stack(factor=[...])."
        )
    data = as_data(obj, extra_dims=factor_dims)
    values, n_factors = values_of(data), 1
    if independent is not None:
        data, n_factors = with_labels(data, independent), data.sizes[independent]
        if not n_factors:
            raise InputError(f"The dim {independent!r} is empty. Check the selection before this.")
        values = values.reshape(len(data), -1)
    source = Source(
        Table(values),
        np.arange(len(data)),
        xr.Dataset(coords=coords_over(data, "sample")),
        "sample",
        xr.Dataset(coords=coords_over(data, "state", *factor_dims)),
        Reader(Reading("logits" if log else "counts", n_factors, pseudocount)),
        independent,
    )
    reader = shared(source.reader)
    surveys, gaps = zip(
        *compute(
            task(Reader.__call__, reader, b.data, _survey, b.rows.start) for b in source.blocks()
        ),
        strict=True,
    )
    found = join_surveys(surveys)
    check_values(data, found, allow_negative=real)
    if real:
        return source
    filled = (
        found.totals > 0 if quiet and found.totals.any() else filled_samples(data, found.totals)
    )
    if not pseudocount and (partly := filled & np.concatenate(gaps)).any():
        raise InputError(
            f"In the samples {name_some(source.labels[partly])} some factor along {independent!r} "
            "is all zero, so it is no distribution. Leave it out, or pass pseudocount=."
        )
    if found.whole and not log:
        source = replace(source, depth=found.totals)
    return source if filled.all() else source.take(np.flatnonzero(filled))


def _survey(rows: Rows, reading: Reading, first_row: int) -> tuple[Survey, Array]:
    """Return the survey, and which rows have an empty factor."""
    if reading.form == "logits":  # any finite log is a positive probability, and −∞ is zero
        rows = np.where(np.isfinite(rows), 1, np.maximum(rows, 0))
    found = survey_rows(rows, first_row)
    if reading.n_factors == 1:
        return found, found.totals == 0
    n_states = rows.shape[1] // reading.n_factors
    for _, cells in found.faults.values():
        cells[:] = [(row, column % n_states) for row, column in cells]
    return found, dense(rows).reshape(rows.shape[0], -1, n_states).max(axis=2).min(axis=1) == 0
