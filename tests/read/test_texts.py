import unicodedata
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer

import tmi_xr


def corpus(n_texts=60):
    rng = np.random.default_rng(0)
    words = np.array(["The", "and", "Größe", "été", "x", "a1", *(f"w{i}" for i in range(200))])
    shares = 1 / np.arange(1, len(words) + 1)
    return [
        ", ".join(rng.choice(words, rng.integers(0, 40), p=shares / shares.sum()))
        for _ in range(n_texts)
    ]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"min_df": 3, "stop_words": "english"},
        {"min_df": 0.1, "stop_words": ["w1", "été"]},
        {"vocabulary": ["w3", "absent", "größe"], "min_df": 50},
        {"vocabulary": {"w3": 1, "w1": 0}},
        {"tokenizer": str.split},
        {"min_df": 2, "max_df": 0.3},
        {"max_df": 5, "lowercase": False},
        {"ngram_range": (1, 3), "stop_words": "english", "min_df": 2},
        {"ngram_range": (2, 2)},
        {"max_features": 3, "max_df": 0.7},
    ],
)
def test_counts_equal_scikit_learns(options, monkeypatch):
    monkeypatch.setattr("tmi_xr._words.counter._BLOCK_WORDS", 100)
    texts = ["", *corpus(), ""]
    peer = CountVectorizer(**options, **({"token_pattern": None} if "tokenizer" in options else {}))
    expected = peer.fit_transform(texts).toarray()
    ours = {"ngram_range": "ngrams", "max_features": "max_words"}
    found = tmi_xr.from_texts(iter(texts), **{ours.get(n, n): v for n, v in options.items()})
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


def words(text, **options):
    counts = tmi_xr.from_texts([text], **options)["observed"][0].to_series()
    return sorted(counts.index.repeat(counts))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("हिन्दी भाषा की है।", "हिन्दी भाषा की है"),
        ("தமிழ் மொழி, বাংলা", "தமிழ் மொழி বাংলা"),
        ("كَتَبَ שָׁלוֹם می\u200cخواهم", "كَتَبَ שָׁלוֹם می\u200cخواهم"),
        ("İstanbul istanbul I\u0307zmir", "istanbul istanbul izmir"),
        ("Don’t, don't 'ask' O'Brien", "don't don't ask o'brien"),
        ("The moon's moons' l'eau qu'il", "the moon moons eau il"),
        ("ﬁnal ｆｕｌｌ hy\u00adphen Acme™ ❤\ufe0f\u200d🔥", "final full hyphen acme"),
        ("火箭飞向月球。NASA的猫", "火箭 飞 向 月球 nasa 的 猫"),
        ("私は大学でコンピューターを勉強", "私 大学 コンピューター 勉強"),
        ("โคจรรอบโลก 2020", "โคจร รอบ โลก 2020"),
    ],
)
def test_words_follow_unicodes_rules(text, expected):
    assert words(text) == sorted(expected.split())


def test_english_stop_words_cover_contractions_and_serve_in_a_list():
    text = "It isn't the shop; we’ll say I've won, and they don't, won't or can't. Don closes"
    assert words(text, stop_words="english") == ["closes", "don", "say", "shop", "won"]
    assert words(text, stop_words=["english", "closes"]) == ["don", "say", "shop", "won"]
    assert words("the English", stop_words=["English"]) == ["the"]


def test_kept_case_tells_names_from_stop_words():
    found = words(
        "The WHO told us, and the US's Apple apple", lowercase=False, stop_words="english"
    )
    assert found == ["Apple", "US", "WHO", "apple", "told"]


def test_lists_of_tokens_are_not_cut_again():
    tokens = ["The", "New York", "c++", "\n", "n't", "x"]
    for text in tokens, np.array(tokens), (SimpleNamespace(text=token) for token in tokens):
        assert words(text, stop_words="english") == ["c++", "new york", "x"]


def test_stop_words_go_through_the_tokenizer():
    def stems(text):
        return (word.removesuffix("s") for word in text.split(" "))

    assert words("this  was cats perhaps", tokenizer=stems, stop_words="english") == ["cat"]


def test_a_share_of_the_texts_is_not_rounded_up():
    found = tmi_xr.from_texts(7 * ["rare"] + 93 * ["common"], min_df=0.07)
    assert found["state"].values.tolist() == ["common", "rare"]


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
        ([[(0, 2), (1, 1)]], {}, "from_table"),
        (["cat", "cat"], {"max_df": 1}, "raise max_df"),
        (["cat"], {"max_df": 1.5}, "max_df must"),
        (["cat"], {"max_words": 0}, "max_words must"),
        (["cat"], {"ngrams": (2, 1)}, "second of ngrams"),
        (["cat"], {"like": "model.zarr"}, "like must"),
        (["the", ""], {"stop_words": "english"}, "only stop words"),
        (["cat", "dog"], {"min_df": 2}, "Lower min_df"),
        (["cat"], {"min_df": 2.5}, "min_df must"),
        (["cat"], {"stop_words": "french"}, "'english' or a list"),
        (["cat"], {"tokenizer": r"\w+"}, "must be a function"),
        (["cat dog"], {"tokenizer": str.strip}, "list of strings.*gave 'cat dog'"),
        (["cat dog"], {"tokenizer": len}, "list of strings.*gave 7"),
        (["cat dog"], {"tokenizer": lambda text: [(text, "noun")]}, "list of strings"),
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
