import numpy as np
import pytest
import xarray as xr

import tmi_xr
from tests.interpret.corpus import planted
from tmi_xr import InputError
from tmi_xr._interpret import search as kernel

TABLE = planted()[0]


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


@pytest.mark.parametrize("cells", [1, 2**20])
@pytest.mark.parametrize("family", ["gibbs", "poisson"])
def test_labels_find_the_others_by_symmetrised_kl(family, cells, monkeypatch):
    monkeypatch.setattr(kernel, "_TILE_CELLS", cells)
    model = TABLE.tmi.fit(3, family=family, max_iter=50, tol=1e-3)
    between = divergences(model, model) + np.diag(np.full(300, np.inf))
    assert_nearest(model.tmi.nearest(model["sample"], 7), model, between)
    assert_nearest(model.tmi.nearest("text5", 1000), model, between[5:6])
    assert model.tmi.nearest("text5", 1000).sizes == {"sample": 1, "rank": 299}


def test_tables_and_models_are_queries_whatever_their_labels(model, tmp_path):
    new = planted(5, seed=1)[0]
    placed = model.tmi.transform(new)
    model.tmi.save(tmp_path / "model.zarr")
    for query in new, new["observed"].T, placed:
        found = tmi_xr.read(tmp_path / "model.zarr").tmi.nearest(query, 300)
        assert_nearest(found, model, divergences(placed, model))
    np.testing.assert_array_equal(found["topic"], new["topic"])
    np.testing.assert_array_equal(found["unexplained"], placed["unexplained"])
    found.tmi.save(tmp_path / "found.zarr")
    xr.testing.assert_equal(tmi_xr.read(tmp_path / "found.zarr"), found)
    for one in TABLE.sel(sample="text9"), model.sel(sample="text9"):
        assert model.tmi.nearest(one, 1)["neighbor"].item() == "text9"


def test_a_text_finds_its_topic(model):
    with pytest.warns(UserWarning, match="'unheard'"):
        found = model.tmi.nearest(tmi_xr.from_texts(["2_0 2_1 2_2 2_3 2_4 unheard"]))
    assert (found["neighbor_topic"] == 2).all()


@pytest.mark.parametrize("own_words", [True, False])
def test_a_query_without_a_known_word_is_told_so(model, own_words):
    query = tmi_xr.from_texts(["quite unheard"], vocabulary=None if own_words else model["state"])
    with pytest.raises(InputError, match=r"known word|no word") as error:
        model.tmi.nearest(query)
    assert "transposed" not in str(error.value)


def test_bad_input_is_named(model):
    for query, message in [
        ("some words", r"no sample 'some words'.*from_texts"),
        ([], "query is empty"),
        (np.ones((2, 50)), "from_table"),
        ([[1, 2]], "from_table"),
        (TABLE.tmi.fit(3), "another Y"),
        (TABLE.rename(sample="state", state="sample"), "transposed"),
    ]:
        with pytest.raises(InputError, match=message):
            model.tmi.nearest(query)
    with pytest.raises(InputError, match="no sample True"):  # a mask is not the labels 0 and 1
        model.drop_vars("sample").tmi.nearest(model["topic"].values >= 0)
    with pytest.raises(InputError, match="no neighbour"):
        model.isel(sample=[0]).tmi.nearest("text0")
