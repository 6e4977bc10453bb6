"""Summarising, filtering, collapsing and resampling a table, a block at a time."""

import math
import zlib
from collections.abc import Callable
from functools import partial

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.special import entr, xlogy

from tmi_xr._arrays import Array, Rows, with_values
from tmi_xr._arrays.canonical import wide_dtype
from tmi_xr._arrays.reading import Reading
from tmi_xr._blocks.row_maps import RowMap, map_rows
from tmi_xr._blocks.scheduler import added, compute, tree
from tmi_xr._blocks.table import Table
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._samples.samples import Samples, check_table
from tmi_xr._schema.arguments import (
    Labelled,
    Seed,
    check_fraction,
    non_negative,
    seed_of,
    whole_number,
)
from tmi_xr._schema.data import as_data
from tmi_xr._schema.results import described, with_coords
from tmi_xr._tables.groups import group_states

Draw = Callable[[Rows, np.random.Generator], Array]  # a new value for each entry of some counts
_DIMS = ("sample", "state")
_EXACT_IN_FLOAT = 2**53  # the largest of the whole numbers that a float holds with no gaps
_MOST_TO_RAREFY = 10**9  # NumPy's hypergeometric sampler takes fewer than this
_FAILED = 0.1  # of the median depth: shallower samples would cost all others most of their counts


def summarise(obj: Labelled) -> xr.Dataset:
    samples = check_table(data := as_data(obj))
    totals, prevalence = samples.survey.column_sums
    exact = data.dtype.kind != "f" and totals.sum() <= _EXACT_IN_FLOAT
    dtype = np.int64 if exact else np.float64
    variables = described(
        "sample",
        depth=(samples.totals.astype(dtype), "total of the sample"),
        richness=(samples.survey.n_positive, "states found in the sample"),
    ) | described(
        "state",
        count=(totals.astype(dtype), "total of the state"),
        prevalence=(prevalence.astype(np.int64), "samples that hold the state"),
        sparsity=(1 - prevalence.sum() / data.size, "share of cells that are zero"),
    )
    result = with_coords(xr.Dataset(variables), samples.points.variables, "sample")
    return with_coords(result, samples.cells.variables, "state")


def diversity(obj: Labelled, depth: int | None, rng: Seed) -> xr.Dataset:
    _, samples = _counts(obj, "diversity", _MOST_TO_RAREFY)
    if depth is None:
        totals = samples.filled(quiet=True).totals
        depth = int(totals[totals >= _FAILED * np.median(totals)].min())
    drawn = check_table(as_data(rarefy(obj, depth, rng)))
    entropy, squares = drawn.map(_entropy_and_squares).T
    variables = described(
        "sample",
        richness=(drawn.survey.n_positive, "states found"),
        shannon=(entropy, "Shannon's entropy, in nats"),
        simpson=(1 - squares, "Simpson's index, 1 − Σp²"),
    )
    result = xr.Dataset(variables, attrs={"depth": int(depth)})
    return with_coords(result, drawn.points.variables, "sample")


def _entropy_and_squares(rows: Rows, reading: Reading) -> Array:
    shares = sparse.diags_array(1 / rows.sum(axis=1)) @ sparse.csr_array(rows)
    terms = with_values(shares, entr(shares.data)), shares**2
    return np.column_stack([each.sum(axis=1) for each in terms])


