"""What is saved opens as it was."""

import json
import os
import pickle
from unittest import mock

import dask.array as da
import fsspec
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import tmi_xr
from tests.store.tables import FORMS, SPARSE_FORMS, counts, dense, held_as, positions, view_of
from tmi_xr import InputError
from tmi_xr._store import csr, write_sparse

VALUES = counts()
MODEL = tmi_xr.make_model(np.arange(6.0).reshape(3, 2), np.eye(2, 4))


def again(obj, path):
    obj.tmi.save(path, overwrite=True)
    return tmi_xr.read(path)


@pytest.mark.parametrize("form", FORMS)
def test_tables(form, tmp_path):
    ds = held_as(form, VALUES, tmp_path).isel(sample=[7, 2, 3], state=slice(1, None))
    opened = again(ds, tmp_path / "a")
    assert (view_of(opened) is not None) == (form in SPARSE_FORMS)
    assert opened["observed"].chunks is not None
    assert opened["observed"].dtype == VALUES.dtype
    xr.testing.assert_identical(opened, ds)


@pytest.mark.skipif(os.name != "posix", reason="Windows refuses such names")
@pytest.mark.parametrize("name", ["run [1]*", "a::b ?c#d%20", "é \\ ~ "])
def test_a_path_is_no_pattern_and_no_url(name, tmp_path):
    path = tmp_path / name / name
    for table in map(tmi_xr.from_table, [sparse.csr_array(VALUES), da.from_array(VALUES, 5)]):
        xr.testing.assert_identical(again(table, path), table)
    assert os.listdir(tmp_path) == os.listdir(path.parent) == [name]


@pytest.mark.parametrize("table", [sparse.csr_array, np.asarray])
def test_awkward_coords(table, tmp_path):
    text = np.array([np.nan, "", "café"], dtype=object)
    names = [
        "body-site",
        "a/b",
        "a_b",
        "body site",
        "pH",
        "PH",
        "zarr.json",
        "_tmi",
        "..",
        "é" * 300,
    ]
    ds = tmi_xr.from_table(table(VALUES[:3]), sample=["001", "NA", "1e5"]).assign_coords(
        {name: ("sample", np.roll(text, shift)) for shift, name in enumerate(names)}
    )
    ds = ds.assign_coords(
        date=("sample", np.array(["1500-01-01", "NaT", "2020-02-03"], "M8[s]")),
        instant=("sample", np.array([0, 1, 2 * 10**18], "M8[ns]")),
        never=("sample", np.full(3, "NaT", "M8[s]")),
        wait=("sample", pd.to_timedelta([1, None, 3], "h")),
        age=("sample", [1, 2, 0], {"units": "days since birth", "_FillValue": 0}),
        sick=("sample", [True, False, False]),
        study="Ünï",
    )
    ds.attrs = {"n": np.int64(3), "title": "a"}
    opened = again(ds, tmp_path / "a")
    xr.testing.assert_identical(opened, ds)
    xr.testing.assert_identical(xr.open_dataset(tmp_path / "a", engine="tmi"), ds)
    assert all(coord.chunks is None for coord in opened.coords.values())
    assert [opened[name].dtype for name in ("date", "sick", "a/b")] == ["M8[s]", bool, object]


def test_metadata_named_like_the_dims(tmp_path):
    ds = xr.Dataset(coords={"State": ("sample", ["Ohio"] * 6), "Observed": ("sample", range(6))})
    ds = ds.merge(tmi_xr.from_table(sparse.csr_array(counts(6, 6)))).transpose("state", ...)
    xr.testing.assert_identical(again(ds, tmp_path / "a"), ds)


def test_pandas_types_and_stacked_states(tmp_path):
    images = xr.DataArray(np.arange(8).reshape(2, 2, 2), dims=["sample", "y", "x"])
    images = images.stack(state=["y", "x"]).assign_coords(
        sample=pd.CategoricalIndex(["b", "a"]),
        site=("sample", pd.Categorical(["gut", None])),
        visits=("sample", pd.array([1, None], "Int64")),
        seen=("sample", pd.date_range("2020-01-01", periods=2, tz="Etc/GMT-1")),
    )
    opened = again(images, tmp_path / "a")
    assert opened["sample"].values.tolist() == ["b", "a"]
    assert opened["site"].isnull().values.tolist() == [False, True]
    assert opened["visits"].fillna(-1).values.tolist() == [1, -1]
    assert opened["seen"].dt.hour.values.tolist() == [23, 23]
    assert opened["observed"].sel(sample="a", state="1,0") == 6


@pytest.mark.parametrize(
    "result",
    [
        MODEL,
        MODEL.isel(sample=1),
        MODEL.isel(sample=[]),
        MODEL.isel(component=[0]).chunk(sample=(1, 2)),
        MODEL.merge(tmi_xr.from_table(sparse.eye_array(3, 4))),
        tmi_xr.from_table(sparse.csr_array((2, 3))),
        tmi_xr.from_table(sparse.eye_array(2, dtype=bool), sample=["a", "b"]).isel(sample=0),
    ],
)
def test_results(result, tmp_path):
    xr.testing.assert_identical(again(result, tmp_path / "a"), result)


