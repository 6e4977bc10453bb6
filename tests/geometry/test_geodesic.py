import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad

import tmi_xr
from tests.geometry.models import (
    fitted_with_baseline,
    grid_weights,
    measured_length,
    points,
    q_of,
    random_model,
    regauged,
)
from tests.reference.geometry import geodesic_by_collocation, rate_matrix
from tmi_xr import Dynamics, InputError
from tmi_xr._geometry import paths, surface

FRAME = random_model()
DYNAMICS = {
    "fisher": None,
    "max_entropy": Dynamics(graph=grid_weights(FRAME)),
    "glauber": Dynamics(graph=grid_weights(FRAME), rule="glauber"),
}


@pytest.mark.parametrize("family", ["gibbs", "poisson"])
@settings(max_examples=12)
@given(seed=st.integers(0, 1000), d=st.integers(2, 20), scale=st.sampled_from([0.1, 1, 5, 20]))
def test_full_simplex(family, seed, d, scale):
    intensive = scale * np.random.default_rng(seed).normal(size=(2, d))
    model = tmi_xr.make_model(intensive, np.eye(d), family=family)
    chord = np.linalg.norm(np.diff(np.sqrt(q_of(model)), axis=0))
    # For the Gibbs family this is 2·arccos(BC), without its rounding.
    expected = 4 * np.arcsin(chord / 2) if family == "gibbs" else 2 * chord
    assert model.tmi.geodesic_distance(0, 1).item() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("mean", "sigma"),
    [((0, 0), (0.5, 3)), ((-1, 2), (1, 0.7)), ((-3, 3), (0.5, 0.5)), ((-8, 8), (0.06, 0.1))],
)
def test_gaussians_are_hyperbolic(mean, sigma):
    x, mean, sigma = np.linspace(-50, 50, 3001), np.array(mean), np.array(sigma)
    model = tmi_xr.make_model(np.c_[-mean / sigma**2, 0.5 / sigma**2], [x, x**2])
    apart = np.ptp(mean) ** 2 / 2 + np.ptp(sigma) ** 2
    expected = np.sqrt(2) * np.arccosh(1 + apart / (2 * sigma.prod()))
    assert model.tmi.geodesic_distance(0, 1).item() == pytest.approx(expected, rel=1e-4)


def test_path_solves_the_geodesic_equation():
    solution, length = geodesic_by_collocation(
        FRAME["extensive"].values, *FRAME["intensive"].values[:2], tol=1e-7
    )
    path = FRAME.tmi.geodesic("s0", "s1")
    times = np.linspace(0, 1, 33)
    np.testing.assert_allclose(path["intensive"], solution.sol(times)[:3].T, atol=1e-3)
    np.testing.assert_allclose(path["arc_length"], length * times, rtol=1e-3)


@pytest.mark.parametrize("name", DYNAMICS)
def test_length_is_that_of_the_metric_and_no_detour_is_shorter(name):
    dynamics = DYNAMICS[name]
    path = FRAME.tmi.geodesic("s1", "s4", dynamics=dynamics, n_steps=65)
    nodes = path["intensive"].values
    length = measured_length(FRAME, nodes, dynamics)
    assert path["arc_length"][-1].item() == pytest.approx(length, rel=5e-4)
    assert length < measured_length(FRAME, np.linspace(nodes[0], nodes[-1], 65), dynamics)
    bump = 0.02 * np.sin(np.linspace(0, np.pi, 65))[:, None]
    for direction in np.vstack([np.eye(3), -np.eye(3)]):
        assert measured_length(FRAME, nodes + bump * direction, dynamics) > length


def test_a_path_does_not_leap_over_a_bottleneck():
    x = np.linspace(-1, 1, 9)
    model = tmi_xr.make_model([[-8.0], [8.0]], [x])
    model["known_extensive"] = (("known", "state"), [12 * (1 - x**2)])
    model["known_mean"] = ("known", [1.0])
    dynamics = Dynamics(graph=np.eye(9, k=1) + np.eye(9, k=-1), rule="glauber")
    expected = quad(
        lambda t: model.tmi.metric(at=points([t]), dynamics=dynamics).item() ** 0.5,
        0,
        8,
        epsrel=1e-5,
    )[0]
    found = model.tmi.geodesic_distance(0, 1, dynamics=dynamics).item()
    assert found == pytest.approx(2 * expected, rel=1e-3)


