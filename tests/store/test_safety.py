"""Interrupted writes, refused writes, and damaged stores."""

import inspect
import itertools
import os
import pickle
import shutil
import subprocess
import sys
import time
from functools import partialmethod
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from scipy import sparse

import tmi_xr
from tests.store.tables import counts, dense, positions
from tmi_xr import InputError
from tmi_xr._store import folders, write_sparse

VALUES = counts()
KINDS = {
    "sparse": tmi_xr.from_table(sparse.csr_array(VALUES)),
    "dense": tmi_xr.from_table(VALUES),
    "model": tmi_xr.make_model(np.zeros((3, 1)), np.ones((1, 4))),
}
SPARSE = KINDS["sparse"]

WRITER = """
import itertools, os, signal, sys
import numpy as np, tmi_xr
from tmi_xr._store import folders

path, moment = sys.argv[1:]

def die(*args):
    os.kill(os.getpid(), signal.SIGKILL)

if moment == "between renames":
    folders._exchange = lambda first, second: False
    rename = folders.Path.rename
    folders.Path.rename = lambda old, new: die() if old.name == "new" else rename(old, new)
for number in itertools.count(1):
    model = tmi_xr.make_model(np.full((3, 1), number), np.full((1, 4), number))
    model.tmi.save(path, overwrite=True)
    print(flush=True)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
@pytest.mark.parametrize("moment", ["between renames", "any"])
def test_a_killed_writer_leaves_a_whole_store(moment, tmp_path):
    path = tmp_path / "a"
    tmi_xr.make_model(np.zeros((3, 1)), np.zeros((1, 4))).tmi.save(path)
    command = [sys.executable, "-c", WRITER, str(path), moment]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        time.sleep(0.03)
        writer.kill()
    assert writer.returncode == -9
    model = tmi_xr.read(path)
    (number,) = {*model["intensive"].values.flat, *model["extensive"].values.flat}
    assert (number > 0) == (moment == "any")
    with pytest.raises(InputError, match="overwrite=True"):
        SPARSE.tmi.save(path)
    SPARSE.tmi.save(path, overwrite=True)
    assert os.listdir(tmp_path) == ["a"]


@pytest.mark.parametrize("can_exchange", [True, False])
def test_ctrl_c_at_every_rename(can_exchange, tmp_path, monkeypatch):
    SPARSE.tmi.save(tmp_path / "a")
    if not can_exchange:
        monkeypatch.setattr(folders, "_exchange", lambda first, second: False)
    rename = Path.rename
    for fatal in range(3):
        calls = itertools.count()

        def interrupted(old, new, calls=calls, fatal=fatal):
            if "a" in (old.name, new.name) and next(calls) == fatal:
                raise KeyboardInterrupt
            return rename(old, new)

        monkeypatch.setattr(Path, "rename", interrupted)
        try:
            KINDS["model"].tmi.save(tmp_path / "a", overwrite=True)
        except KeyboardInterrupt:
            expected = SPARSE
        else:
            expected = KINDS["model"]
        xr.testing.assert_identical(tmi_xr.read(tmp_path / "a"), expected)
        assert os.listdir(tmp_path) == ["a"]


@pytest.mark.skipif(os.name != "posix", reason="needs folders that can be flushed")
def test_a_store_is_flushed_before_it_replaces_another(tmp_path, monkeypatch):
    KINDS["model"].tmi.save(path := tmp_path / "a")
    flushed = {}

    def note(descriptor):
        flushed[os.fstat(descriptor).st_ino] = "old" if (path / "extensive").exists() else "new"

    monkeypatch.setattr(os, "fsync", note)
    SPARSE.tmi.save(path, overwrite=True)
    assert {flushed[each.stat().st_ino] for each in (path, *path.rglob("*"))} == {"old"}
    assert flushed[tmp_path.stat().st_ino] == "new"


def test_a_failed_write_leaves_nothing(tmp_path):
    def blocks():
        yield sparse.eye_array(2)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_sparse(tmp_path / "a", blocks(), positions(4, 2), overwrite=False)
    with pytest.raises(InputError, match="'when'"):
        SPARSE.assign_attrs(when=object()).tmi.save(tmp_path / "a")
    assert not os.listdir(tmp_path)


def test_chunks_that_never_arrive_do_not_replace_a_store(tmp_path, monkeypatch):
    SPARSE.tmi.save(tmp_path / "a")
    monkeypatch.setattr(xr.Dataset, "to_zarr", partialmethod(xr.Dataset.to_zarr, compute=False))
    with pytest.raises(InputError, match="workers share"):
        KINDS["dense"].chunk().tmi.save(tmp_path / "a", overwrite=True)
    xr.testing.assert_identical(tmi_xr.read(tmp_path / "a"), SPARSE)


def test_of_two_writers_the_later_wins_whole(tmp_path):
    def blocks():
        yield sparse.eye_array(2)
        SPARSE.tmi.save(tmp_path / "a")
        yield sparse.eye_array(2)

    with pytest.raises(InputError, match="Another write"):
        write_sparse(tmp_path / "a", blocks(), positions(4, 2), overwrite=True)
    xr.testing.assert_identical(tmi_xr.read(tmp_path / "a"), SPARSE)
    assert os.listdir(tmp_path) == ["a"]


def test_only_our_own_stores_are_replaced(tmp_path):
    for name in ("ours", "annotated"):
        KINDS["model"].tmi.save(tmp_path / name)
    xr.open_zarr(tmp_path / "ours").drop_encoding().to_zarr(tmp_path / "copy", zarr_format=2)
    (tmp_path / "folder").mkdir()
    for name in ("file", "folder/thesis.txt", "annotated/notes.txt"):
        (tmp_path / name).write_text("precious")
    before = sorted(tmp_path.rglob("*"))
    for name in ("file", "file/a", "folder", "copy", "annotated", ""):
        with pytest.raises(InputError, match="another path"):
            SPARSE.tmi.save(tmp_path / name, overwrite=True)
    with pytest.raises(InputError, match="overwrite=True"):
        SPARSE.tmi.save(tmp_path / "ours")
    with pytest.raises(InputError, match="only be read"):
        SPARSE.tmi.save("http://127.0.0.1:1/a")
    assert sorted(tmp_path.rglob("*")) == before


def test_empty_folders_new_folders_and_links(tmp_path):
    SPARSE.tmi.save(tmp_path / "new" / "a")
    (tmp_path / "empty").mkdir()
    SPARSE.tmi.save(tmp_path / "empty")
    (tmp_path / "link").symlink_to(tmp_path / "empty")
    KINDS["model"].tmi.save(tmp_path / "link", overwrite=True)
    assert "intensive" in tmi_xr.read(tmp_path / "empty")


@pytest.mark.parametrize("kind", ["sparse", "dense"])
def test_the_store_being_read_is_replaced_and_old_readers_are_told(kind, tmp_path):
    KINDS[kind].tmi.save(tmp_path / "a")
    old = tmi_xr.read(tmp_path / "a")
    old.isel(sample=slice(None, None, -1)).tmi.save(tmp_path / "a", overwrite=True)
    np.testing.assert_array_equal(dense(tmi_xr.read(tmp_path / "a")), VALUES[::-1])
    with pytest.raises(InputError, match="replaced"):
        old.compute()


def flip_a_byte(file):
    content = bytearray(file.read_bytes())
    content[-5] ^= 0xFF
    file.write_bytes(content)


@pytest.mark.parametrize("harm", [Path.unlink, flip_a_byte, lambda file: file.write_bytes(b"")])
@pytest.mark.parametrize("kind", KINDS)
def test_harm_to_any_file_is_an_error(kind, harm, tmp_path):
    KINDS[kind].tmi.save(tmp_path / "a")
    files = [file for file in (tmp_path / "a").rglob("*") if file.is_file()]
    files = [file for file in files if file.parent != tmp_path / "a/_tmi/observed"]  # never read
    assert len(files) >= 8
    for file in files:
        content = file.read_bytes()
        harm(file)
        with pytest.raises(InputError, match=r"damaged|not a Zarr store"):
            tmi_xr.read(tmp_path / "a", format="zarr").compute()
        file.write_bytes(content)


def test_a_sparse_store_without_its_table_is_an_error(tmp_path):
    SPARSE.tmi.save(tmp_path / "a")
    shutil.rmtree(tmp_path / "a" / "_tmi")
    with pytest.raises(InputError, match="damaged"):
        tmi_xr.read(tmp_path / "a")


@pytest.mark.parametrize(
    ("array", "at", "value", "message"),
    [
        ("indices", 0, 7, "out of range"),
        ("indices", 0, -1, "out of range"),
        ("indices", 0, 6, "out of order"),
        ("indptr", 0, 1, "indptr"),
        ("indptr", 3, 0, "indptr"),
        ("indptr", -1, 1000, "indptr"),
    ],
)
def test_bad_indices_are_caught(array, at, value, message, tmp_path):
    SPARSE.tmi.save(tmp_path / "a")
    zarr.open_array(tmp_path / "a" / "_tmi" / "observed" / array)[at] = value
    with pytest.raises(InputError, match=message):
        tmi_xr.read(tmp_path / "a").tmi.summary()


def methods_of(accessor):
    found = (getattr(accessor, name) for name in dir(accessor) if not name.startswith("_"))
    return [method for method in found if inspect.ismethod(method)]


def test_every_method_refuses_the_raw_view_of_a_sparse_store(tmp_path):
    SPARSE.tmi.save(path := tmp_path / "v.zarr")
    raw = xr.open_zarr(path).assign_coords(site=("sample", np.arange(len(VALUES))))
    methods = methods_of(raw.tmi) + methods_of(raw.tmi.plot)
    assert len(methods) > 35
    for method in methods:
        parameters = inspect.signature(method).parameters.values()
        with pytest.raises(InputError, match="raw layout"):
            method(*(1 for parameter in parameters if parameter.default is parameter.empty))
    with pytest.raises(InputError, match="raw layout"):
        raw.tmi.save(path, overwrite=True)
    np.testing.assert_array_equal(dense(tmi_xr.read(path)), VALUES)


def test_a_raw_view_that_lost_its_attrs_cannot_replace_the_table(tmp_path):
    SPARSE.tmi.save(path := tmp_path / "v.zarr")
    ages = xr.DataArray(np.arange(len(VALUES)), dims="sample", name="age")
    for remains in xr.open_zarr(path).drop_attrs(), xr.merge([ages, xr.open_zarr(path)]):
        with pytest.raises(InputError, match="would destroy 'observed'"):
            remains.tmi.save(path, overwrite=True)
    np.testing.assert_array_equal(dense(tmi_xr.read(path)), VALUES)
    KINDS["model"].tmi.save(path, overwrite=True)
    assert "extensive" in tmi_xr.read(path)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("removed", ["", "observed"], ids=["store", "array"])
@pytest.mark.parametrize("layout", ["v2", "v3", "sharded"])
def test_a_plain_store_that_is_gone_does_not_read_as_zeros(layout, removed, tmp_path):
    values = np.vstack([VALUES, 0 * VALUES])  # Zarr leaves out the chunks of zeros
    encoding = {"chunks": (4, 7)} | ({"shards": (12, 7)} if layout == "sharded" else {})
    options = {"zarr_format": 2 if layout == "v2" else 3, "encoding": {"observed": encoding}}
    tmi_xr.from_table(values).to_zarr(path := tmp_path / "plain.zarr", **options)
    opened = tmi_xr.read(path)
    np.testing.assert_array_equal(dense(opened), values)
    on_a_worker = pickle.dumps(opened)
    shutil.rmtree(path / removed)
    with pytest.raises(InputError, match="removed after it was opened"):
        opened.tmi.summary()
    with pytest.raises(InputError, match="this worker cannot see it"):
        dense(pickle.loads(on_a_worker))
