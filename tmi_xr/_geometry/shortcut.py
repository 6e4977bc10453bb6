"""The paper's shortcut: shortest paths on a graph that joins each sample to its neighbours."""

from functools import partial

import numpy as np
from scipy import sparse

from tmi_xr._arrays import Array
from tmi_xr._blocks.points import map_points
from tmi_xr._geometry.fisher import Fisher
from tmi_xr._geometry.neighbours import nearest_pairs, unique_edges, with_bridges
from tmi_xr._geometry.relaxation import line_lengths
from tmi_xr._geometry.surface import Surface

_NEIGHBOURS = 15
_SAMPLES_AVERAGED = 256
_BATCH_VALUES = 2**22


def graph_distances(surface: Surface, samples: Array, points: Array, pairs: Array) -> Array:
    """Return the distance for each column of `pairs`, which holds positions in `points`."""
    from scipy.sparse.csgraph import dijkstra

    stacked = np.concatenate([points, samples])
    _, kept, numbers = np.unique(stacked, axis=0, return_index=True, return_inverse=True)
    if kept.size == 1:
        return np.zeros(pairs.shape[1])
    nodes, pairs = stacked[kept] @ surface.to_basis, numbers.ravel()[pairs]
    typical = samples[:: max(1, len(samples) // _SAMPLES_AVERAGED)] if len(samples) else points
    graph = _neighbour_graph(surface, nodes, typical @ surface.to_basis)
    sources, targets = sorted(pairs, key=lambda side: np.count_nonzero(np.bincount(side)))
    order = np.argsort(sources, kind="stable")
    distinct, firsts = np.unique(sources[order], return_index=True)
    firsts, height = np.append(firsts, order.size), max(1, _BATCH_VALUES // len(nodes))
    distances = np.empty(order.size)
    for start in range(0, distinct.size, height):
        batch = distinct[start : start + height]
        asked = order[firsts[start] : firsts[start + batch.size]]
        reached = dijkstra(graph, directed=False, indices=batch)
        distances[asked] = reached[np.searchsorted(batch, sources[asked]), targets[asked]]
    return distances


def _neighbour_graph(surface: Surface, nodes: Array, typical: Array) -> sparse.csr_array:
    """Join nodes that are near under the mean Fisher metric, which no gauge affects."""
    values, vectors = np.linalg.eigh(Fisher(surface.manifold).metric(typical).mean(axis=0))
    positions = nodes @ (vectors * np.sqrt(np.abs(values)))
    ends = with_bridges(positions, nearest_pairs(positions, min(_NEIGHBOURS, len(nodes) - 1)))
    ends = ends[:, unique_edges(ends)]
    lengths = map_points(partial(_measure, surface, nodes), ends.T, (), 16 * surface.cost)
    return sparse.csr_array((np.maximum(lengths, 1e-300), ends), shape=(len(nodes),) * 2)


def _measure(surface: Surface, nodes: Array, edges: Array) -> Array:
    energy, batches = surface.energy(), np.array_split(edges, -(-len(edges) // 1000))
    return np.concatenate([line_lengths(energy, *nodes[batch.T]) for batch in batches])