def test_own_rates_give_the_same_geodesics():
    weights, small = grid_weights(FRAME), random_model(k=2)
    for rates, twin in (
        (lambda q: rate_matrix(q, weights, "glauber"), DYNAMICS["glauber"]),
        (lambda q: np.tile(q, (12, 1)), None),
    ):
        found = small.tmi.geodesic_distance("s0", "s3", dynamics=Dynamics(rates=rates)).item()
        expected = small.tmi.geodesic_distance("s0", "s3", dynamics=twin).item()
        assert found == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("method", ["exact", "graph"])
@pytest.mark.parametrize(
    ("family", "name"), [("gibbs", "fisher"), ("poisson", "fisher"), ("gibbs", "glauber")]
)
def test_gauge_alters_no_length(method, family, name):
    model = random_model(family=family, n=20 if name == "fisher" else 5)
    before, after = (
        one.tmi.geodesic_distance("s0", ["s1", "s2"], dynamics=DYNAMICS[name], method=method)
        for one in (model, regauged(model))
    )
    np.testing.assert_allclose(after, before, rtol=1e-6)


@pytest.mark.parametrize("n_steps", [2, 3, 10, 33, 700])
def test_ends_are_pinned_and_steps_do_not_change_the_length(n_steps):
    path = FRAME.tmi.geodesic("s0", FRAME["intensive"].sel(sample="s1"), n_steps=n_steps)
    assert path["intensive"].shape == (n_steps, 3)
    assert path.attrs == {"converged": 1}
    np.testing.assert_array_equal(path["intensive"][[0, -1]], FRAME["intensive"][:2])
    length = FRAME.tmi.geodesic_distance("s1", "s0").item()
    np.testing.assert_allclose(path["arc_length"], np.linspace(0, length, n_steps), rtol=1e-3)


def test_a_path_is_a_model_that_keeps_its_baseline(tmp_path):
    _, model = fitted_with_baseline()
    model.chunk(sample=4).tmi.geodesic(0, 1).to_zarr(tmp_path / "path", consolidated=False)
    path = xr.open_zarr(tmp_path / "path", consolidated=False)
    q = path.tmi.reconstruct().values
    np.testing.assert_allclose(q[[0, -1]], model.tmi.reconstruct()[:2])
    chords = 2 * np.linalg.norm(np.diff(np.sqrt(q), axis=0), axis=1)
    np.testing.assert_allclose(path["arc_length"][1:], np.cumsum(chords), rtol=1e-3)
    half = path.tmi.geodesic_distance(0, 16).item()
    assert half == pytest.approx(float(path["arc_length"][16]), rel=1e-3)


@pytest.mark.parametrize("name", DYNAMICS)
@pytest.mark.parametrize("gap", [0, 1e-9, 1e-4])
def test_close_ends(name, gap):
    start = FRAME["intensive"].values[0]
    path = FRAME.tmi.geodesic(points(start), points(start + gap), dynamics=DYNAMICS[name])
    expected = measured_length(FRAME, np.stack([start, start + gap]), DYNAMICS[name])
    assert path["arc_length"][-1].item() == pytest.approx(expected, rel=1e-4)


def test_a_model_with_no_direction():
    flat = tmi_xr.make_model([[0.0], [1.0]], [[2.0, 2.0]])
    assert flat.tmi.geodesic(0, 1, n_steps=3)["intensive"].values.ravel().tolist() == [0, 0.5, 1]
    assert flat.tmi.geodesic_distance(0, 1, method="graph") == 0


def test_lists_give_a_labelled_matrix():
    labels = ["s3", "s0", "s1"]
    matrix = FRAME.tmi.geodesic_distance(labels, FRAME["sample"])
    assert matrix.dims == ("sample_i", "sample_j")
    assert list(matrix["site_i"].values) == ["skin", "gut", "skin"]
    square = matrix.sel(sample_j=labels).values
    np.testing.assert_array_equal(square, square.T)
    assert not square.diagonal().any()
    one = FRAME.tmi.geodesic_distance("s3", "s5")
    assert one.shape == ()
    assert matrix.sel(sample_i="s3", sample_j="s5").item() == pytest.approx(one.item())
    starts, ends = (xr.DataArray(side, dims="pair") for side in (["s3", "s0"], ["s5", "s1"]))
    paired = FRAME.tmi.geodesic_distance(starts, ends)
    np.testing.assert_allclose(paired, [one, square[1, 2]])
    assert list(paired["sample_j"].values) == ["s5", "s1"]
    assert FRAME.tmi.geodesic_distance([], labels).shape == (0, 3)
    alone = FRAME.sel(sample="s3").tmi.geodesic_distance("s3", FRAME["intensive"][5])
    assert alone.item() == pytest.approx(one.item())


