"""Topics as directions that many samples share."""

import numpy as np
from scipy import sparse

from tmi_xr._arrays import Array, Rows
from tmi_xr._arrays.reading import Reading

_STARTS = 8  # of k-means
_LOCALITY = 0.2  # what a centre at a right angle costs, against a miss of its own length


def fisher_axes(extensive: Array, profile: Array) -> tuple[Array, Array]:
    """Return the matrices that take λ and ⟨Y⟩ to coordinates that the gauge cannot stretch.

    In both, lengths are those of the Fisher metric at `profile`.
    """
    spread = (extensive - (extensive @ profile)[:, None]) * np.sqrt(profile)
    axes, scales, _ = np.linalg.svd(spread, full_matrices=False)
    felt = scales > 1e-10 * scales[0]
    return axes[:, felt] * scales[felt], axes[:, felt] / scales[felt]


def lifted(offsets: Array) -> Array:
    """Turn offsets from the mean into vectors from a point a little above it.

    The height tells apart samples that lie one way from the mean, but not equally far.
    """
    height = max(np.linalg.norm(offsets, axis=1).mean() / 2, 1e-6)
    return np.column_stack([offsets / height, np.ones(len(offsets))])


def grouped(vectors: Array, n_topics: int, seed: int) -> Array:
    """Return each vector's topic, by k-means on directions. A longer one has more say."""
    from sklearn.cluster import KMeans

    lengths = np.linalg.norm(vectors, axis=1)
    means = KMeans(n_topics, n_init=_STARTS, random_state=seed)
    return means.fit_predict(vectors / lengths[:, None], sample_weight=lengths)


def shares(vectors: Array, centres: Array) -> Array:
    """Return the mix of the centres, none negative, that comes nearest to each vector.

    Of mixes that do about as well, the one whose centres point most like the vector wins.
    """
    from scipy.optimize import nnls

    lengths = np.linalg.norm(centres, axis=1)
    along = vectors @ centres.T / np.linalg.norm(vectors, axis=1)[:, None]
    basis, targets = np.vstack([centres.T, lengths]), np.pad(vectors, [(0, 0), (0, 1)])
    mix = _LOCALITY * (lengths - along)
    for row, target in zip(mix, targets, strict=True):
        basis[-1] = row
        row[:] = nnls(basis, target, maxiter=100 * len(centres))[0]
    return mix / mix.sum(axis=1, keepdims=True)


def together(rows: Rows, reading: Reading, columns: Array) -> Array:
    """Count the rows that have both of two states, for each topic's `columns`; −1 is in none."""
    present = sparse.csc_array(rows[:, columns.ravel()] > 0).astype(np.int64)
    size, known = columns.shape[1], columns >= 0
    parts = (present[:, start : start + size] for start in range(0, columns.size, size))
    return np.array([(p.T @ p).toarray() for p in parts]) * known[:, :, None] * known[:, None, :]


def npmi(both: Array) -> Array:
    """Return the mean of ln(p_ab/(p_a·p_b))/−ln p_ab over each topic's pairs of states.

    A pair that never meets has −1. One that is in every sample says nothing, and has 0.
    """
    first, second = np.triu_indices(both.shape[1], 1)
    alone, joint = np.diagonal(both, axis1=1, axis2=2), both[:, first, second]
    with np.errstate(divide="ignore", invalid="ignore"):
        pairs = np.log(joint / (alone[:, first] * alone[:, second])) / -np.log(joint)
        return np.select([joint == 0, joint == 1], [-1, 0], pairs).sum(axis=1) / len(first)
