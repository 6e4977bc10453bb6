"""What the benchmarks share: the real tables, a clock and a description of the machine."""

import gzip
import os
import platform
import resource
import sys
import time
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.special import log_softmax, xlogy
from threadpoolctl import threadpool_info

DATA = Path(os.environ.get("TMI_DATA", Path(__file__).resolve().parents[3] / "shared" / "data"))


def timed(function, repeats=1):
    """Return the median time of a call in seconds, and its last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def raced(ours, peer, rounds=3):
    """Time two calls in turn, so that both meet the same load. Return `timed` for each."""
    runs = [(timed(ours), timed(peer)) for _ in range(rounds)]
    return [(float(np.median([run[side][0] for run in runs])), runs[0][side][1]) for side in (0, 1)]


def peak_gigabytes():
    """Return the largest resident size that this process has had."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def machine():
    blas = ", ".join(sorted({pool.get("architecture", "") for pool in threadpool_info()} - {""}))
    cores, python = os.cpu_count(), platform.python_version()
    return f"{platform.machine()}, {cores} cores, BLAS for {blas}, Python {python}"


def counts_of(name):
    """Return a named table, or else count a text file with a document on each line."""
    for path in DATA / "corpora" / f"{name}.npz", DATA / "labelled" / f"{name}.npz":
        if path.exists():
            return sparse.csr_array(sparse.load_npz(path), dtype=int)
    from sklearn.feature_extraction.text import CountVectorizer

    with open(name, encoding="utf-8") as lines:
        counts = CountVectorizer(stop_words="english", min_df=3).fit_transform(lines)
    return sparse.csr_array(counts)


def split(counts):
    train = counts.copy()
    train.data = np.random.default_rng(0).binomial(counts.data, 0.8)
    filled = train.sum(axis=1) > 0
    parts = train[filled].astype(float), (counts - train)[filled]
    for part in parts:
        part.eliminate_zeros()
    return parts


def nips_counts():
    with gzip.open(DATA / "paper" / "docword.nips.txt.gz") as lines:
        document, word, count = np.loadtxt(lines, skiprows=3, dtype=np.int64).T
    return sparse.csr_array((count, (document - 1, word - 1)), shape=(1500, 12419))


def nips_table():
    """NIPS as the paper's Appendix E prepares it: 1322 × 2753."""
    counts = nips_counts()
    counts = counts[counts.sum(axis=1) >= 1000]
    return counts[:, counts.sum(axis=0) >= 100]


def kl_nmf(n_components, **options):
    from sklearn.decomposition import NMF

    return NMF(n_components, beta_loss="kullback-leibler", solver="mu", random_state=0, **options)


def kl_per_sample(counts, log_rates):
    """Return KL(x‖q) for each row, where `log_rates(rows)` gives ln q up to a constant."""
    counts, parts = sparse.csr_array(counts), []
    for start in range(0, counts.shape[0], 500):
        rows = slice(start, start + 500)
        x = counts[rows].toarray().astype(float)
        x /= x.sum(axis=1, keepdims=True)
        parts.append((xlogy(x, x) - x * log_softmax(log_rates(rows), axis=1)).sum(axis=1))
    return np.concatenate(parts)


def log_product(left, right):
    """The `log_rates` of a mixture such as NMF."""
    return lambda rows: np.log(np.maximum(left[rows] @ right, 1e-300))


def log_model(model):
    """The `log_rates` of a model, from its factors alone."""
    intensive, extensive = model["intensive"].values, model["extensive"].values
    if "known_extensive" in model:
        intensive = np.hstack([intensive, model["known_intensive"].values])
        extensive = np.vstack([extensive, model["known_extensive"].values])
    return lambda rows: -intensive[rows] @ extensive
