import numpy as np
import pytest
import xarray as xr
from scipy.special import softmax

import tmi_xr
from tests.assess.planted import labelled, planted, with_batches
from tmi_xr import InputError


def covered(model, truth):
    error = model.tmi.standard_error()
    return float((abs(model["intensive"] - truth) < 1.96 * error).mean())


@pytest.mark.parametrize(
    ("family", "weights"), [("gibbs", "total"), ("gibbs", "equal"), ("poisson", "total")]
)
def test_intervals_cover_when_y_is_known(family, weights):
    rng = np.random.default_rng(0)
    lam, y = 0.6 * rng.normal(size=(2000, 3)), 0.7 * rng.normal(size=(3, 25))
    if family == "poisson":
        lam[:, 0], y[0] = rng.uniform(3, 6, 2000), -1
        counts = rng.poisson(np.exp(-lam @ y))
    else:
        counts = rng.multinomial(rng.integers(200, 20_000, 2000), softmax(-lam @ y, axis=1))
    known = tmi_xr.make_model(lam, y, family=family)
    placed = known.tmi.transform(tmi_xr.from_table(counts), weights=weights)
    assert covered(placed, lam) == pytest.approx(0.95, abs=0.012)


def test_intervals_cover_after_a_whole_fit():
    table, lam, y, _ = planted(n=1500, depth=1000, strength=0.5)
    model = table.tmi.fit(2, baseline=True).tmi.align(y)
    # The baseline takes the mean of λ.
    assert covered(model, lam - lam.mean(axis=0)) == pytest.approx(0.95, abs=0.02)


def test_each_sample_has_its_own_covariates_and_the_ridge():
    model = with_batches(n=45)[0].tmi.fit(2, covariates=["batch", "age"], ridge=50, dispersion=0)
    y, found = model["extensive"].values, model.tmi.standard_error()
    for q, error in zip(model.tmi.reconstruct().values, found.values, strict=True):
        information = 5000 * np.cov(y, aweights=q, ddof=0) + 50 * np.eye(2)
        np.testing.assert_allclose(error, np.sqrt(np.diag(np.linalg.inv(information))), 1e-5)
    assert "batch" in found.coords
    xr.testing.assert_allclose(model.isel(sample=7).tmi.standard_error(), found.isel(sample=7))


@pytest.mark.parametrize("total", [1, 100])
def test_proportions_need_their_depth(total):
    counts = planted()[0]["observed"].values
    shares = labelled(counts / 2000 * total).assign_coords(reads=("sample", np.full(60, 2000)))
    model = shares.tmi.fit(3, ridge=3 * total / 2000)
    with pytest.raises(InputError, match=r"not counts.*depth="):
        model.tmi.standard_error()
    expected = labelled(counts).tmi.fit(3, ridge=3, dispersion=0).tmi.standard_error()
    for depth in (2000, "reads", shares["reads"][::-1]):
        np.testing.assert_allclose(model.tmi.standard_error(depth=depth), expected, rtol=1e-2)
    with pytest.raises(InputError, match="missing or not positive for 's0'"):
        model.tmi.standard_error(depth=shares["reads"][1:])


def test_dependent_components_are_infinitely_uncertain():
    model = tmi_xr.make_model([[0.0, 0, 0]], [[1, -1, 0, 0], [2, -2, 0, 0], [0, 0, 1, -1]])
    error = model.tmi.standard_error(depth=200).values
    np.testing.assert_allclose(error, [[np.inf, np.inf, 0.1]])
    with pytest.raises(InputError, match="Pass it as depth="):
        model.tmi.standard_error()
