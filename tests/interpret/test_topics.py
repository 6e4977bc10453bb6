import shutil
from itertools import combinations

import dask
import holoviews as hv
import numpy as np
import pytest
import xarray as xr
from sklearn.metrics import adjusted_rand_score

import tmi_xr
from tests.interpret.corpus import planted
from tests.promises.freeze import FOLDER
from tmi_xr import InputError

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


def test_a_draw_from_a_large_model_finds_them_in_any_order():
    rng = np.random.default_rng(0)
    true = np.sort(rng.integers(3, size=21_000))
    model = tmi_xr.make_model(np.eye(3)[true] + rng.normal(0, 0.1, (21_000, 3)), np.eye(3, 5))
    found = model.tmi.topics(3)
    assert adjusted_rand_score(true, found["share"].argmax("topic")) > 0.99
    backwards = model.isel(sample=slice(None, None, -1)).tmi.topics(3)
    xr.testing.assert_allclose(backwards.sortby("sample"), found)


def test_topics_with_no_clear_borders_outlast_another_order_and_one_sample_less():
    rng = np.random.default_rng(0)
    intensive = rng.dirichlet(np.full(12, 0.3), 3000) @ rng.normal(size=(12, 8))
    model = tmi_xr.make_model(intensive, 0.3 * rng.normal(size=(8, 40)))
    found = model.tmi.topics(8)
    shuffled = model.isel(sample=rng.permutation(3000))
    xr.testing.assert_allclose(shuffled.tmi.topics(8).sortby("sample"), found)
    for dropped in range(3):
        fewer = model.drop_sel(sample=dropped).tmi.topics(8)["share"].argmax("topic")
        assert (
            adjusted_rand_score(found["share"].drop_sel(sample=dropped).argmax("topic"), fewer)
            > 0.95
        )


@pytest.mark.filterwarnings("ignore:The model explains")
@pytest.mark.parametrize("options", [{}, {"family": "poisson"}, {"covariates": "batch"}])
def test_stored_topics_give_new_samples_their_shares(options, tmp_path):
    table, shares = planted(600)
    table = table.drop_vars("sample").assign_coords(batch=("sample", 300 * ["a", "b"]))
    old, new = table.isel(sample=slice(300)), table.isel(sample=slice(300, None))
    model = old.tmi.fit(4, **options)  # both tables are numbered from 0
    model.tmi.topics(4).tmi.save(tmp_path / "topics.zarr")
    found = tmi_xr.read(tmp_path / "topics.zarr")
    for placed in found.tmi.transform(new), model.tmi.topics(4, data=new):
        np.testing.assert_array_equal(placed["state"], found["state"])
        np.testing.assert_array_equal(placed["sample_topic"], new["topic"])
        assert np.abs(placed["share"].values - shares[300:, owners(found)]).mean() < 0.07
    alone = placed.tmi.transform(old.isel(sample=[7]))
    np.testing.assert_allclose(alone["share"][0], found["share"][7], atol=0.01)


def test_topics_of_release_0_1_are_drawn_and_say_why_they_place_nothing(tmp_path):
    shutil.unpack_archive(FOLDER / "topics-0.1.zip", tmp_path)
    found = tmi_xr.read(tmp_path / "topics.zarr")
    assert sorted(owners(found)) == [0, 1, 2, 3]
    np.testing.assert_allclose(found["share"].mean("sample"), found["prevalence"])
    assert len(found.tmi.plot.topics()) == 4
    with pytest.raises(InputError, match="Find them again"):
        found.tmi.transform(TABLE)


def test_gauge_and_blocks_do_not_matter(model):
    change = np.random.default_rng(1).normal(size=(4, 4))
    other = model.copy(deep=True)
    other["intensive"].values = model["intensive"].values @ np.linalg.inv(change)
    other["extensive"].values = change @ model["extensive"].values + np.arange(4)[:, None]
    with dask.config.set({"tmi.block-cells": 2**18}):
        found = other.tmi.topics(4, data=TABLE, progress=True)
    expected, names = model.tmi.topics(4, data=TABLE), ["state", "score", "mean", "coherence"]
    xr.testing.assert_allclose(found[names], expected[names], atol=1e-8)
    shares = (each.tmi.topics(4)["share"] for each in (other, model))
    xr.testing.assert_allclose(*shares, atol=1e-8)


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


def test_coords_with_the_results_own_names_get_a_prefix(model):
    own = {"share": ("state", np.arange(50)), "prevalence": ("state", np.arange(50))}
    found = model.assign_coords(own).tmi.topics(2).isel(sample=0).tmi.transform(TABLE)
    assert found["state_share"].dims == found["state_prevalence"].dims == found["state"].dims
    assert found["share"].shape == (300, 2)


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
