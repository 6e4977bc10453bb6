import numpy as np
import pytest
import xarray as xr
from scipy.spatial.distance import squareform
from scipy.special import rel_entr, softmax

import tmi_xr
from tests.assess.planted import labelled, with_batches
from tmi_xr import InputError


@pytest.fixture(scope="module")
def study():
    table, lam = with_batches()
    return table, lam, table.tmi.fit(2, baseline=True, covariates=["batch", "age"])


def explained(values, by):
    design = np.column_stack([np.ones(len(by)), by])
    left = values - design @ np.linalg.lstsq(design, values, rcond=None)[0]
    return 1 - left.var(axis=0).sum() / values.var(axis=0).sum()


def nuisance(table):
    return np.column_stack([table["batch"] == "a", table["batch"] == "b", table["age"]])


@pytest.mark.parametrize("family", ["gibbs", "poisson"])
def test_a_planted_batch_effect_leaves_lambda(study, family):
    table, lam, _ = study
    size = 2 + (family == "poisson")
    plain = table.tmi.fit(size, family=family, baseline=True)["intensive"].values
    cleaned = table.tmi.fit(size, family=family, covariates=["batch", "age"])["intensive"].values
    assert explained(plain, nuisance(table)) > 0.6
    assert explained(cleaned, nuisance(table)) < 0.01
    assert explained(lam, cleaned) > 0.93


def test_it_leaves_the_embeddings_too(study):
    table, lam, model = study
    for embedding in (model.tmi.inpca(2), model.tmi.iskl(2)):
        assert explained(embedding["embedding"].values, nuisance(table)) < 0.03
        assert explained(lam, embedding["embedding"].values) > 0.85
        placed = embedding.tmi.project(table.isel(sample=[5, 9]), model)
        np.testing.assert_allclose(placed["embedding"], embedding["embedding"][[5, 9]], atol=1e-4)


def test_geometry_is_taken_at_the_mean_covariates(study):
    model = study[2].isel(sample=slice(4))
    energy = model["intensive"].values @ model["extensive"].values
    q = np.exp(
        -energy - study[2]["known_intensive"].values.mean(0) @ model["known_extensive"].values
    )
    q /= q.sum(axis=1, keepdims=True)
    fisher = [np.cov(model["extensive"].values, aweights=row, ddof=0) for row in q]
    np.testing.assert_allclose(model.tmi.metric(), fisher, rtol=1e-8)
    kl = rel_entr(q[:, None], q).sum(axis=-1)
    found = squareform(model.tmi.divergence("skl").values, checks=False)
    np.testing.assert_allclose(found, squareform(kl + kl.T), rtol=1e-6)
    path = model.tmi.geodesic("s0", "s1", n_steps=3)
    np.testing.assert_allclose(path.tmi.reconstruct()[[0, -1]], q[:2], rtol=1e-6)


def test_transform_works_after_save_and_rotate(study, tmp_path):
    table, _, model = study
    model.tmi.rotate().tmi.save(tmp_path / "model.zarr")
    stored, one_batch = tmi_xr.read(tmp_path / "model.zarr"), {"sample": slice(1, None, 3)}
    placed = stored.tmi.transform(table.isel(one_batch))
    expected = model.tmi.reconstruct().isel(one_batch)
    np.testing.assert_allclose(placed.tmi.reconstruct(), expected, rtol=1e-4)
    xr.testing.assert_allclose(stored.tmi.score(table), model.tmi.score(table))


def test_an_unseen_category_and_a_missing_value_are_named(study):
    table, _, model = study
    new = table.isel(sample=[0, 1])
    with pytest.raises(InputError, match=r"never saw: 'z'.*'s1'"):
        model.tmi.transform(new.assign_coords(batch=("sample", ["a", "z"])))
    with pytest.raises(InputError, match="'age' is missing for the samples 's0'"):
        model.tmi.transform(new.assign_coords(age=("sample", [np.nan, 30])))


def batch_offset(model, kinds):
    """How far apart the batches of one kind lie, over the distance between kinds."""
    groups = model["intensive"].assign_coords(kind=("sample", kinds)).groupby(["kind", "batch"])
    means = groups.mean().transpose("kind", "batch", ...).values
    return np.linalg.norm(means[0, 0] - means[0, 1]) / np.linalg.norm(means[0, 0] - means[1, 0])


def test_batches_of_unlike_make_up_do_not_split_a_kind(tmp_path):
    rng, batch = np.random.default_rng(0), np.arange(240) % 2
    kinds = rng.integers(3, size=240) * (batch == 0)  # the second batch has one kind of three
    logits = 0.6 * rng.normal(size=(3, 150))[kinds] + 0.7 * rng.normal(size=(2, 150))[batch]
    logits += 0.1 * rng.normal(size=(240, 2)) @ rng.normal(size=(2, 150))
    table = labelled(rng.multinomial(1000, softmax(logits, axis=1)))
    table = table.assign_coords(batch=("sample", np.array(["a", "b"])[batch]))
    old, new = table.isel(sample=slice(200)), table.isel(sample=slice(200, None))
    old.tmi.fit(covariates="batch", tol=1e-3).tmi.rotate().tmi.save(tmp_path / "model.zarr")
    model = tmi_xr.read(tmp_path / "model.zarr")
    assert batch_offset(model, kinds[:200]) < 0.05
    assert batch_offset(old.tmi.fit(4, covariates="batch", ridge=3, tol=1e-3), kinds[:200]) > 0.3
    np.testing.assert_allclose(model.tmi.score(old)["kl"], model["kl"], rtol=1e-6)
    np.testing.assert_allclose(model.tmi.transform(old)["intensive"], model["intensive"], atol=1e-5)
    assert batch_offset(model.tmi.update(new, tol=1e-3), kinds) < 0.1
    with pytest.raises(InputError, match="use update"):
        model.tmi.transform(new.assign_coords(batch=("sample", ["c"] * 40)))
