"""A linear model of each state's damped log share, from sums over the non-zeros.

docs/comparing.md gives the method and its reasons.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import digamma, exprel, stdtr

from tmi_xr._arrays import Array, Rows, dense
from tmi_xr._arrays.reading import Reading
from tmi_xr._compare.design import Design, summing

_MEDIAN_EXCESS = np.pi / 2 - 1  # by which a median's variance passes a mean's
_MEDIAN_SQUARE = 0.455  # of a standard normal variable
FEWEST_PRESENT, _ENOUGH_PRESENT = 3, 10
_MOST_LEVERAGE, _LEAST_SAY = 0.75, 0.25
_ROUNDING = 1e-6  # of an error that comes from a difference of sums of squares


class Part(NamedTuple):
    """A block's share of the design. Its observations are its samples, or its groups' means."""

    stretch: Array  # turns each sample into counts
    merge: Rows  # from samples to observations
    columns: Rows
    weights: Array
    contrasts: Array
    sandwiched: Array  # the same, enlarged by as much as the fit shrinks residuals
    compared: Array  # whether an observation has a real say in a contrast
    clusters: Array  # observations that may be correlated share a code
    absorbed: bool  # whether each cluster has an intercept of its own


@dataclass(frozen=True)
class Moments:
    """The sums that give the residuals' squares of y = x·β, for any β.

    The last column of y is the sum of the others, and stands for the typical state.
    """

    yy: Array
    y_last: Array
    xy: Array
    xx: Array

    @classmethod
    def of(cls, mixing: Rows, x: Rows, y: Rows) -> "Moments":
        x, y = mixing @ x, mixing @ y
        squares = np.bincount(y.indices, y.data**2, y.shape[1])
        return cls(squares, y.T @ dense(y[:, [-1]])[:, 0], dense(x.T @ y), dense(x.T @ x))

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def __neg__(self) -> "Moments":
        return Moments(*(-sums for sums in vars(self).values()))

    def relative_variance(self, beta: Array, slope: Array, vote: Array) -> Array:
        """Return the square of each state's residuals in logs, less those of the typical state."""
        unmet = self.xx @ beta - self.xy
        own = np.maximum(self.yy + np.sum(beta * (unmet - self.xy), axis=0), 0)
        shared = self.y_last + beta[:, -1] @ unmet - self.xy[:, -1] @ beta
        alone, whole = own[:-1] / slope**2, vote.sum()
        relative = alone - 2 * shared[:-1] / (slope * whole) + own[-1] / whole**2
        return np.maximum(relative, 0) + _MEDIAN_EXCESS * (vote / whole) ** 2 @ alone


class Sums(NamedTuple):
    pooled: Moments
    sandwiches: Array  # a `Moments` for each contrast
    levels: Array  # (side, contrast, state): Σ|a|·y over the samples with a > 0, and with a < 0
    slopes: Array  # the same of dy/d ln(abundance)
    present: Array  # (contrast, state): how many of the observations that it compares have y > 0


def join_sums(*parts: Sums) -> Sums:
    return Sums._make(sum(field[1:], field[0]) for field in zip(*parts, strict=True))


def share_sums(rows: Rows, reading: Reading) -> Array:
    """Return each state's summed share, and the number of samples that have it."""
    rows = sparse.csr_array(rows)
    present = np.bincount(rows.indices, rows.data > 0, rows.shape[1])
    return np.stack([rows.T @ (1 / rows.sum(axis=1)), present])


def damped_logs(counts: Rows, depths: Array, scale: Array) -> tuple[Rows, Rows]:
    """Return y = ψ(x + a) − ψ(a), where a = depth·scale, and its slope in ln(abundance).

    y estimates ln(1 + share/scale) with a mean that barely depends on the depth, and is 0 at x = 0.
    Thinning removes each count at the same rate, so the slope is x·(y(x) − y(x − 1)).
    """
    x, a = counts.data, np.repeat(depths, np.diff(counts.indptr)) * scale[counts.indices]
    level, slope = counts.copy(), counts.copy()
    level.data, slope.data = digamma(x + a) - digamma(a), x / (a + np.maximum(x - 1, 0))
    return level, slope


