"""Fits on a cluster whose scheduler and workers are processes of their own, on loopback.

python -m tests.benchmarks.cluster FOLDER threads [TABLE ...]   two workers against two threads
python -m tests.benchmarks.cluster FOLDER client                the client's bytes and memory
python -m tests.benchmarks.cluster FOLDER costs [TABLE ...]     what the cost model is built from
python -m tests.benchmarks.cluster FOLDER slurm                 the recipe; needs dask-jobqueue

TABLE is `long` (100,000 × 10,000) or `gcide`. FOLDER keeps the tables between runs.
"""

import logging
import sys
import time
import warnings
from collections import Counter
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import dask
import numpy as np
from dask.utils import key_split
from distributed import Client, SubprocessCluster, get_task_stream
from distributed.comm import tcp

import tmi_xr
from tests.benchmarks import wide
from tests.benchmarks.common import machine, peak_gigabytes, raced, timed
from tests.benchmarks.scale import apart, table
from tmi_xr._fit.problem import Problem

SIZE = 20


@contextmanager
def two_workers():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    with (
        SubprocessCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def stored(folder, name):
    if name == "long":
        return tmi_xr.read(table(folder, 100_000, 10_000, SIZE, 100))
    if not (path := Path(folder) / f"{name}.zarr").exists():
        tmi_xr.from_table(wide.split(wide.counts_of(name))[0]).tmi.save(path)
    return tmi_xr.read(path)


def fit(data, **options):
    with warnings.catch_warnings(action="ignore"):
        return data.tmi.fit(SIZE, baseline=True, **options)


def warm_up(data):
    for method in "sampled", "exact":
        fit(data.isel(sample=slice(2000)), max_iter=2, method=method)


def threads(folder, *names):
    for name in names or ("long", "gcide"):
        data = stored(folder, name)

        def here(work=fit, data=data):
            with dask.config.set(scheduler="threads"):
                return work(data)

        with two_workers():
            warm_up(data), here(warm_up)
            (theirs, model), (ours, same) = raced(lambda data=data: fit(data), here)
        print(
            f"{name}: workers {theirs:.1f} s, threads {ours:.1f} s, ratio {theirs / ours:.2f}; "
            f"{model.n_iter} and {same.n_iter} {model.method} passes",
            flush=True,
        )


@contextmanager
def passes_watched():
    """Yield a list that gets each pass's start, end, and the client's bytes in and out."""
    passes, traffic = [], np.zeros(2)
    one_pass, read, write = Problem.one_pass, tcp.from_frames, tcp.to_frames

    async def counted_read(frames, **options):
        traffic[0] += sum(memoryview(frame).nbytes for frame in frames)
        return await read(frames, **options)

    async def counted_write(message, **options):
        frames = await write(message, **options)
        traffic[1] += sum(memoryview(frame).nbytes for frame in frames)
        return frames

    def watched(problem, state, **options):
        began, before = time.time(), traffic.copy()
        found = one_pass(problem, state, **options)
        passes.append((began, time.time(), *(traffic - before)))
        return found

    Problem.one_pass, tcp.from_frames, tcp.to_frames = watched, counted_read, counted_write
    yield passes
    Problem.one_pass, tcp.from_frames, tcp.to_frames = one_pass, read, write


def measure_client(path):
    data = tmi_xr.read(path)
    with two_workers(), passes_watched() as passes:
        warm_up(data)
        before = peak_gigabytes()
        fit(data, max_iter=4)
    _, _, received, sent = passes[-1]
    rise, bound = peak_gigabytes() - before, 16e-9 * SIZE * data.sizes["sample"]
    print(
        f"{path.stem}: a pass brings {received / 1e3:.0f} kB and sends {sent / 1e3:.0f} kB; the "
        f"peak rose from {before:.3f} GB by {rise:.3f}, where 16·N·K is {bound:.3f}",
        flush=True,
    )


def client(folder):
    for n_samples in 100_000, 1_000_000:
        apart(measure_client, table(folder, n_samples, 1000, SIZE, 100))


def overhead():
    """Time the client and the scheduler on passes of a table so small that its blocks are free."""
    data, spent = tmi_xr.from_table(np.random.default_rng(0).poisson(3, (640, 50))), {}
    with two_workers() as client:

        def clocks(count, passes):
            before = time.process_time(), client.run_on_scheduler(time.process_time)
            with dask.config.set({"tmi.block-cells": 32_000 // count}):
                fit(data, tol=0, max_iter=passes)
            after = time.process_time(), client.run_on_scheduler(time.process_time)
            return np.subtract(after, before)

        clocks(2, 2)
        for count in 2, 32:
            spent[count] = (clocks(count, 10) - clocks(count, 2)) / 8
    each = (spent[32] - spent[2]) / 30
    print(f"(client, scheduler) in ms: {1e3 * each} a block, {1e3 * (spent[2] - 2 * each)} a pass")


def costs(folder, *names):
    overhead()
    for name in names or ("long", "gcide"):
        data = stored(folder, name)
        with two_workers(), passes_watched() as passes:
            warm_up(data)
            passes.clear()
            with get_task_stream() as stream:
                seconds, model = timed(lambda data=data: fit(data))
        late = passes[-4:]
        spent, count, made, whole = Counter(), Counter(), Counter(), 0
        for task in stream.data:
            run = next(part for part in task["startstops"] if part["action"] == "compute")
            whole += (length := run["stop"] - run["start"])
            if late[0][0] <= run["start"] <= late[-1][1]:
                kind = key_split(task["key"])[:24]
                spent[kind], count[kind] = spent[kind] + length, count[kind] + 1
                made[kind] += task["nbytes"] or 0
        between = np.mean([b[0] - a[1] for a, b in pairwise(late)])
        print(
            f"\n{name}: {seconds:.1f} s, {model.n_iter} {model.method} passes, tasks {whole:.1f} "
            f"core-s in all. A late pass: {(late[-1][1] - late[0][0]) / 4:.2f} s, of which "
            f"{between:.3f} s in the solver; {late[-1][2] / 1e6:.2f} MB to the client, "
            f"{late[-1][3] / 1e6:.2f} MB from it"
        )
        for kind, total in spent.most_common():
            size = made[kind] / count[kind] / 1e6
            print(
                f"  {kind:24} {count[kind] / 4:5.1f} tasks {total / 4:7.3f} core-s {size:7.2f} MB"
            )


def slurm(folder):
    from dask_jobqueue import SLURMCluster

    data, loopback = (
        stored(folder, "gcide"),
        {"interface": "lo", "dashboard_address": "127.0.0.1:0"},
    )
    cluster = SLURMCluster(
        cores=1,
        memory="4GB",
        walltime="00:20:00",
        interface="lo",
        scheduler_options=loopback,
        worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
        log_directory=folder,
    )
    cluster.scale(jobs=2)
    with cluster, Client(cluster) as client:
        client.wait_for_workers(2, timeout=120)
        warm_up(data)
        seconds, model = timed(lambda: fit(data))
    print(f"{seconds:.1f} s, {model.n_iter} passes, objective {model['loss'][-1].item():.7g}")


if __name__ == "__main__":
    print(machine())
    folder, kind, *rest = sys.argv[1:]
    {"threads": threads, "client": client, "costs": costs, "slurm": slurm}[kind](folder, *rest)
