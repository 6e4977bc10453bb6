""".rds files, which R itself wrote: see from_r/write.R."""

import gzip
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import tmi_xr
from tests.read.files import assert_table, text_file
from tests.read.test_round_trips import damaged
from tmi_xr import InputError

FOLDER = Path(__file__).parent / "from_r"
COUNTS = np.array([[3, 0, 12, 7], [0, 4, 15, 0], [70000, 1, 0, 2]])
TABLE = COUNTS, ["001", "NA", "gut 3"], ["érable", "b", "c", "d"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("matrix", {"samples": "rows"}),
        ("table", {"samples": "rows"}),
        ("sparse", {"samples": "columns"}),
        ("frame", {"samples": "columns"}),
        ("long", {"columns": ("plot", "tree", "n")}),
        ("otu_table", {}),
    ],
)
def test_tables(name, options):
    ds = tmi_xr.read(FOLDER / f"{name}.rds", **options)
    assert_table(ds, *TABLE)
    assert ds["observed"].dtype == np.int64


def test_tables_whose_labels_are_absent_repeated_or_in_a_column():
    ds = tmi_xr.read(FOLDER / "unnamed.rds", samples="rows")
    assert_table(ds, COUNTS, [1, 2, 3], "1234")
    with pytest.warns(UserWarning, match="repeated: 'a'"):
        ds = tmi_xr.read(FOLDER / "repeated.rds", samples="rows")
    assert_table(ds, *TABLE[:2], ["a", "b", "a-1", "d"])
    with pytest.warns(UserWarning, match="as coords: 'length'"):
        assert_table(tmi_xr.read(FOLDER / "tibble.rds", samples="columns"), *TABLE)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("phyloseq", {}),  # with a tree, and with taxa in rows
        ("dada2", {}),  # with sequences, and with taxa in columns
        ("otu_table", {"metadata": FOLDER / "samples.rds", "taxonomy": FOLDER / "taxa.rds"}),
    ],
)
def test_metadata_and_taxonomy(name, options, tmp_path):
    ds = tmi_xr.read(FOLDER / f"{name}.rds", **options)
    assert_table(ds, *TABLE)
    assert ds["dose"].fillna("-").values.tolist() == ["low", "-", "high"]
    assert ds["dose"].attrs["categories"] == ["low", "high"]
    assert ds["note"].fillna("-").values.tolist() == ["wet", "-", "dry"]
    assert ds["sick"].values.tolist() == [True, False, True]
    np.testing.assert_array_equal(ds["age"], [30, np.nan, 41])
    np.testing.assert_array_equal(ds["day"], np.array(["2020-01-31", "NaT", "2021-02-01"], "M8[D]"))
    assert {*ds["state"].coords} == {"state", "taxonomy", "kingdom", "family", "genus"}
    assert ds["genus"].values.tolist() == ["Blautia", "", "Dorea", ""]
    if name == "dada2":
        xr.testing.assert_equal(tmi_xr.ingest(FOLDER / "dada2.rds", tmp_path / "t.zarr"), ds)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("matrix.rds", {}, "samples='rows' if they are '001'"),
        ("sparse.rds", {}, "samples='columns' if they are '001'"),
        ("phyloseq.rds", {"samples": "rows"}, "leave samples= out"),
        ("gap.rds", {"samples": "rows"}, "sample '001', state 'b' holds nan"),
        ("long.rds", {"samples": "rows"}, "long table"),
        ("frame.rds", {"samples": "columns", "encoding": "ascii"}, "not ascii.*encoding="),
        ("list.rds", {}, r"a list.*saveRDS\(counts"),
        ("workspace.RData", {}, r"saveRDS\(counts"),
    ],
)
def test_an_error_says_what_to_do(name, options, message):
    with pytest.raises(InputError, match=message):
        tmi_xr.read(FOLDER / name, **options)


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "rdata.parser", None)
    with pytest.raises(InputError, match=r"pip install .*rdata"):
        tmi_xr.read(FOLDER / "phyloseq.rds")


def test_a_damaged_file_gives_a_table_or_an_input_error(tmp_path):
    content = gzip.decompress((FOLDER / "phyloseq.rds").read_bytes())
    rng, refused = np.random.default_rng(0), 0
    for _ in range(40):
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                assert tmi_xr.read(text_file(tmp_path, damaged(content, rng), "t.rds")).sizes
        except InputError:
            refused += 1
    assert refused
