"""Summarising, filtering, collapsing and resampling a table, a block at a time."""

import math
import zlib
from collections.abc import Callable
from functools import partial

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.special import xlogy

from tmi_xr._arrays import Array, Rows
from tmi_xr._arrays.canonical import wide_dtype
from tmi_xr._arrays.reading import Reading
from tmi_xr._arrays.survey import Survey
from tmi_xr._blocks.row_maps import RowMap, map_rows
from tmi_xr._blocks.scheduler import added, compute, tree
from tmi_xr._blocks.table import Table
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._samples.samples import check_table
from tmi_xr._schema.arguments import check_fraction, non_negative, seed_of, whole_number
from tmi_xr._schema.data import as_data
from tmi_xr._schema.names import coords_over
from tmi_xr._tables import resample
from tmi_xr._tables.groups import group_states

Labelled = xr.Dataset | xr.DataArray
Seed = int | np.random.Generator | None
_DIMS = ("sample", "state")
_EXACT_IN_FLOAT = 2**53  # the largest of the whole numbers that a float holds with no gaps


def summarise(obj: Labelled) -> xr.Dataset:
    samples = check_table(data := as_data(obj)).survey
    totals, prevalence = samples.column_sums
    exact = data.dtype.kind != "f" and totals.sum() <= _EXACT_IN_FLOAT
    dtype = np.int64 if exact else np.float64
    variables = {
        "depth": ("sample", samples.totals.astype(dtype), "total of the sample"),
        "richness": ("sample", samples.n_positive, "states found in the sample"),
        "count": ("state", totals.astype(dtype), "total of the state"),
        "prevalence": ("state", prevalence.astype(np.int64), "samples that hold the state"),
        "sparsity": ((), 1 - prevalence.sum() / data.size, "share of cells that are zero"),
    }
    # Metadata may have a "depth" of its own, in metres.
    coords = {
        f"{coord.dims[0]}_{name}" if name in variables else name: coord
        for name, coord in coords_over(data, *_DIMS).items()
    }
    described = {name: (*parts, {"long_name": text}) for name, (*parts, text) in variables.items()}
    return xr.Dataset(described, coords)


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
    membership = sparse.csr_array(
        (np.ones(group_of_state.size, dtype), group_of_state, np.arange(group_of_state.size + 1)),
        shape=(group_of_state.size, n_groups),
    )
    row_map = RowMap(partial(resample.add_states, membership), n_groups, dtype)
    values = map_rows(samples.table, row_map, samples.survey.n_positive)
    return _like(obj, data, values, {}, new_states=coords)


def rarefy(obj: Labelled, depth: float | xr.DataArray, rng: Seed) -> Labelled:
    if isinstance(depth, xr.DataArray) and not depth.ndim:  # such as summary().depth.min()
        depth = depth.item()
    if isinstance(depth, float) and depth.is_integer():
        depth = int(depth)
    depth, seed = whole_number("depth", depth), seed_of(rng)
    data, table, samples = _counts(obj, "rarefy", resample.MOST_TO_RAREFY)
    rows = _deep_enough(samples.totals, depth, "depth")
    if rows.size < table.shape[0]:
        shallow = data.indexes["sample"][samples.totals < depth]
        warn(
            f"{len(shallow):,} sample(s) with fewer than {depth:,} counts are left out of the "
            f"result: {name_some(shallow)}."
        )
        table = Table(table.array[rows])
    row_map = _drawn(partial(resample.rarefy, depth, seed), data)
    return _like(obj, data, map_rows(table, row_map, samples.n_positive[rows]), {"sample": rows})


def split(obj: Labelled, fraction: float, rng: Seed) -> tuple[Labelled, Labelled]:
    check_fraction(fraction)
    seed = seed_of(rng)
    data, table, samples = _counts(obj, "split", _EXACT_IN_FLOAT)

    def part(held_out: bool) -> Labelled:
        row_map = _drawn(partial(resample.deal, float(fraction), seed, held_out), data)
        result = _like(obj, data, map_rows(table, row_map, samples.n_positive), {})
        return result.assign_coords(sample=data["sample"].assign_attrs(mark).variable)

    # It tells `score` that the parts' rows are the same samples, even if they have no labels.
    digest = zlib.crc32(samples.totals.tobytes() + samples.column_sums.tobytes())
    mark = {"tmi_split": f"{digest:08x}"}
    return part(held_out=False), part(held_out=True)


def _counts(obj: Labelled, verb: str, limit: int) -> tuple[xr.DataArray, Table, Survey]:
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
            f"{name_some(data.indexes['sample'][huge])}. Leave them out with .drop_sel."
        )
    return data, samples.table, samples.survey


def _drawn(function: Callable[[Rows, int], Rows], data: xr.DataArray) -> RowMap:
    dtype = data.dtype.newbyteorder("=") if data.dtype.kind in "iu" else np.dtype(np.int64)
    return RowMap(function, data.sizes["state"], dtype)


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
