import unicodedata

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer

import tmi_xr
from tmi_xr._read import texts as module


def corpus(n_texts=60):
    rng = np.random.default_rng(0)
    words = np.array(["The", "and", "Größe", "été", "x", "a1", *(f"w{i}" for i in range(200))])
    shares = 1 / np.arange(1, len(words) + 1)
    return [
        ", ".join(rng.choice(words, rng.integers(0, 40), p=shares / shares.sum()))
        for _ in range(n_texts)
    ]


@pytest.mark.parametrize("batch", [1, 100, 2**20])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"min_df": 3, "stop_words": "english"},
        {"min_df": 0.1, "stop_words": ["w1", "été"]},
        {"vocabulary": ["w3", "absent", "größe"], "min_df": 50},
        {"vocabulary": {"w3": 1, "w1": 0}},
        {"tokenizer": str.split},
    ],
)
def test_counts_equal_scikit_learns(options, batch, monkeypatch):
    monkeypatch.setattr(module, "_BATCH_WORDS", batch)
    texts = ["", *corpus(), ""]
    peer = CountVectorizer(**options, **({"token_pattern": None} if "tokenizer" in options else {}))
    expected = peer.fit_transform(texts).toarray()
    found = tmi_xr.from_texts(iter(texts), **options)
    assert found["state"].values.tolist() == peer.get_feature_names_out().tolist()
    np.testing.assert_array_equal(found["observed"], expected)


def test_labels_come_from_the_texts_or_from_sample():
    texts = {"b": "cat dog", "a": "dog"}
    for given in (texts, pd.Series(texts), pd.Series(texts).to_xarray()):
        assert tmi_xr.from_texts(given)["sample"].values.tolist() == ["b", "a"]
    assert tmi_xr.from_texts(texts, sample=[7, 8])["sample"].values.tolist() == [7, 8]
    paired = pd.Series({("b", 1): "cat", ("a", 2): "dog"})
    assert tmi_xr.from_texts(paired)["sample"].values.tolist() == ["b,1", "a,2"]


def test_spelling_of_accents_and_stop_words_does_not_matter():
    apart = unicodedata.normalize("NFD", "Résumé")
    found = tmi_xr.from_texts([f"{apart} résumé. I don't, THE end"], stop_words=["The", "don't"])
    assert found["observed"].isel(sample=0).to_series().to_dict() == {"end": 1, "résumé": 2}


def test_counts_are_stored_and_give_new_texts_their_words(tmp_path):
    table = tmi_xr.from_texts(corpus())
    table.tmi.save(tmp_path / "corpus.zarr")
    stored = tmi_xr.read(tmp_path / "corpus.zarr")
    new = tmi_xr.from_texts([corpus()[3] + " unheard", "unheard"], vocabulary=stored["state"])
    np.testing.assert_array_equal(new["observed"][0], stored["observed"][3])
    assert not new["observed"][1].any()


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        ("one text", {}, r"\[text\]"),
        (pd.DataFrame({"body": ["cat"]}), {}, "one column.*'body'"),
        ([], {}, "no texts"),
        (["cat", None], {}, "position 1 is NoneType"),
        ([["cat", "dog"]], {}, "join a list"),
        (["the", ""], {"stop_words": "english"}, "only stop words"),
        (["cat", "dog"], {"min_df": 2}, "Lower min_df"),
        (["cat"], {"min_df": 2.5}, "min_df must"),
        (["cat"], {"stop_words": "french"}, "'english' or a list"),
        (["cat"], {"tokenizer": r"\w+"}, "must be a function"),
        (["cat"], {"vocabulary": "words.txt"}, "list of words"),
        (["cat"], {"vocabulary": ["cat", "cat"]}, "repeats 'cat'"),
        (["cat"], {"vocabulary": ["Cat"]}, "lower case.*'Cat'"),
        (["cat"], {"vocabulary": [0, 1]}, "only words"),
        (["cat", "dog"], {"sample": ["a"]}, "1 sample labels for 2 texts"),
        (["cat", "dog"], {"sample": ["a", None]}, "1 sample labels for 2 texts"),
        (["cat", "dog"], {"sample": ["a", "a"]}, "repeated: 'a'"),
    ],
)
def test_bad_input_is_named(texts, options, message):
    with pytest.raises(tmi_xr.InputError, match=message):
        tmi_xr.from_texts(texts, **options)
