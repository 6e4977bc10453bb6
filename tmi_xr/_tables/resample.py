"""Sums and random draws over some rows of a table of counts."""

import numpy as np
from scipy import sparse

from tmi_xr._arrays import Rows

MOST_TO_RAREFY = 10**9  # NumPy's hypergeometric sampler takes fewer than this


def add_states(membership: Rows, rows: Rows, number: int) -> Rows:
    """Add up states by a (state, group) matrix of ones."""
    summed = rows.astype(membership.dtype, copy=False) @ membership
    summed.sort_indices()
    return summed


def deal(fraction: float, seed: int, held_out: bool, rows: Rows, number: int) -> Rows:
    """Keep each count with probability `fraction`, or return the counts that this leaves."""
    counts, rng = _counts_and_rng(rows, seed, number)
    kept = rng.binomial(counts.data, fraction)
    counts.data = counts.data - kept if held_out else kept
    counts.eliminate_zeros()
    return counts


def rarefy(depth: int, seed: int, rows: Rows, number: int) -> Rows:
    """Draw `depth` counts from each row, without replacement.

    A multivariate hypergeometric draw is a plain one between two halves of the entries, and then
    one within each half. So all rows are drawn together, in log₂(entries) steps.
    """
    counts, rng = _counts_and_rng(rows, seed, number)
    before = np.concatenate([[0], np.cumsum(counts.data)])
    low, high = counts.indptr[:-1], counts.indptr[1:]
    draws = np.minimum(depth, before[high] - before[low])
    counts.data = np.zeros_like(counts.data)
    while low.size:
        single = high - low == 1
        counts.data[low[single]] = draws[single]
        undecided = ~single & (draws > 0)
        low, high, draws = low[undecided], high[undecided], draws[undecided]
        middle = low + (high - low) // 2
        left = rng.hypergeometric(
            before[middle] - before[low], before[high] - before[middle], draws
        )
        low, high = np.concatenate([low, middle]), np.concatenate([middle, high])
        draws = np.concatenate([left, draws - left])
    counts.eliminate_zeros()
    return counts


def _counts_and_rng(rows: Rows, seed: int, number: int) -> tuple[Rows, np.random.Generator]:
    counts = sparse.csr_array(rows, dtype=np.int64, copy=True)
    counts.sum_duplicates()
    counts.eliminate_zeros()
    # With the total in the seed, a second draw from the result of a first is independent of it.
    return counts, np.random.default_rng([seed, number, int(counts.data.sum()) % 2**63])
