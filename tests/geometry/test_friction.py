import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import tmi_xr
from tests.geometry.models import grid_weights, q_of, random_model
from tests.reference.geometry import appendix_c, rate_matrix
from tmi_xr import Dynamics, InputError

RULES = ["max_entropy", "glauber"]


@pytest.mark.parametrize("rule", RULES)
@settings(max_examples=8)
@given(seed=st.integers(0, 1000), density=st.floats(0, 1))
def test_friction_is_appendix_c(rule, seed, density):
    model, rng = random_model(shape=(4, 5), n=2, seed=seed), np.random.default_rng(seed)
    extra = np.triu(rng.random((20, 20)) * (rng.random((20, 20)) < density), 1)
    weights, y = grid_weights(model) + extra + extra.T, model["extensive"].values
    expected = np.array([appendix_c(q, y, rate_matrix(q, weights, rule)) for q in q_of(model)])
    for dynamics in (
        Dynamics(graph=sparse.coo_matrix(weights), rule=rule),
        Dynamics(rates=lambda q: rate_matrix(q, weights, rule)),
        Dynamics(rates=lambda q: sparse.csc_array(rate_matrix(q, weights, rule))),
    ):
        np.testing.assert_allclose(model.tmi.metric(dynamics=dynamics), expected, atol=1e-9)
    volume = model.tmi.log_volume_element(dynamics=dynamics)
    np.testing.assert_allclose(volume, np.linalg.slogdet(expected)[1] / 2, atol=1e-7)


def test_fast_dynamics_give_fisher():
    model = random_model()
    weights = grid_weights(model)
    at_once = Dynamics(rates=lambda q: np.tile(q, (q.size, 1)))
    np.testing.assert_allclose(model.tmi.metric(dynamics=at_once), model.tmi.metric(), atol=1e-13)
    mostly = Dynamics(rates=lambda q: rate_matrix(q, weights, "glauber") + 1e6 * q)
    friction = 1e6 * model.tmi.metric(dynamics=mostly)
    np.testing.assert_allclose(friction, model.tmi.metric(), atol=1e-4)


def exact_friction(energy, extensive, weights, rule):
    q = mpmath.matrix(-energy).apply(mpmath.exp)
    q /= sum(q)
    d, y = len(q), mpmath.matrix(extensive)
    laplacian = mpmath.zeros(d)
    for a, b in zip(*np.nonzero(weights), strict=True):
        a, b = int(a), int(b)
        rate = mpmath.sqrt(q[b] / q[a]) if rule == "max_entropy" else q[b] / (q[a] + q[b])
        laplacian[a, b] -= q[a] * rate
        laplacian[a, a] += q[a] * rate
    currents = ((y - y * q * mpmath.ones(1, d)) * mpmath.diag(q))[:, 1:]
    return currents * laplacian[1:, 1:] ** -1 * currents.T


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("orders", [30, 120])
@pytest.mark.parametrize("landscape", ["border", "wall", "rugged"])
def test_q_may_span_many_orders_of_magnitude(rule, orders, landscape):
    frame, rng = random_model(shape=(5, 5)), np.random.default_rng(orders)
    row, col = frame["row"].values, frame["col"].values
    height = {
        "border": np.maximum(abs(row - 2), abs(col - 2)) == 2,
        "wall": col == 2,
        "rugged": rng.permutation(np.linspace(0, 1, 25)),
    }[landscape]
    y = np.vstack([orders * np.log(10) * height + rng.normal(size=25), rng.normal(size=(2, 25))])
    model = tmi_xr.make_model([[1.0, 0, 0]], y)
    dynamics = Dynamics(graph=grid_weights(frame), rule=rule)
    with mpmath.workdps(500):
        exact = exact_friction(y[0], y, grid_weights(frame), rule)
        volume = float(mpmath.log(mpmath.det(exact)) / 2)
    found = model.tmi.metric(dynamics=dynamics)[0]
    np.testing.assert_allclose(found, np.array(exact.tolist(), float), rtol=1e-10)
    assert model.tmi.log_volume_element(dynamics=dynamics).item() == pytest.approx(volume, abs=1e-7)


@pytest.mark.parametrize("rule", RULES)
def test_states_that_underflow_drop_out(rule):
    chain = np.eye(5, k=1) + np.eye(5, k=-1)
    y = np.array([[0.0, 1, 0.5, 2000, 3000]])
    found = tmi_xr.make_model([[1.0]], y).tmi.metric(dynamics=Dynamics(graph=chain, rule=rule))
    rest = tmi_xr.make_model([[1.0]], y[:, :3])
    expected = rest.tmi.metric(dynamics=Dynamics(graph=chain[:3, :3], rule=rule))
    np.testing.assert_allclose(found, expected)


def test_own_rates_may_change_their_edges_with_q():
    model = random_model()
    weights, y = grid_weights(model), model["extensive"].values

    def rates(q):
        return rate_matrix(q, weights + np.outer(q > 0.1, q > 0.1), "glauber")

    expected = [appendix_c(q, y, rates(q)) for q in q_of(model)]
    np.testing.assert_allclose(model.tmi.metric(dynamics=Dynamics(rates=rates)), expected)


def test_a_labelled_graph_follows_the_states():
    model = random_model()
    dynamics = Dynamics(graph=tmi_xr.state_graph(model))
    shuffled = model.isel(state=np.random.default_rng(0).permutation(12))
    expected = model.tmi.metric(dynamics=Dynamics(graph=grid_weights(model)))
    np.testing.assert_allclose(shuffled.tmi.metric(dynamics=dynamics), expected)


@pytest.mark.parametrize(
    ("dynamics", "message"),
    [
        (Dynamics(graph=np.pad(np.ones((11, 11)), (0, 1))), "disconnected.*'p11'"),
        (Dynamics(rates=lambda q: np.pad(np.ones((11, 11)), (0, 1)) * q), "disconnected.*'p11'"),
        (Dynamics(rates=lambda q: np.roll(np.diag(1 / q), 1, axis=1)), "not reversible.*'p0'"),
        (Dynamics(rates=lambda q: np.ones((12, 12))), "detailed balance"),
        (Dynamics(rates=lambda q: -np.tile(q, (12, 1))), "negative"),
        (Dynamics(rates=lambda q: q), r"shape \(12, 12\)"),
        (np.ones((12, 12)), r"Dynamics\(graph="),
    ],
)
def test_bad_dynamics(dynamics, message):
    with pytest.raises(InputError, match=message):
        random_model().tmi.metric(dynamics=dynamics)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"graph": [[0]], "rates": abs},
        {"graph": [[0]], "rule": "metropolis"},
        {"rates": np.ones((2, 2))},
        {"rates": abs, "rule": "glauber"},
    ],
)
def test_bad_arguments(arguments):
    with pytest.raises(InputError, match=r"rule|rates"):
        Dynamics(**arguments)


def test_poisson_has_no_friction():
    with pytest.raises(InputError, match="Gibbs"):
        random_model(family="poisson").tmi.metric(dynamics=Dynamics(graph=np.ones((12, 12))))


@pytest.mark.parametrize(("d", "n_links"), [(100_000, 4), (30_000, 50)])
def test_a_graph_that_would_fill_in_is_refused(d, n_links):
    links = sparse.random_array((d, d), density=n_links / d, rng=0) + sparse.eye_array(d, k=1)
    with pytest.raises(InputError, match="too interconnected"):
        tmi_xr.make_model([[0.0]], np.ones((1, d))).tmi.metric(
            dynamics=Dynamics(graph=links + links.T)
        )