def block_sums(rows: Rows, reading: Reading, part: Part, states: Array, scale: Array) -> Sums:
    counts = sparse.diags_array(part.stretch) @ sparse.csr_array(rows)
    logs = damped_logs(counts[:, states], counts.sum(axis=1), scale)
    level, slope = (part.merge @ values for values in logs)
    x, y = part.columns, sparse.hstack([level, sparse.csr_array(level.sum(axis=1)[:, None])], "csr")
    pooled = Moments.of(sparse.diags_array(np.sqrt(part.weights), format="csr"), x, y)
    if part.absorbed:
        roots = np.sqrt(np.bincount(part.clusters, part.weights))[part.clusters]
        pooled += -Moments.of(summing(part.clusters, part.weights / roots), x, y)
    sandwiches = np.empty(part.contrasts.shape[1], object)
    for place, contrast in enumerate(part.sandwiched.T):
        sandwiches[place] = Moments.of(summing(part.clusters, contrast), x, y)
    sides = np.maximum(part.contrasts.T, 0), np.maximum(-part.contrasts.T, 0)
    levels, slopes = (np.stack([side @ values for side in sides]) for values in (level, slope))
    return Sums(pooled, sandwiches, levels, slopes, part.compared.T @ level.sign())


def log_ratio(levels: Array, slopes: Array) -> tuple[Array, Array]:
    """Return the change in ln(abundance) between two mean levels H of y, and ΔH over that change.

    The change is ∫ dH/slope. H/slope is 1 at H = 0 and nearly a line, which gives ln H + rise·H.
    """
    rise = np.maximum(np.sum(levels / slopes - 1, axis=0), 0) / levels.sum(axis=0)
    logarithmic_mean = levels[1] * exprel(np.log(levels[0] / levels[1]))
    secant = 1 / (1 / logarithmic_mean + rise)
    return (levels[0] - levels[1]) / secant, secant


def weighted_median(values: Array, weights: Array) -> float:
    order = np.argsort(values)
    middles = np.cumsum(weights[order]) - weights[order] / 2
    return float(np.interp(weights.sum() / 2, middles, values[order]))


def typical(change: Array, error: Array, vote: Array) -> float:
    """Return the median change, or a part of it if the states differ by more than their errors.

    Where two communities share little, no change is typical, and the shares are left as they are.
    """
    median = weighted_median(change, vote)
    spread = weighted_median((change - median) ** 2, vote) / _MEDIAN_SQUARE
    return median / (1 + max(spread - weighted_median(error**2, vote), 0))


class Contrasts:
    """The weights a of the observations in each tested coefficient aᵀy."""

    def __init__(self, design: Design, clusters: Array) -> None:
        self.values = design.contrasts()
        # Covariates give the samples of other levels a little weight, too.
        sides = np.maximum([self.values, -self.values], 0)
        usual = np.sum(sides**2, axis=1, keepdims=True) / sides.sum(axis=1, keepdims=True)
        self.compared = (sides > _LEAST_SAY * usual).any(axis=0)
        squares = self.values**2 / design.weights[:, None]
        self._variance = squares.sum(axis=0)  # for a residual variance of 1
        leverage = squares / self._variance
        of_clusters = (summing(clusters, np.ones(len(clusters))) @ leverage)[clusters]
        self.sandwiched = self.values / np.sqrt(1 - np.minimum(of_clusters, _MOST_LEVERAGE))
        self._residual_freedom = design.residual_freedom
        # Satterthwaite's, so that a small group is not lent the freedom of a large one.
        self._freedom = np.clip(1 / np.sum(leverage**2, axis=0) - 1, 1, design.residual_freedom)

    def test(self, sums: Sums, beta: Array, place: int, half_count: Array) -> Array:
        """Return each state's log change from the typical state's, its error and its p-value."""
        a = self.values[:, place]
        side = np.abs(a).sum() / 2
        smaller_side = min(np.sum(self.compared[:, place] & own) for own in (a > 0, a < 0))
        enough = sums.present[place] >= np.clip(smaller_side // 2, FEWEST_PRESENT, _ENOUGH_PRESENT)
        if not enough.any():
            return np.full((3, len(enough)), np.nan)
        levels, slopes = sums.levels[:, place] / side, sums.slopes[:, place] / side
        floor = half_count * (a @ a) / (2 * side**2)  # in one sample, so that absence is finite
        change, secant = log_ratio(levels + floor, slopes + floor)
        vote = slopes.mean(axis=0)
        # Either variance alone is too small in one tail, where a rare state meets a small group.
        pooled = sums.pooled.relative_variance(beta, secant, vote) / self._residual_freedom
        sandwich = sums.sandwiches[place].relative_variance(beta, secant, vote)
        error = np.sqrt(np.maximum(pooled * self._variance[place], sandwich))
        error = np.maximum(error, _ROUNDING * side)
        change = side * (change - typical(change[enough], error[enough] / side, vote[enough]))
        p_value = 2 * stdtr(self._freedom[place], -np.abs(change) / error)
        return np.where(enough, [change, error, p_value], np.nan)