def filter_table(
    obj: Labelled,
    min_depth: float,
    min_count: float,
    min_prevalence: float,
    most_variable: int | None,
) -> Labelled:
    min_depth = non_negative("min_depth", min_depth)
    min_count = non_negative("min_count", min_count)
    least_samples = non_negative("min_prevalence", min_prevalence)
    if most_variable is not None:
        most_variable = whole_number("most_variable", most_variable)
    samples = check_table(data := as_data(obj), least_total=min_depth)
    totals, prevalence = samples.survey.column_sums
    rows = _deep_enough(samples.totals, min_depth, "min_depth")
    if least_samples < 1:
        least_samples = math.ceil(round(least_samples * rows.size, 9))  # 0.07 × 100 is over 7
    columns = np.flatnonzero((totals >= min_count) & (prevalence >= least_samples))
    if not columns.size:
        raise InputError(
            f"No state is left: the largest count is {totals.max():,g}, and the most prevalent "
            f"state is in {prevalence.max():,.0f} of {rows.size:,} samples. "
            "Lower min_count or min_prevalence."
        )
    if most_variable is not None:
        # The states that are dropped still count towards a sample's total.
        deep = samples.take(rows)
        [own] = compute([tree(added, deep.tasks(deep.blocks(), _log_likelihoods))])
        deviance = own - xlogy(totals, totals / (totals.sum() or 1))
        columns = np.sort(columns[np.argsort(-deviance[columns], kind="stable")[:most_variable]])
    values = samples.table.array[rows][:, columns]
    return _like(obj, data, values, {"sample": rows, "state": columns})


def _log_likelihoods(rows: Rows, reading: Reading) -> Array:
    """Return each state's Σ x·log(x / total of the sample), its part of the saturated model's."""
    cells = sparse.coo_array(rows, dtype=np.float64)
    cells.eliminate_zeros()
    shares = cells.data / cells.sum(axis=1)[cells.row]
    return np.bincount(cells.col, cells.data * np.log(shares), cells.shape[1])


def _deep_enough(totals: Array, least: float, argument: str) -> Array:
    rows = np.flatnonzero(totals >= least)
    if not rows.size:
        raise InputError(
            f"No sample is left: the deepest has a total of {totals.max():,.10g}. "
            f"Lower {argument}, which is {least:,.10g}."
        )
    return rows


def collapse(obj: Labelled, by: str) -> Labelled:
    group_of_state, coords = group_states(data := as_data(obj), by)
    samples = check_table(data)
    dtype, n_groups = wide_dtype(data.dtype), coords["state"].size
    membership = sparse.eye_array(n_groups, dtype=dtype, format="csr")[group_of_state]
    row_map = RowMap(partial(_added_states, membership), n_groups, dtype)
    values = map_rows(samples.table, row_map, samples.survey.n_positive)
    return _like(obj, data, values, {}, new_states=coords)


def _added_states(membership: Rows, rows: Rows, number: int) -> Rows:
    return (rows.astype(membership.dtype, copy=False) @ membership).sorted_indices()


def rarefy(obj: Labelled, depth: float | xr.DataArray, rng: Seed) -> Labelled:
    if isinstance(depth, xr.DataArray) and not depth.ndim:  # such as summary().depth.min()
        depth = depth.item()
    if isinstance(depth, float) and depth.is_integer():
        depth = int(depth)
    depth, seed = whole_number("depth", depth), seed_of(rng)
    data, samples = _counts(obj, "rarefy", _MOST_TO_RAREFY)
    table, rows = samples.table, _deep_enough(samples.totals, depth, "depth")
    if len(shallow := samples.labels[samples.totals < depth]):
        warn(
            f"{len(shallow):,} sample(s) with fewer than {depth:,} counts are left out of the "
            f"result: {name_some(shallow)}."
        )
        table = Table(table.array[rows])
    values = _drawn(table, partial(_hypergeometric, depth), seed, samples.survey.n_positive[rows])
    return _like(obj, data, values, {"sample": rows})


def _hypergeometric(depth: int, counts: Rows, rng: np.random.Generator) -> Array:
    """Draw `depth` counts from each row, without replacement.

    A multivariate hypergeometric draw is a plain one between two halves of the entries, and then
    one within each half. So all rows are drawn together, in log₂(entries) steps.
    """
    before, drawn = np.concatenate([[0], np.cumsum(counts.data)]), np.zeros_like(counts.data)
    low, high = counts.indptr[:-1], counts.indptr[1:]
    draws = np.minimum(depth, before[high] - before[low])
    while low.size:
        single = high - low == 1
        drawn[low[single]] = draws[single]
        undecided = ~single & (draws > 0)
        low, high, draws = low[undecided], high[undecided], draws[undecided]
        middle = low + (high - low) // 2
        halves = before[middle] - before[low], before[high] - before[middle]
        left = rng.hypergeometric(*halves, draws)
        low, high = np.concatenate([low, middle]), np.concatenate([middle, high])
        draws = np.concatenate([left, draws - left])
    return drawn


