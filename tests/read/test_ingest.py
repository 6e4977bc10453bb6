import tempfile
import tracemalloc

import fsspec
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import tmi_xr
from tests.read.files import COUNTS, SAMPLES, STATES, WRITERS, assert_table, text_file
from tests.store.tables import view_of
from tmi_xr import InputError


# One for each order in which entries arrive: by row, by column, in tiles, at once and mixed.
@pytest.mark.parametrize("form", ["csv_rows", "10x", "h5ad_dense", "biom_json", "long_parquet"])
def test_ingest_stores_what_read_returns(tmp_path, form, tiny_pieces):
    (folder := tmp_path / "files").mkdir()
    path, options = WRITERS[form](folder, COUNTS, SAMPLES, STATES)
    options["taxonomy"] = pd.Series("k__B; g__G", index=STATES)
    ds = tmi_xr.ingest(path, tmp_path / "t.zarr", **options)
    assert view_of(ds).read().nnz == np.count_nonzero(COUNTS)
    assert ds["observed"].dtype == np.int64
    xr.testing.assert_equal(ds, tmi_xr.read(path, **options))
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["files", "t.zarr"]


def shuffled_corpus(folder, shape, size):
    rng = np.random.default_rng(0)
    # The first and last samples stay empty, and many cells are listed twice.
    rows, columns = rng.integers(1, shape[0] - 1, size), rng.integers(0, shape[1], size)
    values = np.append(rng.integers(1, 9, size - 1), 0.5)
    expected = np.zeros(shape)
    np.add.at(expected, (rows, columns), values)
    lines = map("{} {} {:g}\n".format, rows + 1, columns + 1, values)
    return text_file(folder, f"{shape[0]}\n{shape[1]}\n{size}\n" + "".join(lines)), expected


def test_entries_in_any_order(tmp_path, tiny_pieces):
    path, expected = shuffled_corpus(tmp_path, (20, 6), 150)
    np.testing.assert_array_equal(tmi_xr.ingest(path, tmp_path / "t.zarr")["observed"], expected)


def test_sorting_holds_a_block_and_not_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr("tmi_xr._read.input_file.CHUNK_CHARACTERS", 2**14)
    monkeypatch.setattr("tmi_xr._read.entries.BLOCK_ENTRIES", 2**12)
    size, totals = 200_000, []
    path, expected = shuffled_corpus(tmp_path, (500, 500), size)
    monkeypatch.setattr("tmi_xr._store.open_store", str)
    monkeypatch.setattr(
        "tmi_xr._store.write_sparse",
        lambda store, blocks, coords, overwrite: totals.extend(block.sum() for block in blocks),
    )
    tmi_xr.ingest(text_file(tmp_path, "1 0:1\n", "warm"), tmp_path / "t.zarr")
    tracemalloc.start()
    try:
        tmi_xr.ingest(path, tmp_path / "t.zarr")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert sum(totals) == 1 + expected.sum()
    assert peak < 16 * size / 3


def test_a_failure_leaves_the_old_store(tmp_path):
    path, options = WRITERS["csv_rows"](tmp_path, COUNTS, SAMPLES, STATES)
    store = tmp_path / "t.zarr"
    tmi_xr.ingest(path, store, **options)
    with pytest.raises(InputError, match="overwrite=True"):
        tmi_xr.ingest(path, store, **options)
    path.write_text("id,a\ns1,1\ns2,x\n")
    with pytest.raises(InputError, match="line 3"):
        tmi_xr.ingest(path, store, overwrite=True, **options)
    assert_table(tmi_xr.read(store))
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["t.zarr", "table.txt"]
    path.write_text("id,a\ns1,0\n")
    assert_table(tmi_xr.ingest(path, store, overwrite=True, **options), [[0]], ["s1"], ["a"])


def test_nothing_is_put_in_the_working_folder(tmp_path, monkeypatch):
    path, options = WRITERS["csv_rows"](tmp_path, COUNTS, SAMPLES, STATES)
    (folder := tmp_path / "a b").mkdir()
    spills, make = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda dir: spills.append(dir) or make(dir=dir))
    assert_table(tmi_xr.ingest(path.as_uri(), (folder / "t.zarr").as_uri(), **options))
    try:
        tmi_xr.ingest(path, "memory://ingested/t.zarr", **options)
        assert_table(tmi_xr.read("memory://ingested/t.zarr"))
    finally:
        fsspec.filesystem("memory").rm("/ingested", recursive=True)
    assert spills == [folder, None]


def test_a_dense_store_becomes_sparse(tmp_path):
    dense = xr.Dataset(
        {"x": (("state", "sample"), COUNTS.T)}, {"sample": np.array(SAMPLES, object)}
    )
    dense.chunk(sample=2).to_zarr(tmp_path / "dense.zarr", zarr_format=2)
    ds = tmi_xr.ingest(tmp_path / "dense.zarr", tmp_path / "t.zarr")
    assert_table(ds, states=range(4))
    assert view_of(ds).read().nnz == np.count_nonzero(COUNTS)


@pytest.mark.parametrize(("progress", "shown"), [(True, True), (False, False), (None, False)])
def test_progress(tmp_path, capsys, progress, shown):
    tmi_xr.ingest(text_file(tmp_path, "1 0:1\n"), tmp_path / "t.zarr", progress=progress)
    out, err = capsys.readouterr()
    assert not out
    assert ("Reading: 100%" in err and "Writing: 100%" in err) if shown else not err
