"""Topics against scikit-learn's, and topics and neighbours of a large stored model.

python -m tests.benchmarks.topics newsgroups   20 topics each: coherence, distinct words and time
python -m tests.benchmarks.topics nips         the same, on a corpus that nothing was tuned to
python -m tests.benchmarks.topics gcide        and on another: every fifth entry of a dictionary
python -m tests.benchmarks.topics million      a stored model of 1,000,000 samples

A number before the names, as in `3000 newsgroups`, draws at most so many documents of each corpus.
"""

import sys
import tempfile
import warnings
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.decomposition import NMF, LatentDirichletAllocation
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer

import tmi_xr
from tests.benchmarks.common import DATA, machine, nips_counts, peak_gigabytes, timed

N_TOPICS, N_WORDS = 20, 10
CORPORA = {
    "newsgroups": lambda: sparse.load_npz(DATA / "corpora" / "newsgroups.npz"),
    "nips": nips_counts,
    "gcide": lambda: sparse.load_npz(DATA / "corpora" / "gcide.npz").tocsr()[::5],
}


def npmi(counts, words):
    """The mean over pairs of words, by document. A pair that never meets has −1."""
    present = (counts[:, words] > 0).toarray().astype(float)
    both = present.T @ present / len(present)
    first, second = np.triu_indices(len(words), 1)
    pairs = zip(both[first, second], both[first, first] * both[second, second], strict=True)
    return np.mean([np.log(p / by_chance) / -np.log(p) if p else -1 for p, by_chance in pairs])


def ours(counts):
    model = tmi_xr.from_table(counts).tmi.fit(progress=False)
    return model.tmi.topics(N_TOPICS, n_states=N_WORDS, progress=False)["state"].values


def theirs(estimator, counts, *, tf_idf=False):
    weights = estimator.fit(TfidfTransformer().fit_transform(counts) if tf_idf else counts)
    return np.argsort(-weights.components_)[:, :N_WORDS]


def compare(name, most):
    counts = sparse.csr_array(CORPORA[name]())
    counts = counts[np.sort(np.random.default_rng(0).permutation(counts.shape[0])[:most])]
    counts = counts[:, (counts > 0).sum(axis=0) >= 3]
    counts = counts[counts.sum(axis=1) > 0]
    print(f"{name}: {counts.shape[0]:,} × {counts.shape[1]:,}")
    methods = {
        "tmi_xr": ours,
        "LDA": partial(theirs, LatentDirichletAllocation(N_TOPICS, random_state=0)),
        "NMF of counts": partial(theirs, NMF(N_TOPICS, random_state=0)),
        "NMF of TF-IDF": partial(theirs, NMF(N_TOPICS, random_state=0), tf_idf=True),
    }
    for method, find in methods.items():
        seconds, top = timed(partial(find, counts))
        coherence, distinct = np.mean([npmi(counts, words) for words in top]), len(np.unique(top))
        print(f"{method:14} NPMI {coherence:.3f}, {distinct} words, {seconds:.1f} s", flush=True)


def million(n_samples=1_000_000, n_states=1_000, n_components=10):
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.full(N_TOPICS, 0.1), n_samples)
    intensive = shares @ rng.normal(size=(N_TOPICS, n_components))
    with tempfile.TemporaryDirectory() as folder:
        model = tmi_xr.make_model(intensive, rng.normal(size=(n_components, n_states)))
        model.tmi.save(f"{folder}/model.zarr")
        del shares, intensive
        model = tmi_xr.read(f"{folder}/model.zarr")
        for name, call in {
            "topics": partial(model.tmi.topics, N_TOPICS),
            "nearest, 1 label": partial(model.tmi.nearest, [0]),
            "nearest, 1,000 labels": partial(model.tmi.nearest, range(1_000)),
        }.items():
            print(f"{name}: {timed(call)[0]:.1f} s, peak {peak_gigabytes():.2f} GB", flush=True)


if __name__ == "__main__":
    most = int(sys.argv.pop(1)) if "".join(sys.argv[1:2]).isdecimal() else None
    runs = {name: partial(compare, name, most) for name in CORPORA}
    runs |= {"million": million}
    if len(sys.argv) < 2 or not {*sys.argv[1:]} <= {*runs}:
        sys.exit(__doc__)
    print(machine())
    warnings.simplefilter("ignore", ConvergenceWarning)  # NMF stops at its default of 200 steps
    ours(sparse.csr_array(np.random.default_rng(0).poisson(1, (100, 50))))  # warm-up
    for name in sys.argv[1:]:
        runs[name]()