def test_a_model_opens_with_plain_xarray_and_outlives_its_store(tmp_path):
    opened = again(MODEL, tmp_path / "a")
    xr.testing.assert_equal(xr.open_zarr(tmp_path / "a"), MODEL)
    MODEL["intensive"].tmi.save(tmp_path / "a", overwrite=True)
    xr.testing.assert_identical(opened, MODEL)


def test_stale_encodings_are_dropped(tmp_path):
    ds = tmi_xr.from_table([[70000]], sample=["a long label"])
    ds["observed"].encoding, ds["sample"].encoding = {"dtype": "uint16"}, {"dtype": "<U1"}
    xr.testing.assert_identical(again(ds, tmp_path / "a"), ds)


def test_the_documented_layout(tmp_path):
    tmi_xr.from_table(sparse.csr_array(VALUES)).tmi.save(tmp_path / "a")
    root = zarr.open_group(tmp_path / "a", mode="r")
    parts = tuple(root[f"_tmi/observed/{name}"][:] for name in ("data", "indices", "indptr"))
    shape = root["_tmi"].attrs["variables"]["observed"]["shape"]
    np.testing.assert_array_equal(sparse.csr_array(parts, tuple(shape)).toarray(), VALUES)
    assert root.attrs["tmi_format"] == 1


def test_a_store_has_the_oldest_format_that_reads_it_rightly(tmp_path):
    table = tmi_xr.from_table(counts(12, 7))
    for number, dispersion, ridge in (1, 0, 3), (2, 0.1, 3), (3, 0, "auto"):
        model = table.tmi.fit(1, dispersion=dispersion, ridge=ridge, tol=0.1)
        xr.testing.assert_identical(again(model, tmp_path / "a"), model)
        root = zarr.open_group(tmp_path / "a", mode="r")
        assert root.attrs["tmi_format"] == root["_tmi"].attrs["tmi_format"] == number


def small_chunks():
    return mock.patch.multiple(csr, _CHUNK=8, _BATCH=32)


@pytest.fixture(scope="module")
def streamed(tmp_path_factory):
    """A store of many small chunks, from blocks that end inside them."""
    values = counts(60, 9)
    values[10:20] = 0
    path = tmp_path_factory.mktemp("streamed") / "a"
    with small_chunks():
        blocks = map(sparse.csr_array, [values[:30], values[30:30], values[30:]])
        write_sparse(path, blocks, positions(60, 9), overwrite=False)
    return view_of(tmi_xr.read(path)), values


@given(rows=st.lists(st.integers(0, 59), max_size=70))
def test_any_rows_of_a_streamed_store(streamed, rows):
    view, values = streamed
    with small_chunks():
        np.testing.assert_array_equal(view.select(rows).read().toarray(), values[rows])


def test_workers_read_their_own_rows(tmp_path):
    values = counts(3000, 40)
    ds = held_as("store", values, tmp_path)
    source = view_of(ds)
    source.read()
    assert len(pickle.dumps(source)) < 1000
    options = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(processes=False, protocol="tcp://", **options) as cluster, Client(cluster):
        for part, name in zip(ds.tmi.split(0.5), "ab", strict=True):
            part.tmi.save(tmp_path / name)
        (ds * 0).tmi.save(tmp_path / "zeros")
        total = sum(tmi_xr.read(tmp_path / name) for name in ("a", "b", "zeros"))
        np.testing.assert_array_equal(dense(total), values)


@pytest.mark.parametrize("table", [sparse.csr_array, np.asarray])
def test_urls(table, tmp_path):
    tmi_xr.from_table(table(VALUES)).tmi.save(f"file://{tmp_path}/a")
    url, files = f"memory://{tmp_path.name}/a", fsspec.filesystem("memory")
    files.put(str(tmp_path / "a"), url, recursive=True)
    try:
        np.testing.assert_array_equal(dense(tmi_xr.read(url)), VALUES)
    finally:
        files.rm(url, recursive=True)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_plain_stores_keep_their_zeros(zarr_format, tmp_path):
    root = zarr.create_group(tmp_path / "a", zarr_format=zarr_format)
    dims = ["sample", "state"]
    named = {"attributes": {"_ARRAY_DIMENSIONS": dims}, "dimension_names": dims}
    named.pop("dimension_names" if zarr_format == 2 else "attributes")
    root.create_array("n", data=VALUES, chunks=(1, 2), fill_value=0, **named)
    opened = tmi_xr.read(tmp_path / "a")
    assert opened["n"].chunks == ((1,) * 12, (2, 2, 2, 1))
    np.testing.assert_array_equal(dense(opened), VALUES)


def test_stores_without_labels_say_what_to_do(tmp_path):
    zarr.create_group(tmp_path / "a").create_array("n", data=VALUES)
    for path, message in {
        "a": "from_zarr",
        "a/n": "from_zarr",
        "b": "not exist",
        "": "not a",
    }.items():
        with pytest.raises(InputError, match=message):
            tmi_xr.read(tmp_path / path, format="zarr")


@pytest.mark.parametrize("node", ["", "_tmi", "extensive"])
def test_a_newer_format_is_refused(node, tmp_path):
    MODEL.tmi.save(tmp_path / "a")
    file = tmp_path / "a" / node / "zarr.json"
    metadata = json.loads(file.read_text())
    metadata["attributes"]["tmi_format"] = 99
    file.write_text(json.dumps(metadata))
    with pytest.raises(InputError, match="upgrade"):
        tmi_xr.read(tmp_path / "a")
