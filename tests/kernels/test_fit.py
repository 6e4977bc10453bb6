import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from tests.fit.tables import planted
from tests.reference import objective as literal
from tmi_xr._cpu.compiled import boltzmann_rows, solve_positive
from tmi_xr._model import FAMILIES, GIBBS
from tmi_xr._model.prior import Prior
from tmi_xr._passes.counts import Counts, data_term
from tmi_xr._passes.exact import DrawRates, ExactPass
from tmi_xr._passes.extensive import StateProblem
from tmi_xr._passes.intensive import RowProblem
from tmi_xr._passes.outline import Outline
from tmi_xr._passes.plan import Plan, choose_plan
from tmi_xr._passes.tile import Tiler

RIDGE, PSEUDOCOUNT = 0.7, 0.25
PRIOR = Prior.even(3, RIDGE)


@pytest.fixture(params=["gibbs", "poisson"])
def family(request):
    return request.param


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param


class Case:
    def __init__(self, family, dtype, store=np.asarray, shape=(7, 9), draws=0):
        rng = np.random.default_rng(1)
        raw = planted(*shape, depth=20)[0]
        self.family, self.table = family, raw + PSEUDOCOUNT
        self.weight = rng.uniform(1, 5, shape[0])
        scale = self.weight if family == "poisson" else self.weight / self.table.sum(axis=1)
        self.counts = Counts(
            store(raw), self.weight, scale, scale * self.table.sum(axis=1), PSEUDOCOUNT
        )
        self.intensive = 0.5 * rng.normal(size=(shape[0], 3))
        self.extensive = 0.5 * rng.normal(size=(3, shape[1]))
        self.plan = Plan(FAMILIES[family], 3, dtype, draws, draws, 0, np.arange(shape[1]))
        self.rtol = 1e-4 if dtype == np.float32 else 1e-7

    def objective(self, intensive, extensive):
        return literal.objective(self.table, self.weight, RIDGE, intensive, extensive, self.family)

    def row_derivatives(self, intensive):
        tiler = Tiler(self.extensive, self.plan)
        target = self.counts.times(self.extensive)
        problem = RowProblem(tiler, target, self.weight, PRIOR, np.arange(len(target)))
        tile = tiler.evaluate(intensive, self.weight)
        moments = tiler.moments(tile)
        return problem.gradient(intensive, tile, moments), problem.hessian(tile, moments)

    def one_pass(self):
        mass = self.weight @ literal.model(self.intensive, self.extensive, self.family)
        draws, ranks = self.plan.draws_per_state, np.arange(len(self.weight))
        rates = DrawRates.of(self.intensive, mass, RIDGE, draws) if draws else None
        way = ExactPass(self.extensive, PRIOR, self.plan, rates)
        moved, sums = way.visit(self.counts, self.intensive, ranks)
        outline = Outline.of(moved, self.weight, ranks, np.eye(3))
        return moved, sums, StateProblem(sums, outline, self.extensive, PRIOR, self.plan.dtype)


def test_the_fused_exponential_is_accurate_and_never_subnormal():
    energy = np.linspace(-30, 170, 20_003, dtype=np.float32)[None, ::-1].copy()
    exact = np.exp(-30 - energy.astype(float))
    lowest, sums = np.empty((2, 1))
    boltzmann_rows(energy, lowest, sums)
    assert lowest[0] == -30
    assert_allclose(energy[exact > 1e-20], exact[exact > 1e-20], rtol=1e-5)
    assert_allclose(sums, exact.sum(), rtol=1e-6)
    assert energy.min() > 1e-30


def test_small_systems_agree_with_lapack():
    rng = np.random.default_rng(0)
    roots, vectors = rng.normal(size=(20, 6, 9)), rng.normal(size=(20, 6))
    matrices = roots @ roots.transpose(0, 2, 1)
    expected = np.linalg.solve(matrices, vectors[..., None])[..., 0]
    assert_allclose(solve_positive(matrices, vectors), expected, rtol=1e-9)


