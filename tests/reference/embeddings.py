"""The lecture's distances and embedding, written literally."""

import numpy as np


def distributions(counts, pseudocount=0):
    counts = np.asarray(counts, dtype=float) + pseudocount
    return counts / counts.sum(axis=-1, keepdims=True)


def model_values(intensive, extensive, offset=0, family="gibbs"):
    values = np.exp(-np.asarray(intensive) @ np.asarray(extensive) - offset)
    return distributions(values) if family == "gibbs" else values


def squared_distances(p, kind, q=None, replicas=0):
    p, q = p[:, None], (p if q is None else q)[None]
    if kind == "euclidean":
        return ((p - q) ** 2).sum(axis=-1)
    if kind == "skl":
        return ((p - q) * np.log(p / q)).sum(axis=-1)
    if kind == "hellinger":
        return ((np.sqrt(p) - np.sqrt(q)) ** 2).sum(axis=-1)
    overlap = np.sqrt(p * q).sum(axis=-1)
    return -2 * (overlap**replicas - 1) / replicas if replicas else -2 * np.log(overlap)


def classical_scaling(distances, n_modes):
    """Return the coordinates, the eigenvalues and the explained stress."""
    centring = np.eye(len(distances)) - 1 / len(distances)
    w = -centring @ distances @ centring / 2
    values, vectors = np.linalg.eigh(w)
    order = np.argsort(-np.abs(values))[:n_modes]
    values, vectors = values[order], vectors[:, order]
    stress = 1 - np.sqrt(np.maximum(0, 1 - np.cumsum(values**2) / np.sum(w**2)))
    return vectors * np.sqrt(np.abs(values)), values, stress


def intervals(embedding, other=None):
    """Return Σ signature·Δ² between all points of two embeddings."""
    a, b = embedding["embedding"].values, (other or embedding)["embedding"].values
    return ((a[:, None] - b[None]) ** 2) @ embedding["signature"].values
