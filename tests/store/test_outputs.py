"""What holds for every kind of output: a store, a report, an ordination and flat tables."""

import errno
import os
import stat
import threading
from pathlib import Path

import fsspec
import numpy as np
import pytest
import xarray as xr

import tmi_xr
from tmi_xr import InputError

MODEL = tmi_xr.make_model([[0.0], [1.0], [3.0]], [[-1.0, 0.0, 1.0]])
MODES = MODEL.tmi.iskl().isel(mode=[0])
WRITERS = {
    "store": lambda path: MODEL.tmi.save(path, overwrite=True),
    "report": lambda path: MODEL.isel(sample=[0]).tmi.report(path),
    "ordination": lambda path: MODES.tmi.to_ordination(path),
    "export": lambda path: MODEL.tmi.export(path, overwrite=True),
}
each_output = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and limits")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@posix
@each_output
def test_a_private_output_stays_private(write, tmp_path):
    write(tmp_path / "a")
    groups = {*os.getgroups(), *[4321] * (os.geteuid() == 0)} - {os.getegid()}
    group = min(groups, default=os.getegid())
    for path in tmp_path.rglob("*"):
        os.chown(path, -1, group)
        path.chmod(0o750 if path.is_dir() else 0o640)
    write(tmp_path / "a")
    for path in tmp_path.rglob("*"):
        found = stat.S_IMODE(path.stat().st_mode), path.stat().st_gid
        assert found == (0o750 if path.is_dir() else 0o640, group), path


@posix
def test_new_arrays_in_a_private_store_are_private(tmp_path):
    MODEL.tmi.save(tmp_path / "a")
    for path in tmp_path.rglob("*"):
        path.chmod(0o700 if path.is_dir() else 0o600)
    (tmp_path / "empty").mkdir(0o700)
    MODES.tmi.save(tmp_path / "a", overwrite=True)
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")} == {0o700, 0o600}
    MODES.tmi.save(tmp_path / "empty")
    assert stat.S_IMODE((tmp_path / "empty").stat().st_mode) == 0o700


@posix
@each_output
def test_a_full_disk_leaves_the_old_output_and_the_error_names_it(write, tmp_path):
    import resource

    write(tmp_path / "a")
    before, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, limits[1]))
    try:
        with pytest.raises(OSError, match="cannot be written: File too large") as caught:
            write(tmp_path / "a")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert str(caught.value).startswith(str(tmp_path / "a"))
    assert caught.value.errno == errno.EFBIG
    assert contents(tmp_path) == before


@posix
@each_output
def test_a_link_is_followed_and_a_pipe_is_left_alone(write, tmp_path):
    write(tmp_path / "a")
    (tmp_path / "link").symlink_to(tmp_path / "a")
    write(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="another path"):
        write(tmp_path / "pipe")
    assert (tmp_path / "pipe").is_fifo()


@each_output
@pytest.mark.parametrize("prefix", ["", "simplecache::", "filecache::"])
def test_a_url_with_a_cache_or_brackets_gets_the_output(write, prefix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    memory, root = fsspec.filesystem("memory"), f"/{tmp_path.name}"
    for _ in range(2):
        write(f"{prefix}memory:/{root}/run [1]/a*")
    assert not os.listdir(tmp_path)
    write(tmp_path / "run [1]" / "a_")
    expected = [path for path in tmp_path.rglob("*") if path.is_file()]
    found = [path.removeprefix(f"{root}/").replace("*", "_") for path in memory.find(root)]
    assert sorted(found) == sorted(path.relative_to(tmp_path).as_posix() for path in expected)


def test_a_cache_never_gives_a_replaced_store(tmp_path):
    for url in f"simplecache::memory://{tmp_path.name}/a", f"simplecache::{tmp_path}/a":
        for result in MODEL, MODES:
            result.tmi.save(url, overwrite=True)
            xr.testing.assert_equal(tmi_xr.read(url), result)
    assert os.listdir(tmp_path) == ["a"]


@each_output
def test_a_url_that_pathlib_has_mangled_is_no_local_path(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="pathlib"):
        write(Path("memory://bucket/a"))
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("key", [".notes", ".git/HEAD", "_tmi/notes", "sample/c/notes", "x/c/0"])
@pytest.mark.parametrize("protocol", ["file", "memory"])
def test_what_the_user_put_in_a_store_is_never_deleted(protocol, key, tmp_path):
    files, url = fsspec.filesystem(protocol, auto_mkdir=True), f"{protocol}://{tmp_path}/a"
    MODEL.tmi.save(url)
    files.pipe_file(f"{url}/.DS_Store", b"")
    files.pipe_file(f"{url}/{key}", b"precious")
    with pytest.raises(InputError, match=f"also holds '{key}', which"):
        MODEL.tmi.save(url, overwrite=True)
    assert files.cat_file(f"{url}/{key}") == b"precious"


def test_an_added_array_is_replaced_only_by_its_namesake(tmp_path):
    MODEL.tmi.save(path := tmp_path / "a")
    xr.Dataset({"age": ("sample", [7, 8, 9])}).to_zarr(path, mode="a", consolidated=False)
    with pytest.raises(InputError, match="also holds 'age/"):
        MODEL.tmi.save(path, overwrite=True)
    tmi_xr.read(path).isel(sample=[2, 0]).tmi.save(path, overwrite=True)
    np.testing.assert_array_equal(tmi_xr.read(path)["age"], [9, 7])


def test_an_ordination_replaces_no_other_file_unasked(tmp_path):
    (path := tmp_path / "samples.tsv").write_text("precious")
    with pytest.raises(InputError, match=r"not an ordination.*overwrite=True"):
        MODES.tmi.to_ordination(path)
    assert path.read_text() == "precious"
    MODES.tmi.to_ordination(path, overwrite=True)
    assert path.read_text().startswith("Eigvals")


@pytest.mark.parametrize("moment", ["rename", "fsync"])
def test_a_writer_that_is_overtaken_as_it_commits_is_told_so(moment, tmp_path, monkeypatch):
    path, step = tmp_path / "a", getattr(os, moment)
    if moment == "fsync":
        MODEL.tmi.save(path)

    def after_another_write(*args):
        if threading.current_thread() is threading.main_thread():
            monkeypatch.undo()
            MODES.tmi.save(path, overwrite=True)
        return step(*args)

    monkeypatch.setattr(os, moment, after_another_write)
    with pytest.raises(InputError, match=f"Another write to .*{path.name}"):
        MODEL.tmi.save(path, overwrite=True)
    xr.testing.assert_equal(tmi_xr.read(path), MODES)
    assert os.listdir(tmp_path) == ["a"]
