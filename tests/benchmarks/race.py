"""Race a default fit against its peers, after warm-up.

python -m tests.benchmarks.race [nips] [hmp] [small] [newsgroups] [pbmc] [lda] [glmpca]
    [ridge] [best]

`ridge` fits with a ridge of 3, and neither a baseline nor a dispersion.
`glmpca` needs the PyPI packages glmpca and fastglmpca; a peer that is not installed is skipped.
"""

import importlib.util
import sys
import warnings

import numpy as np
from scipy import sparse
from sklearn.decomposition import LatentDirichletAllocation

import tmi_xr
from tests.benchmarks.common import (
    DATA,
    counts_of,
    kl_nmf,
    kl_per_sample,
    log_model,
    log_product,
    machine,
    nips_table,
    raced,
    split,
    timed,
)
from tmi_xr._blocks.table import Table

# Objective per count at K = 10: the lowest that `best` finds.
BEST_KNOWN = {"nips": 1.2595, "hmp": 0.4061}
RIDGE = {"baseline": False, "dispersion": 0, "ridge": 3}
GIVEN = RIDGE if "ridge" in sys.argv else {}


def hmp_table():
    return Table(tmi_xr.read(DATA / "corpora" / "hmp.biom")["observed"].data).view.read()


def kl_per_count(counts, log_rates):
    return np.average(kl_per_sample(counts, log_rates), weights=counts.sum(axis=1))


def run_nmf(counts, size):
    nmf = kl_nmf(size)
    return nmf.fit_transform(counts), nmf.components_


def race(counts, size, rounds=3):
    return raced(
        lambda: tmi_xr.from_table(counts).tmi.fit(size, **GIVEN),
        lambda: run_nmf(counts, size),
        rounds,
    )


def against_nmf(name):
    counts = {"nips": nips_table, "hmp": hmp_table, "small": quarter_of_hmp}[name]().astype(float)
    (seconds, model), (peer_seconds, nmf) = race(counts, 10)
    print(
        f"{name} {counts.shape}: fit {seconds:.2f} s, {model.n_iter} passes, KL "
        f"{kl_per_count(counts, log_model(model)):.3f}, objective "
        f"{float(model.loss[-1]) / counts.sum():.4f}; NMF {peer_seconds:.2f} s, KL "
        f"{kl_per_count(counts, log_product(*nmf)):.3f}; ratio {seconds / peer_seconds:.3f}"
    )


def quarter_of_hmp():
    counts = hmp_table()[::4]
    counts = counts[:, (counts > 0).sum(axis=0) >= 5]
    return counts[counts.sum(axis=1) > 0]


def against_pca():
    from sklearn.decomposition import PCA

    counts = counts_of("pbmc")

    def pca():
        logs = sparse.csr_array(counts * (1e4 / counts.sum(axis=1))[:, None]).log1p()
        return PCA(30, svd_solver="arpack", random_state=0).fit_transform(logs)

    (seconds, model), (peer, _) = raced(lambda: tmi_xr.from_table(counts).tmi.fit(30), pca)
    print(
        f"pbmc: fit {seconds:.1f} s, {model.n_iter} passes; PCA {peer:.1f} s; {seconds / peer:.2f}"
    )


def best_known(name):
    """Run long fits from several starts."""
    counts = nips_table() if name == "nips" else hmp_table()
    fits = (tmi_xr.from_table(counts).tmi.fit(10, **RIDGE, tol=1e-6, rng=seed) for seed in range(5))
    print(name, *(f"{float(model['loss'][-1]) / counts.sum():.5f}" for model in fits))


def perplexity(held_out, log_rates, unigram=None):
    """Peers get the best of four mixtures with the unigram, since their zeros would ruin them."""
    shares = np.array([0.0] if unigram is None else [0.001, 0.01, 0.1, 0.3])
    loss = np.zeros(len(shares))
    for start in range(0, held_out.shape[0], 500):
        rows = slice(start, start + 500)
        logs, cells = log_rates(rows), held_out[rows].tocoo()
        q = np.exp(logs - logs.max(axis=1, keepdims=True))
        q = q[cells.row, cells.col] / q.sum(axis=1)[cells.row]
        base = 0 if unigram is None else unigram[cells.col]
        loss -= [cells.data @ np.log((1 - share) * q + share * base) for share in shares]
    return np.exp(loss.min() / held_out.sum())


