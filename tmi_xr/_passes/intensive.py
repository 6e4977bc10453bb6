"""Newton's method for λ with Y fixed. Rows never talk to each other."""

from typing import NamedTuple, Self

import numpy as np

from tmi_xr._arrays import Array, row_dots
from tmi_xr._cpu.compiled import solve_positive
from tmi_xr._model import Tile
from tmi_xr._model.missing import Missing
from tmi_xr._model.prior import Prior
from tmi_xr._passes.passes import Settled
from tmi_xr._passes.tile import Tiler
from tmi_xr._passes.working import Working

_LONGEST_STEP = 100.0  # in logits
_MOST_BACKTRACKS = 12
_FAR = 1e-2  # a predicted gain, in nats, above which a step changes the curvature much


class RowProblem(NamedTuple):
    """Some samples' share of the objective: equation 6, or B3, and the prior."""

    tiler: Tiler
    target: Array  # Σₐ w·x·Y, or 0 where `working` counts take the place of x
    weight: Array
    prior: Prior
    ranks: Array
    missing: Missing | None = None
    working: Working | None = None

    def take(self, rows: Array | slice) -> Self:
        return self._replace(
            target=self.target[rows],
            weight=self.weight[rows],
            ranks=self.ranks[rows],
            missing=self.missing and self.missing.take(rows),
            working=self.working and self.working.take(rows),
        )

    def evaluate(self, intensive: Array, *, scratch: bool = True) -> Tile:
        tile = self.tiler.evaluate(intensive, self.weight, self.missing, scratch=scratch)
        return self.working.bent(self.working.met(intensive, tile)) if self.working else tile

    def step(self, tile: Tile, moments: Array, gradient: Array) -> Array:
        return -solve_positive(self.hessian(tile, moments), gradient)

    def cost(self, intensive: Array, tile: Tile) -> Array:
        return (
            tile.free_energy + row_dots(intensive, self.target) + self.prior.of_samples(intensive)
        )

    def gradient(self, intensive: Array, tile: Tile, moments: Array) -> Array:
        """Equation 10, and the penalty's part."""
        n_free, target = self.prior.n_free, self.working.target() if self.working else self.target
        residual = target[:, :n_free] - tile.mass[:, None] * moments[:, :n_free]
        return residual + self.prior.intensive_gradient(intensive)

    def hessian(self, tile: Tile, moments: Array) -> Array:
        matrices = self.tiler.curvature(tile, moments, self.ranks)
        matrices += self.prior.precision
        return np.ascontiguousarray(matrices)


def newton_step(problem: RowProblem, intensive: Array) -> tuple[Array, Tile, Array]:
    """Take one step on each λ of a tile, and return the new λ, their tile and their costs."""
    tile = problem.evaluate(intensive)
    moments = problem.tiler.moments(tile)
    gradient = problem.gradient(intensive, tile, moments)
    step = problem.step(tile, moments, gradient)
    return backtrack(problem, intensive, problem.cost(intensive, tile), tile.noise, gradient, step)


def no_step(problem: RowProblem, intensive: Array) -> tuple[Array, Tile, Array]:
    tile = problem.evaluate(intensive)
    return intensive, tile, problem.cost(intensive, tile)


def backtrack(
    problem: RowProblem, start: Array, start_cost: Array, noise: Array, gradient: Array, step: Array
) -> tuple[Array, Tile, Array]:
    """Move along `step`, and shorten it for just the rows that got worse."""
    n_free = step.shape[1]
    length = problem.tiler.reach * np.linalg.norm(step, axis=1)
    step = step / np.maximum(1, length / _LONGEST_STEP)[:, None]
    moved = start.copy()
    moved[:, :n_free] += step
    tile = problem.evaluate(moved)
    cost = problem.cost(moved, tile)
    for tries_left in reversed(range(_MOST_BACKTRACKS)):
        slope = np.minimum(row_dots(gradient, step), 0)
        worse = np.flatnonzero(~(cost <= start_cost + 1e-2 * slope + noise))
        if not worse.size:
            break
        # The minimum of the parabola through what is known, within bounds.
        bend = cost[worse] - start_cost[worse] - slope[worse]
        shorter = np.fmin(np.fmax(-0.5 * slope[worse] / bend, 0.1), 0.5)
        step[worse] *= shorter[:, None] if tries_left else 0
        moved[worse, :n_free] = start[worse, :n_free] + step[worse]
        again = problem.take(worse).evaluate(moved[worse], scratch=False)
        tile.put(worse, again)
        cost[worse] = problem.take(worse).cost(moved[worse], again)
    return moved, tile, cost


def settle_tile(problem: RowProblem, intensive: Array, gain: float, max_steps: int) -> Settled:
    """As `Pass.settle`, for the rows of one tile."""
    tiler, n_free = problem.tiler, problem.prior.n_free
    result = Settled(intensive.copy(), np.empty(len(intensive)), np.zeros(len(intensive), bool))
    rows = np.arange(len(intensive))
    tile = problem.evaluate(intensive)
    cost = problem.cost(intensive, tile)
    hessian = np.empty((rows.size, n_free, n_free))
    stale = np.ones(rows.size, bool)
    gradient = taken = np.zeros((rows.size, n_free))
    for count in range(max_steps + 1):
        moments = tiler.moments(tile, for_curvature=bool(stale.any()))
        before, gradient = gradient, problem.gradient(intensive, tile, moments)
        # Near the minimum an update serves as well as a new Hessian, at a fraction of the cost.
        if not stale.all():
            hessian[~stale] = _bfgs(hessian[~stale], taken[~stale], (gradient - before)[~stale])
        if stale.any():
            hessian[stale] = problem.take(stale).hessian(tile.take(stale), moments[stale])
        step = -solve_positive(hessian, gradient)
        predicted = -0.5 * row_dots(gradient, step)
        done = predicted <= gain * tile.mass

        # The last step is too small to need checking, unless the minimum lies at infinity.
        last = done & (tiler.reach * np.linalg.norm(step, axis=1) < 1)
        result.intensive[rows] = intensive
        result.intensive[rows[last], :n_free] += step[last]
        result.cost[rows] = cost - predicted * last
        result.converged[rows] = done
        if done.all() or count == max_steps:
            break

        stale = (predicted > _FAR * tile.mass) | (count % 8 == 7)
        problem, go = problem.take(~done), ~done
        rows, start, gradient, hessian = rows[go], intensive[go], gradient[go], hessian[go]
        stale = stale[go]
        intensive, tile, cost = backtrack(
            problem, start, cost[go], tile.noise[go], gradient, step[go]
        )
        taken = (intensive - start)[:, :n_free]
    return result._replace(cost=result.cost - problem.prior.of_samples(result.intensive))


def _bfgs(hessian: Array, step: Array, change: Array) -> Array:
    """Correct each Hessian by the `change` of gradient that its `step` brought."""
    expected = np.einsum("nij,nj->ni", hessian, step)
    old, new = row_dots(expected, step), row_dots(change, step)
    trusted = (old > 1e-200) & (new > 0.01 * old)
    for vector, size, sign in ((change, new, 1), (expected, old, -1)):
        scaled = vector * np.divide(sign, size, out=np.zeros_like(size), where=trusted)[:, None]
        hessian += scaled[:, :, None] * vector[:, None, :]
    return hessian
