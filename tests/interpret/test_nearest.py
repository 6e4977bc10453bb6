import numpy as np
import pytest
import xarray as xr

import tmi_xr
from tests.interpret.corpus import planted, planted_texts
from tmi_xr import InputError
from tmi_xr._model import Manifold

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


def test_cosine_is_that_of_the_log_counts_in_any_gauge():
    rng = np.random.default_rng(0)
    intensive, extensive = rng.normal(size=(1000, 3)), rng.normal(size=(3, 8))
    model = tmi_xr.make_model(intensive, extensive)
    logs = np.log1p(3 * 8 * model.tmi.reconstruct().values)
    products = (logs - logs.mean(axis=0)) @ (logs - logs.mean(axis=0)).T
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
@pytest.mark.parametrize("dispersion", [0, 0.05])
def test_a_short_query_finds_the_texts_that_are_most_about_it(metric, dispersion):
    model = TABLE.tmi.fit(3, dispersion=dispersion)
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


@pytest.mark.parametrize("metric", ["cosine", "skl"])
def test_a_second_search_visits_only_the_query_and_sees_a_change(metric, monkeypatch):
    rng, visited, tile = np.random.default_rng(0), [], Manifold.tile
    model = tmi_xr.make_model(rng.normal(size=(200, 3)), rng.normal(size=(3, 8)))
    first = model.tmi.nearest(0, 2, metric=metric)
    monkeypatch.setattr(Manifold, "tile", lambda m, p, *a: visited.append(len(p)) or tile(m, p, *a))
    xr.testing.assert_identical(model.tmi.nearest(0, 2, metric=metric), first)
    assert 0 < sum(visited) < 10
    model["intensive"].values[77] = model["intensive"].values[0]
    assert model.tmi.nearest(0, 1, metric=metric)["neighbor"].item() == 77


def test_with_the_table_a_rare_word_finds_every_text_that_has_it():
    texts, holders = planted_texts(120), [3, 20, 41, 77, 110]
    texts[3] *= 30  # however long it is
    texts = [text + " segfault" * (at in holders) for at, text in enumerate(texts)]
    table = tmi_xr.from_texts(texts)
    model = table.tmi.fit(3, baseline=True, tol=1e-3)
    queries = {"one": "Segfault", "more": "segfault common0"}
    found = model.tmi.nearest(text=queries, n=6, data=table.isel(sample=slice(None, None, -1)))
    assert np.sort(found["neighbor"][:, :5]).tolist() == [holders, holders]
    assert 1 > found["match"][0, 0] > found["match"][0, 4] > found["match"][0, 5] == 0
    assert not set(model.tmi.nearest(text="segfault", n=5)["neighbor"].values[0]) >= set(holders)
    by_label, by_text = (
        model.tmi.nearest(20, 1, data=table),
        model.tmi.nearest(text=texts[20], n=2, data=table),
    )
    assert by_text["neighbor"].values.tolist() == [[20, by_label["neighbor"].item()]]
    for other, message in (
        (table.drop_sel(sample=7), "lacks"),
        (table.tmi.rarefy(9), "fewer counts"),
    ):
        with pytest.raises(InputError, match=message):
            model.tmi.nearest(text="segfault", data=other)


def test_similar_states_are_those_whose_counts_go_together(model):
    model = model.assign_coords(genus=("state", [f"G{i}" for i in range(50)]))
    found = model.tmi.similar_states(["2_3", "0_0"], 9)
    assert sorted(found["neighbor"].values[0]) == [f"2_{i}" for i in range(10) if i != 3]
    assert {word[0] for word in found["neighbor"].values[1]} == {"0"}
    assert found["neighbor_genus"][0, 0] == model["genus"].sel(state=found["neighbor"][0, 0].item())
    observed = (
        np.log1p(TABLE["observed"].to_pandas()).corr().loc["2_3", found["neighbor"][0].values]
    )
    np.testing.assert_allclose(found["similarity"][0], observed, atol=0.15)
    with pytest.raises(InputError, match="no state 'moon'"):
        model.tmi.similar_states("moon")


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
