"""A linear model of each state's damped share, from sums over the non-zeros.

docs/comparing.md gives the method and its reasons.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import svds
from scipy.special import exprel

from tmi_xr._arrays import Array, Rows, at_entries, dense, with_values
from tmi_xr._compare.least_squares import Design, summing

# A median's variance passes a mean's by π/2 − 1. Real states go together, so fewer count.
_MEDIAN_EXCESS = 3 * (np.pi / 2 - 1)
_MEDIAN_SQUARE = 0.455  # of a standard normal variable
# A state is tested if half the smaller side could have it, but within these numbers of samples.
FEWEST_PRESENT, _ENOUGH_PRESENT = 3, 10
_MOST_LEVERAGE = 0.75  # so that no residual is more than doubled
_ROUNDING = 1e-6  # of an error that comes from a difference of sums of squares
_MOST_FACTORS = 10  # real tables have few more that a hundred samples can show
_OBSERVATIONS_EACH, _STATES_EACH = 5, 15  # for each factor, so that its loadings are known well
_HUBER, _ROUNDS = 1.345, 10  # the usual bound on residuals, and enough reweightings to settle


def damped_shares(rows: Rows, depths: Array, states: Array, scale: Array) -> tuple[Rows, Rows]:
    """Return y = x/(x + a) for counts x, where a = depth·scale, and its slope in ln(abundance).

    Like a rank, y is bounded, so outliers weigh little. Thinning removes each count at the same
    rate, so the slope is x·(y(x) − y(x − 1)).
    """
    rows = sparse.csr_array(rows, dtype=np.float64)
    counts = (sparse.diags_array(depths / rows.sum(axis=1)) @ rows)[:, states]
    x, a = counts.data, at_entries(counts, depths) * scale[counts.indices]
    y = x / (x + a)
    return with_values(counts, y), with_values(counts, y * a / (a + np.maximum(x - 1, 0)))


class Residuals:
    """The weighted squares of mixing·(y − xβ), for any β, from sums over blocks of y's rows.

    The last column of y is the sum of the others, and stands for the typical state.
    """

    def __init__(self, x: Rows, mixing: Rows, weights: Array) -> None:
        self._mixing, self._weights = mixing, weights
        self._weighted_x = (mixing @ x).T @ sparse.diags_array(weights)
        self.xx = dense(self._weighted_x @ (mixing @ x))

    def sums(self, y: Rows) -> Array:
        """Return the products of y's columns with themselves, with the last, and with x's."""
        y = self._mixing @ y
        last = self._weights * dense(y[:, [-1]])[:, 0]
        squares = self._weights @ with_values(y, y.data**2)
        return np.vstack([squares, last @ y, dense(self._weighted_x @ y)])

    def relative_variance(self, sums: Array, beta: Array, slope: Array, mass: Array) -> Array:
        """Return the square of each state's residuals in logs, less those of the typical state."""
        yy, y_last, xy = sums[0], sums[1], sums[2:]
        unmet = self.xx @ beta - xy
        own = np.maximum(yy + np.sum(beta * (unmet - xy), axis=0), 0)
        shared = y_last + beta[:, -1] @ unmet - xy[:, -1] @ beta
        alone, whole = own[:-1] / slope**2, mass.sum()
        relative = alone - 2 * shared[:-1] / (slope * whole) + own[-1] / whole**2
        return np.maximum(relative, 0) + _MEDIAN_EXCESS * (mass / whole) ** 2 @ alone


class Sums(NamedTuple):
    pooled: Array  # as `Residuals.sums` gives them
    sandwich: Array
    levels: Array  # (side, state): Σ|a|·y over the observations with a > 0, and with a < 0
    slopes: Array  # the same of dy/d ln(abundance)
    present: Array  # how many observations have y > 0

    def added(*parts: "Sums") -> "Sums":
        return Sums._make(map(sum, zip(*parts, strict=True)))


