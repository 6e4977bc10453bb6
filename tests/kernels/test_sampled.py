"""The sampled pass against the literal sums."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import logsumexp

from tests.fit.tables import wide
from tests.reference import objective as literal
from tmi_xr._model import FAMILIES, GIBBS
from tmi_xr._passes.outline import second_moments
from tmi_xr._passes.spread import Spread
from tmi_xr._passes.staircase import Staircase
from tmi_xr._passes.wide import WideManifold


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("n", "d", "size"), [(1, 1, 1), (33, 121, 5), (70, 250, 30), (5, 7, 31), (9, 50, 70)]
)
def test_over_all_states_the_sums_are_the_literal_ones(family, n, d, size):
    rng = np.random.default_rng(0)
    intensive, extensive = rng.normal(size=(n, size)) / size**0.5, rng.normal(size=(size, d))
    manifold, weight = WideManifold(extensive, FAMILIES[family]), rng.uniform(1, 2, n)
    moments = np.zeros_like(manifold.points)
    tile = manifold.sums(intensive, weight, size, moments=moments)
    q = weight[:, None] * literal.model(intensive, extensive, family)
    assert_allclose(tile.log_z, logsumexp(-intensive @ extensive, axis=1), atol=1e-5)
    assert_allclose(tile.mass[:, None] * tile.cells, q @ extensive.T, rtol=1e-4, atol=1e-4)
    assert_allclose(
        moments[:, : size + 1], q.T @ np.c_[intensive, np.ones(n)], rtol=1e-4, atol=1e-4
    )


def test_logits_far_past_the_range_of_float32():
    intensive, extensive = np.array([[0.0], [40], [-300]]), np.array([[-3.0, 0, 1, 2]])
    found = WideManifold(extensive, GIBBS).sums(intensive, np.ones(3)).log_z
    assert_allclose(found, logsumexp(-intensive @ extensive, axis=1), rtol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_drawn_sums_are_unbiased_and_visit_few_cells(family):
    """Z and Poisson's sums are so exactly. Gibbs' divide by Z, so they are to second order."""
    table, intensive, extensive = wide(300, 2000)
    depth, rng = table.sum(axis=1), np.random.default_rng(0)
    manifold = WideManifold(extensive, FAMILIES[family])
    stairs, runs = Staircase.of(table.sum(axis=0) + 0.1, 250, depth.mean()), []
    for _ in range(300):
        groups = list(stairs.shuffled(np.arange(2000), rng).groups(depth, np.arange(300)))
        moments = np.zeros_like(manifold.points)
        tile = manifold.sums(intensive, np.ones(300), 1, (groups, table), moments)
        z = np.exp(tile.log_z)
        runs.append(
            np.concatenate([z, z * tile.cells[:, 0], moments[:, 0], moments[:, len(extensive)]])
        )
    assert sum(len(g.rows) * len(g.states) for g in groups) < 0.25 * 300 * 2000
    assert len({len(g.states) // 400 for g in groups}) > 1  # deep samples meet more states

    rates, q = np.exp(-intensive @ extensive), literal.model(intensive, extensive, family)
    expected = np.concatenate([rates.sum(1), rates @ extensive[0], intensive[:, 0] @ q, q.sum(0)])
    error = np.std(runs, axis=0) / np.sqrt(len(runs))
    allowed = (1e-4 if family == "poisson" else 1e-2) * np.abs(expected)
    allowed[:600] = 1e-4 * np.abs(expected[:600])
    scores = (np.mean(runs, axis=0) - expected) / (error + allowed)
    assert np.abs(scores).max() < 5
    assert abs(scores.mean()) < 0.2
    assert np.median(error / np.abs(expected)) < 0.05  # or the test could not fail


@pytest.mark.parametrize("centred", [True, False])
def test_a_step_solves_the_curvature_that_the_entries_suggest(centred):
    rng = np.random.default_rng(0)
    points, mass = rng.normal(size=(500, 3)) @ rng.normal(size=(3, 3)), np.array([2.0, 30.0, 5.0])
    entries = sparse.csr_array((rng.random((3, 500)) < [[0], [0.08], [0.5]]), dtype=np.float32)
    mean, gradient, precision = *rng.normal(size=(2, 3, 3)), np.diag([1.0, 2, 3])
    spread = Spread.of(points, second_moments(points), 1, precision)
    found = spread.solve(entries, np.arange(3), mass, mean, gradient, centred=centred)
    for i, own in enumerate(entries.toarray() > 0):
        offsets = points[own] - mean[i]
        scatter = (offsets.T @ offsets + 40 * np.cov(points.T, bias=True)) / (own.sum() + 40)
        hessian = mass[i] * (scatter + (not centred) * np.outer(mean[i], mean[i])) + precision
        assert_allclose(found[i], -np.linalg.solve(hessian, gradient[i]), rtol=2e-3, atol=1e-5)
