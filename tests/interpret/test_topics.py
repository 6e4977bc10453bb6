from itertools import combinations

import dask
import holoviews as hv
import numpy as np
import pytest
import xarray as xr

import tmi_xr
from tests.interpret.corpus import planted
from tmi_xr import InputError
from tmi_xr._interpret import topics as module

TABLE, SHARES = planted()


@pytest.fixture(scope="module")
def model():
    return TABLE.assign_coords(genus=("state", [f"G{i}" for i in range(50)])).tmi.fit(4)


def owners(found):
    """Return the true topic of each one found, whose words must all be that topic's."""
    sets = [{word.split("_")[0] for word in words} for words in found["state"].values]
    assert all(len(each) == 1 for each in sets), sets
    return [int(each.pop()) for each in sets]


@pytest.mark.parametrize("options", [{}, {"baseline": True}, {"family": "poisson"}])
def test_planted_topics_and_shares_are_found(options):
    table, shares = planted(length=np.arange(300) % 3 * 400 + 100)  # depth is no topic
    found = table.tmi.fit(5, **options).tmi.topics(4)
    true = owners(found)
    assert sorted(true) == [0, 1, 2, 3]
    np.testing.assert_allclose(found["share"].sum("topic"), 1)
    assert found["share"].min() >= 0
    assert np.abs(found["share"].values - shares[:, true]).mean() < 0.06
    assert (found["prevalence"].diff("topic") <= 0).all()
    assert (found["score"].diff("rank") <= 0).all()


def test_a_draw_of_the_samples_finds_them_too(model, monkeypatch):
    monkeypatch.setattr(module, "_MOST_GROUPED", 1)
    monkeypatch.setattr(module, "_FEWEST_GROUPED", 1)
    found = model.tmi.topics(4)
    assert np.abs(found["share"].values - SHARES[:, owners(found)]).mean() < 0.06


def test_gauge_and_blocks_do_not_matter(model):
    change = np.random.default_rng(1).normal(size=(4, 4))
    other = model.copy(deep=True)
    other["intensive"].values = model["intensive"].values @ np.linalg.inv(change)
    other["extensive"].values = change @ model["extensive"].values + np.arange(4)[:, None]
    with dask.config.set({"tmi.block-cells": 2**18}):
        found = other.tmi.topics(4, data=TABLE, progress=True)
    xr.testing.assert_allclose(found, model.tmi.topics(4, data=TABLE), atol=1e-8)


def test_types_along_one_line_are_told_apart():
    line = np.repeat([-3.0, 0.0, 3.0], 20)[:, None] + np.linspace(0, 0.1, 60)[:, None]
    found = tmi_xr.make_model(line, [[-1.0, 0.0, 1.0]]).tmi.topics(3)
    assert len(set(found["share"].argmax("topic").values[[10, 30, 50]])) == 3


def test_coherence_is_the_npmi_by_document(model):
    data = TABLE.tmi.rarefy(6).isel(state=slice(None, None, -1))
    found, present = model.tmi.topics(4, n_states=5, data=data), data["observed"].to_pandas() > 0

    def npmi(a, b):
        p_a, p_b, both = present[a].mean(), present[b].mean(), (present[a] & present[b]).mean()
        return np.log(both / p_a / p_b) / -np.log(both) if both else -1

    expected = [np.mean([npmi(*p) for p in combinations(w, 2)]) for w in found["state"].values]
    np.testing.assert_allclose(found["coherence"], expected)
    pair = model.tmi.topics(4, n_states=2)["state"].values[0]
    with pytest.warns(UserWarning, match=f"lack '{pair[0]}'"):
        found = model.tmi.topics(4, n_states=2, data=data.drop_sel(state=pair[0]))
    assert found["coherence"][0] == -1


def test_coords_come_along_and_are_stored(model, tmp_path):
    model.tmi.save(tmp_path / "model.zarr")
    found = tmi_xr.read(tmp_path / "model.zarr").tmi.topics(4, data=TABLE)
    np.testing.assert_array_equal(found["sample_topic"], TABLE["topic"])
    first = found.isel(topic=0, rank=0)
    assert first["genus"] == model["genus"].sel(state=first["state"].item())
    found.tmi.save(tmp_path / "topics.zarr")
    xr.testing.assert_equal(tmi_xr.read(tmp_path / "topics.zarr"), found)


def test_bad_input_is_named(model):
    for call, message in [
        (lambda: TABLE.tmi.topics(3), "Call fit first"),
        (lambda: model.tmi.topics(1), "n_topics must be"),
        (lambda: model.tmi.topics(10**6), "1,000 at most"),
        (lambda: model.isel(sample=[0, 1]).tmi.topics(3), "only 2 different"),
        (lambda: tmi_xr.make_model(np.ones((9, 1)), [[0, 1]]).tmi.topics(2), "only 1 different"),
        (lambda: model.tmi.topics(3, data=TABLE.drop_vars("state")), "share no state"),
        (lambda: model.tmi.plot.topics(), "result of topics"),
        (lambda: model.tmi.topics(3).tmi.plot.topics(topics=[3]), "topics must be"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_the_bars_are_the_listed_states(model):
    found = model.tmi.topics(4)
    plot = found.tmi.plot.topics(3, topics=[2, 0], label="genus")
    hv.render(plot, backend="bokeh")
    for topic, bars in zip([2, 0], plot, strict=True):
        assert bars["name"].tolist() == found["genus"].values[topic, :3].tolist()
        np.testing.assert_array_equal(bars["right"], found["score"][topic, :3])
    (alone,) = found.sel(topic=1).tmi.plot.topics(1)
    assert alone["name"][0] == f"{found['genus'].values[1, 0]} · {found['state'].values[1, 0]}"
