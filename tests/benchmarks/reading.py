"""The time of `read` beside a peer, as files grow tenfold, and the peak memory of `ingest`.

python -m tests.benchmarks.reading growth [ENTRIES]    ENTRIES is the larger file's non-zeros
python -m tests.benchmarks.reading ingest [ENTRIES [uci|matrix|h5ad|csv ...]]
"""

import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

import biom
import numpy as np
import pandas as pd
import psutil
import scipy.io
from scipy import sparse

import tmi_xr
from tests.benchmarks.common import machine, timed
from tests.read.files import write_biom, write_h5ad

DENSITY = 0.1


def counts(n_rows, n_columns):
    rng = np.random.default_rng(0)
    draw = partial(rng.integers, 1, 10)
    return sparse.random_array(
        (n_rows, n_columns),
        density=DENSITY,
        format="csr",
        dtype=np.int32,
        rng=rng,
        data_sampler=lambda size: draw(size),
    )


def names(prefix, size):
    return [f"{prefix}{at}" for at in range(size)]


def write_csv(path, x):
    step = max(1, 10**7 // x.shape[1])
    with open(path, "wb") as file:
        file.write(",".join(["id", *names("w", x.shape[1])]).encode() + b"\n")
        for start in range(0, x.shape[0], step):
            block = x[start : start + step].toarray()
            text = np.full((len(block), 2 * x.shape[1]), ord(","), np.uint8)
            text[:, 1::2] = block + ord("0")
            file.writelines(b"s%d%b\n" % (at, row.tobytes()) for at, row in enumerate(text, start))


def write_mtx(path, x):
    with open(path, "wb") as file:
        scipy.io.mmwrite(file, x)


def write_uci(path, x):
    write_mtx(path, x)
    _, _, sizes, entries = path.read_bytes().split(b"\n", 3)
    path.write_bytes(sizes.replace(b" ", b"\n") + b"\n" + entries)


def write_ldac(path, x):
    with open(path, "w") as file:
        for start, stop in zip(x.indptr, x.indptr[1:], strict=False):
            terms = map(
                " {}:{}".format, x.indices[start:stop].tolist(), x.data[start:stop].tolist()
            )
            file.write(f"{stop - start}{''.join(terms)}\n")


def labels(x):
    return names("s", x.shape[0]), names("w", x.shape[1])


def write_hdf5(path, x):
    write_biom(path, biom.Table(sparse.csr_matrix(x.T), *labels(x)[::-1]))


def pandas_csv(path):
    return sparse.csr_array(pd.read_csv(path, index_col=0).to_numpy())


def pandas_uci(path):
    row, column, count = pd.read_csv(path, sep=" ", skiprows=3, header=None).to_numpy().T
    return sparse.csr_array((count, (row - 1, column - 1)))


def scipy_mtx(path):
    return scipy.io.mmread(path, spmatrix=False).tocsr()


def python_ldac(path):
    with open(path) as file:
        documents = [[term.split(":") for term in line.split()[1:]] for line in file]
    columns, values = np.array([(int(a), int(b)) for terms in documents for a, b in terms]).T
    return sparse.csr_array((values, columns, np.cumsum([0, *map(len, documents)])))


# The writer, the options for `read`, and a peer that also ends with a table in memory.
FORMATS = {
    "CSV": (write_csv, {"samples": "rows"}, "pandas", pandas_csv),
    "UCI": (write_uci, {}, "pandas", pandas_uci),
    "Matrix Market": (write_mtx, {"samples": "rows"}, "SciPy", scipy_mtx),
    "LDA-C": (write_ldac, {}, "plain Python", python_ldac),
    "BIOM HDF5": (write_hdf5, {}, "biom-format", lambda path: biom.load_table(str(path))),
}


def growth(folder, entries):
    print("| Format | Shape | read, s | ÷ a tenth of the file | Peer, s |\n|---|---|---|---|---|")
    path, side = folder / "table", int(entries / DENSITY / 200)
    for small, large in [((side // 10, 200), (side, 200)), ((200, side // 10), (200, side))]:
        tables = counts(*small), counts(*large)
        for name, (write, options, peer_name, peer) in FORMATS.items():
            times = []
            for x in tables:
                write(path, x)
                seconds, ds = timed(partial(tmi_xr.read, path, **options), repeats=3)
                assert ds["observed"].sum() == x.sum()
                times.append(seconds)
            print(
                f"| {name} | {large[0]:,} × {large[1]:,} | {times[1]:.2f} "
                f"| {times[1] / times[0]:.1f} | {peer_name} {timed(partial(peer, path))[0]:.2f} |",
                flush=True,
            )


def measured(function, *arguments, **options):
    """Return the seconds of a call, and the most that the process held while it ran, in GB."""
    process, peak = psutil.Process(), 0
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(timed, partial(function, *arguments, **options))
        while wait([call], timeout=0.002).not_done:
            peak = max(peak, process.memory_info().rss)
    return call.result()[0], peak / 1e9


def in_a_new_process(*arguments, **options):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measured, *arguments, **options).result()


def shuffled(x):
    x, order = x.tocoo(), np.random.default_rng(0).permutation(x.nnz)
    return sparse.coo_array((x.data[order], (x.row[order], x.col[order])), shape=x.shape)


def ingest(folder, entries, *only):
    cases = {
        "UCI": (write_uci, {}),
        "Matrix Market, shuffled": (lambda p, x: write_mtx(p, shuffled(x)), {"samples": "rows"}),
        "h5ad, CSC": (lambda path, x: write_h5ad(path, x.tocsc(), *labels(x)), {}),
        "CSV, samples in columns": (lambda p, x: write_csv(p, x.T.tocsr()), {"samples": "columns"}),
    }
    print("| File | Non-zeros | ingest, s | Peak, GB | read's peak, GB |\n|---|---|---|---|---|")
    path, store = folder / "table", folder / "table.zarr"
    x = counts(int(entries / DENSITY / 5000), 5000)
    for name, (write, options) in cases.items():
        if only and not name.lower().startswith(only):
            continue
        write(path, x)
        whole = in_a_new_process(tmi_xr.read, path, **options)[1]
        options |= {"overwrite": True, "progress": False}
        seconds, peak = in_a_new_process(tmi_xr.ingest, path, store, **options)
        assert tmi_xr.read(store).tmi.summary()["depth"].sum() == x.sum()
        print(f"| {name} | {x.nnz:,} | {seconds:.1f} | {peak:.2f} | {whole:.2f} |", flush=True)


if __name__ == "__main__":
    benchmark, default = {"growth": (growth, 2e6), "ingest": (ingest, 2e7)}[sys.argv[1]]
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        benchmark(
            Path(scratch), int(float(sys.argv[2]) if len(sys.argv) > 2 else default), *sys.argv[3:]
        )
