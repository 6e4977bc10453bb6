"""Likelihoods whose counts vary more than a plain family's, and the estimate of their φ.

They differ from it only at a table's entries. Their gradient is a plain one's, with each count
replaced by a smaller working count.
"""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from tmi_xr._arrays import Array, Rows, row_sums
from tmi_xr._model.family import GIBBS, POISSON, Family, Gibbs, Poisson

MOST_DISPERSION = 1e4  # past which every sample would hold one state
_LEAST_EXCESS = 2e-3  # of the variance; less changes no result, and its curvature is rounding
_LONGEST_STEP = 3.0  # of ln(1 + excess), over which the loss is far from a parabola
_SETTLED = 0.01  # a change of φ, as a share, that no user would see
_CHANCE = 4  # φ is 0 unless it lies this far from 0, in squared standard errors
_LEAST_LOG_SHAPE = -35  # below it, Γ(r) is 1/r to the last digit
_CHUNK = 2**14  # entries at a time, so that the many temporaries stay in cache


class EntryTerms(NamedTuple):
    """What an overdispersed likelihood makes of each entry of a table."""

    working: Array  # the count that gives its gradient under the plain likelihood
    information: Array  # about its logit; a sample's sum has Fisher's as its mean
    curvature_ratio: Array  # the curvature that a step should assume, over the plain one


class DispersionSums(NamedTuple):
    """How the loss and the information change with ln φ."""

    slope: float
    curvature: float
    information_slope: float
    information: float  # of all entries


class DispersionStep(NamedTuple):
    family: "Overdispersed"
    change: float  # that the step is expected to make in the loss
    error: float  # by which that may be off
    settled: bool
    significant: bool  # whether φ can be told from 0


class Overdispersed(Family):
    """Its loss is the negative log-likelihood, less that of the saturated plain model."""

    def __init__(self, dispersion: float) -> None:
        self.dispersion = dispersion
        self._precision = 1 / max(dispersion, 1e-30)

    def free_energy(self, log_z: Array) -> Array:
        return np.zeros_like(log_z)

    def data_terms(self, x: Array) -> Array:
        return np.zeros_like(x)

    @abstractmethod
    def at_entries(self, counts: Rows, log_q: Array, totals: Array) -> tuple[Array, EntryTerms]:
        """Return what the entries of a CSR table add to each sample's loss, and their terms."""

    @abstractmethod
    def derivatives(
        self, counts: Rows, log_q: Array, totals: Array, terms: EntryTerms, of_zeros: Array
    ) -> Array:
        """Return each sample's derivatives in ln φ. `of_zeros` is Σₐ q/(1 + φq) less their loss."""

    @abstractmethod
    def information(self, values: Array, totals: Array) -> Array:
        """Return Fisher's information about each cell's logit, for counts of the mean totals·q."""

    @staticmethod
    @abstractmethod
    def usual_count(totals: Array, n_entries: int) -> float:
        """Return the n for which the variance of a usual count is 1 + nφ times the plain one."""

    def stepped(
        self, sums: DispersionSums, usual_count: float, n_fitted: float, count_weight: float
    ) -> DispersionStep:
        """Take Newton's step in ln(1 + nφ), in which the loss is nearly a parabola.

        The factors absorb some of the noise. So, as Cox and Reid (1987) do, the loss gains half
        the log of the information for each of the `n_fitted` parameters. `count_weight` is what
        one count weighs in the loss.
        """
        excess = usual_count * self.dispersion
        rate, now = excess / (1 + excess), np.log1p(excess)
        slope, curvature = sums.slope / rate, max(sums.curvature / rate**2, 0)
        adjustment = (
            0.5 * count_weight * (n_fitted / sums.information) * sums.information_slope / rate
        )
        whole = slope + adjustment  # whose second part bends about as much as it slopes
        step = -whole / max(curvature + abs(adjustment), abs(whole) / _LONGEST_STEP, 1e-300)
        bounds = np.log1p([_LEAST_EXCESS, usual_count * MOST_DISPERSION])
        step = np.clip(now + step, *bounds) - now
        information = curvature / count_weight
        return DispersionStep(
            type(self)(float(np.expm1(now + step) / usual_count)),
            step * (slope + 0.5 * curvature * step),
            0.25 * abs(step) * (abs(slope) + curvature * abs(step)),
            abs(step) <= _SETTLED * np.clip(now, 0.4, 1) or 0 < information * step**2 < 0.01,
            now + step > 1.001 * bounds[0] and not 0 < information * (now + step) ** 2 < _CHANCE,
        )


