import numpy as np
import pytest
import xarray as xr

import tmi_xr
from tests.interpret.corpus import planted
from tmi_xr import InputError

TABLE, SHARES = planted()


@pytest.fixture(scope="module")
def model():
    return TABLE.tmi.fit(3, baseline=True)


def divergences(asked, model):
    p, q = asked.tmi.reconstruct().values[:, None], model.tmi.reconstruct().values
    return ((p - q) * np.log(p / q)).sum(axis=-1)


def assert_nearest(found, model, between):
    order = np.argsort(between)[:, : found.sizes["rank"]]
    np.testing.assert_array_equal(found["neighbor"], model["sample"].values[order])
    np.testing.assert_array_equal(found["neighbor_topic"], model["topic"].values[order])
    np.testing.assert_allclose(
        found["divergence"], np.sort(between)[:, : order.shape[1]], atol=1e-12
    )


@pytest.mark.parametrize("family", ["gibbs", "poisson"])
def test_labels_find_the_others_by_symmetrised_kl(family):
    model = TABLE.tmi.fit(3, family=family, max_iter=50, tol=1e-3)
    between = divergences(model, model) + np.diag(np.full(300, np.inf))
    assert_nearest(model.tmi.nearest(model["sample"], 7, metric="skl"), model, between)
    assert_nearest(model.tmi.nearest("text5", 1000, metric="skl"), model, between[5:6])
    assert model.tmi.nearest("text5", 1000).sizes == {"sample": 1, "rank": 299}


def test_tables_and_models_are_queries_whatever_their_labels(model, tmp_path):
    new = planted(5, seed=1)[0]
    placed = model.tmi.transform(new)
    model.tmi.save(tmp_path / "model.zarr")
    for query in new, new["observed"].T, placed:
        found = tmi_xr.read(tmp_path / "model.zarr").tmi.nearest(query, 300, metric="skl")
        assert_nearest(found, model, divergences(placed, model))
    np.testing.assert_array_equal(found["topic"], new["topic"])
    np.testing.assert_array_equal(found["unexplained"], placed["unexplained"])
    found.tmi.save(tmp_path / "found.zarr")
    xr.testing.assert_equal(tmi_xr.read(tmp_path / "found.zarr"), found)
    for one in TABLE.sel(sample="text9"), model.sel(sample="text9"):
        assert model.tmi.nearest(one, 1)["neighbor"].item() == "text9"


def test_cosine_is_that_of_the_whitened_means_in_any_gauge():
    rng = np.random.default_rng(0)
    intensive, extensive = rng.normal(size=(1000, 3)), rng.normal(size=(3, 8))
    model = tmi_xr.make_model(intensive, extensive)
    q = model.tmi.reconstruct().values
    fisher = np.cov(extensive, aweights=q.mean(axis=0), ddof=0)
    offsets = (q - q.mean(axis=0)) @ extensive.T
    products = offsets @ np.linalg.solve(fisher, offsets.T)
    products += (np.sqrt(products.diagonal()).mean() / 2) ** 2
    cosines = products / np.sqrt(np.outer(products.diagonal(), products.diagonal()))
    np.fill_diagonal(cosines, -np.inf)
    order, change = np.argsort(-cosines)[:, :5], rng.normal(size=(3, 3))
    for each in model, tmi_xr.make_model(intensive @ np.linalg.inv(change), change @ extensive + 1):
        found = each.tmi.nearest(range(1000), 5)
        np.testing.assert_array_equal(found["neighbor"], order)
        np.testing.assert_allclose(found["similarity"], np.take_along_axis(cosines, order, 1))
    expected = np.take_along_axis(divergences(model, model), order, 1)
    np.testing.assert_allclose(found["divergence"], expected, atol=1e-12)


def test_a_search_of_many_tiles_finds_each_points_twin():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(5000, 3))
    model = tmi_xr.make_model(np.vstack([points, points + 1e-6]), rng.normal(size=(3, 8)))
    found = model.tmi.nearest(range(0, 10_000, 30), 2)
    np.testing.assert_array_equal(found["neighbor"][:, 0], (found["sample"] + 5000) % 10_000)


@pytest.mark.parametrize("metric", ["cosine", "skl"])
def test_a_short_query_finds_the_texts_that_are_most_about_it(model, metric):
    for topic in range(4):
        table = tmi_xr.from_texts([f"{topic}_0 {topic}_1"])
        found = model.tmi.nearest(table, metric=metric)["neighbor"][0]
        assert SHARES[model.indexes["sample"].get_indexer(found.values), topic].mean() > 0.8
    with pytest.warns(UserWarning, match="'unheard'"):
        by_text = model.tmi.nearest(text="3_0 3_1 unheard", metric=metric)
    np.testing.assert_array_equal(by_text["neighbor"][0], found)


@pytest.mark.parametrize("own_words", [True, False])
def test_a_query_without_a_known_word_is_told_so(model, own_words):
    query = tmi_xr.from_texts(["quite unheard"], vocabulary=None if own_words else model["state"])
    with pytest.raises(InputError, match=r"known word|no word") as error:
        model.tmi.nearest(query)
    assert "transposed" not in str(error.value)


def test_bad_input_is_named(model):
    for query, message in [
        ("some words", r"no sample 'some words'.*text="),
        (None, "either a query"),
        ([], "query is empty"),
        (np.ones((2, 50)), "from_table"),
        ([[1, 2]], "from_table"),
        (TABLE.tmi.fit(1), "another Y"),
        (TABLE.rename(sample="state", state="sample"), "transposed"),
    ]:
        with pytest.raises(InputError, match=message):
            model.tmi.nearest(query)
    with pytest.raises(InputError, match="no sample True"):  # a mask is not the labels 0 and 1
        model.drop_vars("sample").tmi.nearest(model["topic"].values >= 0)
    with pytest.raises(InputError, match="no neighbour"):
        model.isel(sample=[0]).tmi.nearest("text0")
