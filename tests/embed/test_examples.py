"""The examples run, and show what they say."""

import runpy

import holoviews as hv
import numpy as np
import pytest

from tests.reference.embeddings import intervals
from tmi_xr._plot.style import ready

pytestmark = pytest.mark.manual


@pytest.fixture
def run(tmp_path, monkeypatch, pytestconfig):
    def run(name):
        found = runpy.run_path(str(pytestconfig.rootpath / "examples" / f"{name}.py"))
        assert (tmp_path / f"{name}.png").stat().st_size > 10_000
        return found

    monkeypatch.chdir(tmp_path)
    ready()
    backend = hv.Store.current_backend
    yield run
    hv.Store.set_current_backend(backend)


def test_die_and_gaussians(run):
    found = run("die_and_gaussians")
    assert intervals(found["octant"]).max() == pytest.approx(2)
    assert found["crumpled"]["explained_stress"][0] < 0.3
    assert found["straight"]["explained_stress"][0] == pytest.approx(1)
    assert found["hyperbolic"]["explained_stress"][3] == pytest.approx(1)


def test_ising(run):
    found = run("ising_embeddings")
    assert found["embeddings"]["64² replicas of 2×2, Hellinger"]["explained_stress"][2] < 0.1
    assert found["embeddings"]["2×2 or its replicas, InPCA"]["explained_stress"][2] > 0.9
    # Where it is hot, Monte Carlo on 4×4 agrees with the sum over all states.
    exact = (found["large"].tmi.reconstruct() @ found["large"]["extensive"]).values
    hot = found["beta"] < 0.2
    assert np.abs(found["monte_carlo"](4, 400) - exact)[hot].mean() < 0.5


def test_learning_paths(run):
    assert run("learning_paths")["paths"]["explained_stress"][2] > 0.9


def test_hyperribbon(run):
    found = run("hyperribbon")
    for lengths in (found["widths"], found["local"]):
        assert (lengths[1:] < lengths[:-1] / 2).all()


def test_cmb(run):
    pytest.importorskip("camb")
    assert run("cmb")["manifold"]["explained_stress"][2] > 0.9
