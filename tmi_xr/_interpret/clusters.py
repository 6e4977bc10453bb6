"""Clusters of directions, each sample's shares of them, and the coherence of their states."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linear_sum_assignment, nnls
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from tmi_xr._arrays import Array, Rows
from tmi_xr._arrays.reading import Reading
from tmi_xr._errors import InputError

_LOCALITY = 0.2  # what a centre at a right angle costs, against a miss of its own length
_LEAST_GAIN = 1e-4  # of the sum of squares, for which centres are moved: above Lloyd's tolerance
_MOST_CHOSEN = 30  # topics, if no number is given: about as many as a reader takes in
_FEWEST_MEMBERS = 4  # of a topic on average, if no number is given
_MOST_PAIRED = 2000  # samples, which give a mean silhouette to about 0.005
_AS_WIDE = 0.02  # silhouettes this close tie. They are level for long where topics blend


def clustered(vectors: Array, n_topics: int | None) -> Array:
    """Return each vector's topic, by k-means on directions, weighted by length.

    Random starts end in local minima that one row more or less can change. So clusters are split
    until there are enough, and then some are split and others merged for as long as that helps.
    """
    if (distinct := len(np.unique(vectors.round(6), axis=0))) < (n_topics or 2):
        raise InputError(
            f"The model has only {distinct:,} different sample(s), which cannot make "
            f"{n_topics or 2:,} topics. Lower n_topics, or fit more samples."
        )
    weights = np.linalg.norm(vectors, axis=1)
    points = vectors / weights[:, None]

    def split(found: KMeans, count: int) -> KMeans:
        return _lloyd(_split(found, points, weights, count), points, weights)

    with threadpool_limits(1, "openmp"):  # each step is too short to share out
        n_topics = n_topics or _number_of_topics(points[:_MOST_PAIRED], weights[:_MOST_PAIRED])
        found = _lloyd(points[:1], points, weights)
        while lacking := n_topics - found.n_clusters:
            found = split(found, min(lacking, max(1, found.n_clusters // 2)))
        moved = min(max(2, n_topics // 3), distinct - n_topics)
        while moved:
            trial = _lloyd(_merged(split(found, moved), weights, n_topics), points, weights)
            if trial.inertia_ < (1 - _LEAST_GAIN) * found.inertia_:
                found = trial
            else:
                moved //= 2
    return found.labels_


def _lloyd(centres: Array, points: Array, weights: Array) -> KMeans:
    return KMeans(len(centres), init=centres, tol=1e-6).fit(points, sample_weight=weights)


def _number_of_topics(points: Array, weights: Array) -> int:
    """Return the most clusters whose mean silhouette (Rousseeuw 1987) is about the best."""
    distinct = len(np.unique(points.round(6), axis=0))
    # The points have K + 1 coordinates. Past a topic at each end of each axis, more only subdivide.
    most = min(_MOST_CHOSEN, 2 * points.shape[1] - 1, distinct // _FEWEST_MEMBERS)
    found, between, widths = _lloyd(points[:1], points, weights), cdist(points, points), {}
    for count in range(2, most + 1):
        found = _lloyd(_split(found, points, weights, 1), points, weights)
        widths[count] = silhouette_score(between, found.labels_, metric="precomputed")
    return max((n for n in widths if widths[n] >= max(widths.values()) - _AS_WIDE), default=2)


def assigned(vectors: Array, centres: Array) -> Array:
    """Return the centre that points most like each vector. Every centre gets one at least."""
    cosines = normalize(vectors) @ normalize(centres).T
    labels, (rows, own) = cosines.argmax(axis=1), linear_sum_assignment(cosines, maximize=True)
    labels[rows] = own
    return labels


def extended(vectors: Array, labels: Array, n_topics: int) -> Array:
    """Return labels of `n_topics` clusters. The given ones keep their numbers and their centres."""
    centres = means_of(vectors, labels)
    if n_topics > len(centres):
        fresh = means_of(vectors, clustered(vectors, n_topics))
        _, alike = linear_sum_assignment(normalize(centres) @ normalize(fresh).T, maximize=True)
        centres = np.vstack([centres, np.delete(fresh, alike, axis=0)])
    return assigned(vectors, centres)


def means_of(rows: Array, labels: Array) -> Array:
    return np.array([rows[labels == each].mean(axis=0) for each in range(labels.max() + 1)])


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


def typical(vectors: Array, centres: Array, main: Array, labels: Array, n: int) -> Array:
    """Return the `n` rows that point most like each centre, or the last again if there are fewer.

    A topic's own rows, by `main`, come first. Of rows that are the same, all but one come last.
    """
    order = np.argsort(labels.astype(str), kind="stable")  # so that the rows' order breaks no tie
    units, main = normalize(vectors[order]), main[order]
    repeated = pd.DataFrame(units.round(6)).duplicated().to_numpy()
    found = []
    for topic, centre in enumerate(normalize(centres)):
        # Cosines span less than 4, so each term outranks those after it.
        rank = 8 * (main != topic) + 4 * repeated - (units @ centre).round(9)
        found.append(order[pd.Series(rank).nsmallest(n).index])
    return np.pad(found, [(0, 0), (0, max(0, n - len(order)))], "edge")


def occurrence(rows: Rows, reading: Reading, topic: Array, n_topics: int) -> Array:
    """Count the rows of each topic that have each state."""
    members = sparse.csr_array(topic == np.arange(n_topics)[:, None], dtype=np.int64)
    return (members @ sparse.csr_array(rows > 0)).toarray()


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
