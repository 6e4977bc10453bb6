"""Race fits of wide vocabularies against their peers, after warm-up.

python -m tests.benchmarks.wide TABLE [K] [ridge] [tight] [exact] [nmf] [tomotopy] [gensim]
    [transform] [update]

TABLE is `gcide`, `newsgroups`, `agnews`, or the path of a text file with a document on each line.
`ridge` fits with a ridge of 3 and no dispersion, and `tight` adds a fit with a fifth of the tol.
"""

import sys
import warnings

import numpy as np
from scipy import sparse

import tmi_xr
from tests.benchmarks.common import counts_of, kl_nmf, machine, peak_gigabytes, split, timed


def our_perplexity(model, held_out):
    data = tmi_xr.from_table(held_out) if sparse.issparse(held_out) else held_out
    return float(model.tmi.score(data, refit=False)["perplexity"])


def mixture_perplexity(left, right, train, held_out):
    """Peers get the best of four mixtures with the unigram, since their zeros would ruin them."""
    cells, unigram = (
        held_out.tocoo(),
        (train.sum(axis=0) + 0.5) / (train.sum() + train.shape[1] / 2),
    )
    q = np.einsum("nk,kn->n", left[cells.row], right[:, cells.col])
    q /= np.maximum(left @ right.sum(axis=1), 1e-300)[cells.row]
    mixed = ((1 - share) * q + share * unigram[cells.col] for share in (0.001, 0.01, 0.1, 0.3))
    return np.exp(min(-cells.data @ np.log(each) for each in mixed) / cells.data.sum())


def nmf(train, size):
    model = kl_nmf(size)
    seconds, left = timed(lambda: model.fit_transform(train))
    return seconds, left, model.components_


def documents(train):
    words = np.repeat(train.indices, train.data.astype(int))
    return [list(map(str, row)) for row in np.split(words, np.cumsum(train.sum(1), dtype=int)[:-1])]


def tomotopy(train, size):
    from tomotopy import LDAModel

    model = LDAModel(k=size, seed=0)
    for words in documents(train):
        model.add_doc(words)
    seconds, _ = timed(lambda: model.train(200, workers=2))
    right = np.zeros((size, train.shape[1]))
    right[:, list(map(int, model.used_vocabs))] = [
        model.get_topic_word_dist(k) for k in range(size)
    ]
    return seconds, np.array([document.get_topic_dist() for document in model.docs]), right


def gensim(train, size):
    from gensim.matutils import Sparse2Corpus
    from gensim.models import LdaModel

    corpus = list(Sparse2Corpus(sparse.csr_matrix(train), documents_columns=False))
    words = {a: str(a) for a in range(train.shape[1])}
    seconds, model = timed(lambda: LdaModel(corpus, size, words, eval_every=None, random_state=0))
    return seconds, model.inference(corpus)[0], model.get_topics()


def updates(train, held_out, size):
    """The last of four random batches: placed, added, or fitted jointly with the others."""
    data, unseen = tmi_xr.from_table(train), tmi_xr.from_table(held_out)
    batches = [
        np.sort(b) for b in np.array_split(np.random.default_rng(0).permutation(train.shape[0]), 4)
    ]
    model = data.isel(sample=batches[0]).tmi.fit(size)
    for batch in batches[1:]:
        before, new = model, data.isel(sample=batch)
        seconds, model = timed(lambda before=before, new=new: before.tmi.update(new))
    joint_seconds, joint = timed(lambda: data.tmi.fit(size))
    placed, updated, best = (
        our_perplexity(each, unseen.isel(sample=batch))
        for each in (before.tmi.transform(new), model, joint)
    )
    print(
        f"last batch: transform {placed:.0f}, update {updated:.0f} in {seconds:.1f} s, joint fit "
        f"{best:.0f} in {joint_seconds:.1f} s; closed {(placed - updated) / (placed - best):.0%}"
    )


def placing(model, train):
    from tomotopy import LDAModel

    one, many = (tmi_xr.from_table(train[:count]) for count in (1, 2000))
    ours = [timed(lambda table=table: model.tmi.transform(table), 5)[0] for table in (one, many)]
    peer = LDAModel(k=model.sizes["component"], seed=0)
    for words in documents(train):
        peer.add_doc(words)
    peer.train(20, workers=2)
    new = [peer.make_doc(words) for words in documents(train[:2000])]
    seconds = timed(lambda: peer.infer(new, workers=2), 3)[0]
    print(f"transform of one {ours[0]:.3f} s, of 2,000 {ours[1]:.2f} s; tomotopy {seconds:.2f} s")


def main(name, *chosen):
    warnings.simplefilter("ignore")
    size = next((int(word) for word in chosen if word.isdecimal()), 20)
    train, held_out = split(counts_of(name))
    print(machine(), f"\n{train.shape}, {train.nnz:,} non-zeros, K = {size}")
    data = tmi_xr.from_table(train)
    for method in ("sampled", "exact"):
        data.isel(sample=slice(600)).tmi.fit(size, max_iter=2, method=method)
    if "update" in chosen:
        return updates(train, held_out, size)
    given = {"ridge": 3, "dispersion": 0, "baseline": True} if "ridge" in chosen else {}
    others = {"exact": {"method": "exact"}, "tight": {"tol": 1e-4}}
    for options in [{}, *(options for name, options in others.items() if name in chosen)]:
        seconds, model = timed(lambda options=options: data.tmi.fit(size, **given, **options))
        peak = peak_gigabytes()
        scoring, found = timed(lambda model=model: our_perplexity(model, held_out))
        print(
            f"{model.method}: {seconds:.1f} s, {model.n_iter} passes, {peak:.2f} GB, objective "
            f"{float(model.loss[-1]) / train.sum():.4f}, perplexity {found:.0f} "
            f"(scored in {scoring:.1f} s)",
            flush=True,
        )
    if "transform" in chosen:
        placing(model, train)
    for peer in (nmf, tomotopy, gensim):
        if peer.__name__ in chosen:
            seconds, *factors = peer(train, size)
            found = mixture_perplexity(*factors, train, held_out)
            print(
                f"{peer.__name__}: {seconds:.1f} s, perplexity {found:.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