class DirichletMultinomial(Overdispersed, Gibbs):
    """Counts of a given total, with the parameters q/φ."""

    plain = GIBBS
    _SHAPES = np.exp(np.linspace(-9, 9, 37))  # q/φ, at which the information is worked out
    _LOG_TIMES = np.linspace(-20, 13, 67)  # the nodes of its integral

    def at_entries(self, counts: Rows, log_q: Array, totals: Array) -> tuple[Array, EntryTerms]:
        log_precision = np.log(self._precision)
        gain, working, information = log_rising(counts.data, log_q + float(log_precision))
        whole = log_rising(totals, np.full(len(totals), log_precision))[0]
        terms = EntryTerms(working, information, information / working)
        return whole - row_sums(counts, gain), terms

    def derivatives(
        self, counts: Rows, log_q: Array, totals: Array, terms: EntryTerms, of_zeros: Array
    ) -> Array:
        _, expected, squares = log_rising(totals, np.full(len(totals), np.log(self._precision)))
        working, information = (row_sums(counts, each) for each in terms[:2])
        slope = working - expected
        curvature = information - squares - slope * (1 + 1 / (1 + totals * self.dispersion))
        # By the midpoint rule, an entry's information is 1 + (x − 1)·r²/((r + ½)(r + x − ½)).
        shape = np.exp(log_q) * float(self._precision)
        rest = np.maximum(counts.data, 1, dtype=log_q.dtype, casting="unsafe") - 0.5
        decline = (terms.information - 1) * (0.5 / (shape + 0.5) + rest / (shape + rest))
        return np.stack([slope, curvature, -row_sums(counts, decline)])

    def information(self, values: Array, totals: Array) -> Array:
        """a²·E[ψ′(a) − ψ′(a + x)] for a = q/φ, taking x as negative binomial with the mean n·q.

        That is a²·∫ t·exp(−at)·(1 − E exp(−xt))/(1 − exp(−t)) dt, which is smooth in ln a.
        """
        times, shapes = np.exp(self._LOG_TIMES), self._SHAPES[:, None]
        gone = -np.expm1(-times)
        kernel = shapes * times**2 * np.exp(-shapes * times) / gone * np.diff(self._LOG_TIMES)[0]
        places = np.log(np.maximum(values * self._precision, 1e-300))
        result = np.empty_like(values)
        for row, excess in enumerate(totals * self.dispersion):
            per_shape = (kernel * -np.expm1(-shapes * np.log1p(excess * gone))).sum(axis=1)
            result[row] = np.interp(places[row], np.log(self._SHAPES), per_shape)
        return result * values * (1 + self._precision)

    def inflation(self, totals: Array, n_states: int) -> Array:
        excess = np.maximum(totals * self.dispersion, 1e-30)
        return excess / np.log1p(excess)

    @staticmethod
    def usual_count(totals: Array, n_entries: int) -> float:
        return float(max(np.median(totals), 1))


class NegativeBinomial(Overdispersed, Poisson):
    """Counts with the mean q and the variance q + φq². A zero's loss is ln(1 + φq)/φ."""

    plain = POISSON

    def __init__(self, dispersion: float) -> None:
        super().__init__(dispersion)
        self.saturation = dispersion

    def at_entries(self, counts: Rows, log_q: Array, totals: Array) -> tuple[Array, EntryTerms]:
        x, log_odds = counts.data, log_q - np.log(self._precision)
        losses = x * np.logaddexp(0, -log_odds) - self._rising(x)[0]
        share = np.exp(-np.logaddexp(0, log_odds))  # 1/(1 + φq)
        ratio = np.maximum(1, (1 + self.dispersion * x) * share)  # observed, if above expected
        parts = (each.astype(log_q.dtype) for each in (x * share, x * share, ratio))
        return row_sums(counts, losses), EntryTerms(*parts)

    def _rising(self, counts: Array) -> Array:
        return log_rising(counts, np.full(len(counts), np.log(self._precision)))

    def derivatives(
        self, counts: Rows, log_q: Array, totals: Array, terms: EntryTerms, of_zeros: Array
    ) -> Array:
        x, working, phi = counts.data, terms.working.astype(np.float64), self.dispersion
        slope = row_sums(counts, self._rising(x)[1] - working) + of_zeros
        # Fisher's information, from the pairs of counts. It is exact as φ goes to 0.
        pairs = row_sums(counts, (phi * working) ** 2 * np.maximum(1 - 1 / x, 0))
        curvature = 0.5 * pairs * (1 + 2 * phi) / (1 + phi) ** 2
        return np.stack([slope, curvature, -row_sums(counts, working * (1 - working / x))])

    def information(self, values: Array, totals: Array) -> Array:
        means = totals[:, None] * values
        return means / (1 + self.dispersion * means)

    def inflation(self, totals: Array, n_states: int) -> Array:
        return 1 + self.dispersion * totals / n_states

    @staticmethod
    def usual_count(totals: Array, n_entries: int) -> float:
        return float(totals.sum() / n_entries)


