import dask
import numpy as np
import pytest
import xarray as xr
from scipy import sparse, stats
from scipy.special import kl_div, rel_entr

import tmi_xr
from tests.assess.planted import planted, with_batches
from tmi_xr import InputError


@pytest.fixture(scope="module")
def halves():
    train, held_out = planted()[0].tmi.split(0.8)
    return train, held_out, train.tmi.fit(3, dispersion=0)


def literal(counts, q):
    x, depth = counts / counts.sum(1, keepdims=True), counts.sum(1)
    kl, null = rel_entr(x, q).sum(1), rel_entr(x, counts.sum(0) / counts.sum()).sum(1)
    return kl, np.exp(-(counts * np.log(q)).sum() / counts.sum()), 1 - depth @ kl / (depth @ null)


def assert_scores(found, expected):
    for name, value in zip(("kl", "perplexity", "deviance_explained"), expected, strict=True):
        np.testing.assert_allclose(found[name], value, rtol=1e-9)


def test_held_out_counts_are_scored_with_the_fitted_lambda(halves):
    _, held_out, model = halves
    found = model.tmi.score(held_out)
    assert_scores(found, literal(held_out["observed"].values, model.tmi.reconstruct().values))
    assert not found["refitted"].any()
    assert model.tmi.score(held_out, refit=True)["perplexity"] < found["perplexity"]


def test_new_samples_are_placed(halves):
    _, held_out, model = halves
    new = held_out.assign_coords(sample=[f"new{i}" for i in range(60)])
    found = model.tmi.score(new)
    q = model.tmi.transform(new).tmi.reconstruct().values
    assert_scores(found, literal(new["observed"].values, q))
    assert found["refitted"].all()
    with pytest.raises(InputError, match=r"'new0'.*refit=True"):
        model.tmi.score(new, refit=False)


def test_a_mixture_of_own_and_new_samples_is_never_silent(halves):
    _, held_out, model = halves
    part = model.isel(sample=slice(2, None))
    with pytest.warns(UserWarning, match="'s0', 's1'.*flatters"):
        mixed = part.tmi.score(held_out)
    assert mixed["refitted"].values.tolist() == [True] * 2 + [False] * 58
    with pytest.warns(UserWarning, match="left out"):
        own = part.tmi.score(held_out, refit=False)
    xr.testing.assert_allclose(own, model.tmi.score(held_out.isel(sample=slice(2, None))))


def test_positions_are_not_identities():
    counts = planted(n=120)[0]["observed"].values
    own, as_many = tmi_xr.from_table(counts[:60]), tmi_xr.from_table(counts[60:])
    model = own.tmi.fit(2)
    assert not model.tmi.score(own)["refitted"].any()
    for rows in counts[60:100], counts[60:61], counts[::-1]:
        other = tmi_xr.from_table(rows)
        xr.testing.assert_identical(model.tmi.score(other), model.tmi.score(other, refit=True))
    with pytest.raises(InputError, match=r"positions.*refit=True.*refit=False"):
        model.tmi.score(as_many)
    train, held_out = own.tmi.split(0.8)
    model = train.tmi.fit(2)
    assert not model.tmi.score(held_out.isel(sample=slice(9)))["refitted"].any()
    with pytest.raises(InputError, match="positions"):
        model.tmi.score(as_many.tmi.split(0.8)[1])


def test_a_sampled_model_does_not_take_other_numbered_rows_for_its_own():
    """With no structure, the KL of any two samples is alike."""
    rng = np.random.default_rng(0)
    own, other = (tmi_xr.from_table(rng.poisson(5, (30, 40))) for _ in range(2))
    model = own.tmi.fit(1, method="sampled")
    assert not model.tmi.score(own)["refitted"].any()
    with pytest.raises(InputError, match="positions"):
        model.tmi.score(other)


def test_samples_that_are_left_out_do_not_change_the_weights_of_the_others(halves):
    table = halves[0].assign_coords(worth=("sample", 1 + 9 * (np.arange(60) % 2)))
    own = table.isel(sample=slice(2, None))
    model = own.tmi.fit(2, weights="worth")
    with pytest.warns(UserWarning, match="left out"):
        found = model.tmi.score(table, refit=False)
    xr.testing.assert_allclose(found, model.tmi.score(own))


def test_overfitting_is_not_taken_for_other_samples():
    noise = tmi_xr.from_table(planted(strength=0)[0]["observed"].values)
    train, held_out = noise.tmi.split(0.5)
    assert train.tmi.fit(10, ridge=3, tol=1e-4).tmi.score(held_out)["deviance_explained"] < -0.05


