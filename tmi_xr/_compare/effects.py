"""A linear model of each state's damped share, from sums over the non-zeros.

docs/comparing.md gives the method and its reasons.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import exprel, stdtr

from tmi_xr._arrays import Array, Rows, dense
from tmi_xr._compare.factors import chance_part, with_factors
from tmi_xr._compare.least_squares import Design, summing

# A median's variance passes a mean's by π/2 − 1. Real states go together, so fewer count.
_MEDIAN_EXCESS = 3 * (np.pi / 2 - 1)
_MEDIAN_SQUARE = 0.455  # of a standard normal variable
# A state is tested if half the smaller side could have it, but within these numbers of samples.
FEWEST_PRESENT, _ENOUGH_PRESENT = 3, 10
_MOST_LEVERAGE = 0.75  # so that no residual is more than doubled
_ROUNDING = 1e-6  # of an error that comes from a difference of sums of squares


class Part(NamedTuple):
    """A block's rows of the design."""

    depths: Array  # of its samples
    merge: Rows  # from those to its observations
    columns: Rows
    weights: Array
    contrast: Array
    sandwiched: Array  # the same, enlarged by as much as the fit shrinks residuals
    clusters: Array  # observations that may be correlated share a code
    absorbed: bool  # whether each cluster has an intercept of its own


class Moments(NamedTuple):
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
    sandwich: Moments
    levels: Array  # (side, state): Σ|a|·y over the observations with a > 0, and with a < 0
    slopes: Array  # the same of dy/d ln(abundance)
    present: Array  # how many observations have y > 0


def joined(*parts: Any) -> Any:
    """Add up arrays, or named tuples of them."""
    if isinstance(parts[0], tuple):
        return type(parts[0])(*map(joined, *parts))
    return sum(parts[1:], parts[0])


def damped_shares(rows: Rows, depths: Array, states: Array, scale: Array) -> tuple[Rows, Rows]:
    """Return y = x/(x + a) for counts x, where a = depth·scale, and its slope in ln(abundance).

    Like a rank, y is bounded, so outliers weigh little. Thinning removes each count at the same
    rate, so the slope is x·(y(x) − y(x − 1)).
    """
    counts = (sparse.diags_array(depths / rows.sum(axis=1)) @ sparse.csr_array(rows))[:, states]
    x, a = counts.data, np.repeat(depths, np.diff(counts.indptr)) * scale[counts.indices]
    level, slope = counts.copy(), counts.copy()
    level.data = x / (x + a)
    slope.data = level.data * a / (a + np.maximum(x - 1, 0))
    return level, slope


def block_sums(rows: Rows, part: Part, states: Array, scale: Array) -> Sums:
    level, slope = (part.merge @ v for v in damped_shares(rows, part.depths, states, scale))
    x, y = part.columns, sparse.hstack([level, sparse.csr_array(level.sum(axis=1)[:, None])], "csr")
    pooled = Moments.of(sparse.diags_array(np.sqrt(part.weights), format="csr"), x, y)
    if part.absorbed:
        roots = np.sqrt(np.bincount(part.clusters, part.weights))[part.clusters]
        means = Moments.of(summing(part.clusters, part.weights / roots), x, y)
        pooled = Moments(*map(np.subtract, pooled, means))
    sandwich = Moments.of(summing(part.clusters, part.sandwiched), x, y)
    sides = np.maximum([part.contrast, -part.contrast], 0)
    return Sums(pooled, sandwich, sides @ level, sides @ slope, level.sign().sum(axis=0))


def log_ratio(levels: Array, slopes: Array) -> tuple[Array, Array]:
    """Return the change in ln(abundance) between two mean levels H of y, and ΔH over that change.

    The change is ∫ dH/slope, where 1/slope is nearly 1/H + rise/(1 − H), as for a logit.
    """
    rise = np.maximum(np.sum((levels / slopes - 1) * (1 - levels), axis=0), 0) / levels.sum(axis=0)
    secant = 1 / (1 / _logarithmic_mean(*levels) + rise / _logarithmic_mean(*(1 - levels)))
    return (levels[0] - levels[1]) / secant, secant


def _logarithmic_mean(a: Array, b: Array) -> Array:
    return b * exprel(np.log(a / b))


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


