"""Stores at URLs, on file systems that need no server. tests/cloud has S3."""

import http.server
import itertools
import os
import sys
import threading
import traceback
import zipfile
from functools import partial

import fsspec
import numpy as np
import pytest
import xarray as xr
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.memory import MemoryFileSystem
from scipy import sparse

import tmi_xr
from tests.store.tables import counts, dense, positions
from tmi_xr import InputError
from tmi_xr._store import objects, opening, write_sparse

SPARSE = tmi_xr.from_table(sparse.csr_array(counts()))
OLD, NEW = (xr.Dataset({name: ("x", [n]), "both": ("x", [n])}) for n, name in enumerate("ab"))
MEMORY = fsspec.filesystem("memory")


@pytest.fixture
def url(tmp_path):
    yield f"memory://{tmp_path.name}/a"
    if MEMORY.exists(tmp_path.name):
        MEMORY.rm(tmp_path.name, recursive=True)


def hidden_files(url):
    return [path for path in MEMORY.find(url) if ".tmi-" in path]


def failing(monkeypatch, errors):
    """Raise the next of these errors, unless it is None, after each change to a file."""
    for name in ("pipe_file", "rm_file"):
        change = getattr(MemoryFileSystem, name)

        def then_fail(*args, change=change, **kwargs):
            change(*args, **kwargs)
            if error := next(errors, None):
                raise error

        monkeypatch.setattr(MemoryFileSystem, name, then_fail)


@pytest.mark.filterwarnings("ignore:.* is saved, and")
def test_a_write_that_fails_at_any_step_loses_nothing(url, monkeypatch):
    outcomes = set()
    for step in range(0, 33, 3):
        OLD.tmi.save(url, overwrite=True)
        assert not hidden_files(url)
        with monkeypatch.context() as patch:
            failing(patch, itertools.chain([None] * step, [ConnectionError()]))
            try:
                NEW.tmi.save(url, overwrite=True)
            except InputError:
                found = tmi_xr.read(url)
                assert found.identical(OLD) or found.identical(NEW)
                outcomes.add("raised")
            else:
                xr.testing.assert_identical(tmi_xr.read(url), NEW)
                outcomes.add("left aside" if hidden_files(url) else "done")
    assert outcomes >= {"raised", "left aside"}


def test_a_store_that_was_left_aside_opens_when_downloaded(url, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(objects, "_move_into_place", lambda *args: None)
        SPARSE.tmi.save(url)
    MEMORY.get(url, str(tmp_path / "a"), recursive=True)
    xr.testing.assert_identical(tmi_xr.read(tmp_path / "a"), SPARSE)
    with pytest.raises(InputError, match="overwrite=True"):
        NEW.tmi.save(url)


def test_of_two_writers_the_later_wins_whole(url):
    def blocks():
        yield sparse.eye_array(2)
        NEW.tmi.save(url)

    with pytest.raises(InputError, match="Another write"):
        write_sparse(url, blocks(), positions(4, 2), overwrite=True)
    xr.testing.assert_identical(tmi_xr.read(url), NEW)
    assert not hidden_files(url)


def test_a_writer_that_is_overtaken_after_its_commit_stops(url, monkeypatch):
    copy = objects.Objects.copy

    def then_another(*args):
        copy(*args)
        monkeypatch.undo()
        NEW.tmi.save(url, overwrite=True)

    monkeypatch.setattr(objects.Objects, "copy", then_another)
    OLD.tmi.save(url)
    xr.testing.assert_identical(tmi_xr.read(url), NEW)
    assert not hidden_files(url)


def test_a_reader_that_meets_a_writer_opens_the_new_store(url, monkeypatch):
    OLD.tmi.save(url)
    decode = opening.decode

    def after_a_write(*args):
        monkeypatch.undo()
        NEW.tmi.save(url, overwrite=True)
        return decode(*args)

    monkeypatch.setattr(opening, "decode", after_a_write)
    xr.testing.assert_identical(tmi_xr.read(url), NEW)


class Remote(LocalFileSystem):
    """Like SFTP, it needs folders made, and can rename."""

    protocol = "remote"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("remote://"))


def test_a_file_system_with_folders(tmp_path):
    fsspec.register_implementation("remote", Remote, clobber=True)
    NEW.tmi.export(f"remote://{tmp_path}/flat [1]")
    assert os.listdir(tmp_path / "flat [1]") == ["result_xs.tsv"]
    for table in OLD, SPARSE:
        table.tmi.save(f"remote://{tmp_path}/new/a", overwrite=True)
    xr.testing.assert_identical(tmi_xr.read(tmp_path / "new/a"), SPARSE)
    assert sorted(os.listdir(tmp_path / "new/a")) == ["_tmi", "sample", "state", "zarr.json"]


def test_a_file_url_is_unescaped(tmp_path):
    NEW.tmi.save((tmp_path / "a b é").as_uri())
    assert os.listdir(tmp_path) == ["a b é"]
    OLD.tmi.save(tmp_path / "c%20d")
    xr.testing.assert_identical(tmi_xr.read(f"file://localhost{tmp_path}/a%20b é"), NEW)
    xr.testing.assert_identical(tmi_xr.read(f"file://{tmp_path}/c%20d"), OLD)


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    monkeypatch.setattr(sys.modules["fsspec.registry"], "registry", {})
    with pytest.raises(InputError, match="pip install s3fs"):
        NEW.tmi.save("s3://bucket/a", storage_options={"endpoint_url": "http://127.0.0.1:1"})


def test_options_for_another_protocol_are_not_passed_on(tmp_path):
    NEW.tmi.save(tmp_path / "a")
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for path in (tmp_path / "a").rglob("*"):
            archive.write(path, path.relative_to(tmp_path))
    options = {"zip": {"fo": str(tmp_path / "all.zip")}, "s3": {"anon": True}}
    xr.testing.assert_identical(tmi_xr.read("zip://a", storage_options=options), NEW)
    xr.testing.assert_identical(tmi_xr.read(f"simplecache::zip://a::{tmp_path}/all.zip"), NEW)


class Server(http.server.SimpleHTTPRequestHandler):
    refusing = False

    def do_GET(self):
        if self.refusing:
            return self.send_error(403, f"Bad token {self.headers['X-Token']}")
        return super().do_GET()

    def log_message(self, *args):
        pass


def test_a_web_server_is_read_and_no_error_quotes_a_credential(tmp_path, monkeypatch):
    SPARSE.tmi.save(tmp_path / "a")
    handler = partial(Server, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        root = f"http://me:hush-word@127.0.0.1:{server.server_port}"
        options = {"headers": {"X-Token": "hush-token"}}
        signed = f"{root}/b?signature=hush"
        opened = tmi_xr.read(f"{root}/a", storage_options=options)
        np.testing.assert_array_equal(dense(opened), counts())
        with pytest.raises(InputError, match="not a Zarr store") as missing:
            tmi_xr.read(signed, format="zarr", storage_options=options)
        monkeypatch.setattr(Server, "refusing", True)
        with pytest.raises(InputError, match="403") as refused:
            opened.compute()
        server.shutdown()
    for error in missing.value, refused.value:
        assert "hush" not in "".join(traceback.format_exception(error))
    assert "hush" not in repr(opened) + opened._repr_html_()
