"""How many of a sample's ten nearest neighbours have its class, against LSA and PCA.

python -m tests.benchmarks.neighbours newsgroups hmp agnews pbmc   the tables that chose the metric
python -m tests.benchmarks.neighbours mixology gevers digits       others
python -m tests.benchmarks.neighbours agnews5 newsgroups5          five words of each text
python -m tests.benchmarks.neighbours speed                        a first and a second search

A number before the names, as in `3000 hmp`, draws at most so many samples of each table.
"""

import sys
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

import tmi_xr
from tests.benchmarks.common import DATA, machine, timed

N_QUERIES, N_NEIGHBOURS, DIMENSIONS = 3000, 10, (10, 30, 50)


def stored(folder, name):
    path = DATA / folder / f"{name}.npz"
    return sparse.load_npz(path), np.load(path)["label"]


def hmp():
    ds = tmi_xr.read(DATA / "corpora" / "hmp.biom", metadata=DATA / "corpora" / "hmp_metadata.tsv")
    ds = ds.tmi.filter(min_depth=1000)
    return ds["observed"].values, ds["body_site"].values


def five_words(folder, name):
    counts, classes = stored(folder, name)
    counts, rng = sparse.csr_array(counts, dtype=np.int64), np.random.default_rng(0)
    for row in np.split(counts.data, counts.indptr[1:-1]):
        row[:] = rng.multivariate_hypergeometric(row, min(5, row.sum()))
    counts.eliminate_zeros()
    return counts, classes


TABLES = {
    "newsgroups": partial(stored, "corpora", "newsgroups"),
    "hmp": hmp,
    **{
        name: partial(stored, "labelled", name) for name in ("agnews", "pbmc", "mixology", "gevers")
    },
    "digits": partial(load_digits, return_X_y=True),
    "agnews5": partial(five_words, "labelled", "agnews"),
    "newsgroups5": partial(five_words, "corpora", "newsgroups"),
}


def prepared(name, most):
    """Return the counts without empty rows or columns, the classes, and the queries' rows."""
    counts, classes = TABLES[name]()
    counts = sparse.csr_array(counts, dtype=float)
    drawn = np.sort(np.random.default_rng(0).permutation(len(classes))[:most])
    counts, classes = counts[drawn], classes[drawn]
    filled = counts.sum(axis=1) > 0
    queries = np.random.default_rng(0).permutation(filled.sum())[:N_QUERIES]
    return counts[filled][:, counts.sum(axis=0) > 0], classes[filled], queries


def peers(counts, classes, queries):
    """Return each peer's best share, of every dimension and of both cosine and distance."""
    shares, most = normalize(counts, "l1"), max(DIMENSIONS)
    pca = PCA(most, svd_solver="arpack", random_state=0).fit_transform
    lsa = TruncatedSVD(most, algorithm="arpack", random_state=0).fit_transform
    reduced = {
        "LSA": lsa(TfidfTransformer().fit_transform(counts)),
        "PCA of roots": pca(shares.sqrt()),
        "PCA of logs": pca((1e4 * shares).log1p()),
    }

    def share(points):
        search = NearestNeighbors(n_neighbors=N_NEIGHBOURS + 1, algorithm="brute").fit(points)
        found = search.kneighbors(points[queries], return_distance=False)
        others = [row[row != own][:N_NEIGHBOURS] for own, row in zip(queries, found, strict=True)]
        return np.mean(classes[np.array(others)] == classes[queries, None])

    return {
        name: max(share(scale(points[:, :n])) for n in DIMENSIONS for scale in (np.copy, normalize))
        for name, points in reduced.items()
    }


def compare(name, most):
    counts, classes, queries = prepared(name, most)
    model, shares = tmi_xr.from_table(counts).tmi.fit(progress=False), {}
    for metric in "cosine", "skl":
        found = model.tmi.nearest(queries, N_NEIGHBOURS, metric=metric, progress=False)["neighbor"]
        shares[metric] = np.mean(classes[found.values] == classes[queries, None])
    listed = (f"{n} {s:.3f}" for n, s in (shares | peers(counts, classes, queries)).items())
    print(f"{name}, K = {model.sizes['component']}: {', '.join(listed)}", flush=True)


def speed(n_samples=70_000, n_states=60_000, n_components=20):
    rng = np.random.default_rng(0)
    extensive = 0.2 * rng.normal(size=(n_components, n_states))
    model = tmi_xr.make_model(rng.normal(size=(n_samples, n_components)), extensive)
    first, second = (timed(partial(model.tmi.nearest, label))[0] for label in (0, 1))
    print(f"first search {first:.2f} s, second {second:.3f} s")


if __name__ == "__main__":
    most = int(sys.argv.pop(1)) if "".join(sys.argv[1:2]).isdecimal() else None
    runs = {name: partial(compare, name, most) for name in TABLES} | {"speed": speed}
    if len(sys.argv) < 2 or not {*sys.argv[1:]} <= {*runs}:
        sys.exit(__doc__)
    print(machine())
    for name in sys.argv[1:]:
        runs[name]()
