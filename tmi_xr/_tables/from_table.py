"""Tables in memory, as Datasets over `sample` and `state`."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from tmi_xr._arrays import Array, Rows
from tmi_xr._arrays.canonical import canonical_csr
from tmi_xr._blocks.sparse_view import dense_chunk, lazy_from_sparse
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._schema.coords import storable, with_columns
from tmi_xr._schema.data import as_data
from tmi_xr._schema.long_form import LongForm, three_columns
from tmi_xr._schema.single_cell import JUDGED_VALUES, choose_layer, with_suffixes
from tmi_xr._schema.taxonomy import with_ranks

if TYPE_CHECKING:
    from anndata import AnnData

Labels = Iterable[Hashable] | Mapping[int, Hashable] | Mapping[Hashable, int] | None

_DIMS = ("sample", "state")


def from_table(
    table: "Rows | pd.DataFrame | AnnData",
    *,
    sample: Labels = None,
    state: Labels = None,
    columns: Sequence[Hashable] | None = None,
    layer: str | None = None,
) -> xr.Dataset:
    """Wrap a table whose rows are samples and whose columns are states.

    Parameters
    ----------
    table
        A NumPy or Dask array, a SciPy sparse matrix of any format, a DataFrame or an AnnData.
        It is never changed. Sparse input stays sparse, and its repeated entries are added up.
    sample, state
        Labels, one for each row and each column. By default they are the table's own, or else
        positions. A mapping between positions and labels serves too, such as gensim's `Dictionary`
        or a `CountVectorizer`'s `vocabulary_`.
    columns
        The names of a DataFrame's columns for the sample, the state and the value, if it is in long
        form. Repeated pairs are added up. Another column becomes a coord if it has one value for
        each sample, or for each state.
    layer
        The layer of an AnnData to take, `"X"` or `"raw"`. By default it is `X` if that holds
        counts, or else a `counts` layer or `raw`. Logged or scaled values are taken only by name.

    Returns
    -------
    xarray.Dataset
        With the variable `observed(sample, state)`. An AnnData's `obs` and `var` become coords,
        and a lineage in `var` is split into ranks.

    Examples
    --------
    >>> import tmi_xr
    >>> ds = tmi_xr.from_table([[3, 0], [1, 2]], sample=["gut", "skin"], state=["a", "b"])
    >>> int(ds["observed"].sel(sample="skin", state="b"))
    2
    """
    is_anndata = hasattr(table, "obs_names") and hasattr(table, "var_names")
    if layer is not None and not is_anndata:
        raise InputError(f"layer= applies to an AnnData, not to {type(table).__name__}.")
    if columns is not None:
        return from_table(_widened(table, columns), sample=sample, state=state)
    if is_anndata:
        return _from_anndata(table, layer, sample, state)
    if isinstance(table, pd.DataFrame):
        sample = table.index if sample is None else sample
        state = table.columns if state is None else state
        table = _frame_values(table)
    is_labelled = isinstance(table, xr.Dataset | xr.DataArray)
    data = as_data(table) if is_labelled else xr.DataArray(_values(table), dims=_DIMS)
    for dim, labels in zip(_DIMS, (sample, state), strict=True):
        if labels is not None:
            data = data.assign_coords({dim: _labels(dim, labels, data.sizes[dim])})
    return as_data(data).to_dataset(name="observed")


def _widened(frame: pd.DataFrame, columns: Sequence[Hashable]) -> xr.Dataset:
    names = three_columns(columns)
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"columns= applies to a DataFrame, not to {type(frame).__name__}.")
    # A groupby leaves its keys in the index.
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(levels) if levels else frame
    form = LongForm(names, frame.columns.tolist())
    for name in names:
        if (gaps := frame[name].isna().to_numpy()).any():
            raise InputError(
                f"Column {name!r} is empty in these rows: {name_some(frame.index[gaps])}. "
                "Fill them in, or leave them out with .dropna(subset=[...])."
            )
    values = storable(frame[value := names[2]])
    if values.dtype.kind not in "biuf":
        raise InputError(f"Column {value!r} holds no numbers. Name the value last in columns=.")
    positions = form.positions(frame)
    # A category keeps its order.
    categories = frame.select_dtypes("category").dtypes
    samples, states = (
        side.astype({n: t for n, t in categories.items() if n in side}) for side in form.described()
    )
    table = sparse.coo_array((values, positions), shape=(len(samples), len(states)))
    ds = from_table(table, sample=samples.index, state=states.index)
    return with_columns(ds, {"sample": samples, "state": states})


def _values(table: Rows) -> Rows:
    lazy = hasattr(table, "__dask_graph__") and hasattr(table, "chunks")
    is_array = lazy or sparse.issparse(table)
    # Documents are told by the first item, before NumPy pads each to the longest.
    if not is_array and pd.api.types.is_list_like(table) and getattr(table, "ndim", 1) == 1:
        items = table.values() if isinstance(table, Mapping) else table
        if isinstance(next(iter(items), None), str):
            raise InputError("These are strings. Count their words with tmi_xr.from_texts.")
    if np.ma.is_masked(table):
        raise InputError("The table has masked cells. If they stand for zeros, pass .filled(0).")
    if not is_array:
        try:
            array = np.asarray(table)
        except ValueError as error:
            raise InputError("The table's rows differ in length. Pad them with zeros.") from error
        if not array.ndim:
            raise InputError(
                "Expected an array, a SciPy sparse matrix, a DataFrame or an AnnData, not "
                f"{type(table).__name__}. Open a file with tmi_xr.read(path), and count the words "
                "of strings with tmi_xr.from_texts."
            )
        table = array
    if table.ndim != 2:
        raise InputError(
            f"The table must be 2-D, with a row for each sample, but its shape is {table.shape}. "
            "Use .reshape(n_samples, -1)."
        )
    if sparse.issparse(table):
        return lazy_from_sparse(canonical_csr(table))
    if lazy and np.isnan(table.shape).any():
        raise InputError("The Dask array's shape is unknown. Call .compute_chunk_sizes() on it.")
    if lazy and sparse.issparse(table._meta):
        return table.map_blocks(dense_chunk, meta=np.empty((0, 0), table.dtype))
    return table


def _frame_values(frame: pd.DataFrame) -> Rows:
    frame = frame.infer_objects()
    dtypes = frame.dtypes
    if len(text := frame.columns[[dtype.kind not in "biuf" for dtype in dtypes]]):
        raise InputError(
            f"These columns do not hold numbers: {name_some(text)}. Move labels to the index with "
            ".set_index(column), and leave metadata out with .drop(columns=[...]). For a long "
            "table, pass columns=(sample, state, value); for documents, use tmi_xr.from_texts."
        )
    if any(isinstance(dtype, pd.SparseDtype) for dtype in dtypes):
        return _sparse_frame_values(frame)
    if not all(isinstance(dtype, np.dtype) for dtype in dtypes) and frame.isna().any(axis=None):
        return frame.to_numpy(np.float64, na_value=np.nan)
    return frame.to_numpy(np.result_type(bool, *{getattr(t, "numpy_dtype", t) for t in dtypes}))


def _sparse_frame_values(frame: pd.DataFrame) -> Rows:
    """Gather a frame's entries. A fill value of NaN, pandas' default for floats, means zero."""
    rows, values = [], []
    for _, column in frame.items():
        array = column.array
        if isinstance(array, pd.arrays.SparseArray) and (
            pd.isna(array.fill_value) or array.fill_value == 0
        ):
            rows.append(array.sp_index.indices)
            values.append(array.sp_values)
        else:
            cells = storable(column)
            rows.append(np.flatnonzero(cells))
            values.append(cells[rows[-1]])
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csc_array((np.concatenate(values), np.concatenate(rows), starts), frame.shape)


def _from_anndata(adata: "AnnData", layer: str | None, sample: Labels, state: Labels) -> xr.Dataset:
    layers = {"X": adata.X, "raw": getattr(adata.raw, "X", None), **adata.layers}
    layers = {name: matrix for name, matrix in layers.items() if name and matrix is not None}

    def first_values(name: str) -> Array:
        rows = layers[name][: 1 + JUDGED_VALUES // max(1, layers[name].shape[1])]
        rows = rows.compute() if hasattr(rows, "compute") else rows
        return np.ravel(rows.data if sparse.issparse(rows) else rows)

    layer = choose_layer(layer, layers, first_values, lambda m: InputError(f"AnnData: {m}"), warn)
    matrix = layers[layer].to_memory() if hasattr(layers[layer], "to_memory") else layers[layer]
    var = (adata.raw if layer == "raw" and layer not in adata.layers else adata).var
    sample = with_suffixes(adata.obs.index, "sample", warn) if sample is None else sample
    state = with_suffixes(var.index, "state", warn) if state is None else state
    ds = from_table(matrix, sample=sample, state=state)
    return with_columns(ds, {"sample": adata.obs, "state": with_ranks(var)})


def _labels(dim: str, labels: Labels, size: int) -> Array:
    if isinstance(labels, Mapping):
        places = set(range(len(labels)))
        by_place = labels if set(labels) == places else {at: label for label, at in labels.items()}
        if set(by_place) != places:
            raise InputError(f"The keys or the values of {dim} must be the positions, from 0 on.")
        labels = [by_place[at] for at in range(len(labels))]
    if isinstance(labels, str | set) or not np.iterable(labels):
        raise InputError(f"{dim} must be a list of labels in order, not {type(labels).__name__}.")
    if isinstance(labels, xr.DataArray):
        labels = labels.values
    if len(shape := getattr(labels, "shape", (0,))) != 1:
        raise InputError(f"{dim} must be 1-D, but its shape is {shape}. Use .ravel().")
    index = labels if isinstance(labels, pd.MultiIndex) else pd.Index(labels)
    if index.nlevels > 1:
        index = pd.Index([",".join(map(str, label)) for label in index])
    if len(index) != size:
        axis = "rows" if dim == "sample" else "columns"
        raise InputError(
            f"There are {len(index):,} {dim} labels for {size:,} {axis}. Rows must be samples: "
            "if the table is the other way round, pass table.T."
        )
    if index.hasnans:
        raise InputError(
            f"The {dim} labels at these positions are missing: "
            f"{name_some(np.flatnonzero(index.isna()))}. Give every {dim} a label."
        )
    return storable(index)
