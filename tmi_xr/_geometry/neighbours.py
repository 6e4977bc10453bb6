"""Edges between near points. A set of edges is an array of shape (2, n), lower end first."""

import numpy as np
from scipy import sparse

from tmi_xr._arrays import Array


def unique_edges(ends: Array) -> Array:
    """Return the position of one copy of each edge, in the order of their ends."""
    keys = ends[0].astype(np.int64) * (ends.max(initial=0) + 1) + ends[1]
    return np.unique(keys, return_index=True)[1]


def nearest_pairs(positions: Array, count: int) -> Array:
    """Return the edges from each point to its `count` nearest others; some come twice."""
    from scipy.spatial import KDTree

    found = KDTree(positions).query(positions, range(1, count + 2))[1]
    others = found != np.arange(len(positions))[:, None]
    # Among copies of one position, a point may not find itself.
    others[others.all(axis=1), -1] = False
    return np.sort([np.nonzero(others)[0], found[others]], axis=0)


def with_bridges(positions: Array, ends: Array) -> Array:
    """Add short edges between the pieces of a graph until it is connected."""
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    while True:
        graph = sparse.csr_array((np.ones(ends.shape[1]), ends), shape=(len(positions),) * 2)
        count, pieces = connected_components(graph, directed=False)
        if count == 1:
            return ends
        # Any two pieces differ in some bit of their numbers, so each piece meets its nearest.
        for bit in range(int(count - 1).bit_length()):
            for side in (0, 1):
                inside = (pieces >> bit) % 2 == side
                here, there = np.flatnonzero(inside), np.flatnonzero(~inside)
                gaps, nearest = KDTree(positions[there]).query(positions[here])
                by_gap = np.argsort(gaps)
                best = by_gap[np.unique(pieces[here[by_gap]], return_index=True)[1]]
                ends = np.hstack([ends, np.sort([here[best], there[nearest[best]]], axis=0)])
