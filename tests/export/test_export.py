import csv
import io

import dask
import fsspec
import numpy as np
import pandas as pd
import pyarrow.csv
import pytest

import tmi_xr
from tests.assess.planted import with_batches
from tmi_xr import InputError

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =x", "\t=y"]
PLAIN = ["a\tb", 'c,"d"\ne', "007", "é", "-", "-1.5", "a=b"]


@pytest.fixture(scope="module")
def table():
    ds = with_batches(n=30, d=13)[0]
    dates = pd.date_range("2020-01-01", periods=30).where(np.arange(30) != 3)
    return ds.assign_coords(
        day=("sample", dates), genus=("state", [f"g{a % 4}" for a in range(13)])
    )


@pytest.fixture(scope="module")
def model(table):
    return table.tmi.fit(2, baseline=True)


def read(path):
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    options = pyarrow.csv.ParseOptions(delimiter="\t" if path.suffix == ".tsv" else ",")
    return pyarrow.csv.read_csv(path, parse_options=options).to_pandas()


@pytest.mark.parametrize("format", ["tsv", "csv", "parquet"])
def test_a_stored_model_gives_its_factors_with_their_coords(model, format, tmp_path, monkeypatch):
    monkeypatch.setattr("tmi_xr._export.sheets._PIECE_ROWS", 7)
    model.tmi.save(tmp_path / "model.zarr")
    written = tmi_xr.read(tmp_path / "model.zarr").tmi.export(tmp_path / "out", format=format)
    assert sorted(written) == sorted(map(str, (tmp_path / "out").iterdir()))
    samples, states, summary = (
        read(tmp_path / "out" / f"model_{name}.{format}")
        for name in ("samples", "states", "summary")
    )
    np.testing.assert_array_equal(samples[["intensive_0", "intensive_1"]], model["intensive"])
    np.testing.assert_array_equal(states[["extensive_0", "extensive_1"]].T, model["extensive"])
    for frame, names in ((samples, ["sample", "batch", "age", "kl"]), (states, ["state", "genus"])):
        assert frame.columns[0] == names[0]
        assert all(frame[name].tolist() == model[name].values.tolist() for name in names)
    np.testing.assert_array_equal(pd.to_datetime(samples["day"]), model["day"])
    assert summary["ridge"].item() == model.attrs["ridge"]


def test_results_of_every_kind_share_a_folder(table, model, tmp_path):
    modes, changes = model.tmi.iskl(), table.tmi.differential("batch")
    test, topics = model.tmi.permanova("batch"), model.tmi.topics(3, n_states=4)
    for result in (model, modes, changes, test, topics, model.tmi.top_states(2), model["kl"]):
        result.tmi.export(tmp_path)
    found = {path.stem: read(path) for path in tmp_path.iterdir()}
    assert max(map(len, found.values())) <= max(30, model.sizes["iteration"])
    np.testing.assert_array_equal(
        found["embedding_samples"]["embedding_3"], modes["embedding"][:, 3]
    )
    assert found["embedding_modes"]["proportion_explained"].clip(0).sum() == pytest.approx(1)
    assert found["permanova"][["by", "statistic"]].values.tolist() == [["batch", test["statistic"]]]
    listed = found["differential_states_levels"].set_index(["state", "level"])
    assert listed.loc[("t5", "c"), "q_value"] == changes["q_value"].sel(state="t5", level="c")
    assert listed.loc[("t5", "c"), "genus"] == "g1"
    assert found["topics_topics_ranks"]["state"].tolist() == topics["state"].values.ravel().tolist()
    np.testing.assert_array_equal(found["topics_samples"]["share_2"], topics["share"][:, 2])


def test_a_table_is_listed_by_its_non_zeros(table, tmp_path):
    counts = table["observed"].where(table["observed"] > 100, 0)
    with dask.config.set({"tmi.block-cells": 100}):
        counts.tmi.export(tmp_path)
    assert len(read(tmp_path / "data_observed.tsv")) == np.count_nonzero(counts)
    again = tmi_xr.read(tmp_path / "data_observed.tsv", columns=("sample", "state", "observed"))
    np.testing.assert_array_equal(again["observed"].reindex_like(counts, fill_value=0), counts)
    assert read(tmp_path / "data_states.tsv")["genus"][5] == "g1"


@pytest.mark.parametrize(("format", "delimiter"), [("tsv", "\t"), ("csv", ",")])
def test_no_label_is_a_formula_and_the_others_are_unchanged(model, format, delimiter, tmp_path):
    marked = model.assign_coords(state=FORMULAS + PLAIN).rename(genus="=genus")
    marked.tmi.export(tmp_path, format=format)
    content = (tmp_path / f"model_states.{format}").read_bytes()
    assert content.startswith(b"\xef\xbb\xbf") == (format == "csv")
    text = io.StringIO(content.decode("utf-8-sig"), newline="")
    header, *lines = csv.reader(text, delimiter=delimiter)
    assert "'=genus" in header
    assert [line[0] for line in lines] == [f"'{label}" for label in FORMULAS] + PLAIN
    marked.tmi.export(tmp_path, format="parquet")
    assert read(tmp_path / "model_states.parquet")["state"].tolist() == FORMULAS + PLAIN


def test_nothing_is_replaced_unasked_or_by_a_failed_write(model, tmp_path, monkeypatch):
    mine, notes = tmp_path / "model_states.tsv", tmp_path / "notes.txt"
    mine.write_text("mine")
    notes.write_text("notes")
    with pytest.raises(InputError, match=r"model_states.tsv.*overwrite=True"):
        model.tmi.export(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("tmi_xr._export.files._inert", lambda texts: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            model.tmi.export(tmp_path, overwrite=True)
    assert {path.read_text() for path in tmp_path.iterdir()} == {"mine", "notes"}
    model.tmi.export(tmp_path, overwrite=True)
    assert (len(read(mine)), notes.read_text()) == (13, "notes")


def test_variables_with_nearly_one_name_do_not_replace_each_other(table, tmp_path):
    with pytest.raises(InputError, match=r"data_a_b\.tsv"):
        table.assign({"a b": table["observed"], "a/b": 2 * table["observed"]}).tmi.export(tmp_path)


def test_refusals(model, tmp_path):
    (tmp_path / "file").touch()
    model.tmi.save(tmp_path / "model.zarr")
    for folder, options, message in [
        ("file", {}, "Not a directory"),
        ("model.zarr", {}, "is a Zarr store"),
        ("out", {"format": "xlsx"}, "format must be one of"),
    ]:
        with pytest.raises(InputError, match=message):
            model.tmi.export(tmp_path / folder, **options)


def test_a_url_gets_the_same_files(model, tmp_path):
    url, files = f"memory://{tmp_path.name}/out", fsspec.filesystem("memory")
    written = model.tmi.export(url)
    model.tmi.export(tmp_path)
    assert len(files.ls(url)) == len(written)
    assert files.cat(f"{url}/model_samples.tsv") == (tmp_path / "model_samples.tsv").read_bytes()
    with pytest.raises(InputError, match="exists"):
        model.tmi.export(url)
    files.rm(url, recursive=True)