class Contrast:
    """The tested coefficient aᵀy of a design with one tested column."""

    def __init__(self, design: Design, common: Array) -> None:
        """`common` holds y of the commonest states, in which factors of the noise are sought."""
        self._design, self._a = design, design.contrast()
        n, weights, leverage = len(self._a), design.weights, design.leverages
        # Satterthwaite's, so that a small group is not lent the freedom of a large one.
        self._freedom = np.clip(1 / np.sum(leverage**2) - 1, 1, design.residual_freedom)
        scores = _noise_factors(design, design.merge @ common, self._freedom)
        x = sparse.hstack([sparse.csr_array(scores), design.columns, np.ones((n, 1))], "csr")
        clusters, mixing = np.arange(n), sparse.eye_array(n, format="csr")
        if design.compares == "inside":  # the squares of the groups' means are taken away
            clusters, means = design.strata, summing(design.strata, weights)
            mixing, weights = sparse.vstack([mixing, means]), np.r_[weights, -1 / means.sum(axis=1)]
        self._pooled = Residuals(x, mixing, weights)
        # A cluster's square is enlarged by as much as the fit shrinks it.
        enlarged = 1 / (1 - np.minimum(np.bincount(clusters, leverage), _MOST_LEVERAGE))
        self._sandwich = Residuals(x, by_cluster := summing(clusters, self._a), enlarged)
        of_factors = enlarged @ (by_cluster @ scores) ** 2
        self._factor_errors = np.sqrt(np.maximum(1 / design.precision, of_factors))

    def sums(self, rows: Rows, samples: Array, depths: Array, states: Array, scale: Array) -> Sums:
        """Return the sums of the rows of some samples, which must make up whole groups."""
        merge = self._design.merge[:, samples]
        level, slope = (merge @ values for values in damped_shares(rows, depths, states, scale))
        y = sparse.hstack([level, sparse.csr_array(level.sum(axis=1)[:, None])], "csr")
        sides, present = np.maximum([self._a, -self._a], 0), level.sign().sum(axis=0)
        squares = self._pooled.sums(y), self._sandwich.sums(y)
        return Sums(*squares, sides @ level, sides @ slope, present)

    def estimate(self, sums: Sums, half_count: Array) -> Array:
        """Return each state's log change from the typical state's, its error, and their freedom."""
        a, design, n_factors = self._a, self._design, len(self._factor_errors)
        side, found = np.abs(a).sum() / 2, np.full((3, len(half_count)), np.nan)
        smaller_side = min(np.sum(own > _ROUNDING * side / len(a)) for own in (a, -a))
        enough = sums.present >= np.clip(smaller_side // 2, FEWEST_PRESENT, _ENOUGH_PRESENT)
        if not enough.any():
            return found
        floor = half_count * (a @ a) / (2 * side**2)  # in one sample, so that absence is finite
        levels = (sums.levels / side + floor) / (1 + 2 * floor)
        change, secant = _log_ratio(levels, sums.slopes / side + floor)
        freedom = self._freedom - n_factors
        mass = sums.slopes.mean(axis=0) / side  # each state's weight in the typical one
        beta = np.linalg.pinv(self._pooled.xx, _ROUNDING**2, hermitian=True) @ sums.pooled[2:]
        # Either variance alone is too small in one tail, where a rare state meets a small group.
        pooled = self._pooled.relative_variance(sums.pooled, beta, secant, mass)
        pooled /= design.precision * (design.residual_freedom - n_factors)
        sandwich = self._sandwich.relative_variance(sums.sandwich, beta, secant, mass)
        variance = np.maximum(pooled, sandwich * self._freedom / freedom)
        variance = variance[enough].clip((_ROUNDING * side) ** 2)
        loadings = beta[:n_factors, :-1] / secant - beta[:n_factors, -1:] / mass.sum()
        loadings, change = (loadings.T * self._factor_errors)[enough], side * change[enough]
        change, error = _less_chance(change, variance, loadings, self._freedom)
        change -= side * _typical(change / side, error / side, mass[enough])
        found[:, enough] = np.broadcast_arrays(change, error, freedom)
        return found


def _log_ratio(levels: Array, slopes: Array) -> tuple[Array, Array]:
    """Return the change in ln(abundance) between two mean levels H of y, and ΔH over that change.

    The change is ∫ dH/slope, where 1/slope is nearly 1/H + rise/(1 − H), as for a logit.
    """
    rise = np.maximum(np.sum((levels / slopes - 1) * (1 - levels), axis=0), 0) / levels.sum(axis=0)
    secant = 1 / (1 / _logarithmic_mean(*levels) + rise / _logarithmic_mean(*(1 - levels)))
    return (levels[0] - levels[1]) / secant, secant


def _logarithmic_mean(a: Array, b: Array) -> Array:
    return b * exprel(np.log(a / b))


def _noise_factors(design: Design, values: Array, freedom: float) -> Array:
    """Return the principal components of the residuals, along which many states rise and fall.

    They have unit variance and are orthogonal to the design's columns, so they change no contrast.
    """
    roots, n_free = np.sqrt(design.weights)[:, None], design.residual_freedom
    left = roots * design.unexplained(values)
    norms = np.linalg.norm(left, axis=0)
    left = left[:, varying := norms > 1e-9] / norms[varying]
    most = min(_MOST_FACTORS, int(freedom / _OBSERVATIONS_EACH), left.shape[1] // _STATES_EACH)
    if not most:
        return left[:, :0]
    scores, singular, _ = svds(left, most, rng=0)
    # Independent states give values up to the edge of Marchenko and Pastur's law.
    return scores[:, singular > 1 + np.sqrt(left.shape[1] / n_free)] * np.sqrt(n_free) / roots


def _less_chance(
    change: Array, variance: Array, loadings: Array, freedom: float
) -> tuple[Array, Array]:
    """Return each change less what chance shifts of the factors add to it, and its error then.

    That leaves smaller errors (Wang, Zhao, Hastie and Owen 2017). But a real change often lies
    along a factor too, so no more is taken away than chance could give. `loadings` are the changes
    for a shift of one standard error. The regression over states is robust, as some truly change.
    """
    errors, weights = np.sqrt(variance), np.ones(len(change))
    x, z = np.column_stack([loadings, weights]) / errors[:, None], change / errors
    for _ in range(_ROUNDS):
        covariance = np.linalg.pinv(x.T * weights @ x)
        fitted = covariance @ (x.T * weights @ z)
        weights = _HUBER / np.maximum(np.abs(z - x @ fitted), _HUBER)
    share = 1 / np.maximum(fitted[:-1] ** 2, 1)  # chance gives a shift a mean square of 1
    shifts = share * fitted[:-1]
    # The loadings and the shifts are estimates too.
    of_loadings, used = variance * (shifts @ shifts) / freedom, loadings * share
    of_shifts = np.sum(used @ covariance[:-1, :-1] * used, axis=1)
    variance = variance + loadings**2 @ (1 - share) + of_loadings + of_shifts
    return change - loadings @ shifts, np.sqrt(variance)


def _typical(change: Array, error: Array, mass: Array) -> float:
    """Return the median change, or a part of it if the states differ by more than their errors.

    Where two communities share little, no change is typical, and the shares are left as they are.
    """
    median = _weighted_median(change, mass)
    spread = _weighted_median((change - median) ** 2, mass) / _MEDIAN_SQUARE
    return median / (1 + max(spread - _weighted_median(error**2, mass), 0))


def _weighted_median(values: Array, weights: Array) -> float:
    order = np.argsort(values)
    middles = np.cumsum(weights[order]) - weights[order] / 2
    return float(np.interp(weights.sum() / 2, middles, values[order]))


def combined(estimates: Array) -> Array:
    """Return each state's change, error and freedom, from those inside and between groups.

    All states weigh the two alike, lest an error that is small by chance should win.
    """
    usual = np.ma.median(np.ma.masked_invalid(estimates[:, 1]), axis=1).filled(np.inf)
    weights = np.isfinite(estimates[:, 1]) / usual[:, None] ** 2
    # A part that weighs little must not alone speak for a state that the other finds too rare.
    weights /= np.where(weights[np.argmin(usual)], weights.sum(axis=0), np.nan)
    return weighted_sum(weights, np.nan_to_num(estimates, nan=1))  # those have no weight


def weighted_sum(weights: Array, estimates: Array) -> Array:
    """Return the change, error and Satterthwaite's freedom of a sum of independent estimates."""
    changes, errors, freedom = np.moveaxis(estimates, 1, 0)
    squares = (weights * errors) ** 2
    change, variance = np.sum(weights * changes, axis=0), squares.sum(axis=0)
    return np.stack([change, np.sqrt(variance), variance**2 / np.sum(squares**2 / freedom, axis=0)])
