"""Stores on a real S3 server."""

import asyncio
import pickle
import traceback

import numpy as np
import pytest
import s3fs
import xarray as xr
from scipy import sparse

import tmi_xr
from tests.store.tables import counts, dense
from tmi_xr import InputError
from tmi_xr._store import check_writable

VALUES = counts()
SPARSE = tmi_xr.from_table(sparse.csr_array(VALUES))
CHANGES = ("put_object", "copy_object", "delete_object")


def test_a_store_at_a_url_is_the_same_as_one_in_a_folder(bucket, tmp_path):
    url, options = f"{bucket.url}/a [1].zarr", {"storage_options": bucket.options}
    bucket.files.pipe_file(f"{bucket.url}/a 1.zarr/zarr.json", b"a neighbour")
    SPARSE.tmi.save(url, **options)
    on_a_worker = pickle.loads(pickle.dumps(tmi_xr.read(url, **options)))
    with pytest.raises(InputError, match="overwrite=True"):
        SPARSE.tmi.save(url, **options)

    lazy = on_a_worker + 1  # dense, and read from the store that it replaces
    lazy.tmi.save(url, overwrite=True, **options)
    np.testing.assert_array_equal(dense(xr.open_dataset(url, engine="tmi", **options)), VALUES + 1)
    with pytest.raises(InputError, match="replaced"):
        on_a_worker.compute()

    (SPARSE + 1).tmi.save(tmp_path / "here")
    keys = bucket.keys("a [1].zarr")
    files = (file for file in (tmp_path / "here").rglob("*") if file.is_file())
    assert keys == sorted(file.relative_to(tmp_path / "here").as_posix() for file in files)
    assert bucket.keys("a 1.zarr") == ["zarr.json"]
    for key in keys:
        content = bucket.files.cat_file(f"{url}/{key}")
        assert b"dummy" not in content
        (tmp_path / "here" / key).write_bytes(content)
    np.testing.assert_array_equal(dense(xr.open_zarr(tmp_path / "here")), VALUES + 1)


def test_a_writer_killed_after_any_request_leaves_a_whole_store(bucket, monkeypatch):
    url, options = f"{bucket.url}/a", {"storage_options": bucket.options}
    old, new = (xr.Dataset({name: ("x", [n]), "both": ("x", [n])}) for n, name in enumerate("ab"))
    old.tmi.save(url, **options)
    call, turn, seen = s3fs.S3FileSystem._call_s3, asyncio.Lock(), []

    async def then_look(self, method, *args, **kwargs):
        if method not in CHANGES:
            return await call(self, method, *args, **kwargs)
        async with turn:
            answer = await call(self, method, *args, **kwargs)
            seen.append(await asyncio.to_thread(tmi_xr.read, url, **options))
        return answer

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", then_look)
    new.tmi.save(url, overwrite=True, **options)
    commit = sum("a" in found for found in seen)
    assert 5 < commit < len(seen) - 5
    for step, found in enumerate(seen):
        xr.testing.assert_identical(found, old if step < commit else new)


def test_a_cached_url_and_one_with_brackets_reach_the_bucket(bucket, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url, options = f"simplecache::{bucket.url}/a [1]", {"storage_options": {"s3": bucket.options}}
    SPARSE.tmi.save(f"{url}/t.zarr", **options)
    tmi_xr.read(f"{url}/t.zarr", **options).tmi.export(url, **options)
    assert {key.partition("/")[0] for key in bucket.keys("a [1]")} == {
        "t.zarr",
        "data_observed.tsv",
    }
    assert not list(tmp_path.iterdir())


def test_other_objects_are_never_replaced(bucket):
    options = {"overwrite": True, "storage_options": bucket.options}
    xr.Dataset().tmi.save(f"{bucket.url}/annotated", **options)
    for key in ("file", "folder/thesis.txt", "annotated/notes.txt"):
        bucket.files.pipe_file(f"{bucket.url}/{key}", b"precious")
    before = bucket.keys()
    for name in ("file", "folder", "annotated", ""):
        with pytest.raises(InputError, match="another path"):
            SPARSE.tmi.save(f"{bucket.url}/{name}", **options)
    check_writable(f"{bucket.url}/fold", **options)
    assert bucket.keys() == before


@pytest.mark.parametrize(
    ("url", "more", "message"),
    [
        ("s3://no-such-bucket/a", {}, "bucket does not exist"),
        ("s3://no-such-bucket/a", {"secrett": "dummy-typo"}, "secrett"),
        ("s3://no-such-bucket/a", {"client_kwargs": {"region_name": "dummy/key"}}, "region"),
    ],
)
def test_errors_name_the_cause_and_no_credential(s3_options, url, more, message):
    options = s3_options | more
    with pytest.raises(InputError, match=message) as caught:
        SPARSE.tmi.save(url, storage_options=options)
    assert "dummy" not in "".join(traceback.format_exception(caught.value))
