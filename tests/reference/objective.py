"""The paper's equations as written: dense, float64 and slow."""

import numpy as np
from scipy.special import xlogy


def model(intensive, extensive, family="gibbs"):
    """Equations 1 and 2, or B2."""
    q = np.exp(-intensive @ extensive)
    return q if family == "poisson" else q / q.sum(axis=1, keepdims=True)


def divergences(table, intensive, extensive, family="gibbs"):
    """Each sample's term in equation 3, or B1."""
    q = model(intensive, extensive, family)
    if family == "poisson":
        return (xlogy(table, table / q) - table + q).sum(axis=1)
    x = table / table.sum(axis=1, keepdims=True)
    return xlogy(x, x / q).sum(axis=1)


def objective(table, weight, ridge, intensive, extensive, family="gibbs"):
    penalty = ridge / 2 * (np.sum(intensive**2) + np.sum(extensive**2))
    return weight @ divergences(table, intensive, extensive, family) + penalty


def roughness(graph, extensive):
    """Equation 9, with each pair once."""
    pairs = zip(*np.triu_indices(len(graph), 1), strict=True)
    return sum(graph[a, b] * np.sum((extensive[:, a] - extensive[:, b]) ** 2) for a, b in pairs)


def finite_gradient(function, point, step=1e-5):
    gradient = np.empty((*point.shape, *np.shape(function(point))))
    for index in np.ndindex(point.shape):
        shift = np.zeros(point.shape)
        shift[index] = step
        gradient[index] = (function(point + shift) - function(point - shift)) / (2 * step)
    return gradient