def newsgroups(with_lda):
    train, held_out = split(counts_of("newsgroups"))
    unigram = (train.sum(axis=0) + 0.5) / (train.sum() + 0.5 * train.shape[1])

    (seconds, model), (peer_seconds, nmf) = race(train, 20, rounds=1)
    found = perplexity(held_out, log_model(model))
    print(f"newsgroups: fit {seconds:.1f} s, {model.n_iter} passes, perplexity {found:.0f}")
    found = perplexity(held_out, log_product(*nmf), unigram)
    print(f"  NMF {peer_seconds:.1f} s, perplexity {found:.0f}; ratio {seconds / peer_seconds:.3f}")
    if with_lda:
        lda = LatentDirichletAllocation(20, random_state=0)
        peer_seconds, topics = timed(lambda: lda.fit_transform(train))
        words = lda.components_ / lda.components_.sum(axis=1, keepdims=True)
        found = perplexity(held_out, log_product(topics, words), unigram)
        print(f"  LDA {peer_seconds:.1f} s, perplexity {found:.0f}")


def run_glmpca(counts):
    from glmpca.glmpca import glmpca

    np.random.seed(0)  # noqa: NPY002  (it draws from the global generator)
    found = glmpca(counts.toarray().T, 10, ctl={"maxIter": 60, "eps": 1e-4, "optimizeTheta": True})
    return found["factors"] @ found["loadings"].T + np.asarray(found["coefX"]).T


def run_fastglmpca(counts):
    import fastglmpca

    found = fastglmpca.poisson(counts.toarray(), 10, 30, progress_bar=False, return_model=True)
    parts = (found.U, found.d, found.V, found.col_offset)
    left, sizes, right, offset = (np.asarray(part, float) for part in parts)
    return (left * sizes) @ right.T + offset


def against_glmpca():
    """Time to the KL at which each peer ends, on half of HMP. They too fit a baseline."""
    counts = hmp_table()
    counts = counts[counts.sum(axis=1) >= 1000][::2]
    counts = counts[:, (counts > 0).sum(axis=0) >= 5].astype(float)
    data = tmi_xr.from_table(counts)
    for name, peer in ("glmpca", run_glmpca), ("fastglmpca", run_fastglmpca):
        if importlib.util.find_spec(name) is None:
            print(f"{name} is not installed")
            continue
        peer_seconds, logs = timed(lambda peer=peer: peer(counts))
        target = kl_per_count(counts, logs.__getitem__)
        for passes in range(1, 100):
            seconds, model = timed(lambda n=passes: data.tmi.fit(10, dispersion=0, max_iter=n), 3)
            kl = kl_per_count(counts, np.log(model.tmi.reconstruct().values).__getitem__)
            if kl <= target:
                break
        print(
            f"half of hmp {counts.shape}: {name} {peer_seconds:.1f} s to KL {target:.3f}; fit "
            f"{seconds:.2f} s to KL {kl:.3f} in {passes} passes; {peer_seconds / seconds:.0f}×"
        )


def main(chosen):
    warnings.simplefilter("ignore")
    print(machine())
    practice = sparse.csr_array(np.random.default_rng(0).poisson(0.1, (4000, 3000)))
    for method in "exact", "sampled":
        tmi_xr.from_table(practice).tmi.fit(20, max_iter=2, method=method)
    run_nmf(practice[:50].astype(float), 2)
    for name in BEST_KNOWN:
        if name in chosen:
            against_nmf(name)
        if "best" in chosen:
            best_known(name)
    if "small" in chosen:
        against_nmf("small")
    if "pbmc" in chosen:
        against_pca()
    if "newsgroups" in chosen:
        newsgroups("lda" in chosen)
    if "glmpca" in chosen:
        against_glmpca()


if __name__ == "__main__":
    main(sys.argv[1:] or ["nips", "hmp"])
