import os
import pickle
import signal

import dask
import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_allclose
from scipy import sparse

import tmi_xr
from tests.fit.tables import fitted, planted
from tmi_xr._blocks import sweep, table
from tmi_xr._fit.problem import Problem

TABLE = planted(120, 60, depth=30)[0]
OPTIONS = {"n_components": 3, "tol": 3e-2}  # a pass on a cluster takes a tenth of a second or more
# Dask's own sockets and threads outlive a cluster by a moment.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, Client(cluster) as client, dask.config.set({"tmi.block-cells": 2400}):
        yield client


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("cluster") / "table.zarr"
    tmi_xr.from_table(sparse.csr_array(TABLE)).tmi.save(path)
    return tmi_xr.read(path)


@pytest.fixture(scope="module")
def expected():
    with dask.config.set(scheduler="threads"):
        return tmi_xr.from_table(TABLE).tmi.fit(**OPTIONS)


def before_each_pass(monkeypatch, action):
    one_pass = Problem.one_pass

    def watched(self, state):
        action(len(state.losses))
        return one_pass(self, state)

    monkeypatch.setattr(Problem, "one_pass", watched)


@pytest.mark.parametrize("kind", ["memory", "store", "dense zarr", "persisted"])
def test_a_cluster_gives_what_threads_give(client, stored, expected, kind, tmp_path):
    data = stored if kind == "store" else tmi_xr.from_table(TABLE)
    if kind == "dense zarr":
        data.chunk(sample=50, state=25).to_zarr(tmp_path / "x.zarr", consolidated=False)
        data = xr.open_zarr(tmp_path / "x.zarr", consolidated=False)
    elif kind == "persisted":
        data = data.chunk(sample=50).persist()
    model = data.tmi.fit(**OPTIONS)
    assert_allclose(fitted(model), fitted(expected), atol=1e-8)
    assert_allclose(model.tmi.transform(data)["intensive"], expected["intensive"], atol=1e-6)


@pytest.mark.parametrize("fits", [True, False])
def test_blocks_are_kept_if_they_fit_and_the_graph_never_grows(client, stored, monkeypatch, fits):
    if not fits:
        monkeypatch.setattr(sweep, "memory_bytes", lambda: 1000)
    held, known = [], []

    def look(_):
        held.append(
            sum("counts" in str(key) for key, workers in client.who_has().items() if workers)
        )
        known.append(len(client.cluster.scheduler.tasks))

    with dask.config.set(scheduler="threads"):
        expected = stored.tmi.fit(3, tol=1e-3)
    before_each_pass(monkeypatch, look)
    assert_allclose(fitted(stored.tmi.fit(3, tol=1e-3)), fitted(expected), atol=1e-8)
    assert held[-1] == (3 if fits else 0)
    # The tasks of the pass before may not have been forgotten yet; older ones must be.
    assert len(known) > 8
    assert max(known[5:]) < 1.3 * max(known[:5]) < 120


def test_a_killed_worker_changes_nothing(client, stored, monkeypatch):
    undisturbed = stored.tmi.fit(**OPTIONS)
    victim = next(iter(client.run(os.getpid).values()))
    before_each_pass(monkeypatch, lambda done: done == 2 and os.kill(victim, signal.SIGKILL))
    xr.testing.assert_identical(stored.tmi.fit(**OPTIONS), undisturbed)
    client.wait_for_workers(2)
    assert victim not in client.run(os.getpid).values()


def test_sampled_passes_and_updates_give_what_threads_give(client, stored):
    def model():
        first = stored.isel(sample=slice(80)).tmi.fit(3, method="sampled", tol=0.1)
        return first.tmi.update(stored.isel(sample=slice(80, None)), method="sampled", tol=0.1)

    with dask.config.set(scheduler="threads"):
        expected = fitted(model())
    assert_allclose(fitted(model()), expected, atol=1e-5)


def test_dispersion_and_missing_cells_give_what_threads_give(client):
    data = tmi_xr.from_table(TABLE * np.random.default_rng(0).integers(1, 4, TABLE.shape))
    options = {"dispersion": "auto", "missing": data["observed"] == 3, "tol": 0.1}
    with dask.config.set(scheduler="threads"):
        expected = data.tmi.fit(2, **options)
    model = data.tmi.fit(2, **options)
    assert model.dispersion == pytest.approx(expected.dispersion) != 0
    assert_allclose(fitted(model), fitted(expected), atol=1e-7)


def test_what_a_pass_brings_the_client_does_not_grow_with_the_samples(client, monkeypatch):
    received, gather = [0], client.gather

    def counted(*args, **kwargs):
        found = gather(*args, **kwargs)
        received[-1] += len(pickle.dumps(found))
        return found

    def second_pass(copies):
        received[:] = [0]
        with dask.config.set({"tmi.block-cells": copies * 3600}):
            tmi_xr.from_table(np.tile(TABLE, (copies, 1))).tmi.fit(3, tol=0.5)
        return received[2]

    monkeypatch.setattr(client, "gather", counted)
    before_each_pass(monkeypatch, lambda _: received.append(0))
    assert 8 * 3 * 60 < second_pass(1) == second_pass(8) < 2 * 8 * 3 * 60


def test_a_worker_that_joins_is_put_to_work(client, monkeypatch):
    data, holders = tmi_xr.from_table(planted(400, 60)[0]), []
    monkeypatch.setattr(table, "_SMALLEST_BLOCK_CELLS", 100)
    client.cluster.scale(1)
    client.sync(client.cluster._correct_state)

    def look(done):
        if done == 1:
            client.cluster.scale(2)
            client.wait_for_workers(2)
        holders.append(client.nthreads())

    before_each_pass(monkeypatch, look)
    with dask.config.set({"tmi.block-cells": 10**6}), get_task_stream() as stream:
        model = data.tmi.fit(**OPTIONS)
    assert len(holders[0]) == 1
    assert len({task["worker"] for task in stream.data if task["key"].startswith("visit")}) == 2
    monkeypatch.undo()
    with dask.config.set(scheduler="threads"):
        assert_allclose(fitted(model), fitted(data.tmi.fit(**OPTIONS)), atol=1e-8)


def test_when_every_worker_is_lost_the_fit_finds_its_way_back(client, stored, monkeypatch):
    with dask.config.set(scheduler="threads"):
        undisturbed = stored.tmi.fit(3, tol=1e-5)
    victims = client.run(os.getpid).values()

    def kill_all(done):
        for victim in victims if done == 4 else ():
            os.kill(victim, signal.SIGKILL)

    before_each_pass(monkeypatch, kill_all)
    loss = stored.tmi.fit(3, tol=1e-5)["loss"][-1].item()
    assert loss == pytest.approx(undisturbed["loss"][-1].item(), rel=1e-4)
    client.wait_for_workers(2)
