"""The paper's shortcut: shortest paths on a graph that joins each sample to its neighbours."""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import KDTree

from tmi_xr._arrays import Array
from tmi_xr._blocks.points import map_points
from tmi_xr._geometry.fisher import Fisher
from tmi_xr._geometry.graph import nearest_pairs, unique_edges
from tmi_xr._geometry.paths import line_lengths
from tmi_xr._geometry.surface import Surface

_NEIGHBOURS = 15  # with which chains are within a few percent of geodesics, at K = 2
_SAMPLES_AVERAGED = 256  # the mean metric only chooses the neighbours
_BATCH_VALUES = 2**22  # 32 MB of distances from Dijkstra's method


def graph_distances(surface: Surface, samples: Array, points: Array, pairs: Array) -> Array:
    """Return the distance for each column of `pairs`, which holds positions in `points`."""
    nodes, numbers = np.unique(np.concatenate([points, samples]), axis=0, return_inverse=True)
    if len(nodes) == 1:
        return np.zeros(pairs.shape[1])
    typical = samples[:: max(1, len(samples) // _SAMPLES_AVERAGED)] if len(samples) else points
    graph = _neighbour_graph(surface, nodes @ surface.to_basis, typical @ surface.to_basis)
    # Search from the side that has fewer distinct points.
    sources, targets = sorted(
        numbers.ravel()[pairs], key=lambda ends: np.count_nonzero(np.bincount(ends))
    )
    distinct, distances = np.flatnonzero(np.bincount(sources)), np.empty(sources.size)
    height = max(1, _BATCH_VALUES // len(nodes))
    for batch in np.split(distinct, range(height, distinct.size, height)):
        asked = (batch[0] <= sources) & (sources <= batch[-1])
        reached = dijkstra(graph, directed=False, indices=batch)
        distances[asked] = reached[np.searchsorted(batch, sources[asked]), targets[asked]]
    return distances


def _neighbour_graph(surface: Surface, nodes: Array, typical: Array) -> sparse.csr_array:
    """Join nodes that are near under the mean Fisher metric, which no gauge affects."""
    values, vectors = np.linalg.eigh(Fisher(surface.manifold).metric(typical).mean(axis=0))
    positions = nodes @ (vectors * np.sqrt(np.abs(values)))
    ends = _with_bridges(positions, nearest_pairs(positions, min(_NEIGHBOURS, len(nodes) - 1)))
    ends = ends[:, unique_edges(ends)]
    lengths = map_points(partial(_measure, surface, nodes), ends.T, (), 16 * surface.cost)
    return sparse.csr_array((np.maximum(lengths, 1e-300), ends), shape=(len(nodes),) * 2)


def _measure(surface: Surface, nodes: Array, edges: Array) -> Array:
    energy, batches = surface.energy(), np.array_split(edges, -(-len(edges) // 1000))
    return np.concatenate([line_lengths(energy, *nodes[batch.T]) for batch in batches])


def _with_bridges(positions: Array, ends: Array) -> Array:
    """Add short edges between the pieces of a graph until it is connected."""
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
