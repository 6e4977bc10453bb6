import signal
import subprocess
import sys
from pathlib import Path

import pytest
import xarray as xr

import tmi_xr
from tests.fit.tables import labelled, planted
from tmi_xr._fit import checkpoint
from tmi_xr._fit.problem import Problem

DATA = labelled(planted()[0]).assign_coords(batch=("sample", list("ab") * 20))

DIES_IN_PASS_FIVE = """
import os, signal, sys
from tests.fit.test_checkpoint import DATA, Problem, checkpoint
checkpoint._WORK_PER_WRITE = 0
one_pass = Problem.one_pass
def fatal(self, state, **options):
    if len(state.losses) == 4:
        os.kill(os.getpid(), signal.SIGKILL)
    return one_pass(self, state, **options)
Problem.one_pass = fatal
DATA.tmi.fit(3, checkpoint=sys.argv[1])
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "progress.zarr"


def watch_passes(monkeypatch, interrupt_at=None):
    seen, one_pass = [], Problem.one_pass

    def watched(self, state, **options):
        seen.append(len(state.losses))
        if len(seen) == interrupt_at:
            raise KeyboardInterrupt
        return one_pass(self, state, **options)

    monkeypatch.setattr(Problem, "one_pass", watched)
    return seen


def test_the_same_call_resumes_after_a_kill(path, monkeypatch):
    command = [sys.executable, "-c", DIES_IN_PASS_FIVE, path]
    died = subprocess.run(command, cwd=Path(__file__).parents[2], check=False)
    assert died.returncode == -signal.SIGKILL
    expected = DATA.tmi.fit(3)
    seen = watch_passes(monkeypatch)
    xr.testing.assert_allclose(DATA.tmi.fit(3, checkpoint=path), expected, atol=1e-9, rtol=0)
    assert seen[0] == 4


def test_an_interrupt_leaves_a_whole_checkpoint(path, monkeypatch):
    expected = DATA.tmi.fit(3, covariates="batch")
    monkeypatch.setattr(checkpoint, "_WORK_PER_WRITE", 0)
    seen = watch_passes(monkeypatch, interrupt_at=3)
    with pytest.raises(KeyboardInterrupt):
        DATA.tmi.fit(3, covariates="batch", checkpoint=path)
    resumed = DATA.tmi.fit(3, covariates="batch", checkpoint=path)
    xr.testing.assert_allclose(resumed, expected, atol=1e-9, rtol=0)
    assert seen[:5] == [0, 1, 2, 2, 3]


def test_a_finished_fit_is_not_repeated_but_can_go_further(path, monkeypatch):
    first = DATA.tmi.fit(3, tol=1e-3, checkpoint=path)
    seen = watch_passes(monkeypatch)
    xr.testing.assert_allclose(DATA.chunk(7).tmi.fit(3, tol=1e-3, checkpoint=path), first)
    assert not seen
    assert DATA.tmi.fit(3, tol=1e-5, checkpoint=path).n_iter > first.n_iter


def swapped():
    """The same totals, in other cells."""
    data = DATA.copy()
    data.values[0] = data.values[0, ::-1]
    return data


@pytest.mark.parametrize(
    ("data", "options", "word"),
    [
        (swapped(), {}, "data"),
        (DATA.assign_coords(sample=DATA["sample"].values[::-1]), {}, "data"),
        (DATA, {"n_components": 2}, "n_components"),
        (DATA, {"ridge": 1}, "ridge"),
        (DATA, {"weights": "equal"}, "weights"),
        (DATA, {"family": "poisson"}, "family"),
        (DATA, {"pseudocount": 1}, "pseudocount"),
        (DATA, {"baseline": False}, "baseline"),
        (DATA, {"rng": 1}, "rng"),
    ],
)
def test_a_checkpoint_of_another_fit_is_refused(path, data, options, word):
    DATA.tmi.fit(3, tol=1e-2, checkpoint=path)
    with pytest.raises(tmi_xr.InputError, match=f"another fit.*{word}"):
        data.tmi.fit(**{"n_components": 3, **options}, checkpoint=path)


def test_other_things_at_the_path_are_left_alone(path, tmp_path):
    DATA.tmi.save(path)
    (tmp_path / "notes.txt").write_text("mine")
    for place in path, tmp_path, tmp_path / "notes.txt":
        with pytest.raises(tmi_xr.InputError):
            DATA.tmi.fit(3, checkpoint=place)
    assert (tmi_xr.read(path).to_dataarray().values == DATA.values).all()
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_an_option_of_a_later_release_matters_only_where_it_is_used(path, monkeypatch):
    first, fingerprint = DATA.tmi.fit(3, tol=1e-2, checkpoint=path), checkpoint._fingerprint

    def later_release(value):
        monkeypatch.setattr(
            checkpoint, "_fingerprint", lambda *a: fingerprint(*a) | {"novelty": value}
        )
        return DATA.tmi.fit(3, tol=1e-2, checkpoint=path)

    xr.testing.assert_allclose(later_release(""), first)
    with pytest.raises(tmi_xr.InputError, match="different novelty"):
        later_release("used")
