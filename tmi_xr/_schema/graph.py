"""Graphs on the states: the Dataset of edges, and the other forms that a user may give."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from tmi_xr._arrays import Array, Rows
from tmi_xr._errors import InputError, name_some
from tmi_xr._schema.names import FORMAT, check_format

_FORMS = "Pass what tmi_xr.state_graph returns, or a symmetric d×d matrix in the states' order."


def make_graph(states: Array, ends: Array, weight: Array, distance: Array) -> xr.Dataset:
    """Return the Dataset of a graph. `ends`, of shape (2, edges), holds positions in `states`."""
    return xr.Dataset(
        {
            "weight": ("edge", weight, {"long_name": "weight of the edge", "tmi_format": FORMAT}),
            "distance": ("edge", distance, {"long_name": "distance between its states"}),
        },
        {
            "state": states,
            "state_i": ("edge", states[ends[0]]),
            "state_j": ("edge", states[ends[1]]),
        },
    )


def as_graph(graph: object, states: pd.Index) -> sparse.csr_array:
    """Return a graph's weights: symmetric, non-negative, no diagonal, in the order of `states`.

    A graph with labels is matched by them, and may have more states than these.
    """
    labels = None
    if isinstance(graph, xr.Dataset):
        labels, graph = _from_edges(graph)
    elif isinstance(graph, xr.DataArray | pd.DataFrame) and graph.ndim == 2:
        labels, graph = _from_square(graph)
    matrix = _numbers(graph)
    if labels is not None:
        if (missing := ~states.isin(labels)).any():
            raise InputError(
                f"The graph lacks these states: {name_some(states[missing])}; it has "
                f"{name_some(labels)}. Build it from the same table, with tmi_xr.state_graph."
            )
        order = labels.get_indexer(states)
        matrix = matrix[order][:, order]
    if matrix.shape != (len(states),) * 2:
        raise InputError(
            f"The graph has the shape {matrix.shape}, but there are {len(states):,} states. "
            f"{_FORMS}"
        )
    return _checked(matrix, states)


def name_edges(states: pd.Index, first: Array, second: Array) -> str:
    """Quote the first few edges for a message."""
    pairs = zip(first[:3], second[:3], strict=True)
    return "; ".join(f"{name_some([states[a]])} to {name_some([states[b]])}" for a, b in pairs)


def _from_edges(graph: xr.Dataset) -> tuple[pd.Index, sparse.csr_array]:
    names = ("weight", "state_i", "state_j")
    if not all(name in graph.variables and graph[name].dims == ("edge",) for name in names):
        raise InputError(f"This Dataset is not a graph: it needs {names} over 'edge'. {_FORMS}")
    check_format(graph["weight"].attrs, "graph")
    weight, first, second = (graph[name].values for name in names)
    listed = [graph["state"].values.ravel()] if "state" in graph.variables else []
    codes, labels = pd.factorize(np.concatenate([first, second, *listed]), use_na_sentinel=False)
    ends = np.sort(codes[: 2 * weight.size].reshape(2, -1), axis=0)
    if (repeated := pd.MultiIndex.from_arrays(ends).duplicated()).any():
        raise InputError(
            f"The graph lists these edges twice: {name_edges(labels, *ends[:, repeated])}. "
            "List each once; it goes both ways."
        )
    upper = sparse.csr_array((weight.astype(np.float64), ends), shape=(len(labels),) * 2)
    return pd.Index(labels), upper + upper.T


def _from_square(graph: xr.DataArray | pd.DataFrame) -> tuple[pd.Index | None, Array]:
    frame = graph.to_pandas() if isinstance(graph, xr.DataArray) else graph
    rows, columns = frame.axes
    if isinstance(graph, xr.DataArray):
        unlabelled = not graph.indexes
    else:
        unlabelled = all(axis.identical(pd.RangeIndex(len(axis))) for axis in frame.axes)
    if unlabelled:
        return None, frame.to_numpy()
    if not (rows.is_unique and len(rows) == len(columns) and rows.isin(columns).all()):
        raise InputError(
            f"The graph's rows are {name_some(rows)} and its columns are {name_some(columns)}. "
            "Label both with the states, each once, or pass its .values in the states' order."
        )
    return rows, frame[rows].to_numpy()


def _numbers(graph: Rows) -> sparse.csr_array:
    try:
        matrix = graph if sparse.issparse(graph) else np.asarray(graph)
    except ValueError as error:
        raise InputError(f"The graph's rows differ in length. {_FORMS}") from error
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"The graph must be a matrix of real numbers, not a {type(graph).__name__} of "
            f"{matrix.dtype} with the shape {matrix.shape}. {_FORMS}"
        )
    return sparse.csr_array(matrix.astype(np.float64))


def _checked(matrix: sparse.csr_array, states: pd.Index) -> sparse.csr_array:
    matrix = sparse.csr_array(sparse.triu(matrix, 1) + sparse.tril(matrix, -1))
    edges = matrix.tocoo()
    if (bad := ~(np.isfinite(edges.data) & (edges.data >= 0))).any():
        raise InputError(
            f"The graph has {bad.sum():,} negative, NaN or infinite weight(s), from "
            f"{name_edges(states, edges.row[bad], edges.col[bad])}. Pass weights of 0 or more "
            "(an adjacency matrix, not a Laplacian)."
        )
    mean = (matrix + matrix.T) / 2
    first, second = (abs(matrix - matrix.T) > 1e-6 * mean).nonzero()
    if first.size:
        raise InputError(
            f"The graph is not symmetric: the weight from {name_edges(states, first, second)} "
            "differs from the weight back. Pass (graph + graph.T) / 2."
        )
    mean.eliminate_zeros()
    mean.sort_indices()
    return mean
