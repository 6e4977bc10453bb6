"""The overdispersed likelihoods against SciPy's, and their derivatives against differences."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special, stats

import tmi_xr
from tmi_xr._model import FAMILIES, with_dispersion
from tmi_xr._model.missing import Missing
from tmi_xr._model.overdispersed import rising
from tmi_xr._model.prior import Prior
from tmi_xr._passes.counts import Counts
from tmi_xr._passes.exact import ExactPass
from tmi_xr._passes.plan import choose_plan
from tmi_xr._passes.sampled import SampledPass
from tmi_xr._passes.staircase import Staircase

RNG = np.random.default_rng(0)
INTENSIVE, EXTENSIVE = RNG.normal(size=(12, 3)), RNG.normal(size=(3, 40))
MASK = RNG.random((12, 40)) < 0.2
TABLE = RNG.negative_binomial(0.4, 0.05, (12, 40))
CASES = [("gibbs", 0.02), ("poisson", 0.7), ("gibbs", 0), ("poisson", 0)]


def log_likelihoods(name, dispersion, intensive, extensive, mask):
    found = []
    for x, logits, gone in zip(TABLE, -intensive @ extensive, mask, strict=True):
        x, q = x[~gone], (special.softmax if name == "gibbs" else np.exp)(logits[~gone])
        if name == "gibbs" and dispersion:
            found.append(stats.dirichlet_multinomial.logpmf(x, q / dispersion, x.sum()))
        elif name == "gibbs":
            found.append(stats.multinomial.logpmf(x, x.sum(), q))
        elif dispersion:
            found.append(stats.nbinom.logpmf(x, 1 / dispersion, 1 / (1 + dispersion * q)).sum())
        else:
            found.append(stats.poisson.logpmf(x, q).sum())
    return np.array(found)


def block(name, mask):
    rows, ones = sparse.csr_array(TABLE * ~mask), np.ones(12)
    totals = rows.sum(axis=1) * ones
    missing = Missing.of(mask) if mask.any() else None
    return Counts(rows, totals if name == "gibbs" else ones, ones, totals, 0.0, missing=missing)


def slopes(function, point):
    steps = 1e-5 * np.eye(point.size).reshape(-1, *point.shape)
    found = [(function(point + step) - function(point - step)) / 2e-5 for step in steps]
    return np.reshape(found, point.shape)


@pytest.mark.parametrize("count", [0, 1, 2, 8, 9, 70, 10**7])
@pytest.mark.parametrize("step", [1e-25, 1e-6, 0.03, 50])
def test_rising_is_the_gamma_functions_at_any_step(count, step):
    for q in 1e-200, 1e-4, 1.0:
        with mpmath.workdps(260):
            r = mpmath.mpf(q) / step
            log = mpmath.loggamma(r + count) - mpmath.loggamma(r) + count * mpmath.log(step)
            shares = r * (mpmath.psi(0, r + count) - mpmath.psi(0, r))
        found = rising(float(count), np.log(q), step)
        assert_allclose(found[:2], [float(log), float(shares)], rtol=1e-9, atol=1e-8)
        if count < 100:
            assert_allclose(found[2], np.sum((q / (q + step * np.arange(count))) ** 2), rtol=1e-4)


@pytest.mark.parametrize("mask", [MASK, MASK & False], ids=["gaps", "whole"])
@pytest.mark.parametrize(("name", "dispersion"), CASES)
@pytest.mark.parametrize("method", ["exact", "sampled"])
def test_score_gives_scipys_likelihood(name, dispersion, mask, method):
    model = tmi_xr.make_model(INTENSIVE, EXTENSIVE, family=name)
    model["extensive"].attrs.update(tmi_dispersion=dispersion, tmi_method=method)
    table = tmi_xr.from_table(TABLE)["observed"]
    found = model.tmi.score(table, refit=False, missing=table.copy(data=mask))["log_likelihood"]
    expected = log_likelihoods(name, dispersion, INTENSIVE, EXTENSIVE, mask)
    assert_allclose(found, expected, rtol=1e-9 if method == "exact" else 1e-5)


@pytest.mark.parametrize(("name", "dispersion"), CASES)
def test_both_passes_have_the_likelihoods_slopes(name, dispersion):
    family, counts, ranks = (
        with_dispersion(FAMILIES[name], dispersion),
        block(name, MASK),
        np.arange(12),
    )
    prior = Prior.even(3, 0.0)
    exact = ExactPass(EXTENSIVE, prior, choose_plan(family, 12, np.arange(40), 3, 0, True, 0))
    stairs = Staircase.of(np.ones(40), 40, 1.0)
    sampled = SampledPass(EXTENSIVE, family, prior, np.ones(40), (stairs, stairs), 1.0)

    def loss(intensive, extensive):
        return -log_likelihoods(name, dispersion, intensive, extensive, MASK).sum()

    in_intensive, constants = slopes(lambda at: loss(at, EXTENSIVE), INTENSIVE), []
    for way in exact, sampled:
        rows = way._rows(counts, ranks)
        tile = rows.evaluate(INTENSIVE)
        means = rows.tiler.moments(tile) if way is exact else tile.cells
        assert_allclose(rows.gradient(INTENSIVE, tile, means), in_intensive, atol=2e-3, rtol=1e-4)
        moved, sums = way.visit(counts, INTENSIVE, ranks)
        expected = slopes(lambda at, moved=moved: loss(moved, at), EXTENSIVE)
        assert_allclose(sums.data_moments - sums.moments[1:], expected, atol=2e-3, rtol=1e-4)
        assert loss(moved, EXTENSIVE) < loss(INTENSIVE, EXTENSIVE)
        constants.append(sums.cost - loss(moved, EXTENSIVE))
    assert_allclose(*constants, atol=0.05)


def test_drawn_sums_of_the_negative_binomial_are_unbiased():
    family, counts = with_dispersion(FAMILIES["poisson"], 0.7), block("poisson", MASK)
    stairs, rng, costs = Staircase.of(np.ones(40), 10, 1e9), np.random.default_rng(0), []
    for each in [
        Staircase.of(np.ones(40), 40, 1.0),
        *(stairs.shuffled(np.arange(40), rng) for _ in range(300)),
    ]:
        way = SampledPass(EXTENSIVE, family, Prior.even(3, 0.0), np.ones(40), (each, each), 1.0)
        costs.append(way.weigh(counts, INTENSIVE, np.arange(12))[0].sum())
    assert np.std(costs[1:]) > 1
    assert abs(np.mean(costs[1:]) - costs[0]) < 4 * stats.sem(costs[1:])


@pytest.mark.parametrize("q", [1e-5, 1e-3, 0.05])
def test_the_information_is_that_of_a_beta_binomial(q):
    shape, counts = q / 0.01, np.arange(2001)
    chances = stats.betabinom.pmf(counts, 2000, shape, 100 - shape)
    expected = (
        shape**2 * chances @ (special.polygamma(1, shape) - special.polygamma(1, shape + counts))
    )
    found = with_dispersion(FAMILIES["gibbs"], 0.01).information(np.array([[q]]), np.array([2000]))
    assert_allclose(found, expected, rtol=0.02)
