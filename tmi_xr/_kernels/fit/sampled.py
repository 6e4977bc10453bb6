"""The pass that visits a table's entries, and estimates the sums over its other cells."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tmi_xr._kernels.arrays import Array, Rows, row_dots
from tmi_xr._kernels.cpu.entries import add_entries
from tmi_xr._kernels.cpu.products import padded
from tmi_xr._kernels.families import Family, Tile
from tmi_xr._kernels.fit.counts import Counts
from tmi_xr._kernels.fit.intensive import RowProblem, backtrack
from tmi_xr._kernels.fit.passes import Settled, Sums
from tmi_xr._kernels.fit.prior import Prior
from tmi_xr._kernels.fit.spread import Spread
from tmi_xr._kernels.fit.staircase import Staircase
from tmi_xr._kernels.fit.wide import WideManifold

_MEMORY = 4  # steps from which a λ's curvature is corrected


class SampledPass:
    """A `Pass` for a family whose q is proportional to exp(−λY)."""

    def __init__(
        self,
        extensive: Array,
        family: Family,
        prior: Prior,
        state_mass: Array,
        staircases: tuple[Staircase, Staircase],
        scale: float,
    ) -> None:
        """λ take the share `scale` of their steps."""
        self.extensive, self.prior, self.staircases, self.scale = (
            extensive,
            prior,
            staircases,
            scale,
        )
        self.manifold, free = WideManifold(extensive, family), extensive[: prior.n_free]
        self.spread = Spread.of(free.T, state_mass / state_mass.mean(), prior.precision)
        self.reach = float(np.sqrt(np.einsum("ka,ka->a", free, free).max()))

    def _problem(self, counts: Counts, ranks: Array, target: Array | None = None) -> "_Rows":
        entries = sparse.csr_array(counts.rows)
        values = (entries.data * np.repeat(counts.scale, np.diff(entries.indptr))).astype(
            np.float32
        )
        entries = sparse.csr_array((values, entries.indices, entries.indptr), entries.shape)
        if target is None:
            target = _product(entries, self.manifold.points)[:, : len(self.extensive)]
            target = target + np.outer(
                counts.pseudocount * counts.scale, self.extensive.sum(axis=1)
            )
        block: Any = _Block(self, entries, counts.mass, ranks, self.reach, self.staircases[0])
        return _Rows(block, target, counts.weight, self.prior, np.arange(len(ranks)))

    def _moved(self, problem: "_Rows", intensive: Array, scale: float) -> Array:
        tile, moved = problem.evaluate(intensive), intensive.copy()
        gradient = problem.gradient(intensive, tile, tile.cells)
        step = problem.step(tile, tile.cells, gradient)
        if problem.tiler.staircase.ring == 1:
            cost = problem.cost(intensive, tile)
            return backtrack(problem, intensive, cost, tile.noise, gradient, step)[0]
        # No search can check a drawn step. Logits that would move by δ move 3·ln(1 + δ/3).
        change = np.sqrt(np.maximum(-row_dots(gradient, step) / tile.mass, 1e-12)) / 3
        moved[:, : step.shape[1]] += (scale * np.log1p(change) / change)[:, None] * step
        return moved

    def visit(self, counts: Counts, intensive: Array, ranks: Array) -> tuple[Array, Sums]:
        problem, size = self._problem(counts, ranks), intensive.shape[1]
        moved = intensive if counts.held else self._moved(problem, intensive, self.scale)
        # λ have adapted to the first draw, so sums over that one would be biased.
        moments = np.zeros_like(self.manifold.points)
        draws = self.staircases[1].groups(counts.mass, ranks), problem.tiler.entries
        cost = problem.cost(
            moved, self.manifold.sums(moved, counts.weight, 0, draws, moments)
        ).sum()
        data = _product(problem.tiler.entries, padded(moved), transposed=True)[:, :size].T
        data_moments = data + (counts.pseudocount * counts.scale @ moved)[:, None].astype(
            np.float32
        )
        return moved, Sums(cost, moments[:, [size, *range(size)]].T, data_moments, None)

    def approach(self, counts: Counts, intensive: Array, n_steps: int) -> Array:
        """Take drawn steps from afar. The later ones shrink, so that they average their noise."""
        problem = self._problem(counts, np.zeros(len(intensive), int))
        for count in range(0 if counts.held else n_steps):
            intensive = self._moved(
                problem, intensive, min(1, 2 / max(1, count + 3 - 0.6 * n_steps))
            )
            block = problem.tiler
            problem = problem._replace(tiler=block._replace(staircase=block.staircase.turned()))
        return intensive

    def settle(
        self, counts: Counts, intensive: Array, ranks: Array, gain: float, max_steps: int
    ) -> Settled:
        """This visits every state, so its costs are exact."""
        problem = self._problem(counts, ranks, counts.times(self.extensive))
        problem = problem._replace(tiler=problem.tiler._replace(staircase=None))
        converged = np.ones(len(intensive), bool)
        if not counts.held:
            intensive, converged = _settle(problem, intensive, gain, max_steps)
        free_energy = self.manifold.sums(intensive, counts.weight).free_energy
        return Settled(intensive, free_energy + row_dots(intensive, problem.target), converged)


def _product(entries: Rows, right: Array, *, transposed: bool = False) -> Array:
    result = np.zeros((entries.shape[transposed], right.shape[1]), np.float32)
    add_entries((entries.indptr, entries.indices), entries.data, result, right, transposed)
    return result


class _Block(NamedTuple):
    way: SampledPass
    entries: Rows
    mass: Array
    ranks: Array
    reach: float
    staircase: Staircase | None  # without one, every state counts


class _Rows(RowProblem):
    """Its `tiler` is a `_Block`, its `ranks` are positions in that, and a tile's cells are ⟨Y⟩."""

    tiler: Any

    def evaluate(self, intensive: Array, *, scratch: bool = True) -> Tile:
        way, entries, mass, ranks, _, staircase = self.tiler
        if staircase is None:
            return way.manifold.sums(intensive, self.weight, self.prior.n_free)
        entries = entries if len(self.ranks) == len(ranks) else entries[self.ranks]
        draws = staircase.groups(mass[self.ranks], ranks[self.ranks]), entries
        return way.manifold.sums(intensive, self.weight, self.prior.n_free, draws)

    def step(self, tile: Tile, moments: Array, gradient: Array) -> Array:
        way, mass = self.tiler.way, np.minimum(tile.mass, 1e15)
        centred = way.manifold.family.normalised
        return way.spread.solve(
            self.tiler.entries, self.ranks, mass, moments, gradient, centred=centred
        )