@pytest.mark.parametrize("family", ["gibbs", "poisson"])
@pytest.mark.parametrize("pseudocount", [0, 0.5])
def test_training_data_get_the_models_own_kl(family, pseudocount):
    table = with_batches(n=45)[0]
    model = table.tmi.fit(2, family=family, pseudocount=pseudocount, covariates=["batch", "age"])
    found = model.tmi.score(table)
    np.testing.assert_allclose(found["kl"], model["kl"], rtol=1e-6)
    q = model.tmi.reconstruct().values
    expected = literal(table["observed"].values, q / q.sum(1, keepdims=True))[1]
    assert float(found["perplexity"]) == pytest.approx(expected)
    one = model.sel(sample="s4").tmi.score(table.sel(sample="s4"))
    np.testing.assert_allclose(one["kl"], model["kl"][4], rtol=1e-6)


def test_a_path_scores_samples_as_its_model_does():
    table = with_batches(n=45)[0]
    model = table.tmi.fit(2, covariates="batch")
    found = model.tmi.geodesic("s0", "s1").tmi.score(table)
    np.testing.assert_allclose(found["kl"], model["kl"], rtol=1e-6)


def test_poisson_rates_shrink_to_the_held_out_share(halves):
    train, held_out, _ = halves
    model = train.tmi.fit(3, family="poisson", dispersion=0)
    found, counts = model.tmi.score(held_out), held_out["observed"].values
    assert found.attrs["rate_scale"] == pytest.approx(0.25, rel=0.03)
    rates = found.attrs["rate_scale"] * model.tmi.reconstruct().values
    np.testing.assert_allclose(found["kl"], kl_div(counts, rates).sum(1))
    null = kl_div(counts, np.outer(counts.sum(1), counts.sum(0)) / counts.sum()).sum()
    np.testing.assert_allclose(found["deviance_explained"], 1 - found["kl"].sum() / null)


def test_order_storage_and_blocks_do_not_matter(halves, tmp_path):
    _, held_out, model = halves
    expected, back = model.tmi.score(held_out), slice(None, None, -1)
    matrix = sparse.csr_array(held_out["observed"].values)
    labels = {dim: held_out[dim].values for dim in ("sample", "state")}
    for table in (tmi_xr.from_table(matrix, **labels), held_out.chunk(sample=7, state=11)):
        with dask.config.set({"tmi.block-cells": 200}):
            found = model.tmi.score(table.isel(sample=back, state=back))
        xr.testing.assert_allclose(found.isel(sample=back), expected)
    expected.tmi.save(tmp_path / "score.zarr")
    xr.testing.assert_equal(tmi_xr.read(tmp_path / "score.zarr"), expected)


def test_each_loss_of_data_is_told_once(halves):
    _, held_out, model = halves
    table = held_out.copy(deep=True).assign_coords(state=["odd", *held_out["state"].values[1:]])
    table["observed"][3] = 0
    with pytest.warns(UserWarning, match="odd|s3") as told:
        found = model.tmi.score(table, refit=True)
    assert len(told) == 2
    assert "s3" not in found["sample"]


def test_data_are_told_to_fit_first(halves):
    with pytest.raises(InputError, match="Call fit first"):
        halves[0].tmi.score(halves[1])


@pytest.mark.parametrize("options", [{"dispersion": 0.02}, {"dispersion": 0, "weights": "equal"}])
def test_a_model_explains_some_of_its_own_table_by_its_own_measure(options):
    """One very deep sample is unlike the others, and is nearly all of the pooled counts."""
    counts = planted(depth=300)[0]["observed"].values.copy()
    counts[0] = 3000 * np.random.default_rng(0).permutation(counts[0])
    table = tmi_xr.from_table(counts)
    model = table.tmi.fit(1, baseline=True, **options)
    q, depth = model.tmi.reconstruct().values, counts.sum(1)

    def deviance(q):
        if not options["dispersion"]:
            return rel_entr(counts / depth[:, None], q).sum()
        saturated = stats.multinomial.logpmf(counts, depth, counts / depth[:, None])
        return np.sum(saturated - stats.dirichlet_multinomial.logpmf(counts, q / 0.02, depth))

    found = model.tmi.score(table)["deviance_explained"]
    assert literal(counts, q)[2] < 0 < found
    np.testing.assert_allclose(found, 1 - deviance(q) / deviance(q.mean(axis=0)), rtol=1e-6)
