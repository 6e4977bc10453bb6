"""Weighted graphs on the states, from their coords or from a tree."""

from typing import Any

import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError
from tmi_xr._geometry.neighbours import nearest_pairs, unique_edges
from tmi_xr._geometry.tree import tree_edges
from tmi_xr._schema.arguments import non_negative, whole_number
from tmi_xr._schema.data import with_labels
from tmi_xr._schema.graph import make_graph
from tmi_xr._schema.grid import grid_cells, image_coords, state_positions

_NEIGHBORS = 8
_MOST_EDGES = 2 * 10**7
_LARGEST_EXPONENT = 10.0  # by default, of a weight that the graph needs to stay in one piece


def state_graph(
    ds: xr.Dataset | xr.DataArray,
    *,
    coords: Any = None,
    epsilon: float | None = None,
    neighbors: int | None = None,
    tree: Any = None,
) -> xr.Dataset:
    """Build a weighted graph on the states, for `Dynamics` or for `fit(graph=, smoothness=)`.

    On a grid, states that are one step apart are joined with weight 1. Otherwise, or if `epsilon`
    or `neighbors` is given, each state is joined to its nearest (8) with weight exp(−d²/ε). By
    default ε is the median d², or more if the graph needs that to hold together.

    The distance d is Euclidean in the `coords` along `state` of data or a model, which may be left
    out if just one pair makes a grid. Or it is the length of the branches between two tips of a
    Newick `tree`, as text or a file; the shortest links that join its clades are then added.

    The result has `weight(edge)` and `distance(edge)`, and the ends in `state_i` and `state_j`.

    Examples
    --------
    >>> import tmi_xr
    >>> model = tmi_xr.make_model([[1.0]], [[0.0, 1.0, 2.0, 3.0]])
    >>> model = model.assign_coords(row=("state", [0, 0, 1, 1]), col=("state", [0, 1, 0, 1]))
    >>> tmi_xr.state_graph(model, coords=["row", "col"]).sizes["edge"]
    4
    """
    states = _states(ds)
    if tree is not None and coords is not None:
        raise InputError("Give either coords= or tree=, not both.")
    if epsilon is not None and non_negative("epsilon", epsilon) == 0:
        raise InputError("epsilon must be more than 0. It is a squared distance.")
    count = _NEIGHBORS if neighbors is None else whole_number("neighbors", neighbors)
    count = min(count, states.size - 1)
    if count * states.size > _MOST_EDGES:
        raise InputError(
            f"{count:,} neighbors for each of {states.size:,} states is more than the limit of "
            f"{_MOST_EDGES:,} edges. Lower neighbors=."
        )
    labels = states["state"].values
    if tree is not None:
        ends, distance = tree_edges(tree, states.indexes["state"], count)
    else:
        positions = state_positions(states, _image(states) if coords is None else coords)
        cells = grid_cells(positions) if epsilon is None and neighbors is None else None
        ends = nearest_pairs(positions, count) if cells is None else _adjacent(cells)
        ends = ends[:, unique_edges(ends)]
        distance = np.linalg.norm(positions[ends[0]] - positions[ends[1]], axis=1)
        if cells is not None:
            return make_graph(labels, ends, np.ones(distance.size), distance)
    epsilon = epsilon or _default_epsilon(ends, distance**2, states.size)
    graph = make_graph(labels, ends, np.exp(-(distance**2) / epsilon), distance)
    return graph.assign_attrs(epsilon=float(epsilon))


def _states(ds: Any) -> xr.DataArray:
    if not isinstance(ds, xr.Dataset | xr.DataArray) or ds.sizes.get("state", 0) < 2:
        raise InputError(
            "state_graph needs data or a model with a 'state' dim of two states or more. A matrix "
            "of weights needs no state_graph: pass it as graph= itself."
        )
    return with_labels(ds["state"], "state")


def _image(states: xr.DataArray) -> Any:
    if (names := image_coords(states)) is None:
        raise InputError(
            "Say what makes states close: coords=['row', 'col'] for numeric coords along 'state', "
            "or tree='tree.nwk'."
        )
    return names


def _adjacent(cells: Array) -> Array:
    from scipy.spatial import KDTree

    return KDTree(cells).query_pairs(1.0, output_type="ndarray").T


def _default_epsilon(ends: Array, squares: Array, n_states: int) -> float:
    from scipy import sparse
    from scipy.sparse.csgraph import minimum_spanning_tree

    if not squares.any():
        return 1.0
    edges = sparse.csr_array((np.maximum(squares, 1e-300), ends), shape=(n_states, n_states))
    longest_needed = minimum_spanning_tree(edges).max()
    return max(np.median(squares[squares > 0]), longest_needed / _LARGEST_EXPONENT)
