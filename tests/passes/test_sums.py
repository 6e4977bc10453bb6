"""A pass's sums and steps against the literal equations."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import logsumexp

import tmi_xr
from tests.fit.tables import planted, wide
from tests.reference import objective as literal
from tmi_xr._model import FAMILIES
from tmi_xr._model.prior import Penalty, Prior
from tmi_xr._passes.counts import Counts, data_term
from tmi_xr._passes.curvature import EntryCurvature
from tmi_xr._passes.evaluation import Pass
from tmi_xr._passes.extensive import StateSolver, Sums
from tmi_xr._passes.intensive import SampleSolver
from tmi_xr._passes.sampler import StateSampler


def block(table, family, pseudocount=0.0):
    totals = table.sum(axis=1) + pseudocount * table.shape[1] * 1.0
    weight, ones = totals if family == "gibbs" else np.ones(len(totals)), np.ones(len(totals))
    return Counts(sparse.csr_array(table), weight, ones, totals, np.arange(len(ones)), pseudocount)


def pass_at(extensive, family, dtype):
    """float32 takes the compiled loops."""
    size, n_states = extensive.shape
    of_states = np.ones(n_states), np.arange(n_states)
    points, prior = np.ascontiguousarray(extensive.T, dtype), Prior.of(size, 0.0)
    return Pass(points, FAMILIES[family], prior, *of_states, dtype, dtype is np.float64)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("n", "d", "size"), [(1, 2, 1), (33, 121, 5), (70, 250, 30), (9, 50, 70)])
def test_the_loss_and_equations_10_and_11(family, dtype, n, d, size):
    """The shapes end inside a register."""
    rng, table = np.random.default_rng(0), planted(n, d, depth=20)[0]
    intensive, extensive = rng.normal(size=(n, size)) / size**0.5, rng.normal(size=(size, d))
    counts, pass_ = block(table, family, 0.25), pass_at(extensive, family, dtype)
    found = pass_.evaluate(counts, intensive.astype(dtype), means=True)
    losses = counts.weight * literal.divergences(table + 0.25, intensive, extensive, family)
    residual = table + 0.25 - counts.weight[:, None] * literal.model(intensive, extensive, family)
    close = {"rtol": 1e-4, "atol": 2e-3} if dtype is np.float32 else {"rtol": 1e-9, "atol": 1e-9}
    assert_allclose(found.samples.loss + data_term(counts, pass_.family), losses, **close)
    assert_allclose(pass_.gradient(found), residual @ extensive.T, **close)
    assert_allclose(
        Sums.of(pass_, intensive.astype(dtype), found).gradient, residual.T @ intensive, **close
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_steps_are_newtons_under_equations_a1_and_a11(family):
    rng = np.random.default_rng(0)
    intensive, extensive = 0.3 * rng.normal(size=(7, 3)), 0.3 * rng.normal(size=(3, 9))
    means = literal.model(intensive, extensive, family) * (50 if family == "gibbs" else 1)
    noise = 1e-5 * rng.normal(size=means.shape)  # so that no step is shortened
    table = means + noise - noise.mean(axis=1, keepdims=True)
    counts, pass_, residual = (
        block(table, family),
        pass_at(extensive, family, np.float64),
        table - means,
    )
    moved, _ = SampleSolver(pass_).step(counts, intensive, 1.0)
    for row, step, left in zip(means, moved - intensive, residual, strict=True):
        centred = extensive - (family == "gibbs") * (extensive @ row / row.sum())[:, None]
        assert_allclose((centred * row) @ centred.T @ step, -extensive @ left, rtol=1e-3)
    sums = Sums.of(pass_, intensive, pass_.evaluate(counts, intensive, means=False))
    steps = StateSolver(pass_, sums, counts.mass, learning=False).step(slice(0, 9))
    for column, step, left in zip(means.T, steps, residual.T, strict=True):
        assert_allclose((intensive.T * column) @ intensive @ step, -left @ intensive, rtol=1e-3)


def test_logits_far_past_the_range_of_float32():
    intensive, extensive = np.float32([[0.0], [40], [-300]]), np.array([[-3.0, 0, 1, 2]])
    pass_ = pass_at(extensive, "gibbs", np.float32)
    found = pass_.evaluate(block(np.ones((3, 4)), "gibbs"), intensive, means=False).samples.log_z
    assert_allclose(found, logsumexp(-intensive @ extensive, axis=1), rtol=1e-6)


def test_drawn_sums_are_unbiased_and_visit_few_cells():
    table, intensive, extensive = wide(300, 2000)
    counts, rng, runs = block(table, "poisson"), np.random.default_rng(0), []
    for _ in range(100):
        drawn = StateSampler.of(table.sum(axis=0) + 0.1, 250, 30, rng.random(2000), False)
        pass_, points = pass_at(extensive, "poisson", np.float32), np.float32(intensive)
        found = pass_.evaluate(counts, points, drawn, means=False)
        runs.append(np.append(found.samples.mass, Sums.of(pass_, points, found).mass))
    groups = drawn.groups(counts.mass, counts.ranks)
    assert sum(len(g.rows) * len(g.states) for g in groups) < 0.25 * 300 * 2000
    assert len({len(g.states) // 400 for g in groups}) > 1  # deep samples meet more states
    rates = np.exp(-intensive @ extensive)
    expected, error = np.append(rates.sum(axis=1), rates.sum(axis=0)), np.std(runs, axis=0) / 10
    scores = (np.mean(runs, axis=0) - expected) / (error + 1e-4 * expected)
    assert np.mean(abs(scores) > 3.5) < 0.02
    assert np.median(error / expected) < 0.05  # or the test could not fail


@pytest.mark.parametrize("centred", [True, False])
def test_conjugate_gradients_solve_the_curvature_of_the_entries(centred):
    rng = np.random.default_rng(0)
    points, mass = rng.normal(size=(50, 3)) @ rng.normal(size=(3, 3)), np.array([2.0, 30.0, 50.0])
    weights = np.float32(rng.random((3, 50)) < [[0], [0.2], [0.5]])
    mean, vectors, spread = *rng.normal(size=(2, 3, 3)), np.cov(points.T)
    curvature = EntryCurvature.of(points, spread, Penalty.even(3, 2.0), 10)
    found = curvature.solve(sparse.csr_array(weights), mass, mass, mean, vectors, centred=centred)
    for own, whole, centre, vector, step in zip(weights, mass, mean, vectors, found, strict=True):
        offsets = points - centre
        hessian = (offsets.T * own) @ offsets + (whole - own.sum()) * spread + 2 * np.eye(3)
        hessian += (not centred) * whole * np.outer(centre, centre)
        assert_allclose(hessian @ step, vector, atol=2e-3)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names an x86 processor")
def test_narrow_registers_serve_and_an_upgrade_renews_the_compiled_code(tmp_path):
    """Only the file of a function that the kernel calls changes, as in an upgrade."""
    shutil.copytree(Path(tmi_xr.__file__).parent / "_cpu", tmp_path / "tmi_xr" / "_cpu")
    (tmp_path / "tmi_xr" / "__init__.py").touch()
    (tmp_path / "tmi_xr" / "_arrays.py").write_text("Array = object")
    program = (
        "import numpy as np; from tmi_xr._cpu import entries, lanes;"
        "x, i = lanes.padded(np.ones((1, 20))), np.arange(2);"
        "print(lanes.WIDTH, entries.entry_dots(i, i[:1], x, x)[0])"
    )

    def run():
        plain = os.environ | {"NUMBA_CPU_NAME": "generic", "PYTHONPATH": ""}
        return subprocess.check_output([sys.executable, "-c", program], env=plain, cwd=tmp_path)

    assert run().split() == [b"16", b"20.0"]
    with (tmp_path / "tmi_xr" / "_cpu" / "lanes.py").open("a") as file:
        file.write("\nimport numba\nlane_sum = numba.njit(lambda _: 7.0)\n")
    assert run().split() == [b"16", b"7.0"]
