"""The time of `read` beside a peer, as files grow tenfold, and the peak memory of `ingest`.

python -m tests.benchmarks.reading growth [ENTRIES]    ENTRIES is the larger file's non-zeros
python -m tests.benchmarks.reading tools [SCALE [NAME ...]]   time and memory, at 1 and 10 times
python -m tests.benchmarks.reading ingest [ENTRIES [uci|matrix|h5ad|csv ...]]
"""

import multiprocessing
import sys
import tempfile
import tracemalloc
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

import biom
import numpy as np
import pandas as pd
import psutil
import scipy.io
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import tmi_xr
from tests.benchmarks.common import machine, timed
from tests.read.files import workbook, write_biom, write_h5ad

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


def as_frame(x):
    return pd.DataFrame(x.toarray(), *labels(x))


def as_long(x):
    (rows, columns), x = labels(x), x.tocoo()
    return pd.DataFrame({"s": np.take(rows, x.row), "w": np.take(columns, x.col), "n": x.data})


def write_xlsx(path, x):
    rows, columns = labels(x)
    cells = ([name, *row] for name, row in zip(rows, x.toarray().tolist(), strict=True))
    workbook(path, counts=[["id", *columns], *cells])


def one_file_each(header, line):
    def write(path, x):
        path.mkdir()
        for at in range(x.shape[0]):
            row = x[[at]]
            lines = map(line.format, row.indices.tolist(), row.data.tolist())
            (path / f"s{at}.tsv").write_text(header + "".join(lines))

    return write


def with_columns(header, line):
    def write(path, x):
        rows = (line.format(at, "\t".join(map(str, row))) for at, row in enumerate(x.toarray()))
        path.write_text("\t".join([header, *labels(x)[1]]) + "\n" + "".join(rows))

    return write


def write_barplot(path, x):
    frame = as_frame(x).astype(float).add_prefix("d__B;p__").rename_axis("index")
    frame.assign(site="gut").to_csv(path)


def pandas_pivot(frame):
    return sparse.csr_array(
        (frame["n"], (pd.factorize(frame["s"])[0], pd.factorize(frame["w"])[0]))
    )


def pandas_join(path, **options):
    return pd.concat([pd.read_csv(file, sep="\t", **options) for file in path.iterdir()], axis=1)


ROWS, LONG = {"samples": "rows"}, {"columns": ("s", "w", "n")}
BRACKEN = "name\ttaxonomy_id\ttaxonomy_lvl\tnew_est_reads\tfraction_total_reads\n"
METAPHLAN = "#mpa_v31\n#clade_name\tNCBI_tax_id\trelative_abundance\tadditional_species\n"
# The larger shape, the writer, the options for `read`, and pandas or scikit-learn on the same file.
TOOLS = {
    "Kraken files": (
        (1000, 5000),
        one_file_each("100\t9\t0\tR\t1\troot\n", "1.5\t{1}\t{1}\tS\t{0}\t  taxon {0}\n"),
        {},
        partial(pandas_join, header=None, index_col=1, usecols=[1, 5]),
    ),
    "Bracken files": (
        (1000, 5000),
        one_file_each(BRACKEN, "taxon {0}\t{0}\tS\t{1}\t0.1\n"),
        {},
        partial(pandas_join, index_col=0, usecols=[0, 3]),
    ),
    "MetaPhlAn files": (
        (1000, 5000),
        one_file_each(METAPHLAN, "k__B|s__{0}\t2|{0}\t{1}\t\n"),
        {},
        partial(pandas_join, skiprows=1, index_col=0, usecols=[0, 2]),
    ),
    "HUMAnN files": (
        (1000, 5000),
        one_file_each("# Pathway\ta_Abundance\n", "P{0}\t{1}\nP{0}|unclassified\t1\n"),
        {},
        partial(pandas_join, index_col=0),
    ),
    "featureCounts": (
        (60_000, 50),
        with_columns(
            "Geneid\tChr\tStart\tEnd\tStrand\tLength", "g{}\t1;1\t1;9\t5;20\t+;+\t17\t{}\n"
        ),
        {},
        partial(pd.read_csv, sep="\t"),
    ),
    "Barplot": ((5000, 1000), write_barplot, {}, pd.read_csv),
    "SVMlight": (
        (50_000, 200),
        lambda path, x: dump_svmlight_file(x, -np.ones(x.shape[0]), str(path)),
        {},
        load_svmlight_file,
    ),
    "Excel": ((5000, 100), write_xlsx, ROWS, partial(pd.read_excel, engine="calamine")),
    "Parquet": ((100_000, 200), lambda p, x: as_frame(x).to_parquet(p), ROWS, pd.read_parquet),
    "Long CSV": (
        (50_000, 200),
        lambda path, x: as_long(x).to_csv(path, index=False),
        LONG,
        lambda path: pandas_pivot(pd.read_csv(path)),
    ),
    "Long Parquet": (
        (50_000, 200),
        lambda path, x: as_long(x).to_parquet(path),
        LONG,
        lambda path: pandas_pivot(pd.read_parquet(path)),
    ),
}


def tools(folder, scale, *only):
    """Memory is the peak of what Python and NumPy hold, without Arrow's and calamine's own."""
    print("| Format | Shape | read, s | ÷ a tenth | Peak, MB | ÷ a tenth | Peer, s |")
    warnings.simplefilter("ignore")
    for name, ((rows, columns), write, options, peer) in TOOLS.items():
        if only and not name.lower().startswith(only):
            continue
        times, peaks = [], []
        for part in 10, 1:
            x, path = counts(rows * scale // part, columns), folder / f"{name} {part}"
            write(path, x)
            seconds, ds = timed(partial(tmi_xr.read, path, **options), repeats=1 + (part > 1))
            assert ds.tmi.summary()["depth"].sum() == x.sum()
            tracemalloc.start()
            tmi_xr.read(path, **options)
            times.append(seconds)
            peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
            tracemalloc.stop()
        print(
            f"| {name} | {x.shape[0]:,} × {columns:,} | {times[1]:.2f} | {times[1] / times[0]:.1f} "
            f"| {peaks[1]:.0f} | {peaks[1] / peaks[0]:.1f} | {timed(partial(peer, path))[0]:.2f} |",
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
    benchmarks = {"growth": (growth, 2e6), "tools": (tools, 1), "ingest": (ingest, 2e7)}
    benchmark, default = benchmarks[sys.argv[1]]
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        benchmark(
            Path(scratch), int(float(sys.argv[2]) if len(sys.argv) > 2 else default), *sys.argv[3:]
        )
