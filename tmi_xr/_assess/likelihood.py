"""How far a table lies from some distributions, by each of the measures that results report."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import gammaln, xlogy

from tmi_xr._arrays import Array, row_dots, row_sums
from tmi_xr._fit.building import build_problem
from tmi_xr._fit.plan import Plan
from tmi_xr._fit.weights import sample_weights
from tmi_xr._model import GIBBS, Family, Manifold, Overdispersed
from tmi_xr._model.prior import Prior
from tmi_xr._passes.counts import Counts, data_term
from tmi_xr._passes.evaluation import Pass
from tmi_xr._samples.samples import Samples


class Misfit(NamedTuple):
    kl: Array
    surprise: Array  # −Σ x·ln q, of the real counts and the normalised q
    counts: Array  # without the pseudocount
    log_likelihood: Array  # under the model's own likelihood
    deviance: Array  # half of each sample's, under that likelihood
    deviance_explained: float  # under the plain one; NaN if the samples do not differ

    @property
    def perplexity(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(self.surprise.sum() / self.counts.sum()))


class Scorer:
    """The plain likelihood of a table: no penalty, and samples weighed by their totals."""

    def __init__(self, samples: Samples, family: Family, method: str) -> None:
        weight, known = sample_weights("total", samples, family), np.ones((len(samples), 0))
        plan = Plan(method, False, [], 0, double=method == "exact")
        problem = build_problem(samples, family, weight, known, Prior.of(0, 0.0), plan)
        self._problem, self._weight, self._whole = problem, weight, samples.survey.whole
        pooled, totals = problem.unit * problem.state_mass, problem.totals
        profile = problem.missing.profile(pooled, totals) if problem.missing else pooled
        points, manifold = self.flat(np.maximum(profile, 1e-300), GIBBS)
        # −Σ x·ln q under the mean profile, from the totals of the samples and the states alone.
        self._null_surprise = pooled @ manifold.offset + totals @ (points[:, 0] + np.log(totals))

    def of(self, intensive: Array, manifold: Manifold) -> Misfit:
        """Only whole numbers have a probability. Others' log-likelihood lacks the factorials."""
        problem, family = self._problem, manifold.family
        points = np.column_stack([intensive, np.ones(len(intensive))])
        pass_ = replace(problem, family=family).pass_at(manifold.rows.T)
        terms = np.vstack(problem.sweep.gather(_terms, [points], [pass_]))
        loss, counts, surprise, own, likelihood, orderings = terms.T
        kl = loss / problem.weight
        saturated = own if family.normalised else own + xlogy(counts, counts) - counts
        deviance = saturated - likelihood if family.dispersion else self._weight * kl
        null_cost = own.sum() + self._null_surprise
        differ = null_cost > 1e-12 * counts.sum()
        explained = 1 - self._weight @ kl / null_cost if differ else np.nan
        likelihood = likelihood + self._whole * orderings
        return Misfit(kl, surprise, counts, likelihood, deviance, explained)

    def flat(self, profile: Array, family: Family, share: float = 1) -> tuple[Array, Manifold]:
        """Return the model that gives every sample one profile, at its own total over `share`."""
        profile, missing = profile / profile.sum(), self._problem.missing
        present = np.maximum(1 - missing.times(profile), 1e-300) if missing else 1
        points = np.log(present * share / self._problem.totals)[:, None]
        return points, Manifold(np.ones((1, profile.size)), -np.log(profile), family)


def _terms(counts: Counts, intensive: Array, pass_: Pass) -> Array:
    """Return six sums for each sample.

    They are the weighted KL; the real counts, and their −Σ x·ln q under the normalised q;
    Σ x·ln(x/n); and the two parts of the real counts' log-likelihood: that which the model has a
    say in, and the factorials.
    """
    family, intensive = pass_.family.plain, intensive.astype(pass_.extensive.dtype)
    counts = counts._replace(rows=sparse.csr_array(counts.rows), drawn=None)
    found = replace(pass_, family=family).evaluate(counts, intensive, means=False)
    loss, log_z = np.maximum(found.samples.loss + data_term(counts, family), 0), found.samples.log_z
    ones, rows = np.ones(len(loss)), sparse.csr_array(counts.rows, dtype=np.float64)
    plain = counts._replace(rows=rows, scale=ones, weight=ones)
    bare, real = plain._replace(pseudocount=0.0), row_sums(rows, rows.data)
    energy = row_dots(bare.times(pass_.extensive), intensive)
    own = data_term(plain._replace(weight=counts.totals), GIBBS)
    likelihood = -energy - family.free_energy(log_z) * (real if family.normalised else 1)
    if pass_.family.saturation:  # its zeros have a loss of their own
        loss_in_full = pass_.evaluate(bare, intensive, means=False).samples.loss
        likelihood = data_term(bare, family) - loss_in_full
    elif isinstance(pass_.family, Overdispersed):
        likelihood = own - pass_.family.at_entries(rows, found.entries.log_q, counts.totals)[0]
    orderings = family.normalised * gammaln(real + 1) - row_sums(rows, gammaln(rows.data + 1))
    return np.column_stack([loss, real, energy + real * log_z, own, likelihood, orderings])
