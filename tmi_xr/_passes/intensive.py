"""Newton's method for λ with Y fixed. Each sample is a problem of its own."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tmi_xr._arrays import Array, row_dots, row_sums, with_values
from tmi_xr._passes.counts import Counts
from tmi_xr._passes.curvature import (
    EntryCurvature,
    drawn_entries,
    entry_weights,
    from_pairs,
    solve,
)
from tmi_xr._passes.evaluation import Evaluation, Pass
from tmi_xr._passes.products import product
from tmi_xr._passes.ranks import uniform

_SOFT_LIMIT = 3.0  # logits that would move by δ move by 3·ln(1 + δ/3), as exp is no parabola
_LONGEST_STEP = 100.0  # in logits, past which float32 overflows
_MOST_BACKTRACKS = 8  # each at least halves the step
_MEMORY = 4  # steps from which a curvature is corrected
_DRAW_NOISE = 2.0  # nats a count; smaller rises between two draws are not worth a second try


def softened(change: Array) -> Array:
    """Return the share to take of steps that would move logits by so much."""
    scaled = np.maximum(change, 1e-6) / _SOFT_LIMIT
    return np.log1p(scaled) / scaled


class Settled(NamedTuple):
    intensive: Array
    loss: Array  # of each sample, without the prior and `data_term`
    converged: Array


class SampleSolver:
    """Moves the λ of a block towards their best for the Y of a pass."""

    def __init__(self, way: Pass) -> None:
        self._way, self._free = way, slice(way.prior.n_free)
        free = way.extensive[:, self._free]
        self._reach = np.sqrt(row_dots(free, free).max())

    @cached_property
    def _curvature(self) -> EntryCurvature:
        """A fit's unit makes the mean mass of a sample 1."""
        spread = self._way.state_moments.spread(self._way.prior.n_free, centred=True)
        return EntryCurvature.of(self._way.features, spread, self._way.prior.on_samples, 1.0)

    def step(
        self, counts: Counts, intensive: Array, after: Pass, scale: float
    ) -> tuple[Array, Evaluation]:
        """Take the share `scale` of one step. Return λ, and their evaluation by `after`."""
        found = self._way.evaluate(counts, intensive, means=True)
        gradient = self._gradient(found, intensive)
        step = -self._inverse(found)(gradient)
        change = np.sqrt(np.maximum(-row_dots(gradient, step) / found.samples.mass, 0))
        step *= (scale * softened(change))[:, None]
        return self._search(after, found, intensive, gradient, step, means=False)

    def settle(self, counts: Counts, intensive: Array, gain: float, max_steps: int) -> Settled:
        """Go on until a step would gain less than `gain` nats a count, by limited-memory BFGS."""
        moving = max_steps > 0 and not counts.frozen
        found = self._way.evaluate(counts, intensive, means=moving)
        result = Settled(intensive.copy(), found.samples.loss, np.full(len(intensive), not moving))
        if not moving:
            return result
        rows, gradient = np.arange(len(intensive)), self._gradient(found, intensive)
        history: list[tuple[Array, Array]] = []  # steps, and the changes of gradient they brought
        for count in range(max_steps + 1):
            step = -_corrected(self._inverse(found), history, gradient)
            go = -0.5 * row_dots(gradient, step) > gain * found.samples.mass
            # The last step is too small to need checking, unless the minimum lies at infinity.
            last = step * (~go & (self._length(step) < 1))[:, None]
            result.intensive[rows], result.converged[rows] = intensive, ~go
            result.intensive[rows, self._free] += last
            of_prior = self._prior_gradient(found.counts, intensive + self._widened(last) / 2)
            result.loss[rows] = found.samples.loss + row_dots(last, 0.5 * gradient - of_prior)
            if not go.any() or count == max_steps:
                break
            rows, start, before = rows[go], intensive[go], gradient[go]
            intensive, found = self._search(
                self._way, found.take(go), start, before, step[go], means=True
            )
            gradient = self._gradient(found, intensive)
            history = [(taken[go], change[go]) for taken, change in history[1 - _MEMORY :]]
            history.append(((intensive - start)[:, self._free], gradient - before))
        return result

    def _prior_gradient(self, counts: Counts, intensive: Array) -> Array:
        return self._way.prior.on_samples.gradient(intensive, counts.information(self._way.family))

    def _gradient(self, found: Evaluation, intensive: Array) -> Array:
        return self._way.gradient(found) + self._prior_gradient(found.counts, intensive)

    def _cost(self, found: Evaluation, intensive: Array) -> Array:
        pull = self._prior_gradient(found.counts, intensive)
        return found.samples.loss + 0.5 * row_dots(intensive[:, self._free], pull)

    def _length(self, step: Array) -> Array:
        """Return a bound on how far each step moves any logit."""
        return self._reach * np.linalg.norm(step, axis=1)

    def _widened(self, step: Array) -> Array:
        return np.pad(step, ((0, 0), (0, self._way.size - step.shape[1])))

    def _inverse(self, found: Evaluation) -> Callable[[Array], Array]:
        """Return the function that multiplies each sample's vector by its inverse curvature."""
        way, counts, (_, _, mass, means, _) = self._way, found.counts, found.samples
        size, centred = way.prior.n_free, way.family.normalised
        information = counts.information(way.family)
        weights, added = entry_weights(found)
        mean = means[:, :size]
        whole = np.maximum(mass + row_sums(counts.entries, added), 1e-3 * mass)
        if way.exact_curvature:
            sums = mass[:, None] * means
            if added.any():
                sums += product(with_values(counts.entries, added), way.features, compiled=False)
            matrices = from_pairs(sums[:, size:], size, way.dtype)
            if centred:
                cross = mean[:, :, None] * (sums[:, :size] - whole[:, None] * mean / 2)[:, None]
                matrices -= cross + cross.swapaxes(1, 2)
            matrices += way.prior.on_samples.precisions(information)
            return lambda vectors: solve(matrices, vectors)
        of_states = np.column_stack([np.ones(len(way.state_ranks)), uniform(way.state_ranks)])
        entries = drawn_entries(
            found, weights, np.column_stack([whole, np.ones(len(mass))]), of_states
        )
        inverse = self._curvature.solve
        return lambda vectors: inverse(
            entries, whole, information, mean, vectors, centred=centred
        ).astype(vectors.dtype)

    def _search(
        self,
        way: Pass,
        before: Evaluation,
        start: Array,
        gradient: Array,
        step: Array,
        *,
        means: bool,
    ) -> tuple[Array, Evaluation]:
        """Move along `step`, and shorten it for just the samples that got worse."""
        counts, (loss, log_z, mass, _, _) = before.counts, before.samples
        step = np.nan_to_num(step / np.maximum(1, self._length(step) / _LONGEST_STEP)[:, None])
        rounding = 4 * np.finfo(way.dtype).eps * (mass * (2 + abs(log_z)) + abs(loss))
        start_cost = self._cost(before, start)
        ceiling = (
            start_cost + rounding + (way.sampler is not self._way.sampler) * _DRAW_NOISE * mass
        )
        moved = start + self._widened(step).astype(start.dtype)
        found = way.evaluate(counts, moved, means=means)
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
            again = way.evaluate(counts.take(worse), moved[worse], means=means)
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