def test_a_singular_system_gets_a_finite_solution():
    matrix = np.ones((1, 2, 2))
    assert_allclose(matrix[0] @ solve_positive(matrix, np.array([[3.0, 3.0]]))[0], [3, 3])


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_pass_reports_the_literal_objective_and_lowers_it(family, dtype, store):
    case = Case(family, dtype, store)
    moved, sums, _ = case.one_pass()
    found = (
        sums.cost
        + data_term(case.counts, FAMILIES[family]).sum()
        + RIDGE / 2 * np.sum(case.extensive**2)
    )
    assert_allclose(found, case.objective(moved, case.extensive), rtol=case.rtol)
    assert found < case.objective(case.intensive, case.extensive)


def test_the_gradient_in_lambda_matches_finite_differences(family, dtype):
    case = Case(family, dtype)
    expected = literal.finite_gradient(
        lambda at: case.objective(at, case.extensive), case.intensive
    )
    assert_allclose(case.row_derivatives(case.intensive)[0], expected, atol=10 * case.rtol)


def test_the_hessian_in_lambda_matches_finite_differences(family, dtype):
    case, exact = Case(family, dtype), Case(family, np.float64)
    whole = literal.finite_gradient(lambda at: exact.row_derivatives(at)[0], case.intensive)
    expected = np.einsum("ikil->ikl", whole)
    assert_allclose(case.row_derivatives(case.intensive)[1], expected, atol=10 * case.rtol)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_the_gradient_in_y_matches_finite_differences(family, dtype, store):
    case = Case(family, dtype, store)
    moved, _, states = case.one_pass()
    expected = literal.finite_gradient(lambda at: case.objective(moved, at), case.extensive)
    assert_allclose(states.gradient.T, expected, atol=10 * case.rtol)


@pytest.mark.parametrize(("shape", "draws", "error"), [((7, 9), 0, 1e-5), ((900, 800), 200, 0.15)])
def test_curvatures_exact_or_drawn_match_the_literal_ones(family, dtype, shape, draws, error):
    case = Case(family, dtype, shape=shape, draws=draws)
    case.intensive = case.one_pass()[0]  # rates of drawing rest on where the last pass ended
    moved, sums, states = case.one_pass()
    q = case.weight[:, None] * literal.model(moved, case.extensive, family)
    of_states = np.einsum("ia,ik,il->akl", q, moved, moved) + RIDGE * np.eye(3)
    of_samples = np.einsum("ia,ka,la->ikl", q, case.extensive, case.extensive) + RIDGE * np.eye(3)
    if family == "gibbs":
        sums_of_y = q @ case.extensive.T
        of_samples -= np.einsum("ik,il,i->ikl", sums_of_y, sums_of_y, 1 / case.weight)

    case.intensive, case.weight = moved[:90], case.weight[:90]
    case.counts = case.counts.take(slice(90))
    pairs = (
        (states.hessians(slice(0, None)), of_states),
        (case.row_derivatives(moved[:90])[1], of_samples[:90]),
    )
    for found, expected in pairs:
        assert np.linalg.norm(found - expected) < error * np.linalg.norm(expected)
        # Drawing adds noise, and no bias.
        assert_allclose(np.trace(found.sum(0)), np.trace(expected.sum(0)), rtol=error / 5)
    if draws:
        assert sums.curvature.cells.nnz < 0.4 * q.size


def test_a_wide_pass_with_many_components_keeps_far_less_than_a_matrix_for_each_state():
    n_samples, n_states, size = 400, 7000, 100
    rng, ones = np.random.default_rng(0), np.ones(n_samples)
    table = rng.poisson(0.05, (n_samples, n_states))
    counts = Counts(sparse.csr_array(table), table.sum(axis=1) * ones, ones, table.sum(axis=1), 0.0)
    intensive, extensive = (0.2 * rng.normal(size=s) for s in ((n_samples, size), (size, n_states)))
    plan = choose_plan(GIBBS, n_samples, np.arange(n_states), size, 0, False, 0)
    rates = DrawRates.of(intensive, table.sum(axis=0), 3.0, plan.draws_per_state)
    way = ExactPass(extensive, Prior.even(size, 3.0), plan, rates)
    cells = way.visit(counts, intensive, np.arange(n_samples))[1].curvature.cells
    assert 0 < cells.data.nbytes + cells.indices.nbytes < 0.2 * n_states * 4 * size * size / 2
