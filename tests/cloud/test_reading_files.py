"""Files in a bucket, read and streamed into a store there."""

import json

import pytest

import tmi_xr
from _tmi_cli import main
from tests.read.files import assert_table
from tests.read.test_tools import kraken


def test_a_folder_in_a_bucket(bucket):
    for at, name in enumerate("ab", 1):
        bucket.files.pipe(f"{bucket.url}/runs/{name}.kreport", kraken({"x": at, name: 5}).encode())
    store, options = f"{bucket.url}/t.zarr", json.dumps(bucket.options)
    assert main(["ingest", f"{bucket.url}/runs/", "-o", store, "--storage-options", options]) == 0
    ds = tmi_xr.read(store, storage_options=bucket.options)
    assert_table(ds, [[1, 5, 0], [2, 0, 5]], "ab", "xab")
    with pytest.raises(FileNotFoundError, match="no such file"):
        tmi_xr.read(f"{bucket.url}/absent.csv", storage_options=bucket.options)
