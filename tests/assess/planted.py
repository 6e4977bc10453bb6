"""Tables drawn from known models."""

import numpy as np
from scipy.special import kl_div, softmax

import tmi_xr


def planted(n=60, d=30, k=2, depth=2000, seed=0, strength=0.7):
    """Return a labelled table, λ, Y and the log profile that all samples share."""
    rng = np.random.default_rng(seed)
    lam, y, base = rng.normal(size=(n, k)), strength * rng.normal(size=(k, d)), rng.normal(size=d)
    return labelled(rng.multinomial(depth, softmax(base - lam @ y, axis=1))), lam, y, base


def labelled(counts):
    n, d = counts.shape
    return tmi_xr.from_table(
        counts, sample=[f"s{i}" for i in range(n)], state=[f"t{a}" for a in range(d)]
    )


def with_batches(n=120, d=30, seed=0):
    """Return a table with two components, three batches and an age effect, and its λ."""
    rng = np.random.default_rng(seed)
    lam, batch, age = rng.normal(size=(n, 2)), np.arange(n) % 3, rng.uniform(20, 80, n)
    logits = rng.normal(size=d) - lam @ (0.4 * rng.normal(size=(2, d)))
    logits += rng.normal(size=(3, d))[batch] + np.outer(age - 50, 0.02 * rng.normal(size=d))
    table = labelled(rng.multinomial(5000, softmax(logits, axis=1)))
    names = np.array(["a", "b", "c"], dtype=object)[batch]
    return table.assign_coords(batch=("sample", names), age=("sample", age)), lam


def overdispersed(dispersion, seed=0, n=400, d=300, k=4, depth=5000, family="gibbs"):
    """Return a table with uneven depths, the means of its cells, and λ."""
    rng = np.random.default_rng(seed)
    lam, y, base = rng.normal(size=(n, k)), 0.5 * rng.normal(size=(k, d)), rng.normal(size=d)
    if family == "poisson":
        q = np.exp(base - lam @ y) * depth / (3 * d)
        rates = rng.gamma(1 / dispersion, dispersion * q) if dispersion else q
        return labelled(rng.poisson(rates)), q, lam
    q, depths = softmax(base - lam @ y, axis=1), 1 + depth * rng.lognormal(0, 0.6, n)
    own = rng.gamma(q / dispersion) if dispersion else q
    return labelled(rng.multinomial(depths.astype(int), own / own.sum(1, keepdims=True))), q, lam


def kl_from(truth, model):
    return kl_div(truth, model.tmi.reconstruct().values).sum() / truth.sum()


def coverage(lam, model, **options):
    """The share of true λ within 1.96 errors, once the truth is put in the model's gauge."""
    found, design = model["intensive"].values, np.c_[lam, np.ones(len(lam))]
    truth = design @ np.linalg.lstsq(design, found)[0]
    return np.mean(abs(found - truth) < 1.96 * model.tmi.standard_error(**options).values)