class Contrast:
    """The tested coefficient aᵀy of a design with one tested column."""

    def __init__(self, design: Design, common: Array) -> None:
        """`common` holds y of the commonest states, in which factors of the noise are sought."""
        self._a, self._absorbed = design.contrast(), design.compares == "inside groups"
        self._clusters = design.strata if self._absorbed else np.arange(len(self._a))
        leverage = design.leverages
        of_clusters = np.bincount(self._clusters, leverage)
        self._sandwiched = (
            self._a / np.sqrt(1 - np.minimum(of_clusters, _MOST_LEVERAGE))[self._clusters]
        )
        # Satterthwaite's, so that a small group is not lent the freedom of a large one.
        self._freedom = np.clip(1 / np.sum(leverage**2) - 1, 1, design.residual_freedom)
        self._design, scores = with_factors(design, design.merge @ common, self._freedom)
        self._columns, self._inverse = self._design.with_intercept()
        sandwich = np.sum((summing(self._clusters, self._sandwiched) @ scores) ** 2, axis=0)
        self._factor_errors = np.sqrt(np.maximum(1 / design.precision, sandwich))

    def part(self, samples: Array, depths: Array) -> Part:
        """Return the part for these samples, which must make up whole groups."""
        merge = self._design.merge[:, samples]
        own = np.flatnonzero(np.diff(merge.indptr))
        x, weights, a, sandwiched = (
            v[own] for v in (self._columns, self._design.weights, self._a, self._sandwiched)
        )
        clusters = np.unique(self._clusters[own], return_inverse=True)[1]
        return Part(
            depths[samples], merge[own], x, weights, a, sandwiched, clusters, self._absorbed
        )

    def estimate(self, sums: Sums, half_count: Array) -> Array:
        """Return each state's log change from the typical state's, its error, and their freedom."""
        a, design, beta = self._a, self._design, self._inverse @ sums.pooled.xy
        side = np.abs(a).sum() / 2
        smaller_side = min(np.sum(own > _ROUNDING * side / len(a)) for own in (a, -a))
        enough = sums.present >= np.clip(smaller_side // 2, FEWEST_PRESENT, _ENOUGH_PRESENT)
        if not enough.any():
            return np.full((3, len(enough)), np.nan)
        floor = half_count * (a @ a) / (2 * side**2)  # in one sample, so that absence is finite
        levels = (sums.levels / side + floor) / (1 + 2 * floor)
        change, secant = log_ratio(levels, sums.slopes / side + floor)
        vote, n_factors = sums.slopes.mean(axis=0) / side, len(self._factor_errors)
        freedom = self._freedom - n_factors
        # Either variance alone is too small in one tail, where a rare state meets a small group.
        pooled = sums.pooled.relative_variance(beta, secant, vote) / design.residual_freedom
        sandwich = sums.sandwich.relative_variance(beta, secant, vote) * self._freedom / freedom
        variance = np.maximum(pooled / design.precision, sandwich).clip((_ROUNDING * side) ** 2)
        loadings = beta[:n_factors, :-1] / secant - beta[:n_factors, -1:] / vote.sum()
        loadings, change = (loadings.T * self._factor_errors)[enough], side * change[enough]
        chance, variance = chance_part(change, variance[enough], loadings, self._freedom)
        change, error = change - chance, np.sqrt(variance)
        change -= side * typical(change / side, error / side, vote[enough])
        found = np.full((3, len(enough)), np.nan)
        found[:, enough] = np.broadcast_arrays(change, error, freedom)
        return found


def combined(estimates: Array) -> Array:
    """Return each state's change, error and freedom, from those inside and between groups.

    All states weigh the two alike, lest an error that is small by chance should win.
    """
    changes, errors, freedom = np.moveaxis(estimates, 1, 0)
    usual = np.ma.median(np.ma.masked_invalid(errors), axis=1).filled(np.inf)
    with np.errstate(invalid="ignore"):
        weights = np.isfinite(errors) / usual[:, None] ** 2
        weights /= weights.sum(axis=0)
        squares = (weights * errors) ** 2
        change, variance = np.nansum(weights * changes, axis=0), np.nansum(squares, axis=0)
        freedom = variance**2 / np.nansum(squares**2 / freedom, axis=0)
    # A part that weighs little must not alone speak for a state that the other finds too rare.
    tested = np.isfinite(errors[np.argmin(usual)])
    return np.where(tested, [change, np.sqrt(variance), freedom], np.nan)


def signed_sum(signs: Sequence[int], estimates: Array) -> Array:
    """Return the change, error, freedom and p-value of a signed sum of independent estimates."""
    changes, errors, freedom = np.moveaxis(estimates, 1, 0)
    change, error = np.dot(signs, changes), np.linalg.norm(errors, axis=0)
    freedom = error**4 / np.sum(errors**4 / freedom, axis=0)
    return np.stack([change, error, freedom, 2 * stdtr(freedom, -np.abs(change) / error)])
