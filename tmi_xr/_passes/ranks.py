"""An order of a table's samples and states that follows from its values, however they are listed.

Random numbers are dealt out in that order, so shuffling a table does not change its fit. Keys are
sums of 64-bit integers, which are exact in any order.
"""

import numpy as np
import pandas as pd
from scipy import sparse

from tmi_xr._arrays import Array, Rows

_ODD = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, which spreads bits well


def mixed(bits: Array) -> Array:
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(31))) * _ODD
    return bits


def uniform(ranks: Array) -> Array:
    """Return a fixed number between 0 and 1 for each rank, as if at random."""
    return (mixed((ranks + 1).astype(np.uint64)) >> np.uint64(11)) * 2.0**-53


def _hashed(rows: Rows, unit: float) -> Rows:
    """Return an integer for each cell. It is rounded, so that the table's unit is no matter."""
    if sparse.issparse(rows):
        return sparse.csr_array((_hashed(rows.data, unit), rows.indices, rows.indptr), rows.shape)
    with np.errstate(over="ignore"):
        bits = np.abs(np.divide(rows, unit, dtype=np.float64)).view(np.uint64)
    bits += np.uint64(2**28)
    bits >>= np.uint64(29)
    bits *= _ODD
    bits ^= bits >> np.uint64(31)
    return bits


def refined_keys(rows: Rows, unit: float, state_keys: Array) -> tuple[Array, Array]:
    """Key each sample by the states that it holds, and from those add up the states' new keys."""
    cells = _hashed(rows, unit)
    sample_keys = cells @ mixed(state_keys)
    return sample_keys, mixed(sample_keys) @ cells


def row_digests(rows: Rows) -> Array:
    """Return a number for each row that changes with its cells. Checkpoints store their digest."""
    rows = sparse.csr_array(rows, dtype=np.float64)
    cells = mixed(rows.data.view(np.uint64) + rows.indices.astype(np.uint64) * _ODD) * (
        rows.data != 0
    )
    return np.diff(np.concatenate([np.zeros(1, np.uint64), np.cumsum(cells)])[rows.indptr])


def ranks_of(keys: Array, labels: pd.Index) -> Array:
    """Return each key's place in order. Labels settle ties, which are between twins."""
    tied, second = pd.Index(keys).duplicated(keep=False), np.zeros_like(keys)
    second[tied] = pd.util.hash_array(labels[tied].to_numpy(object))
    ranks = np.empty(len(keys), np.int64)
    ranks[np.lexsort((second, keys))] = np.arange(len(keys))
    return ranks