def test_results_for_one_sample_can_be_stored(tmp_path):
    one = FRAME.isel(sample=0).tmi.metric()
    for result in (FRAME.tmi.geodesic_distance("s0", ["s1", "s2"]), one):
        result.to_zarr(tmp_path / result.name, consolidated=False)
        stored = xr.open_zarr(tmp_path / result.name, consolidated=False)[result.name]
        xr.testing.assert_equal(stored, result)


def test_graph_method_is_a_little_longer():
    model = random_model(k=2, n=300)
    labels = model["sample"].values[:8]
    exact = model.tmi.geodesic_distance(labels, labels).values
    graph = model.tmi.geodesic_distance(labels, labels, method="graph").values
    assert (graph >= 0.998 * exact).all()
    assert (graph <= 1.1 * exact).all()
    np.testing.assert_allclose(graph, graph.T)


def test_graph_method_bridges_clusters():
    clusters = np.repeat([-2.0, 0.3, 1, 3], 20) + np.random.default_rng(0).normal(0, 0.01, 80)
    model = tmi_xr.make_model(clusters[:, None], [[0.0, 1, 2]])
    graph = model.tmi.geodesic_distance(0, points([[3.5], [-1.0]]), method="graph")
    exact = model.tmi.geodesic_distance(0, points([[3.5], [-1.0]]))
    np.testing.assert_allclose(graph, exact, rtol=2e-3)


@pytest.mark.parametrize("family", ["gibbs", "poisson"])
def test_many_copies_of_the_states_only_scale_a_geodesic(family):
    """So many states that a path's nodes are taken a few at a time."""
    few, copies = random_model(k=2, family=family), 40_000
    many = tmi_xr.make_model(
        few["intensive"].values, np.tile(few["extensive"], copies), family=family
    )
    expected = few.tmi.geodesic_distance("s0", "s1").item() * (
        1 if family == "gibbs" else copies**0.5
    )
    assert many.tmi.geodesic_distance(0, 1).item() == pytest.approx(expected, rel=1e-6)


def test_stopping_early_is_flagged(monkeypatch):
    monkeypatch.setattr(paths, "_MOST_STEPS", 0)
    monkeypatch.setattr(surface, "_LEAST_CHORD", np.inf)  # so that no path counts as easy
    with pytest.warns(tmi_xr.ConvergenceWarning):
        assert FRAME.tmi.geodesic("s0", "s1").attrs["converged"] == 0
    with pytest.warns(tmi_xr.ConvergenceWarning, match="1 of 2"):
        assert FRAME.tmi.geodesic_distance("s0", ["s0", "s1"]).attrs["converged"] == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tmi: tmi.geodesic("s0", "nope"), "end=.*'nope'"),
        (lambda tmi: tmi.geodesic([0.5, 1, 2], "s0"), "DataArray"),
        (lambda tmi: tmi.geodesic_distance({"s0", "s1"}, "s0"), "a list"),
        (lambda tmi: tmi.geodesic(["s0", "s1"], "s2"), "geodesic_distance"),
        (lambda tmi: tmi.geodesic("s0", "s1", n_steps=1), "n_steps"),
        (lambda tmi: tmi.geodesic("s0", points([0, np.nan, 0])), "NaN"),
        (lambda tmi: tmi.geodesic_distance("s0", "s1", method="fast"), "method"),
        (lambda tmi: tmi.geodesic_distance(points(np.eye(3)), points(np.ones((2, 3)))), "paired"),
        (lambda tmi: tmi.geodesic_distance(["s0"] * 4000, ["s1"] * 4000), "16,000,000 pairs"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(InputError, match=message):
        call(FRAME.tmi)
