"""The paper's shortcut: shortest paths on a graph that joins each sample to its neighbours."""

from functools import partial

import numpy as np
from scipy import sparse

from tmi_xr._arrays import Array
from tmi_xr._blocks.points import map_points
from tmi_xr._geometry.fisher import Fisher
from tmi_xr._geometry.neighbours import nearest_pairs, unique_edges, with_bridges
from tmi_xr._geometry.relaxation import line_lengths
from tmi_xr._geometry.shortest import Tensor

_NEIGHBOURS = 15  # which keep chains within a few percent of geodesics, in two dimensions
_SAMPLES_AVERAGED = 256  # the mean metric only picks neighbours, so it may be rough
_BATCH_VALUES = 2**22  # 32 MB of distances from one call of Dijkstra's algorithm


def graph_distances(
    tensor: Tensor, to_basis: Array, samples: Array, points: Array, pairs: Array
) -> Array:
    """Return the distance for each column of `pairs`, which holds positions in `points`."""
    from scipy.sparse.csgraph import dijkstra

    nodes, numbers = np.unique(np.concatenate([points, samples]), axis=0, return_inverse=True)
    if len(nodes) == 1:
        return np.zeros(pairs.shape[1])
    typical = samples[:: max(1, len(samples) // _SAMPLES_AVERAGED)] if len(samples) else points
    graph = _neighbour_graph(tensor, nodes @ to_basis, typical @ to_basis)
    sources, targets = sorted(numbers.ravel()[pairs], key=lambda side: np.unique(side).size)
    sources, places = np.unique(sources, return_inverse=True)
    distances, height = np.empty(places.size), max(1, _BATCH_VALUES // len(nodes))
    for start in range(0, sources.size, height):
        reached = dijkstra(graph, directed=False, indices=sources[start : start + height])
        asked = (start <= places) & (places < start + height)
        distances[asked] = reached[places[asked] - start, targets[asked]]
    return distances


def _neighbour_graph(tensor: Tensor, nodes: Array, typical: Array) -> sparse.csr_array:
    """Join nodes that are near under the mean Fisher metric, which no gauge affects."""
    values, vectors = np.linalg.eigh(Fisher(tensor.manifold).metric(typical).mean(axis=0))
    positions = nodes @ (vectors * np.sqrt(np.abs(values)))
    ends = with_bridges(positions, nearest_pairs(positions, min(_NEIGHBOURS, len(nodes) - 1)))
    ends = ends[:, unique_edges(ends)]
    lengths = map_points(partial(_measure, tensor, nodes), ends.T, (), 16 * tensor.cost)
    return sparse.csr_array((np.maximum(lengths, 1e-300), ends), shape=(len(nodes),) * 2)


def _measure(tensor: Tensor, nodes: Array, edges: Array) -> Array:
    batches = np.array_split(edges, -(-len(edges) // 1000))  # each edge may take 65 nodes
    return np.concatenate([line_lengths(tensor, *nodes[batch.T]) for batch in batches])
