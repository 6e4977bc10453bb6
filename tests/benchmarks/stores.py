"""Writing, reading and preparing a sparse store, beside SciPy's .npz and dense Zarr.

python -m tests.benchmarks.stores [N_SAMPLES]
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
from scipy import sparse

import tmi_xr
from tests.benchmarks.common import machine, peak_gigabytes, timed
from tmi_xr._blocks.table import Table
from tmi_xr._schema.data import values_of
from tmi_xr._store import write_sparse

N_STATES, DEPTH, BLOCK = 10_000, 100, 20_000


def generated(n_samples):
    """Yield blocks of samples whose states follow Zipf's law."""
    rng = np.random.default_rng(0)
    for start in range(0, n_samples, BLOCK):
        n = min(BLOCK, n_samples - start)
        states = (N_STATES ** rng.random(n * DEPTH)).astype(np.int32) - 1
        entries = np.ones(states.size, np.int32), states, np.arange(n + 1) * DEPTH
        block = sparse.csr_array(entries, shape=(n, N_STATES))
        block.sum_duplicates()
        yield block


def report(name, function):
    seconds, result = timed(function)
    print(f"{name:<44}{seconds:8.2f} s   peak so far {peak_gigabytes():.2f} GB", flush=True)
    return result


def megabytes(path):
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file()) / 1e6


def rows_of(ds):
    return Table(values_of(ds["observed"])).view


def main(n_samples, folder):
    print(f"{n_samples:,} × {N_STATES:,}, {DEPTH} counts a sample; {machine()}")
    store, other = folder / "table.zarr", folder / "other.zarr"
    states = xr.Dataset(coords={"sample": np.arange(n_samples), "state": np.arange(N_STATES)})
    states.coords["kind"] = states["state"] % 500
    write_sparse(store, generated(1), states.isel(sample=[0]), overwrite=False)  # imports Zarr
    write = partial(write_sparse, store, generated(n_samples), states, overwrite=True)
    report("generate and write", write)
    ds = report("open", lambda: tmi_xr.read(store))
    order = np.random.default_rng(0).permutation(n_samples)
    report("shuffle samples, find the rows", lambda: rows_of(ds.isel(sample=order)))
    chunked = xr.open_dataset(store, engine="tmi", chunks={}).isel(sample=order % 2 == 0)
    report("find the rows under a mask, engine='tmi'", lambda: rows_of(chunked))
    report("summary", ds.tmi.summary)
    for name, prepare in {
        "filter": lambda: ds.tmi.filter(min_prevalence=0.002),
        "collapse": lambda: ds.tmi.collapse("kind"),
        "rarefy": lambda: ds.tmi.rarefy(DEPTH // 2),
        "split": lambda: ds.tmi.split(0.8)[0],
    }.items():
        report(
            f"{name} and save", lambda prepare=prepare: prepare().tmi.save(other, overwrite=True)
        )

    print("The first 100,000 samples or fewer, beside peers:")
    ds = ds.isel(sample=slice(100_000))
    matrix = report("read all rows", rows_of(ds).read)
    report("save", lambda: tmi_xr.from_table(matrix).tmi.save(other, overwrite=True))
    report("  scipy.sparse.save_npz", lambda: sparse.save_npz(folder / "table.npz", matrix))
    report("  scipy.sparse.load_npz", lambda: sparse.load_npz(folder / "table.npz"))
    report("  dense to_zarr", lambda: ds.to_zarr(folder / "dense.zarr", consolidated=False))
    report("  summary from dense Zarr", tmi_xr.read(folder / "dense.zarr").tmi.summary)
    report("summary", tmi_xr.read(other).tmi.summary)
    for name in ("other.zarr", "table.npz", "dense.zarr"):
        print(f"{name:<44}{megabytes(folder / name):8.1f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000, Path(scratch))