def _settle(problem: Any, intensive: Array, gain: float, max_steps: int) -> tuple[Array, Array]:
    """Limited-memory BFGS on each row, from the curvature of its entries."""
    found, converged = intensive.copy(), np.zeros(len(intensive), bool)
    tile, n_free = problem.evaluate(intensive), problem.prior.n_free
    cost, gradient = problem.cost(intensive, tile), problem.gradient(intensive, tile, tile.cells)
    history: list[tuple[Array, Array, Array]] = []  # steps, changes of gradient, 1 / their products
    for count in range(max_steps + 1):
        rest, shares = gradient, []
        for taken, change, inverse in reversed(history):
            shares.append(inverse * row_dots(taken, rest))
            rest = rest - shares[-1][:, None] * change
        step = problem.step(tile, tile.cells, rest)
        for (taken, change, inverse), share in zip(history, reversed(shares), strict=True):
            step -= (share + inverse * row_dots(change, step))[:, None] * taken
        go = -0.5 * row_dots(gradient, step) > gain * tile.mass
        rows = problem.ranks
        found[rows], converged[rows] = intensive, ~go
        found[rows[~go], :n_free] += step[~go]  # too small to need checking
        if not go.any() or count == max_steps:
            break

        problem, start, before = problem.take(go), intensive[go], gradient[go]
        intensive, tile, cost = backtrack(
            problem, start, cost[go], tile.noise[go], before, step[go]
        )
        gradient = problem.gradient(intensive, tile, tile.cells)
        taken, change = (intensive - start)[:, :n_free], gradient - before
        bend = row_dots(taken, change)
        inverse = np.divide(1, bend, out=np.zeros_like(bend), where=bend > 1e-100)
        history = [(s[go], y[go], r[go]) for s, y, r in history[1 - _MEMORY :]] + [
            (taken, change, inverse)
        ]
    return found, converged