def with_dispersion(family: Family, dispersion: float) -> Family:
    """Return the family that has the same q and this φ."""
    return _kind(family)(dispersion) if dispersion else family.plain


def first_dispersion(family: Family, totals: Array, n_entries: int) -> float:
    """Return a φ to begin an estimate at: a mild one, but for counts too deep to be so exact."""
    return max(0.3 / _kind(family).usual_count(totals, n_entries), 1e-4)


def _kind(family: Family) -> type[Overdispersed]:
    return DirichletMultinomial if family.normalised else NegativeBinomial


def log_rising(counts: Array, log_shape: Array) -> Array:
    """Return ln Γ(r + x) − ln Γ(r) − x·ln x + x for counts x and shapes r, and two more rows.

    They are Σ r/(r + i) and Σ (r/(r + i))² over i < x, from the derivatives in r. No large terms
    cancel, however large x or r is.
    """
    result = np.ones((3, len(counts)), log_shape.dtype)
    result[0] += log_shape  # all is now right for a count of 1, which most are
    others = np.flatnonzero(counts != 1)
    # float32 is three times as quick, but the fourth power of r + x must fit into it.
    fits = counts.max(initial=0) < 1e8 and log_shape.max(initial=0) < 18
    dtype = log_shape.dtype if fits else np.float64
    for start in range(0, len(others), _CHUNK):
        some = others[start : start + _CHUNK]
        x, log_r = counts.take(some).astype(dtype), log_shape.take(some).astype(dtype)
        r = np.exp(np.maximum(log_r, _LEAST_LOG_SHAPE))
        low, high = _gamma_terms(r), _gamma_terms(r + x)
        growth, z = np.log1p(x * low.inverse), r + 4
        log = (z - 0.5) * growth + x * np.log1p(z / x) + np.log(low.product / high.product)
        result[0][some] = log + (high.log - low.log) + np.minimum(log_r - _LEAST_LOG_SHAPE, 0)
        result[1][some] = r * (growth + (high.first - low.first))
        result[2][some] = r * r * (x * low.inverse * high.inverse + (low.second - high.second))
    return result


class _GammaTerms(NamedTuple):
    inverse: Array  # 1/z, for z = y + 4
    product: Array  # Γ(z)/Γ(y)
    log: Array  # ln Γ(z), less its leading terms (z − ½)·ln z − z + ½·ln 2π
    first: Array  # ψ(y) − ln z
    second: Array  # ψ′(y) − 1/z


def _gamma_terms(y: Array) -> _GammaTerms:
    """Stirling's series at y + 4, where it is good to 1e-7. SciPy's ψ′ is twenty times slower."""
    w, s = 1 / (y + 4), y * (y + 3)
    w2, product, slope = w * w, s * (s + 2), 2 * y + 3
    inverse = 1 / product
    harmonic = 2 * slope * (s + 1) * inverse  # Σ 1/(y + i) over i < 4
    squares = harmonic * harmonic - (12 * s + 22) * inverse
    return _GammaTerms(
        w,
        product,
        w * (1 / 12 - w2 * (1 / 360 - w2 / 1260)),
        -0.5 * w - w2 * (1 / 12 - w2 * (1 / 120 - w2 / 252)) - harmonic,
        w2 * (0.5 + w * (1 / 6 - w2 * (1 / 30 - w2 / 42))) + squares,
    )