def split(obj: Labelled, fraction: float, rng: Seed) -> tuple[Labelled, Labelled]:
    check_fraction(fraction)
    seed = seed_of(rng)
    data, samples = _counts(obj, "split", _EXACT_IN_FLOAT)
    # It tells `score` that the parts' rows are the same samples, even if they have no labels.
    digest = zlib.crc32(samples.totals.tobytes() + samples.survey.column_sums.tobytes())
    marked = data["sample"].assign_attrs(tmi_split=f"{digest:08x}").variable

    def part(held_out: bool) -> Labelled:
        draw = partial(_binomial, float(fraction), held_out)
        values = _drawn(samples.table, draw, seed, samples.survey.n_positive)
        return _like(obj, data, values, {}).assign_coords(sample=marked)

    return part(held_out=False), part(held_out=True)


def _binomial(fraction: float, held_out: bool, counts: Rows, rng: np.random.Generator) -> Array:
    """Keep each count with probability `fraction`, or return the counts that this leaves."""
    kept = rng.binomial(counts.data, fraction)
    return counts.data - kept if held_out else kept


def _counts(obj: Labelled, verb: str, limit: int) -> tuple[xr.DataArray, Samples]:
    samples = check_table(data := as_data(obj))
    if not samples.survey.whole:
        raise InputError(
            f"{verb} draws counts at random, and this table holds values that are not whole "
            "numbers. Use the raw counts. If these are proportions, multiply each sample by its "
            "number of counts and round, as in (table * depth).round()."
        )
    if (huge := samples.totals >= limit).any():
        raise InputError(
            f"{verb} takes samples of fewer than {limit:,} counts, and these have more: "
            f"{name_some(samples.labels[huge])}. Leave them out with .drop_sel."
        )
    return data, samples


def _drawn(table: Table, draw: Draw, seed: int, row_sizes: Array) -> Rows:
    dtype = table.array.dtype.newbyteorder("=") if table.array.dtype.kind in "iu" else np.int64
    row_map = RowMap(partial(_drawn_rows, draw, seed), table.shape[1], np.dtype(dtype))
    return map_rows(table, row_map, row_sizes)


def _drawn_rows(draw: Draw, seed: int, rows: Rows, number: int) -> Rows:
    counts = sparse.csr_array(rows, dtype=np.int64, copy=True)
    counts.sum_duplicates()
    counts.eliminate_zeros()
    # With the total in the seed, a second draw from the result of a first is independent of it.
    counts.data = draw(
        counts, np.random.default_rng([seed, number, int(counts.data.sum()) % 2**63])
    )
    counts.eliminate_zeros()
    return counts


def _like(
    obj: Labelled,
    data: xr.DataArray,
    values: Rows,
    kept: dict[str, Array],
    new_states: dict[str, xr.Variable] | None = None,
) -> Labelled:
    """Return new values of the table `data`, with all else in `obj` that still applies."""
    rest = data.coords.to_dataset()
    if isinstance(obj, xr.Dataset):
        others = {k: v.variable for k, v in obj.data_vars.items() if k != data.name}
        rest = rest.assign(others).assign_attrs(obj.attrs)
    rest = rest.isel(kept)
    if new_states is not None:
        rest = rest.drop_dims("state").assign_coords(new_states)
    if isinstance(obj, xr.DataArray):
        return xr.DataArray(values, rest.coords, _DIMS, obj.name, data.attrs)
    return rest.assign({data.name: (_DIMS, values, data.attrs)})
