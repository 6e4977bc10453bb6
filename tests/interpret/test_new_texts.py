"""A model counts new texts as its own were counted."""

import numpy as np
import pytest
import xarray as xr

import tmi_xr
from tests.interpret.corpus import planted_texts
from tmi_xr import InputError

OLD = planted_texts(60)
NEW = ["the 0_1 0_2 common0 comet", "of 1_1 1_2 common0 comet", "the 2_1 common0 comet typo"]
OPTIONS = {"min_df": 3, "stop_words": "english"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("texts")
    tmi_xr.from_texts(OLD, **OPTIONS).tmi.save(folder / "corpus.zarr")
    corpus = tmi_xr.read(folder / "corpus.zarr").tmi.filter(min_depth=1)
    corpus.tmi.fit(3, tol=1e-3).tmi.save(folder / "model.zarr")
    return tmi_xr.read(folder / "model.zarr")


def added(larger, model):
    return larger["state"].values[model.sizes["state"] :].tolist()


@pytest.mark.parametrize("form", [list, iter, tmi_xr.from_texts])
def test_update_keeps_the_stop_words_and_the_threshold(model, form):
    larger = model.tmi.update(form(NEW), tol=1e-3)
    assert added(larger, model) == ["comet"]
    assert larger["fit_total"].values[-3:].tolist() == [4, 4, 3]  # known words count, however rare
    assert larger["sample"].values.tolist() == list(range(63))
    again = larger.tmi.update(form(NEW), min_df=1, tol=1e-3)
    assert added(again, larger) == ["typo"]


def test_update_keeps_out_common_words_and_stays_within_max_words():
    model = tmi_xr.from_texts(OLD, max_df=0.99).tmi.fit(1, tol=1e-3)
    assert added(model.tmi.update(NEW, tol=1e-3), model) == ["comet", "typo"]
    most = model.sizes["state"] + 1
    model = tmi_xr.from_texts(OLD, max_df=0.99, max_words=most).tmi.fit(1, tol=1e-3)
    assert added(model.tmi.update(NEW, tol=1e-3), model) == ["comet"]


def test_phrases_and_case_are_counted_as_the_models_were():
    texts = ["Bank of England rates", "bank of the river", "Bank of England", "river bank"] * 3
    model = tmi_xr.from_texts(texts, ngrams=2, lowercase=False, stop_words="english").tmi.fit(1)
    for data in texts[:1], tmi_xr.from_texts(texts[:1], like=model):
        assert model.tmi.transform(data)["fit_total"].item() == 5  # with "Bank England"
    for options in {}, {"lowercase": False}, {"ngrams": 2, "lowercase": False}:
        with pytest.raises(InputError, match="like=model"):
            model.tmi.transform(tmi_xr.from_texts(texts, **options))


def test_a_model_of_tokens_takes_tokens():
    model = tmi_xr.from_texts(text.split() for text in OLD).tmi.fit(2, tol=1e-3)
    assert model.tmi.transform([OLD[0].split()])["fit_total"].item() == 123
    with pytest.raises(InputError, match="lists of tokens"):
        model.tmi.transform(OLD[:1])


def test_a_given_vocabulary_admits_no_word():
    model = tmi_xr.from_texts(OLD, vocabulary=["0_1", "1_1", "common0"]).tmi.fit(1, tol=1e-3)
    assert added(model.tmi.update(NEW, tol=1e-3), model) == []


def test_transform_counts_texts(model):
    expected = model.tmi.transform(tmi_xr.from_texts(OLD[:5], vocabulary=model["state"]))
    for data in OLD[:5], tmi_xr.from_texts(OLD[:5]):  # and stop words bring no warning
        xr.testing.assert_allclose(model.tmi.transform(data)["intensive"], expected["intensive"])
    assert model.tmi.transform({"first": OLD[0]})["sample"].item() == "first"
    assert model.tmi.transform(OLD[0])["fit_total"].item() == expected["fit_total"][0]


@pytest.mark.parametrize(
    "count",
    [
        lambda: tmi_xr.from_texts(NEW, **OPTIONS),
        lambda: tmi_xr.from_texts(NEW, stop_words=["0_1"]),
        lambda: tmi_xr.from_texts(NEW, vocabulary=["0_1", "0_2"]),
        lambda: tmi_xr.from_texts(NEW).tmi.filter(min_prevalence=2),
    ],
)
def test_a_table_that_may_lack_known_words_is_refused(model, count):
    topics = model.tmi.topics(2).tmi
    methods = model.tmi.transform, model.tmi.update, model.tmi.nearest, model.tmi.score
    for call in *methods, topics.transform:
        with pytest.raises(InputError, match=r"knows: '0_.*from_texts\(texts, like=model\)"):
            call(count())


def test_a_tokenizer_is_asked_for_again(model):
    own = tmi_xr.from_texts(OLD, tokenizer=str.split).tmi.fit(2, tol=1e-3)
    for call in own.tmi.transform, own.tmi.update, lambda texts: own.tmi.nearest(text=texts):
        with pytest.raises(InputError, match=r"tokenizer 'split'.*tokenizer=\.\.\."):
            call(OLD[:3])
    table = tmi_xr.from_texts(OLD[:3], tokenizer=str.split)
    assert own.tmi.nearest(table, 1)["neighbor"].values.ravel().tolist() == [0, 1, 2]
    with pytest.raises(InputError, match="no tokenizer"):
        model.tmi.transform(table)


def test_the_lines_of_a_second_file_are_numbered_on(tmp_path):
    (tmp_path / "old.txt").write_text("\n".join(OLD))
    (tmp_path / "new.txt").write_text("\n\n".join(NEW))
    old = tmi_xr.ingest(tmp_path / "old.txt", tmp_path / "old.zarr", format="texts", **OPTIONS)
    model = old.isel(sample=slice(40)).tmi.fit(2, tol=1e-3)
    model = model.tmi.update(old.isel(sample=slice(50, None)), tol=1e-3)
    larger = model.tmi.update(tmi_xr.read(tmp_path / "new.txt", format="texts"), tol=1e-3)
    np.testing.assert_array_equal(larger["sample"], np.r_[1:41, 51:61, 61, 63, 65])
    assert added(larger, model) == ["comet"]
