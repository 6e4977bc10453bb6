"""text=: documents in a column of JSON Lines, CSV, Excel or Parquet."""

import csv
import json
import tracemalloc

import pandas as pd
import pytest
import xarray as xr

import tmi_xr
from tests.read.files import assert_table, text_file
from tmi_xr import InputError

DOCUMENTS = pd.DataFrame(
    {
        "body": ['#moon; "orbit",\n\nmoon', None, "goal\torbit"],
        "id": ["007", "b", "c"],
        "section": ["space", "none", "sport"],
        "year": [1969, 2000, 1966],
    }
)
COUNTED = [[0, 2, 1], [0, 0, 0], [1, 0, 1]]
WORDS = ["goal", "moon", "orbit"]
SAVERS = {
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "jsonl.gz": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "csv": lambda frame, path: frame.to_csv(path),
    "tsv": lambda frame, path: frame.to_csv(path, sep="\t", index=False),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "parquet": lambda frame, path: frame.set_index("id").to_parquet(path),
}


@pytest.mark.parametrize("kind", SAVERS)
def test_only_the_column_is_counted(tmp_path, kind, tiny_pieces):
    SAVERS[kind](DOCUMENTS, path := tmp_path / f"all.{kind}")
    ds = tmi_xr.read(path, text="body")
    assert_table(ds, COUNTED, DOCUMENTS["id"], WORDS)
    assert set(ds.coords) == {"sample", "state", "section", "year"}
    assert ds["year"].values.tolist() == [1969, 2000, 1966]
    xr.testing.assert_equal(tmi_xr.ingest(path, tmp_path / "t.zarr", text="body"), ds)
    (folder := tmp_path / "parts").mkdir()
    SAVERS[kind](DOCUMENTS[:2], folder / f"0.{kind}")
    SAVERS[kind](DOCUMENTS[2:], folder / f"1.{kind}")
    xr.testing.assert_equal(tmi_xr.read(folder, text="body"), ds)
    with pytest.raises(InputError, match=r"text=.*'body'"):
        tmi_xr.read(path, text="Body")


@pytest.mark.parametrize("kind", ["jsonl", "csv", "parquet"])
@pytest.mark.parametrize("options", [{}, {"format": "texts"}])
def test_records_are_never_counted_as_plain_text(tmp_path, kind, options):
    SAVERS[kind](DOCUMENTS, path := tmp_path / f"all.{kind}")
    with pytest.raises(InputError, match="text="):
        tmi_xr.read(path, **options)


def test_a_csv_file_of_sentences_is_plain_text(tmp_path):
    path = text_file(tmp_path, "moon, moon orbit\ngoal\ngoal orbit\n", "t.csv")
    assert tmi_xr.read(path, format="texts")["observed"].sum("state").values.tolist() == [3, 1, 2]


def test_documents_without_ids_are_numbered(tmp_path):
    text = '{"name": "x", "body": "moon moon orbit"}\n\n{"name": "x"}\n{"body": "goal orbit"}\n'
    ds = tmi_xr.read(text_file(tmp_path, text), text="body", min_df=2)
    assert_table(ds, [[1], [0], [1]], [1, 2, 3], ["orbit"])
    assert ds["name"].values[:2].tolist() == ["x", "x"]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("body\nmoon moon orbit\ngoal orbit\ngoal goal moon\n", {"text": "body"}),
        ("3\n3\n6\n1 2 2\n1 3 1\n2 1 1\n2 3 1\n3 1 2\n3 2 1\n", {}),
    ],
)
def test_numbered_documents_can_be_added_to_a_model(tmp_path, text, options):
    ds = tmi_xr.read(text_file(tmp_path, text), **options)
    model = ds.tmi.fit(1, baseline=False, dispersion=0, ridge=1)
    assert model.tmi.update(ds)["sample"].values.tolist() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
def test_tokens_dates_and_lists_of_authors(tmp_path, kind):
    columns = {
        "body": [["new york", "moon"], ["moon"], []],
        "date": ["1969-07-20T21:17:00+01:00", "1972-12-11", None],
        "authors": [["Ann", "Bo"], ["Cy"], None],
        "id": ["a", "b", "c"],
    }
    SAVERS[kind](pd.DataFrame(columns), path := tmp_path / f"all.{kind}")
    ds = tmi_xr.read(path, text="body")
    assert_table(ds, [[1, 1], [1, 0], [0, 0]], "abc", ["moon", "new york"])
    dates = ds["date"].values.astype("datetime64[m]").astype(str).tolist()
    assert dates == ["1969-07-20T20:17", "1972-12-11T00:00", "NaT"]
    assert ds["authors"].values[:2].tolist() == ["Ann; Bo", "Cy"]


def test_ingest_does_not_hold_the_counts(tmp_path, monkeypatch):
    for name in "_words.counter._BLOCK_WORDS", "_read.formats.texts._HELD_BYTES":
        monkeypatch.setattr(f"tmi_xr.{name}", 2000)
    monkeypatch.setattr("tmi_xr._read.entries.BLOCK_ENTRIES", 4000)
    monkeypatch.setattr("tmi_xr._read.entries.BATCH_CELLS", 1)
    monkeypatch.setattr("tmi_xr._read.input_file.CHUNK_CHARACTERS", 10_000)
    totals = []
    monkeypatch.setattr("tmi_xr._store.open_store", str)
    monkeypatch.setattr(
        "tmi_xr._store.write_sparse",
        lambda store, blocks, coords, overwrite: totals.extend(block.sum() for block in blocks),
    )
    line = json.dumps({"body": " ".join(f"w{i}" for i in range(500))}) + "\n"
    tmi_xr.ingest(text_file(tmp_path, line, "warm"), tmp_path / "t.zarr", text="body")
    path = text_file(tmp_path, line * 400)
    tracemalloc.start()
    try:
        tmi_xr.ingest(path, tmp_path / "t.zarr", text="body")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert sum(totals) == 401 * 500
    assert peak < 400 * 500 * 8 / 2  # half of what the counts take


@pytest.mark.parametrize("samples", [None, "rows"])
@pytest.mark.parametrize(
    "text",
    [
        "The moon rose over the hill, and we went home.\nIn 1969 a rocket left, with 3 men.\n",
        'Chapter 1\n\nIt was a dark night; the rain fell in 2 rivers.\nHe said "no, and left.\n',
        "one line of prose only, with nothing else at all in it\n",
        "id,title,text\n1,Moon,the moon rose over the hill\n2,Goal,a late goal won the match\n",
    ],
)
def test_prose_that_is_read_as_a_table_is_told_how(tmp_path, text, samples):
    with pytest.raises(InputError, match=r"format='texts'.*text="):
        tmi_xr.read(text_file(tmp_path, text), samples=samples)


def test_a_cell_may_be_a_book(tmp_path):
    limit = csv.field_size_limit()
    path = text_file(tmp_path, 'id,body\na,"' + "moon, orbit\n" * 20_000 + '"\nb,goal\n')
    assert_table(tmi_xr.read(path, text="body"), [[0, 20_000, 20_000], [1, 0, 0]], "ab", WORDS)
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"body": "moon"}\n{"body": "orb', "line 2: expected one whole JSON object"),
        ('[{"body": "moon"}]', "lines=True"),
        ('{"body": [7]}', "is no text"),
        ("id,body\na,moon, orbit\nb,goal\n", "line 2.*quote any cell"),
        ("id,body\na,moon, orbit\n", "line 2.*quote any cell"),
    ],
)
def test_broken_documents(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        tmi_xr.read(text_file(tmp_path, text), text="body")
