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
    listed = (each[names].reset_coords(drop=True) for each in (found, expected))
    xr.testing.assert_allclose(*listed, atol=1e-8)
    shares = (each.tmi.topics(4)["share"] for each in (other, model))
    xr.testing.assert_allclose(*shares, atol=1e-8)


@pytest.mark.parametrize("n_topics", [2, 3, 5, 8])
def test_the_number_of_planted_topics_is_chosen(n_topics):
    model = planted(n_topics=n_topics)[0].tmi.fit(n_topics + 1, baseline=True, tol=1e-3)
    assert sorted(owners(model.tmi.topics())) == list(range(n_topics))


def test_examples_are_the_purest_samples_and_bring_their_coords(model):
    titled = model.assign_coords(title=("sample", [f"On {i}" for i in range(300)]))
    found = titled.tmi.topics(4, n_states=5)
    rows = TABLE.indexes["sample"].get_indexer(found["example"].values.ravel()).reshape(4, 5)
    assert SHARES[rows, np.array(owners(found))[:, None]].min() > 0.7
    assert found["example_title"][2, 3] == f"On {rows[2, 3]}"
    placed = found.tmi.transform(TABLE.isel(sample=rows[:2, 0]))  # fewer samples than ranks
    assert placed["example"][:2, 0].values.tolist() == found["example"][:2, 0].values.tolist()
    assert "example_title" not in placed.coords


def test_copies_of_one_sample_do_not_fill_the_examples(model):
    best = model.sel(sample=model.tmi.topics(4)["example"][0, 0].item())["intensive"].values
    intensive = np.vstack([model["intensive"].values, np.tile(best, (5, 1))])
    copied = model.drop_dims("sample").assign(intensive=(("sample", "component"), intensive))
    examples = copied.tmi.topics(4)["example"].values.ravel()
    assert len(np.unique(intensive[examples], axis=0)) == 40


def test_with_the_fitted_table_a_listed_word_is_in_the_topics_samples():
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.03, (120, 150)) + np.eye(120, 150, dtype=int)
    table = tmi_xr.from_table(counts)
    model = table.tmi.fit(2, baseline=True, dispersion=0, ridge=3, tol=1e-3)

    def absent(found):
        main = found["share"].values.argmax(axis=1)
        listed = enumerate(found["state"].values)
        return sum(
            (counts[main == topic][:, words].sum(axis=0) == 0).sum() for topic, words in listed
        )

    assert absent(model.tmi.topics(8, n_states=15)) > 0  # the model alone cannot tell
    assert absent(model.tmi.topics(8, n_states=15, data=table)) == 0


def test_topics_keep_their_numbers_and_names_through_update(tmp_path):
    table, shares = planted(500, n_topics=5)
    true, first = shares.argmax(axis=1), np.arange(500) < 300
    old = table.isel(sample=first & (shares[:, 4] < 0.02))
    model = old.tmi.fit(5, baseline=True, tol=1e-3)
    model.tmi.topics(4, names=list("abcd")).tmi.save(tmp_path / "topics.zarr")
    before = tmi_xr.read(tmp_path / "topics.zarr")
    # The rarest topic grows to be the commonest, and then a fifth turns up.
    more = table.isel(sample=~first & (true == owners(before)[3]))
    more = more.isel(sample=np.tile(np.arange(more.sizes["sample"]), 4)).drop_vars("sample")
    larger = model.tmi.update(more.assign_coords(sample=more["sample"].astype(str)), tol=1e-3)
    assert owners(larger.tmi.topics(4)) != owners(before)
    after = larger.tmi.topics(like=before, names={1: "B"})
    assert owners(after) == owners(before)
    assert after["name"].values.tolist() == ["a", "B", "c", "d"]
    larger = larger.tmi.update(table.isel(sample=true == 4), tol=1e-3)
    last = larger.tmi.topics(5, like=after)
    assert owners(last) == [*owners(before), 4]
    assert last.tmi.transform(old)["name"].values.tolist() == ["a", "B", "c", "d", ""]
    titles = [panel.opts.get().kwargs["title"] for panel in last.tmi.plot.topics(topics=[1, 4])]
    assert [title.split(":")[0] for title in titles] == ["B", "Topic 4"]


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
    assert "name" not in model.assign_coords(name=TABLE["topic"]).tmi.topics(2).coords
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
        (lambda: model.tmi.topics(3, names=["a"]), "1 names for 3"),
        (lambda: model.tmi.topics(3, names={3: "a"}), "no topic 3"),
        (lambda: model.tmi.topics(2, like=model.tmi.topics(3)), "drop_sel"),
        (lambda: model.tmi.topics(3).tmi.update(TABLE), "like=topics"),
        (lambda: model.tmi.topics(like=model), "Find them again"),
        (lambda: model.drop_vars("state").tmi.topics(like=model.tmi.topics(3)), "lack most"),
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


def test_the_table_may_have_a_sample_with_only_unknown_states(model):
    counts = TABLE["observed"].to_pandas().assign(unknown=0)
    counts.loc["other"] = counts.columns == "unknown"
    with pytest.warns(UserWarning, match="'other'|'unknown'"):
        found = model.tmi.topics(4, data=tmi_xr.from_table(counts.astype(int)))
    np.testing.assert_array_equal(found["state"], model.tmi.topics(4, data=TABLE)["state"])
