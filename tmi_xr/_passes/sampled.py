"""The pass that visits a table's entries, and estimates the sums over its other cells."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tmi_xr._arrays import Array, Rows, row_dots
from tmi_xr._cpu.entries import add_entries
from tmi_xr._cpu.products import padded
from tmi_xr._model import Family, Tile
from tmi_xr._model.prior import Prior
from tmi_xr._passes.counts import Counts
from tmi_xr._passes.intensive import RowProblem, backtrack
from tmi_xr._passes.outline import second_moments
from tmi_xr._passes.passes import Settled, Sums
from tmi_xr._passes.spread import Spread
from tmi_xr._passes.staircase import Staircase
from tmi_xr._passes.wide import WideManifold
from tmi_xr._passes.working import Working

ROUGH_GAIN = 2e-2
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
        self.extensive, self.family, self.prior = extensive, family, prior
        self.state_mass, self.staircases, self.scale = state_mass, staircases, scale

    def __reduce__(self) -> tuple[Any, ...]:
        """What is made of Y is quicker made again than sent."""
        given = self.extensive, self.family, self.prior, self.state_mass, self.staircases
        return SampledPass, (*given, self.scale)

    @cached_property
    def manifold(self) -> WideManifold:
        return WideManifold(self.extensive, self.family)

    @cached_property
    def spread(self) -> Spread:
        free = self.extensive[: self.prior.n_free].T
        return Spread.of(free, second_moments(free, self.state_mass), 1, self.prior.precision)

    @cached_property
    def reach(self) -> float:
        free = self.extensive[: self.prior.n_free]
        return float(np.sqrt(np.einsum("ka,ka->a", free, free).max()))

    def _rows(self, counts: Counts, ranks: Array, *, whole: bool = False) -> "_Rows":
        """With `whole`, every state counts, and the data's side is in float64."""
        manifold, entries, size = self.manifold, _weighted(counts), len(self.extensive)
        if counts.held and manifold.family.dispersion:
            manifold = WideManifold(self.extensive, manifold.family.plain)
        working = Working.of(counts, self.extensive, manifold.family)
        if working:
            target = np.zeros((len(ranks), size))
        elif whole:
            target = counts.times(self.extensive)
        else:
            target = _product(entries, manifold.points)[:, :size]
            target = target + counts.scale[:, None] * counts.added_times(self.extensive)
        staircase = None if whole else self.staircases[0]
        block: Any = _Block(
            manifold, self.spread, entries, counts.mass, ranks, self.reach, staircase
        )
        places = np.arange(len(ranks))
        return _Rows(block, target, counts.weight, self.prior, places, counts.missing, working)

    def _moved(self, problem: "_Rows", intensive: Array, scale: float) -> Array:
        tile, moved = problem.evaluate(intensive), intensive.copy()
        gradient = problem.gradient(intensive, tile, tile.cells)
        step = problem.step(tile, tile.cells, gradient)
        if problem.working and problem.tiler.staircase.ring == 1:
            # Exact sums need the working counts of the new λ, so a search costs nothing more.
            cost = problem.cost(intensive, tile)
            return backtrack(problem, intensive, cost, tile.noise, gradient, step)[0]
        # No search can check a drawn step. Logits that would move by δ move 3·ln(1 + δ/3).
        change = np.sqrt(np.maximum(-row_dots(gradient, step) / tile.mass, 1e-12)) / 3
        moved[:, : step.shape[1]] += (scale * np.log1p(change) / change)[:, None] * step
        return moved

    def visit(self, counts: Counts, intensive: Array, ranks: Array) -> tuple[Array, Sums]:
        problem, size = self._rows(counts, ranks), intensive.shape[1]
        moved = intensive if counts.held else self._moved(problem, intensive, self.scale)
        working, entries, weight = problem.working, problem.tiler.entries, counts.weight
        if working and working.family.normalised:
            weight = counts.scale * working.row_sums(working.entries.working)
        # λ have adapted to the first draw, so sums over that one would be biased.
        moments = np.zeros_like(self.manifold.points)
        draws = self.staircases[1].groups(counts.mass, ranks), entries
        tile = problem.tiler.manifold.sums(moved, weight, 0, draws, moments, counts.missing)
        if working:
            # The model's side was summed with the working mass from before this draw.
            summed, tile = tile.mass, working.met(moved, tile)
            entries = _weighted(working.block._replace(scale=counts.scale * summed / tile.mass))
        added = counts.added_transposed_times(counts.scale[:, None] * moved).astype(np.float32)
        data_moments = (_product(entries, padded(moved), transposed=True)[:, :size] + added).T
        cost = problem.cost(moved, tile).sum()
        return moved, Sums(cost, moments[:, [size, *range(size)]].T, data_moments, None)

    def weigh(self, counts: Counts, intensive: Array, ranks: Array) -> tuple[Array, Working]:
        problem = self._rows(counts, ranks)
        assert problem.working
        return problem.evaluate(intensive, n_means=0).free_energy, problem.working

    def approach(self, counts: Counts, intensive: Array, ranks: Array, gain: float) -> Array:
        """Take drawn steps from afar. The later ones shrink, so that they average their noise."""
        problem = self._rows(counts, np.zeros(len(intensive), int))
        n_steps = 4 if gain > ROUGH_GAIN else 10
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
        problem = self._rows(counts, ranks, whole=True)
        converged = np.ones(len(intensive), bool)
        if max_steps and not counts.held:
            intensive, converged = _settle(problem, intensive, gain, max_steps)
        free_energy = problem.evaluate(intensive, n_means=0).free_energy
        return Settled(intensive, free_energy + row_dots(intensive, problem.target), converged)


def _weighted(counts: Counts) -> Rows:
    """Return the entries of w·x, in float32."""
    rows = sparse.csr_array(counts.rows)
    values = (rows.data * np.repeat(counts.scale, np.diff(rows.indptr))).astype(np.float32)
    return sparse.csr_array((values, rows.indices, rows.indptr), rows.shape)


def _product(entries: Rows, right: Array, *, transposed: bool = False) -> Array:
    result = np.zeros((entries.shape[transposed], right.shape[1]), np.float32)
    add_entries((entries.indptr, entries.indices), entries.data, result, right, transposed)
    return result


class _Block(NamedTuple):
    manifold: WideManifold
    spread: Spread
    entries: Rows
    mass: Array
    ranks: Array
    reach: float
    staircase: Staircase | None  # without one, every state counts


class _Rows(RowProblem):
    """Its `tiler` is a `_Block`, its `ranks` are positions in that, and a tile's cells are ⟨Y⟩."""

    tiler: Any

    def evaluate(
        self, intensive: Array, *, scratch: bool = True, n_means: int | None = None
    ) -> Tile:
        manifold, _, entries, mass, ranks, _, staircase = self.tiler
        n_means, draws = self.prior.n_free if n_means is None else n_means, None
        if staircase is not None:
            entries = entries if len(self.ranks) == len(ranks) else entries[self.ranks]
            draws = staircase.groups(mass[self.ranks], ranks[self.ranks]), entries
        tile = manifold.sums(intensive, self.weight, n_means, draws, missing=self.missing)
        return self.working.met(intensive, tile) if self.working else tile

    def step(self, tile: Tile, moments: Array, gradient: Array) -> Array:
        entries = _weighted(self.working.block) if self.working else self.tiler.entries
        mass, centred = np.minimum(tile.mass, 1e15), self.tiler.manifold.family.normalised
        return self.tiler.spread.solve(
            entries, self.ranks, mass, moments, gradient, centred=centred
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
