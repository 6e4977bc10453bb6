"""Weighted graphs on the states. A set of edges is an array of shape (2, n), lower end first."""

import os
from collections.abc import Hashable, Sequence

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import KDTree

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError
from tmi_xr._geometry.tree import tree_edges, tree_of_states
from tmi_xr._schema.arguments import non_negative, whole_number
from tmi_xr._schema.data import with_labels
from tmi_xr._schema.graph import make_graph
from tmi_xr._schema.grid import grid_cells, image_coords, state_positions

_NEIGHBORS = 8  # as many as a pixel touches
_MOST_EDGES = 2 * 10**7  # which take gigabytes to find
_LARGEST_EXPONENT = 10.0  # by default, of a weight that the graph needs to stay in one piece


def state_graph(
    ds: xr.Dataset | xr.DataArray,
    *,
    coords: Hashable | Sequence[Hashable] | None = None,
    epsilon: float | None = None,
    neighbors: int | None = None,
    tree: str | os.PathLike[str] | None = None,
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
    if not isinstance(ds, xr.Dataset | xr.DataArray) or ds.sizes.get("state", 0) < 2:
        raise InputError(
            "state_graph needs data or a model with a 'state' dim of two states or more. A matrix "
            "of weights needs no state_graph: pass it as graph= itself."
        )
    states = with_labels(ds["state"], "state")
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
    if tree is None and coords is None and (coords := image_coords(states)) is None:
        raise InputError(
            "Say what makes states close: coords=['row', 'col'] for numeric coords along 'state', "
            "or tree='tree.nwk'."
        )
    cells = None
    if tree is not None:
        ends, distance = tree_edges(tree_of_states(tree, states.indexes["state"]), count)
    else:
        positions = state_positions(states, coords)
        if epsilon is None and neighbors is None and (cells := grid_cells(positions)) is not None:
            ends = KDTree(cells).query_pairs(1.0, output_type="ndarray").T
        else:
            ends = nearest_pairs(positions, count)
        distance = np.linalg.norm(positions[ends[0]] - positions[ends[1]], axis=1)
    kept = unique_edges(ends)
    labels, ends, distance = states["state"].values, ends[:, kept], distance[kept]
    if cells is not None:
        return make_graph(labels, ends, np.ones(distance.size), distance)
    epsilon = epsilon or _default_epsilon(ends, distance**2, states.size)
    graph = make_graph(labels, ends, np.exp(-(distance**2) / epsilon), distance)
    return graph.assign_attrs(epsilon=float(epsilon))


def unique_edges(ends: Array) -> Array:
    """Return the position of one copy of each edge, in the order of their ends."""
    keys = ends[0].astype(np.int64) * (ends.max(initial=0) + 1) + ends[1]
    return np.unique(keys, return_index=True)[1]


def nearest_pairs(positions: Array, count: int) -> Array:
    """Return the edges from each point to its `count` nearest others; some come twice."""
    found = KDTree(positions).query(positions, range(1, count + 2))[1]
    others = found != np.arange(len(positions))[:, None]
    # Among copies of one position, a point may not find itself.
    others[others.all(axis=1), -1] = False
    return np.sort([np.nonzero(others)[0], found[others]], axis=0)


def _default_epsilon(ends: Array, squares: Array, n_states: int) -> float:
    if not squares.any():
        return 1.0
    edges = sparse.csr_array((np.maximum(squares, 1e-300), ends), shape=(n_states, n_states))
    longest_needed = minimum_spanning_tree(edges).max()
    return max(np.median(squares[squares > 0]), longest_needed / _LARGEST_EXPONENT)
