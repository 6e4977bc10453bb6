"""The pass that visits every cell."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tmi_xr._arrays import Array, pair_products
from tmi_xr._cpu.products import padded, product
from tmi_xr._model import Tile
from tmi_xr._model.prior import Prior
from tmi_xr._passes.counts import Counts
from tmi_xr._passes.curvature import DrawnCells, PairSums
from tmi_xr._passes.intensive import RowProblem, newton_step, no_step, settle_tile
from tmi_xr._passes.passes import Settled, Sums
from tmi_xr._passes.plan import Plan
from tmi_xr._passes.tile import Tiler, leverage, whitening
from tmi_xr._passes.working import Working

_MOST_DRAWS = 2**26  # cells in one pass, for all states together, unless the plan needs more


class DrawRates(NamedTuple):
    """How thinly Y's curvature is drawn. It speaks of the whole table, so blocks have no say."""

    whiten: Array  # of λ
    per_state: Array  # cells for a unit of w·q
    per_mass: float  # their mean, under the data
    slack: float  # how many times its due a sample may draw

    @classmethod
    def of(cls, intensive: Array, state_mass: Array, ridge: float, draws: int) -> "DrawRates":
        """Only the second moments of `intensive` count."""
        # Curvature far below the ridge changes no step, so it needs no cells.
        least_mass = state_mass + ridge / max(np.mean(intensive**2), 1e-100)
        rate = np.minimum(draws / np.maximum(least_mass, 1e-6 * state_mass.mean()), 1e18)
        slack = float(np.clip(_MOST_DRAWS / (draws * len(rate)), 1.5, 4))
        return cls(whitening(intensive), rate, rate @ state_mass / state_mass.sum(), slack)


class ExactPass(NamedTuple):
    """A `Pass` of Newton steps. With `rates`, the states' curvature is drawn."""

    extensive: Array
    prior: Prior
    plan: Plan
    rates: DrawRates | None = None

    def _rows(self, counts: Counts, ranks: Array) -> RowProblem:
        family = self.plan.family.plain if counts.held else self.plan.family
        tiler = Tiler(self.extensive, self.plan._replace(family=family))
        working = Working.of(counts, self.extensive, family)
        target = (
            np.zeros((len(ranks), len(self.extensive))) if working else counts.times(self.extensive)
        )
        return RowProblem(tiler, target, counts.weight, self.prior, ranks, counts.missing, working)

    def weigh(self, counts: Counts, intensive: Array, ranks: Array) -> tuple[Array, Working]:
        problem = self._rows(counts, ranks)
        tiler, working, losses = problem.tiler, problem.working, np.empty(len(ranks))
        assert working
        for rows in tiler.tiles(len(ranks)):
            part = problem.take(rows)
            tile = tiler.evaluate(intensive[rows], part.weight, part.missing)
            losses[rows] = working.take(rows).met(intensive[rows], tile).free_energy
        return losses, working

    def visit(self, counts: Counts, intensive: Array, ranks: Array) -> tuple[Array, Sums]:
        problem, moved, total = self._rows(counts, ranks), np.empty_like(intensive), 0.0
        tiler, step = problem.tiler, no_step if counts.held else newton_step
        states = _DrawnSums(tiler, counts, ranks, self.rates) if self.rates else _ExactSums(tiler)
        for rows in tiler.tiles(len(intensive)):
            moved[rows], tile, cost = step(problem.take(rows), intensive[rows])
            total += cost.sum()
            factor = np.minimum(tile.factor, 1e25)  # only a pass that will be rejected gets there
            states.add(rows, tile, factor, np.vstack([np.ones(len(cost)), moved[rows].T]))
        data = problem.working.block if problem.working else counts
        return moved, Sums(
            total, states.moments, data.transposed_times(moved), states.curvature(moved)
        )

    def approach(self, counts: Counts, intensive: Array, ranks: Array, gain: float) -> Array:
        return self.settle(counts, intensive, ranks, gain, max_steps=30).intensive

    def settle(
        self, counts: Counts, intensive: Array, ranks: Array, gain: float, max_steps: int
    ) -> Settled:
        problem = self._rows(counts, ranks)
        gain, max_steps = (-np.inf, 0) if counts.held or not max_steps else (gain, max_steps)
        tiles = problem.tiler.tiles(len(intensive))
        return Settled.joined(
            [settle_tile(problem.take(rows), intensive[rows], gain, max_steps) for rows in tiles]
        )


