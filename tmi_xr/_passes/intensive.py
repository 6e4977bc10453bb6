"""Newton's method for λ with Y fixed. Each sample is a problem of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tmi_xr._arrays import Array, row_dots, row_sums, with_values
from tmi_xr._model.prior import Moments
from tmi_xr._passes import Uncached
from tmi_xr._passes.counts import Counts
from tmi_xr._passes.curvature import (
    EntryCurvature,
    drawn_entries,
    entry_weights,
    from_pairs,
    softened,
    solve,
)
from tmi_xr._passes.evaluation import Evaluation, Pass
from tmi_xr._passes.extensive import Sums
from tmi_xr._passes.products import product
from tmi_xr._passes.ranks import uniform
from tmi_xr._passes.sampler import StateSampler

_LONGEST_STEP = 100.0  # in logits, past which float32 overflows
_MOST_BACKTRACKS = 8  # each at least halves the step
_UNSEEN_STEP = 1e-4  # in logits; rounding can hide the gain of a shorter one from the line search
_MEMORY = 4  # steps from which a curvature is corrected
_DRAW_NOISE = 2.0  # nats a count; smaller rises between two draws are not worth a second try


@dataclass(frozen=True)
class SampleSolver(Uncached):
    """Moves the λ of a block towards their best for the Y of a pass.

    `step` and `settle` are a fit's tasks. Each returns λ, which stay where they are, and then what
    may travel.
    """

    pass_: Pass
    sampler: StateSampler | None = None
    # λ adapt to the cells that were drawn for their step, so the sums over those would be biased.
    second_sampler: StateSampler | None = None

    def step(self, counts: Counts, intensive: Array, scale: float) -> tuple[Array, Sums]:
        """Take the share `scale` of one step. Return λ, and the sums for Y's step there."""
        intensive = intensive.astype(self.pass_.extensive.dtype, copy=False)
        if counts.frozen or not scale:
            found = self.pass_.evaluate(counts, intensive, self.second_sampler, means=False)
        else:
            found = self.pass_.evaluate(counts, intensive, self.sampler, means=True)
            gradient = self._gradient(found, intensive)
            step = -self._inverse(found)(gradient)
            change = np.sqrt(np.maximum(-row_dots(gradient, step) / found.samples.mass, 0))
            step *= (scale * softened(change))[:, None]
            intensive, found = self._search(found, intensive, gradient, step, means=False)
        return intensive, Sums.of(self.pass_, intensive, found)

    def settle(
        self, counts: Counts, intensive: Array, gain: float, max_steps: int
    ) -> tuple[Array, tuple[Moments, Array, Array]]:
        """Return the best λ, their moments, each sample's loss and whether it converged."""
        intensive = intensive.astype(self.pass_.extensive.dtype, copy=False)
        moving = max_steps > 0 and not counts.frozen
        found = self.pass_.evaluate(counts, intensive, self.sampler, means=moving)
        loss, converged = found.samples.loss, np.ones(len(intensive), bool)
        if moving:
            intensive, loss, converged = self._minimum(found, intensive, gain, max_steps)
        moments = Moments.of(intensive, counts.information(self.pass_.family))
        return intensive, (moments, loss, converged)

    def _minimum(
        self, found: Evaluation, intensive: Array, gain: float, max_steps: int
    ) -> tuple[Array, Array, Array]:
        """Go on until a step would gain less than `gain` nats a count, by limited-memory BFGS."""
        best, loss, converged = intensive.copy(), found.samples.loss, np.zeros(len(intensive), bool)
        rows, gradient = np.arange(len(intensive)), self._gradient(found, intensive)
        history: list[tuple[Array, Array]] = []  # steps, and the changes of gradient they brought
        stuck = np.zeros(len(rows), bool)
        for count in range(max_steps + 1):
            step = -_corrected(self._inverse(found), history, gradient)
            go = -0.5 * row_dots(gradient, step) > gain * found.samples.mass
            go &= ~(stuck & (self._length(step) < _UNSEEN_STEP))
            # The last step is too small to need checking, unless the minimum lies at infinity.
            last = step * (~go & (self._length(step) < 1))[:, None]
            best[rows], converged[rows] = intensive + self._widened(last), ~go
            of_prior = self._prior_gradient(found.counts, intensive + self._widened(last) / 2)
            loss[rows] = found.samples.loss + row_dots(last, 0.5 * gradient - of_prior)
            if not go.any() or count == max_steps:
                break
            rows, start, before = rows[go], intensive[go], gradient[go]
            intensive, found = self._search(found.take(go), start, before, step[go], means=True)
            gradient, stuck = self._gradient(found, intensive), (intensive == start).all(axis=1)
            history = [(taken[go], change[go]) for taken, change in history[1 - _MEMORY :]]
            history.append(((intensive - start)[:, self._free], gradient - before))
        return best, loss, converged

    @property
    def _free(self) -> slice:
        return slice(self.pass_.prior.n_free)

    @cached_property
    def _reach(self) -> float:
        free = self.pass_.extensive[:, self._free]
        return np.sqrt(row_dots(free, free).max())

    @cached_property
    def _curvature(self) -> EntryCurvature:
        """A fit's unit makes the mean mass of a sample 1."""
        spread = self.pass_.state_moments.spread(self.pass_.prior.n_free, centred=True)
        return EntryCurvature.of(self.pass_.features, spread, self.pass_.prior.on_samples, 1.0)

    def _prior_gradient(self, counts: Counts, intensive: Array) -> Array:
        information = counts.information(self.pass_.family)
        return self.pass_.prior.on_samples.gradient(intensive, information)

    def _gradient(self, found: Evaluation, intensive: Array) -> Array:
        return self.pass_.gradient(found) + self._prior_gradient(found.counts, intensive)

    def _cost(self, found: Evaluation, intensive: Array) -> Array:
        pull = self._prior_gradient(found.counts, intensive)
        return found.samples.loss + 0.5 * row_dots(intensive[:, self._free], pull)

    def _length(self, step: Array) -> Array:
        """Return a bound on how far each step moves any logit."""
        return self._reach * np.linalg.norm(step, axis=1)

    def _widened(self, step: Array) -> Array:
        return np.pad(step, ((0, 0), (0, self.pass_.size - step.shape[1])))

    def _inverse(self, found: Evaluation) -> Callable[[Array], Array]:
        """Return the function that multiplies each sample's vector by its inverse curvature."""
        pass_, counts, (_, _, mass, means, _) = self.pass_, found.counts, found.samples
        size, centred = pass_.prior.n_free, pass_.family.normalised
        information = counts.information(pass_.family)
        weights, added = entry_weights(found)
        mean = means[:, :size]
        whole = np.maximum(mass + row_sums(counts.entries, added), 1e-3 * mass)
        if pass_.exact_curvature:
            sums = mass[:, None] * means
            if added.any():
                sums += product(with_values(counts.entries, added), pass_.features, compiled=False)
            matrices = from_pairs(sums[:, size:], size, pass_.dtype)
            if centred:
                cross = mean[:, :, None] * (sums[:, :size] - whole[:, None] * mean / 2)[:, None]
                matrices -= cross + cross.swapaxes(1, 2)
            matrices += pass_.prior.on_samples.precisions(information)
            return lambda vectors: solve(matrices, vectors)
        of_states = np.column_stack([np.ones(len(pass_.state_ranks)), uniform(pass_.state_ranks)])
        of_samples = np.column_stack([whole, np.ones(len(mass))])
        parts = drawn_entries(found, weights, of_samples, of_states), whole, information, mean
        return lambda v: self._curvature.solve(*parts, v, centred=centred).astype(v.dtype)

    def _search(
        self, before: Evaluation, start: Array, gradient: Array, step: Array, *, means: bool
    ) -> tuple[Array, Evaluation]:
        """Move along `step`, and shorten it for just the samples that got worse."""
        counts, (loss, log_z, mass, _, _) = before.counts, before.samples
        sampler = self.second_sampler or self.sampler
        step = np.nan_to_num(step / np.maximum(1, self._length(step) / _LONGEST_STEP)[:, None])
        rounding = 4 * np.finfo(self.pass_.dtype).eps * (mass * (2 + abs(log_z)) + abs(loss))
        start_cost = self._cost(before, start)
        ceiling = start_cost + rounding + bool(self.second_sampler) * _DRAW_NOISE * mass
        moved = start + self._widened(step).astype(start.dtype)
        found = self.pass_.evaluate(counts, moved, sampler, means=means)
        cost, slope = self._cost(found, moved), np.minimum(row_dots(gradient, step), 0)
        worse = ~(cost <= ceiling + 1e-2 * slope)
        for tries_left in reversed(range(_MOST_BACKTRACKS)):
            if not worse.any():
                break
            # The minimum of the parabola through what is known, within bounds.
            rise = np.maximum((cost - start_cost - slope)[worse], 1e-300)
            shorter = np.fmin(np.fmax(-0.5 * slope[worse] / rise, 0.1), 0.5) * (tries_left > 0)
            step[worse] *= shorter[:, None]
            slope[worse] *= shorter
            moved[worse] = start[worse] + self._widened(step[worse])
            again = self.pass_.evaluate(counts.take(worse), moved[worse], sampler, means=means)
            found.put(worse, again)
            cost[worse] = self._cost(again, moved[worse])
            worse &= ~(cost <= ceiling + 1e-2 * slope)
        return moved, found


def _corrected(
    inverse: Callable[[Array], Array], history: list[tuple[Array, Array]], gradient: Array
) -> Array:
    """Return H⁻¹·gradient by the two loops of limited-memory BFGS."""
    rest, shares = gradient, []
    for taken, change in reversed(history):
        curvature = row_dots(taken, change)
        factor = np.divide(1, curvature, out=np.zeros_like(curvature), where=curvature > 1e-30)
        shares.append((factor, factor * row_dots(taken, rest)))
        rest = rest - shares[-1][1][:, None] * change
    result = inverse(rest)
    for (taken, change), (factor, share) in zip(history, reversed(shares), strict=True):
        result += (share - factor * row_dots(change, result))[:, None] * taken
    return result
