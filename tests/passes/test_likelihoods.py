"""The overdispersed likelihoods against SciPy's, and their derivatives against differences."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special, stats

import tmi_xr
from tmi_xr._model import FAMILIES, with_dispersion
from tmi_xr._model.missing import Missing
from tmi_xr._model.overdispersed import log_rising
from tmi_xr._model.prior import Prior
from tmi_xr._passes.counts import Counts
from tmi_xr._passes.evaluation import Pass
from tmi_xr._passes.extensive import Sums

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
    return Counts(
        rows, totals if name == "gibbs" else ones, ones, totals, np.arange(12), 0.0, missing
    )


def slopes(function, point):
    steps = 1e-5 * np.eye(point.size).reshape(-1, *point.shape)
    found = [(function(point + step) - function(point - step)) / 2e-5 for step in steps]
    return np.reshape(found, point.shape)


@pytest.mark.parametrize("count", [1, 2, 9, 70, 10**7, 10**17])
def test_log_rising_is_the_gamma_functions_at_any_size(count):
    for shape in 1e-200, 1e-4, 1.0, 30.0, 1e6, 1e25:
        with mpmath.workdps(260):
            r, x = mpmath.mpf(shape), mpmath.mpf(count)
            log = mpmath.loggamma(r + x) - mpmath.loggamma(r) - x * mpmath.log(x) + x
            shares = r * (mpmath.psi(0, r + x) - mpmath.psi(0, r))
            squares = r * r * (mpmath.psi(1, r) - mpmath.psi(1, r + x))
        found = log_rising(np.array([count], float), np.log([shape]))[:, 0]
        assert_allclose(found, [float(log), float(shares), float(squares)], rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("mask", [MASK, MASK & False], ids=["gaps", "whole"])
@pytest.mark.parametrize(("name", "dispersion"), CASES)
@pytest.mark.parametrize("method", ["exact", "sampled"])
def test_score_gives_scipys_likelihood(name, dispersion, mask, method):
    model = tmi_xr.make_model(INTENSIVE, EXTENSIVE, family=name)
    model["extensive"].attrs.update(tmi_dispersion=dispersion, tmi_method=method)
    table = tmi_xr.from_table(TABLE)["observed"]
    found = model.tmi.score(table, refit=False, missing=table.copy(data=mask))["log_likelihood"]
    expected = log_likelihoods(name, dispersion, INTENSIVE, EXTENSIVE, mask)
    assert_allclose(found, expected, rtol=1e-7 if method == "exact" else 1e-5)


@pytest.mark.parametrize(("name", "dispersion"), CASES)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_pass_has_the_likelihoods_slopes(name, dispersion, dtype):
    def loss(intensive=INTENSIVE, extensive=EXTENSIVE, dispersion=dispersion):
        return -log_likelihoods(name, dispersion, intensive, extensive, MASK).sum()

    family, points = with_dispersion(FAMILIES[name], dispersion), INTENSIVE.astype(dtype)
    of_states = np.ones(40), np.arange(40)
    pass_ = Pass(EXTENSIVE.T.astype(dtype), family, Prior.of(3, 0.0), *of_states, dtype, False)
    found = pass_.evaluate(block(name, MASK), points, means=True)
    sums, close = Sums.of(pass_, points, found), {"atol": 2e-3, "rtol": 1e-4}
    assert_allclose(pass_.gradient(found), slopes(loss, INTENSIVE), **close)
    assert_allclose(sums.gradient.T, slopes(lambda at: loss(extensive=at), EXTENSIVE), **close)
    in_log = slopes(lambda at: loss(dispersion=dispersion * np.exp(at[0])), np.zeros(1))
    assert_allclose(sums.dispersion[0], in_log[0], **close)


@pytest.mark.parametrize("q", [1e-5, 1e-3, 0.05])
def test_the_information_is_that_of_a_beta_binomial(q):
    shape, counts = q / 0.01, np.arange(2001)
    chances = stats.betabinom.pmf(counts, 2000, shape, 100 - shape)
    expected = (
        shape**2 * chances @ (special.polygamma(1, shape) - special.polygamma(1, shape + counts))
    )
    found = with_dispersion(FAMILIES["gibbs"], 0.01).information(np.array([[q]]), np.array([2000]))
    assert_allclose(found, expected, rtol=0.02)
