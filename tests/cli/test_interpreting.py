from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import tmi_xr
from tests.interpret.corpus import planted, planted_texts
from tests.report.test_contents import read_page


@pytest.fixture
def model(table):
    corpus = planted(40)[0].assign_coords(sample=np.arange(40))
    corpus.tmi.save("corpus.zarr")
    corpus.tmi.fit(3, tol=1e-3).tmi.save("model.zarr")
    return tmi_xr.read("model.zarr")


def test_topics_prints_and_saves_what_the_method_gives(tmi, model):
    status, out, _ = tmi("topics model.zarr -n 3 --n-states 2 --data corpus.zarr -o topics.zarr")
    expected = model.tmi.topics(3, n_states=2, data=tmi_xr.read("corpus.zarr"))
    assert status == 0
    xr.testing.assert_equal(tmi_xr.read("topics.zarr"), expected)
    header, first, *_ = out.splitlines()
    assert header.split() == ["topic", "prevalence", "coherence", "states"]
    assert first.endswith(", ".join(expected["state"].values[0]))
    status, _, err = tmi("topics model.zarr -n 3 --data corpus.zarr -o corpus.zarr --overwrite")
    assert status
    assert "overlap" in err[-1]


def test_topics_are_named_and_kept(tmi, model):
    assert not tmi("topics model.zarr --names 1=moon -o topics.zarr")[0]
    status, out, _ = tmi("topics model.zarr --like topics.zarr --names 0=sun")
    assert status == 0
    assert [line.split()[2] for line in out.splitlines()[:3]] == ["name", "sun", "moon"]


def test_similar_and_prevalence_print_what_the_methods_give(tmi, model):
    status, out, _ = tmi("similar model.zarr --state 1_0 -n 2")
    expected = model.tmi.similar_states("1_0", 2)["neighbor"].values[0].tolist()
    assert (status, [line.split()[2] for line in out.splitlines()[1:]]) == (0, expected)
    found = model.assign_coords(year=("sample", 2000 + np.arange(40))).tmi.topics(2)
    found.tmi.save("topics.zarr")
    status, out, _ = tmi("prevalence topics.zarr --by year --period 20 --plot p.html")
    assert status == 0
    assert out.splitlines()[1].split()[1] == f"{found['share'][:20, 0].mean().item():.1%}"
    assert Path("p.html").exists()
    corpus = tmi_xr.read("corpus.zarr").assign_coords(year=found["year"])
    corpus.tmi.save("dated.zarr")
    assert not tmi("compare topics.zarr dated.zarr --by year --permutations 99 -o test.zarr")[0]
    expected = found.tmi.compare("year", corpus, permutations=99)
    xr.testing.assert_allclose(tmi_xr.read("test.zarr"), expected)


@pytest.mark.parametrize("command", ["compare topics.zarr", "permanova --divergence hellinger"])
def test_numbers_with_gaps_are_taken_as_categories(tmi, model, command):
    model.tmi.topics(2).tmi.save("topics.zarr")
    room = ("sample", ["1", "2", "3", "NA"] * 10)
    tmi_xr.read("corpus.zarr").assign_coords(room=room).tmi.save("rooms.zarr")
    assert not tmi(f"{command} rooms.zarr --by room --categories --permutations 9 -o test.zarr")[0]
    found = tmi_xr.read("test.zarr")
    assert (found.attrs["n_levels"], found.attrs["n_samples"]) == (3, 30)


def test_nearest_takes_labels_texts_and_tables(tmi, model):
    for flags, query in [
        ("--label 7 3", [7, 3]),
        ("--text 1_0,1_1", tmi_xr.from_texts(["1_0 1_1"])),
        ("--query corpus.zarr", tmi_xr.read("corpus.zarr")),
    ]:
        status, out, _ = tmi(f"nearest model.zarr {flags} -n 2")
        printed = [int(line.split()[2]) for line in out.splitlines()[1:]]
        assert (status, printed) == (
            0,
            model.tmi.nearest(query, 2)["neighbor"].values.ravel().tolist(),
        )
    status, _, err = tmi("nearest model.zarr --text unheard")
    assert status
    assert "known word" in err[-1]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", ["comet"]),
        ("--min-df 3 --stop-words english", ["comet"]),
        ("--min-df 1", ["comet", "typo"]),
        ("--min-df 1 --min-prevalence 2 --min-count 2", ["comet"]),
    ],
)
def test_a_second_file_of_texts_is_counted_as_the_first(tmi, table, flags, words):
    Path("old.txt").write_text("\n".join(planted_texts(40)))
    Path("new.txt").write_text("the 0_1 comet\nthe 1_1 comet\nthe 2_1 comet typo\n")
    assert not tmi("fit old.txt --format texts --min-df 3 --stop-words english -k 2 -o m.zarr")[0]
    assert not tmi(f"update m.zarr new.txt --format texts {flags} -o larger.zarr")[0]
    larger = tmi_xr.read("larger.zarr")
    assert larger["state"].values[50:].tolist() == words
    assert larger["fit_total"].sel(sample=[41, 42]).values.tolist() == [2, 2]


def test_phrases_and_case_need_no_flags_the_second_time(tmi, table):
    Path("old.txt").write_text("New York is big\nthe new moon is big\nNew York moon\n" * 3)
    flags = "--ngrams 2 --keep-case --stop-words english --max-df 0.9 --max-words 4"
    assert not tmi(f"fit old.txt --format texts {flags} -k 1 -o m.zarr")[0]
    assert not tmi("transform m.zarr old.txt --format texts -o placed.zarr")[0]
    placed = tmi_xr.read("placed.zarr")
    assert placed["state"].values.tolist() == ["New", "New York", "York", "big"]
    assert placed["fit_total"].values[:3].tolist() == [4, 1, 3]


def test_transform_places_texts_in_stored_topics(tmi, model):
    Path("new.txt").write_text("0_1 0_2\n1_1 1_2\n")
    assert not tmi("topics model.zarr -n 3 -o topics.zarr")[0]
    assert not tmi("transform topics.zarr new.txt --format texts --min-df 2 -o placed.zarr")[0]
    expected = model.tmi.topics(3).tmi.transform(["0_1 0_2", "1_1 1_2"])
    np.testing.assert_allclose(tmi_xr.read("placed.zarr")["share"], expected["share"])


def test_one_command_goes_from_a_file_of_texts_to_a_report(tmi):
    documents = pd.DataFrame({"body": [*planted_texts(30), "of the"], "secret": "hush"})
    documents["title"] = [f"Story {i}" for i in range(31)]
    documents.to_json("news.jsonl", orient="records", lines=True)
    status, _, err = tmi("report news.jsonl --text body --sample-label title -k 3 -o page.html")
    assert (status, err[-1]) == (0, "Wrote page.html")
    text, data = read_page(Path("page.html"))
    assert "compared 30 documents by their words" in text
    assert data["titles"] == documents["title"][:30].tolist()
    assert ("the" in data["states"], "0_1" in data["states"]) == (False, True)
    assert data["nKeywords"]
    assert "hush" not in text + str(data)


def test_a_report_shows_stored_topics_by_their_names(tmi, model):
    assert not tmi("topics model.zarr -n 3 --names 1=sport -o topics.zarr")[0]
    assert not tmi("report model.zarr --topics topics.zarr --data corpus.zarr -o page.html")[0]
    data = read_page(Path("page.html"))[1]
    assert (data["topics"][1]["name"], data["nKeywords"] > 0) == ("sport", True)
    assert "Leave out -k" in tmi("report model.zarr -k 2 -o page.html")[2][0]
