"""Clusters of directions, each sample's shares of them, and the coherence of their states."""

import numpy as np
from scipy import sparse
from scipy.optimize import nnls
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from tmi_xr._arrays import Array, Rows
from tmi_xr._arrays.reading import Reading
from tmi_xr._errors import InputError

_LOCALITY = 0.2  # what a centre at a right angle costs, against a miss of its own length
_LEAST_GAIN = 1e-4  # of the sum of squares, for which centres are moved: above Lloyd's tolerance


def clustered(vectors: Array, n_topics: int) -> Array:
    """Return each vector's topic, by k-means on directions, weighted by length.

    Random starts end in local minima that one row more or less can change. So clusters are split
    until there are enough, and then some are split and others merged for as long as that helps.
    """
    if (distinct := len(np.unique(vectors.round(6), axis=0))) < n_topics:
        raise InputError(
            f"The model has only {distinct:,} different sample(s), which cannot make {n_topics:,} "
            "topics. Lower n_topics."
        )
    weights = np.linalg.norm(vectors, axis=1)
    points = vectors / weights[:, None]

    def lloyd(centres: Array) -> KMeans:
        return KMeans(len(centres), init=centres, tol=1e-6).fit(points, sample_weight=weights)

    found = lloyd(points[:1])
    while lacking := n_topics - found.n_clusters:
        found = lloyd(_split(found, points, weights, min(lacking, max(1, found.n_clusters // 2))))
    moved = min(max(2, n_topics // 3), distinct - n_topics)
    while moved:
        trial = lloyd(_merged(lloyd(_split(found, points, weights, moved)), weights, n_topics))
        if trial.inertia_ < (1 - _LEAST_GAIN) * found.inertia_:
            found = trial
        else:
            moved //= 2
    return found.labels_


def _split(found: KMeans, points: Array, weights: Array, count: int) -> Array:
    """Return the centres, with the `count` longest clusters halved along their principal axes."""
    centres, scatter, steps = found.cluster_centers_.copy(), [], []
    for cluster in range(len(centres)):
        inside = found.labels_ == cluster
        values, axes = np.linalg.eigh(np.cov(points[inside].T, aweights=weights[inside], ddof=0))
        scatter.append(values[-1] * weights[inside].sum())
        steps.append(axes[:, -1] * np.sqrt(abs(values[-1])))
    longest = np.argsort(scatter)[-count:]
    centres[longest] += (step := np.array(steps)[longest])
    return np.vstack([centres, centres[longest] - 2 * step])


def _merged(found: KMeans, weights: Array, count: int) -> Array:
    """Return `count` centres, by merging those for which Ward's criterion is least."""
    centres, mass = found.cluster_centers_.copy(), np.bincount(found.labels_, weights)
    while len(centres) > count:
        cost = cdist(centres, centres, "sqeuclidean") / np.add.outer(1 / mass, 1 / mass)
        np.fill_diagonal(cost, np.inf)
        pair = list(np.unravel_index(cost.argmin(), cost.shape))
        centres[pair], mass[pair] = np.average(centres[pair], 0, mass[pair]), mass[pair].sum()
        centres, mass = np.delete(centres, pair[0], 0), np.delete(mass, pair[0])
    return centres


def shares(vectors: Array, centres: Array) -> Array:
    """Return the mix of the centres, none negative, that comes nearest to each vector.

    Of mixes that do about as well, the one whose centres point most like the vector wins.
    """
    lengths = np.linalg.norm(centres, axis=1)
    along = vectors @ centres.T / np.linalg.norm(vectors, axis=1)[:, None]
    basis, targets = np.vstack([centres.T, lengths]), np.pad(vectors, [(0, 0), (0, 1)])
    mix = _LOCALITY * (lengths - along)
    for row, target in zip(mix, targets, strict=True):
        basis[-1] = row
        row[:] = nnls(basis, target, maxiter=100 * len(centres))[0]
    return mix / mix.sum(axis=1, keepdims=True)


def cooccurrence(rows: Rows, reading: Reading, columns: Array) -> Array:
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