class _ExactSums:
    """Adds up tiles for Y's step. `powers` holds a row of ones, and then λ by component."""

    def __init__(self, tiler: Tiler) -> None:
        self._plan = tiler.plan
        size, n_states = tiler.extensive.shape
        self.moments = np.zeros((1 + size, n_states))
        self._pairs = np.zeros((size * (size + 1) // 2, n_states), self._plan.dtype)

    def add(self, rows: slice, tile: Tile, factor: Array, powers: Array) -> None:
        if self._plan.family.normalised:
            states, removed = _flatten_certainties(tile)
            np.add.at(self.moments.T, states, (powers * factor * removed).T[removed > 0])
        powers = np.vstack([powers, pair_products(powers[1:])])
        sums = product((powers * factor).astype(self._plan.dtype), tile.cells)
        self.moments += sums[: len(self.moments)]
        self._pairs += sums[len(self.moments) :]

    def curvature(self, intensive: Array) -> PairSums:
        return PairSums(self._pairs)


class _DrawnSums:
    """The same, with drawn cells in place of the curvature."""

    def __init__(self, tiler: Tiler, counts: Counts, ranks: Array, rates: DrawRates) -> None:
        self._tiler, self._ranks, self._rates = tiler, ranks, rates
        size, n_states = tiler.extensive.shape
        self.moments = np.zeros((1 + size, n_states))
        self._per_state = rates.per_state.astype(tiler.plan.dtype)
        due = counts.times(rates.per_state[None])[:, 0] + rates.per_mass * counts.mass
        self._most = rates.slack * due / 2
        self._parts: list[tuple[Array, Array, Array]] = []

    def add(self, rows: slice, tile: Tile, factor: Array, powers: Array) -> None:
        self.moments += product((powers * factor).astype(tile.cells.dtype), tile.cells)
        # A poor model puts mass where the data have none, and would fill the memory with cells.
        row_rate = np.minimum(factor, self._most[rows] / (tile.cells @ self._per_state))
        row_rate *= leverage(powers[1:].T, self._rates.whiten)
        drawn = self._tiler.draw(tile.cells, self._ranks[rows], row_rate, self._per_state)
        values, indices, pointers = drawn
        lengths = np.diff(pointers)
        values *= np.repeat(factor.astype(np.float32), lengths)
        self._parts.append((values, indices, lengths))

    def curvature(self, intensive: Array) -> DrawnCells:
        values, indices, lengths = map(np.concatenate, zip(*self._parts, strict=True))
        self._parts.clear()  # so that no more than two copies are held at once
        drawn = lengths > 0
        pointers = np.append(0, np.cumsum(lengths[drawn])).astype(np.int32)
        cells = sparse.csc_array((values, indices, pointers), (self.moments.shape[1], drawn.sum()))
        return DrawnCells(cells.tocsr(), padded(intensive[drawn]))


def _flatten_certainties(tile: Tile) -> tuple[Array, Array]:
    """Lower each q near 1 to 4·(1 − q), and return those cells' states and what rows lost.

    Its true curvature is q·(1 − q), by equation A11, so q would stall confident predictions.
    The factor keeps the states' separate steps from overshooting together.
    """
    rows = np.flatnonzero(tile.factor > 0.8 * tile.mass)  # as no cell is above 1
    states = tile.cells[rows].argmax(axis=1)
    before, removed = tile.cells[rows, states], np.zeros(len(tile.mass))
    largest = before * tile.factor[rows] / tile.mass[rows]
    tile.cells[rows, states] *= np.clip(4 * (1 - largest) / largest, 1e-4, 1)
    removed[rows] = before.astype(np.float64) - tile.cells[rows, states]
    return states[removed[rows] > 0], removed
