"""The paper's geometry, written out slowly and literally."""

import numpy as np
from scipy.integrate import solve_bvp
from scipy.special import softmax


def fisher(q, extensive):
    """Equation 18."""
    mean = extensive @ q
    return (extensive * q) @ extensive.T - np.outer(mean, mean)


def rate_matrix(q, weights, rule):
    """Equation 16 or 17, with rows that sum to zero."""
    q_a, q_b = q[:, None], q[None, :]
    rates = weights * (np.sqrt(q_b / q_a) if rule == "max_entropy" else q_b / (q_a + q_b))
    return rates - np.diag(rates.sum(axis=1))


def appendix_c(q, extensive, rates):
    """Equations C1, C5 and C7."""
    eigenvalues, vectors = np.linalg.eig(rates)
    delta = extensive - (extensive @ q)[:, None]
    c, d = (q * delta) @ vectors, np.linalg.solve(vectors, delta.T)
    kept = np.arange(len(q)) != np.abs(eigenvalues).argmin()
    return -((c[:, kept] / eigenvalues[kept]) @ d[kept]).real


def geodesic_by_collocation(extensive, start, end, tol=1e-3, n_nodes=11, guess=None):
    """Solve λ'' = −Γ·λ'·λ' for the Fisher metric; return the solution and its length."""
    k = len(extensive)

    def metric_and_force(points, velocities):
        q = softmax(-points @ extensive, axis=1)
        delta = extensive - (q @ extensive.T)[:, :, None]
        weighted = delta * q[:, None]
        # ∂g/∂λ is minus the third cumulant of Y, which is symmetric.
        force = weighted @ (velocities[:, None] @ delta).transpose(0, 2, 1) ** 2 / 2
        return weighted @ delta.transpose(0, 2, 1), force

    def slope(_, y):
        metric, force = metric_and_force(y[:k].T, y[k:].T)
        return np.vstack([y[k:], np.linalg.solve(metric, force)[..., 0].T])

    guess = np.linspace(start, end, n_nodes) if guess is None else guess
    mesh = np.linspace(0, 1, len(guess))
    solution = solve_bvp(
        slope,
        lambda first, last: np.concatenate([first[:k] - start, last[:k] - end]),
        mesh,
        np.hstack([guess, np.gradient(guess, mesh, axis=0)]).T,
        tol=tol,
        max_nodes=1000 + 10 * len(guess),
    )
    times = np.linspace(0, 1, 65)
    points, velocities = solution.sol(times)[:k].T, solution.sol(times, 1)[:k].T
    metric = metric_and_force(points, velocities)[0]
    speeds = np.sqrt(np.einsum("ni,nij,nj->n", velocities, metric, velocities))
    return solution, np.trapezoid(speeds, times)
