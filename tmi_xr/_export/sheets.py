"""Any result as a few flat tables, in which no dim is crossed with one that it does not meet."""

import math
import re
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from tmi_xr._blocks.scheduler import compute
from tmi_xr._blocks.table import Table
from tmi_xr._embed.modes import DISTANCES, as_embedding, is_fitted
from tmi_xr._embed.ordination import shares
from tmi_xr._errors import InputError
from tmi_xr._schema.coords import storable
from tmi_xr._schema.data import values_of
from tmi_xr._schema.names import TESTS, kind_of

_LINES = ("sample", "step", "state")  # a variable along one of these gets a line for each
_SPREAD = ("component", "mode", "known", "topic")  # and a column for each of these
# What only the package itself reads.
_INTERNAL = (
    "ridge_factor",
    "prior_factor",
    "fit_information",
    "fit_profile",
    "known_shift",
    "projection",
    "projection_shift",
    "anchor",
    DISTANCES,
    "tmi_other",
)
_KIND_BY_VARIABLE = {
    "neighbor": "nearest",
    "topic": "topics",
    "end": "top_states",
    "shannon": "diversity",
    "n_components": "selection",
}
_PIECE_ROWS, _PIECE_CELLS = 2**16, 2**22  # tens of MB in memory at once
_MOST_ROWS = 10**8  # of a table that crosses dims, which is then some GB of text


class Sheet(NamedTuple):
    name: str
    n_pieces: int
    pieces: Iterator[pd.DataFrame]  # each is computed when it is asked for


def sheets(obj: xr.Dataset | xr.DataArray) -> list[Sheet]:
    ds = obj if isinstance(obj, xr.Dataset) else obj.to_dataset(name=obj.name or "value")
    kind = _kind(ds)
    if kind == "embedding":
        ds = as_embedding(ds)[0]
        variation = np.full(ds.sizes["mode"], "fitted" if is_fitted(ds) else "data")
        ds = ds.assign(proportion_explained=("mode", shares(ds)), variation=("mode", variation))
    stacked = [dim for dim in ds.dims if isinstance(ds.indexes.get(dim), pd.MultiIndex)]
    placing = [name for name in ds.variables if kind == "topics" and str(name).startswith("tmi_")]
    ds = ds.reset_index(stacked).drop_vars([*_INTERNAL, *placing], errors="ignore")
    tables = [name for name in ds if set(ds[name].dims) == {"sample", "state"}]
    found = [_non_zeros(ds[name], f"{kind}_{_file_word(name)}") for name in tables]
    ds = ds.drop_vars(tables)
    for dims, names in _groups(ds).items():
        words = [f"{_file_word(dim).removesuffix('s')}s" for dim in dims]
        found.append(_listed(ds, dims, names, "_".join([kind, *words])))
    facts: dict[Hashable, object] = {n: v.values[()] for n, v in ds.variables.items() if not v.ndim}
    for name, value in obj.attrs.items():
        facts.setdefault(name, value if np.isscalar(value) else str(value))
    if facts:
        line = pd.DataFrame([facts]).rename(columns=str)
        found.append(Sheet(f"{kind}_summary" if found else kind, 1, iter([line])))
    if not found:
        raise InputError("There is nothing to export: this Dataset has no variables.")
    return found


def _kind(ds: xr.Dataset) -> str:
    if ds.attrs.get("test") in TESTS:
        return ds.attrs["test"]
    if kind_of(ds) != "data":
        return kind_of(ds)
    marked = (kind for name, kind in _KIND_BY_VARIABLE.items() if name in ds.variables)
    is_table = any(set(values.dims) == {"sample", "state"} for values in ds.values())
    return "data" if is_table else next(marked, "result")


def _file_word(name: Hashable) -> str:
    return re.sub(r"\W", "_", str(name))


def _line_dims(dims: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
    """Return the dims of a variable along which it gets lines. Along any other it gets columns."""
    is_wide = len(dims) == 2 and set(dims) & set(_LINES)
    return tuple(dim for dim in dims if not (is_wide and dim in _SPREAD))


def _groups(ds: xr.Dataset) -> dict[tuple[Hashable, ...], list[Hashable]]:
    """Return the dims of each table's lines, and its variables. Coords go wherever they fit."""
    names = [name for name in (*ds, *ds.coords) if ds[name].ndim and name not in ds.indexes]
    along = {name: _line_dims(ds[name].dims) for name in names}
    groups: dict[tuple[Hashable, ...], list[Hashable]] = {}
    for dims in sorted(along.values(), key=len, reverse=True):
        if not any(set(dims) <= set(wider) for wider in groups):
            groups[dims] = [name for name, own in along.items() if set(own) <= set(dims)]
    return groups


def _listed(ds: xr.Dataset, dims: tuple[Hashable, ...], names: list[Hashable], title: str) -> Sheet:
    sizes = {dim: ds.sizes[dim] for dim in dims}
    if len(dims) > 1 and math.prod(sizes.values()) > _MOST_ROWS:
        raise InputError(
            f"A table over {sizes} would have more than {_MOST_ROWS:,} lines. Select a part with "
            ".isel, or store it with save."
        )

    def pieces() -> Iterator[pd.DataFrame]:
        columns: dict[str, object] = {}
        for name in (*dims, *names):
            for heading, variable in _columns(ds, name, dims):
                while heading in columns:
                    heading += "_"
                columns[heading] = variable.set_dims(sizes).transpose(*dims).values.ravel()
        whole = pd.DataFrame(columns, copy=False)
        yield from (whole[start : start + _PIECE_ROWS] for start in starts)

    starts = range(0, max(1, math.prod(sizes.values())), _PIECE_ROWS)
    return Sheet(title, len(starts), pieces())


def _columns(
    ds: xr.Dataset, name: Hashable, dims: tuple[Hashable, ...]
) -> list[tuple[str, xr.Variable]]:
    variable = ds[name].variable.to_base_variable().compute()
    if variable.dtype.kind not in "biuf":
        plain = storable(pd.Series(variable.values.ravel()))
        variable = xr.Variable(variable.dims, plain.reshape(variable.shape))
    if (spread := next((dim for dim in variable.dims if dim not in dims), None)) is None:
        return [(str(name), variable)]
    labels = enumerate(ds[spread].values)
    return [(f"{name}_{label}", variable.isel({spread: place})) for place, label in labels]


def _non_zeros(table: xr.DataArray, title: str) -> Sheet:
    """List a table in the long form that `read(columns=...)` takes, a block at a time."""
    table = table.transpose("sample", "state")
    samples, states = (storable(pd.Series(table[dim].values)) for dim in table.dims)
    source = Table(values_of(table))
    blocks = source.blocks(_PIECE_CELLS if source.view is None else None)

    def pieces() -> Iterator[pd.DataFrame]:
        for block in blocks:
            cells = sparse.coo_array(compute([block.data])[0])
            labels = {"sample": samples[block.rows][cells.row], "state": states[cells.col]}
            yield pd.DataFrame(labels | {str(table.name): cells.data})

    return Sheet(title, len(blocks), pieces())
