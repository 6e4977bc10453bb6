"""Fits of counts that vary more than a multinomial or a Poisson allows."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import rel_entr

import tmi_xr
from tests.assess.planted import coverage, kl_from, overdispersed
from tmi_xr import InputError

SMALL = {"n": 150, "d": 100, "k": 2}
TABLE, TRUTH, _ = overdispersed(0.01, **SMALL)
TABLE = TABLE.assign_coords(batch=("sample", np.arange(150) % 2 == 0))


@pytest.mark.parametrize(
    ("family", "dispersion", "method"),
    [
        ("gibbs", 0.001, "exact"),
        ("gibbs", 0.05, "exact"),
        ("gibbs", 0.01, "sampled"),
        ("poisson", 0.5, "exact"),
        ("poisson", 0.5, "sampled"),
    ],
)
def test_a_planted_dispersion_is_found_and_errors_cover(family, dispersion, method):
    table, q, lam = overdispersed(dispersion, 1, family=family, **SMALL)
    model = table.tmi.fit(2, family=family, method=method, tol=1e-4)
    assert model.dispersion == pytest.approx(dispersion, rel=0.1)
    assert 0.9 < coverage(lam, model) < 0.98
    plain = table.tmi.fit(2, family=family, dispersion=0, ridge=3, tol=1e-4)
    assert kl_from(q, model) < (0.6 if dispersion in (0.01, 0.05) else 0.9) * kl_from(q, plain)
    with pytest.warns(UserWarning, match=r"too small.*dispersion='auto'"):
        assert coverage(lam, plain) < 0.7


def test_the_estimate_allows_for_the_parameters_fitted():
    """A third of the noise goes into the factors here."""
    table = overdispersed(0.01, n=40, d=40, k=6, depth=50_000)[0]
    assert table.tmi.fit(6, tol=1e-5).dispersion == pytest.approx(0.01, rel=0.15)


@pytest.mark.parametrize("family", ["gibbs", "poisson"])
def test_no_excess_gives_the_plain_fit(family):
    table = overdispersed(0, family=family, **SMALL)[0]
    plain = table.tmi.fit(2, family=family, dispersion=0)
    plain.tmi.standard_error()  # with no warning
    for dispersion in "auto", 1e-300:
        model = table.tmi.fit(2, family=family, dispersion=dispersion)
        assert model.dispersion < 1e-3 * (1 if family == "poisson" else 0.01)
        assert kl_from(plain.tmi.reconstruct().values, model) < 2e-5


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"covariates": "batch", "weights": "equal"},
        {"smoothness": 2, "graph": sparse.eye_array(100, k=1) + sparse.eye_array(100, k=-1)},
    ],
    ids=["plain", "covariates", "smoothness"],
)
def test_a_stored_model_keeps_its_likelihood_and_kl_its_meaning(options, tmp_path):
    TABLE.tmi.fit(2, **options, tol=1e-4).tmi.save(tmp_path / "model.zarr")
    model = tmi_xr.read(tmp_path / "model.zarr")
    assert model.dispersion == pytest.approx(0.01, rel=0.1)
    shares = TABLE["observed"].values / TABLE["observed"].values.sum(axis=1, keepdims=True)
    assert_allclose(model["kl"], rel_entr(shares, model.tmi.reconstruct()).sum(axis=1), rtol=1e-6)
    placed = model.tmi.transform(TABLE)
    for name in "intensive", "kl":
        assert_allclose(placed[name], model[name], atol=1e-5)


def test_an_update_comes_near_the_joint_fit():
    old, new = (TABLE.isel(sample=part) for part in (slice(30), slice(30, None)))
    first = old.tmi.fit(2, tol=1e-4)
    larger, joint = first.tmi.update(new, tol=1e-4), TABLE.tmi.fit(2, tol=1e-4)
    assert larger.dispersion == first.dispersion
    placed = first.tmi.transform(new)
    later = (each.sel(sample=new["sample"]) for each in (placed, larger, joint))
    before, after, best = (kl_from(TRUTH[30:], each) for each in later)
    assert before - after > 0.8 * (before - best) > 0


def test_a_checkpoint_resumes_and_knows_its_dispersion(tmp_path):
    options = {"checkpoint": tmp_path / "progress.zarr", "tol": 1e-5}
    with pytest.warns(tmi_xr.ConvergenceWarning):
        TABLE.tmi.fit(2, max_iter=7, **options)
    with pytest.raises(InputError, match="different dispersion"):
        TABLE.tmi.fit(2, **options | {"dispersion": 0.01})
    resumed, whole = TABLE.tmi.fit(2, **options), TABLE.tmi.fit(2, tol=1e-5)
    assert resumed.dispersion == pytest.approx(whole.dispersion, rel=0.03)
    assert kl_from(whole.tmi.reconstruct().values, resumed) < 1e-4


def test_order_and_blocks_do_not_matter():
    import dask

    expected = TABLE.tmi.fit(2, tol=1e-4)
    with dask.config.set({"tmi.block-cells": 3000}):
        found = TABLE.isel(sample=slice(None, None, -1)).tmi.fit(2, tol=1e-4)
    xr.testing.assert_allclose(found["kl"].sel(sample=TABLE["sample"]), expected["kl"], rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dispersion": -0.1}, "dispersion.*0 or more"),
        ({"dispersion": np.nan}, "dispersion.*finite"),
        ({"dispersion": np.inf}, "dispersion.*finite"),
        ({"dispersion": "yes"}, "dispersion, if not 'auto'"),
        ({"dispersion": 1e9}, "pass its inverse"),
        ({"dispersion": 0.1, "pseudocount": 1}, "dispersion.*pseudocount"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(InputError, match=message):
        TABLE.tmi.fit(2, **options)


def test_proportions_are_refused():
    shares = TABLE / TABLE.sum("state")
    model = TABLE.tmi.fit(1, dispersion=0.01, tol=0.1)
    for call in (
        lambda: shares.tmi.fit(2, dispersion=0.1),
        lambda: shares.tmi.select([1], holdout="cells", dispersion=0.1),
        lambda: model.tmi.transform(shares),
        lambda: model.tmi.score(shares),
    ):
        with pytest.raises(InputError, match=r"describes counts.*proportions"):
            call()
