"""Tables drawn from known models."""

import numpy as np
from scipy.special import softmax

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
