"""The geodesics of a manifold: exact, or by the paper's shortcut. Importing this loads Numba."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import KDTree
from scipy.special import kl_div

from tmi_xr._arrays import Array
from tmi_xr._blocks.points import map_points
from tmi_xr._geometry.dynamics import Dynamics, rates_on
from tmi_xr._geometry.fisher import Fisher, independent_directions
from tmi_xr._geometry.fisher_energy import FisherEnergy
from tmi_xr._geometry.friction import Friction
from tmi_xr._geometry.graph import nearest_pairs, unique_edges
from tmi_xr._geometry.paths import (
    FIRST_SEGMENTS,
    Derivatives,
    Path,
    PathEnergy,
    line_lengths,
    relax,
    resample,
    shortest_path,
    with_segments,
)
from tmi_xr._model import Manifold
from tmi_xr._schema.model import Model

_TIMES = np.linspace(0, 1, FIRST_SEGMENTS + 1)[:, None]
_LINE = np.hstack([1 - _TIMES, _TIMES])  # times two ends
_SEGMENTS_MEASURED = 2000  # they take about as long as one geodesic
_LEAST_CHORD = 1e-4  # under this, the moments of Y must be taken about a mean near the path
_LONGEST_DETOUR = 1.6  # times the chord: on the whole simplex a geodesic is at most 1.11
_WARMINGS = np.array([0, 0.15, 0.3, 0.5, 0.7, 0.9])[:, None, None]  # shares of the way to flat q
_NEIGHBOURS = 15  # with which chains are within a tenth of the geodesic, at K = 2
_SAMPLES_AVERAGED = 256  # the mean metric only chooses the neighbours
_BATCH_VALUES = 2**22  # 32 MB of distances from Dijkstra's method


class Surface:
    """A manifold with orthonormal rows for Y, which no gauge affects. It takes λ·`to_basis`."""

    def __init__(self, model: Model, dynamics: Dynamics | None) -> None:
        basis, self.to_basis = independent_directions(model.extensive.values, model.family)
        self.manifold = replace(model.manifold, extensive=basis)
        self._friction = None
        if dynamics is not None:
            self._friction = Friction(self.manifold, rates_on(model, dynamics))
        # The work to measure one segment, in cells of a table.
        self.cost = self._friction.cost if self._friction else len(model.states)

    def energy(self) -> PathEnergy:
        return self._friction or FisherEnergy(self.manifold)

    def geodesic(self, ends: Array, n_segments: int) -> Path:
        """Return the geodesic between two points, cut into equal segments."""
        if np.array_equal(*ends):
            return Path(np.tile(ends[0], (n_segments + 1, 1)), np.zeros(n_segments), True)
        return with_segments(*self._solve(self.energy(), ends), n_segments)

    def distances(self, points: Array, pairs: Array) -> tuple[Array, Array]:
        """Return the length for each column of positions in `points`, and whether it converged."""
        # Each pair is solved once, whichever way round and however often it is asked.
        keys = pairs.min(axis=0) * len(points) + pairs.max(axis=0)
        keys, places = np.unique(keys, return_inverse=True)
        distinct = np.column_stack(np.divmod(keys, len(points)))
        cost = _SEGMENTS_MEASURED * self.cost
        lengths, converged = map_points(partial(self._lengths, points), distinct, (2,), cost).T
        return lengths[places], converged[places] > 0

    def _lengths(self, points: Array, pairs: Array) -> Array:
        energy, found = self.energy(), np.tile([0.0, 1.0], (len(pairs), 1))
        for row, pair in zip(found, pairs, strict=True):
            if not np.array_equal(*points[pair]):
                _, path = self._solve(energy, points[pair])
                row[:] = path.lengths.sum(), path.converged
        return found

    def _solve(self, energy: PathEnergy, ends: Array) -> tuple[PathEnergy, Path]:
        """Return the geodesic, and the energy under which it was found."""
        if isinstance(energy, FisherEnergy) and (path := _from_line(energy, ends)):
            return energy, path
        near, nodes = self._guess(ends)
        if not self._friction:
            return near, shortest_path(near, nodes)
        # Raising the temperature between the Fisher geodesic's ends opens bottlenecks.
        nodes = relax(near, nodes).nodes
        flattest = -self.manifold.extensive @ self.manifold.offset
        warmed = nodes + _WARMINGS * (4 * _TIMES * (1 - _TIMES)) ** 0.25 * (flattest - nodes)
        return energy, shortest_path(energy, _least(energy, warmed))

    def _guess(self, ends: Array) -> tuple[PathEnergy, Array]:
        """Return the Fisher energy about a mean near the path, to keep digits, and a guess.

        The straight line in λ passes through the normalised product of the ends, which can be far
        from both and lead to a longer geodesic. It beats the fitted arc only between close ends.
        """
        basis, offset, family = self.manifold.extensive, self.manifold.offset, self.manifold.family
        q = self.manifold.tile(ends).values
        near = Manifold(family.centred(basis, q.mean(axis=0)), offset, family)
        # Newton's method lowers a state safely but overshoots in raising one, so start flat.
        flat = np.tile(-basis @ (offset + np.log(q.mean())), (FIRST_SEGMENTS + 1, 1))
        flat[[0, -1]] = ends
        arc = relax(_Misfit(near, q), flat).nodes
        energy = FisherEnergy(near)
        return energy, _least(energy, np.stack([_LINE @ ends, arc]))


def _least(energy: PathEnergy, guesses: Array) -> Array:
    return guesses[energy.squares(guesses).sum(axis=1).argmin()]


def _from_line(energy: FisherEnergy, ends: Array) -> Path | None:
    """Return the geodesic if a few steps from the straight line clearly find it, as most do."""
    chord, line = np.sqrt(energy.squares(ends)[0]), _LINE @ ends
    if chord < _LEAST_CHORD:
        return None
    nodes = resample(line, np.sqrt(energy.squares(line)), FIRST_SEGMENTS)
    path = shortest_path(energy, nodes, energy.relax_undamped)
    # No path is shorter than the chord. One far longer may be the wrong one of several geodesics.
    return path if path.converged and path.lengths.sum() < _LONGEST_DETOUR * chord else None


class _Misfit:
    """A `PathEnergy`: each node's KL from the geodesic among all distributions, which is convex."""

    def __init__(self, manifold: Manifold, q_of_ends: Array) -> None:
        self._manifold, self._targets = manifold, np.square(_LINE[1:-1] @ np.sqrt(q_of_ends))
        if manifold.family.normalised:
            self._targets /= self._targets.sum(axis=1, keepdims=True)

    def squares(self, nodes: Array) -> Array:
        return kl_div(self._targets, self._manifold.tile(nodes[1:-1]).values).sum(axis=1).clip(0)

    def derivatives(self, nodes: Array) -> Derivatives:
        """Equations 10 and A1."""
        q, extensive = self._manifold.tile(nodes[1:-1]).values, self._manifold.extensive
        metric = Fisher(self._manifold).metric(nodes[1:-1])
        zero = np.zeros_like(metric)
        damping = np.eye(len(extensive)) * q.mean(axis=1)[:, None, None]
        return Derivatives((self._targets - q) @ extensive.T / 2, metric / 2, zero, zero, damping)


def graph_distances(surface: Surface, samples: Array, points: Array, pairs: Array) -> Array:
    """Like `Surface.distances`, on a graph that joins each sample and point to its neighbours."""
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
