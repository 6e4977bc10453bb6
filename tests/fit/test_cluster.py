import gc
import os
import pickle
import signal
import time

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
MOST_TASKS = 60  # between passes of two blocks; an endless chain would add six with each
# Dask's own sockets and threads outlive a cluster by a moment.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


def loopback_cluster(size):
    return LocalCluster(
        n_workers=size, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )


@pytest.fixture(scope="module")
def client():
    blocks = dask.config.set({"tmi.block-cells": 3600})
    with loopback_cluster(2) as cluster, Client(cluster) as client, blocks:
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

    def watched(self, state, **options):
        action(state)
        return one_pass(self, state, **options)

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
    monkeypatch.setattr(sweep, "_LONGEST_HISTORY", 3)
    held = []

    def look(_):
        # The scheduler hears of released tasks a while later, and later still on a busy machine.
        deadline = time.monotonic() + 20
        while len(client.cluster.scheduler.tasks) > MOST_TASKS and time.monotonic() < deadline:
            gc.collect()
            time.sleep(0.05)
        assert len(client.cluster.scheduler.tasks) <= MOST_TASKS
        held.append(
            sum("ready_for" in str(key) for key, workers in client.who_has().items() if workers)
        )

    with dask.config.set(scheduler="threads"):
        expected = stored.tmi.fit(3, tol=1e-3)
    before_each_pass(monkeypatch, look)
    assert_allclose(fitted(stored.tmi.fit(3, tol=1e-3)), fitted(expected), atol=1e-8)
    assert held[-1] == (2 if fits else 0)
    assert len(held) > 7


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
    # Up to 512 numbers stand for the information of all samples, so both tables have more.
    assert 8 * 3 * 60 < second_pass(20) < 1.02 * second_pass(5) < 8 * (4 * 3 * 60 + 512)


def test_workers_may_join_and_die(stored, monkeypatch):
    """One cluster goes through it all, since each new worker takes seconds to start."""
    with dask.config.set(scheduler="threads"):
        rough, fine = stored.tmi.fit(3, tol=3e-3), stored.tmi.fit(3, tol=1e-5)
    # The seventh pass then begins from λ that are some passes into their history.
    monkeypatch.setattr(sweep, "_LONGEST_HISTORY", 3)
    assert rough.n_iter > 8
    monkeypatch.setattr(table, "_SMALLEST_BLOCK_CELLS", 100)

    def fit_with(event, tol=3e-3):
        with monkeypatch.context() as patch:
            before_each_pass(patch, lambda state: len(state.losses) == 6 and event())
            return stored.tmi.fit(3, tol=tol)

    def join():
        cluster.scale(2)
        client.wait_for_workers(2, timeout=120)

    def kill(count):
        for victim in list(client.run(os.getpid).values())[:count]:
            os.kill(victim, signal.SIGKILL)

    with loopback_cluster(1) as cluster, Client(cluster) as client:
        with dask.config.set({"tmi.block-cells": 10**6}), get_task_stream() as stream:
            assert_allclose(fitted(fit_with(join)), fitted(rough), atol=1e-8)
        assert len({task["worker"] for task in stream.data if "step" in task["key"]}) == 2

        assert_allclose(fitted(fit_with(lambda: kill(1))), fitted(rough), atol=1e-8)

        # Dask does not always restart a worker.
        loss = fit_with(lambda: (kill(2), cluster.scale(3)), tol=1e-5)["loss"][-1].item()
        assert loss == pytest.approx(fine["loss"][-1].item(), rel=1e-4)
