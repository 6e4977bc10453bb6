"""Work that is started inside a Dask task or a forked child ends, with the usual result."""

import multiprocessing
import tempfile
from concurrent.futures import ThreadPoolExecutor

import dask
import joblib
import numpy as np
import pytest
from distributed import Client
from scipy import sparse
from sklearn.model_selection import GridSearchCV

import tmi_xr

COUNTS = np.random.default_rng(0).poisson(3, (30, 8))
SETTINGS = {"baseline": False, "dispersion": 0, "ridge": 3, "tol": 1e-2}
PATIENCE = 120  # seconds, for a machine that has to compile the kernels first
pytestmark = [
    # Dask's own sockets and threads outlive a cluster by a moment.
    pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning"),
    pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning"),
]


def analyse(ds):
    with tempfile.TemporaryDirectory() as folder:
        ds.tmi.save(f"{folder}/table.zarr")
        stored = tmi_xr.read(f"{folder}/table.zarr").values()
        total = sum(float(variable.sum()) for variable in stored)
    model = ds.tmi.fit(2, **SETTINGS)
    q = model.tmi.reconstruct().values
    shares = model.tmi.topics(2)["share"].values
    return np.concatenate([[total], q.ravel(), shares.ravel()])


@pytest.fixture(scope="module")
def table():
    return tmi_xr.from_table(sparse.csr_array(COUNTS))


@pytest.fixture(scope="module")
def expected(table):
    with dask.config.set(scheduler=dask.threaded.get):
        return analyse(table)


def one_thread():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    return Client(n_workers=1, threads_per_worker=1, **options)


def in_forked_child(function, *args):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(function, args).get(PATIENCE)


forks = pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")


@forks
@pytest.mark.parametrize("threads", [None, 2])
def test_a_forked_child_works_after_its_parent_has(table, expected, threads):
    with dask.config.set(num_workers=threads):
        table.tmi.summary()
        np.testing.assert_allclose(in_forked_child(analyse, table), expected, atol=1e-5)


class TestWithOneWorkerThread:
    @pytest.fixture(scope="class")
    @staticmethod
    def client():
        with one_thread() as client:
            yield client

    def test_a_task_ends(self, client, table, expected):
        found = client.submit(lambda: analyse(table), pure=False).result(PATIENCE)
        np.testing.assert_allclose(found, expected, atol=1e-5)

    def test_a_task_reads_a_table_that_the_cluster_holds(self, client, table):
        held = table.persist()
        depth = client.submit(lambda: held.tmi.summary()["depth"].values).result(PATIENCE)
        np.testing.assert_array_equal(depth, COUNTS.sum(axis=1))

    def test_a_grid_search_ends(self, client):
        def search(backend):
            with joblib.parallel_config(backend):
                grid = GridSearchCV(
                    tmi_xr.TMI(**SETTINGS), {"n_components": [1, 2]}, cv=2, n_jobs=2
                )
                return grid.set_params(refit=False).fit(COUNTS).cv_results_["mean_test_score"]

        found = ThreadPoolExecutor(1).submit(search, "dask").result(PATIENCE)
        with dask.config.set(scheduler=dask.threaded.get):
            np.testing.assert_allclose(found, search("sequential"), rtol=1e-4)

    @forks
    def test_a_forked_child_does_not_wait_for_its_parents_client(self, client, table, expected):
        np.testing.assert_allclose(in_forked_child(analyse, table), expected, atol=1e-5)
