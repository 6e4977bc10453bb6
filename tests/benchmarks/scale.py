"""Fits of generated tables from their stores. Each fit runs in a process of its own.

python -m tests.benchmarks.scale FOLDER long [N ...]   N × 10,000, K = 20, against a bare sweep
python -m tests.benchmarks.scale FOLDER wide           K = 100 with 100,000 states
python -m tests.benchmarks.scale FOLDER workers        two one-thread workers against one
python -m tests.benchmarks.scale FOLDER tight          a table past the workers' memory limit

FOLDER keeps the tables between runs.
"""

import os
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.special import log_softmax
from threadpoolctl import threadpool_limits

import tmi_xr
from tests.benchmarks.common import machine, peak_gigabytes, timed
from tmi_xr._store import write_sparse

CHECKED_SAMPLES = 2000


def truth(n_samples, n_states, size):
    """A Zipf-like mean profile, and size − 1 components that together spread logits by 1.5."""
    rng = np.random.default_rng(0)
    extensive = rng.normal(size=(size, n_states)) * 1.5 / np.sqrt(size - 1)
    extensive[0] = 0.8 * np.log(np.arange(n_states) + 10)
    intensive = rng.standard_normal((n_samples, size), np.float32)
    intensive[:, 0] = 1
    return intensive, extensive.astype(np.float32)


def draw_block(intensive, extensive, depth, seed):
    cumulative = intensive @ -extensive
    np.cumsum(np.exp(cumulative, out=cumulative), axis=1, out=cumulative)
    luck = np.random.default_rng(seed).random((len(intensive), depth), np.float32)
    states = [row.searchsorted(u * row[-1]) for row, u in zip(cumulative, luck, strict=True)]
    cells = np.repeat(np.arange(len(intensive)), depth), np.concatenate(states)
    return sparse.csr_array((np.ones(luck.size, np.int32), cells), shape=cumulative.shape)


def generate(path, n_samples, n_states, size, depth):
    intensive, extensive = truth(n_samples, n_states, size)
    rows = 2**23 // n_states

    def block(start):
        return draw_block(intensive[start : start + rows], extensive, depth, start)

    coords = xr.Dataset(coords={"sample": np.arange(n_samples), "state": np.arange(n_states)})
    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
        blocks = pool.map(block, range(0, n_samples, rows))
        write_sparse(path, blocks, coords, overwrite=False)


def apart(function, *args):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def table(folder, *shape):
    path = Path(folder) / ("x".join(map(str, shape)) + ".zarr")
    if not path.exists():
        apart(generate, path, *shape)
    return path


def bare_sweep(n_samples, n_states, size):
    """Time λY, q·Yᵀ and λᵀq over all cells, in float32 tiles on all cores."""
    intensive, extensive = truth(n_samples, n_states, size)
    transposed = extensive.T.copy()

    def part(rows):
        cells = np.empty((100, n_states), np.float32)
        for tile in rows[: len(rows) // 100 * 100].reshape(-1, 100, size):
            np.matmul(tile, extensive, out=cells)
            cells @ transposed, tile.T @ cells

    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
        return timed(lambda: list(pool.map(part, np.array_split(intensive, os.cpu_count()))))[0]


def warm_up():
    practice = sparse.csr_array(np.random.default_rng(0).poisson(0.1, (4000, 3000)))
    with warnings.catch_warnings(action="ignore"):
        tmi_xr.from_table(practice).tmi.fit(20, max_iter=2)


def kl_from_truth(model, size):
    intensive, extensive = truth(model.sizes["sample"], model.sizes["state"], size)
    step = max(1, len(intensive) * extensive.shape[1] // (CHECKED_SAMPLES * 10_000))
    true = log_softmax(-intensive[::step] @ extensive, axis=1)
    ours = log_softmax(-model["intensive"].values[::step] @ model["extensive"].values, axis=1)
    return (np.exp(true) * (true - ours)).sum(axis=1).mean()


def measure_fit(path, size, options):
    warm_up()
    seconds, model = timed(lambda: tmi_xr.read(path).tmi.fit(size, **options))
    peak = peak_gigabytes()
    print(
        f"{path.stem}: {seconds:.1f} s, {model.n_iter} passes ({model.stop_reason}), peak "
        f"{peak:.2f} GB, KL from the truth {kl_from_truth(model, size):.3f}",
        flush=True,
    )
    return seconds


def measure_cluster(path, size, n_workers, memory_limit="auto"):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": memory_limit}
    with (
        LocalCluster(n_workers=n_workers, threads_per_worker=1, **options) as cluster,
        Client(cluster) as c,
    ):
        before = set(c.run(os.getpid).values())
        seconds = measure_fit(path, size, {})
        print(f"  {n_workers} worker(s); restarted: {len(before - set(c.run(os.getpid).values()))}")
    return seconds


def main(folder, kind, *sizes):
    print(machine())
    if kind == "long":
        for n_samples in map(int, sizes or (100_000, 1_000_000)):
            path = table(folder, n_samples, 10_000, 20, 100)
            sweep = bare_sweep(n_samples, 10_000, 20)
            seconds = apart(measure_fit, path, 20, {})
            print(f"  a bare sweep takes {sweep:.2f} s, and the fit {seconds / sweep:.1f} of them")
    elif kind == "wide":
        apart(measure_fit, table(folder, 4000, 100_000, 100, 5000), 100, {})
    elif kind == "workers":
        path = table(folder, 100_000, 10_000, 20, 100)
        one, two = (measure_cluster(path, 20, count) for count in (1, 2))
        print(f"two workers are {one / two:.2f} times as fast as one")
    elif kind == "tight":
        path = table(folder, 300_000, 1000, 5, 3000)
        entries = int(tmi_xr.read(path).tmi.summary()["richness"].sum())
        print(f"{8 * entries / 1e9:.2f} GB as CSR, and two workers of 0.6 GB")
        measure_cluster(path, 5, 2, "600MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
