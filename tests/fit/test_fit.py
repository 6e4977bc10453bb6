import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg import subspace_angles
from scipy.optimize import minimize

import tmi_xr
from tests.fit.tables import factors, fitted, labelled, planted, ridged
from tests.reference import objective as literal
from tmi_xr._fit import fit, plan, start
from tmi_xr._passes.extensive import StateSolver

COUNTS = planted()[0]
FAMILIES = ["gibbs", "poisson"]


def weight_of(table, family):
    return np.ones(len(table)) if family == "poisson" else table.sum(axis=1)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shape", [(40, 25), (400, 300)], ids=["float64", "float32"])
def test_the_records_are_those_of_the_returned_factors(family, shape):
    table = planted(*shape)[0]
    model = labelled(table).pipe(ridged, 3, family=family)
    expected = literal.objective(table, weight_of(table, family), 3, *factors(model), family)
    assert_allclose(model["loss"][-1], expected, rtol=1e-5)
    kl = literal.divergences(table, *factors(model), family)
    assert_allclose(model["kl"], kl, rtol=1e-4)
    assert_allclose(fitted(model), literal.model(*factors(model), family), rtol=1e-9)
    assert (np.diff(model["loss"]) <= 0).all()
    assert (model.converged, model.stop_reason) == (1, "tol")
    assert model.n_iter == model.sizes["iteration"]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_general_optimiser_finds_nothing_lower(family):
    table = planted(8, 6, 2, depth=50)[0]

    def objective(flat):
        parts = flat[:16].reshape(8, 2), flat[16:].reshape(2, 6)
        return literal.objective(table, weight_of(table, family), 3, *parts, family)

    model = labelled(table).pipe(ridged, 2, family=family, tol=1e-12)
    starts = 0.3 * np.random.default_rng(0).normal(size=28), np.append(*factors(model))
    assert_allclose(model["loss"][-1], min(minimize(objective, x).fun for x in starts), rtol=1e-7)


def test_the_papers_cost_ends_at_equations_7_and_8():
    x = (COUNTS + 1) / (COUNTS + 1).sum(axis=1, keepdims=True)
    model = labelled(x).pipe(ridged, 3, weights="equal", ridge=0, tol=1e-13)
    (intensive, extensive), residual = factors(model), x - fitted(model)
    assert_allclose(residual @ extensive.T, 0, atol=1e-9)
    assert_allclose(intensive.T @ residual, 0, atol=1e-5)


@pytest.mark.parametrize("shape", [(30, 20), (300, 256)], ids=["float64", "float32 first"])
@pytest.mark.parametrize("guess", ["plain", "soft"])
def test_an_exponential_family_is_recovered_exactly(shape, guess, monkeypatch):
    if guess == "soft":  # the start from ln x is the answer already, and leaves the solver no work
        monkeypatch.setattr(fit, "fresh_start", lambda p: p.point(*start._soft_guess(p)))
    rng = np.random.default_rng(3)
    truth = 1.5 * rng.normal(size=(2, shape[1]))
    q = literal.model(rng.normal(size=(shape[0], 2)), truth)
    model = labelled(q).pipe(ridged, 2, ridge=0)
    assert (model["loss"][0] > 1e-3) == (guess == "soft")
    truth -= truth.mean(axis=1, keepdims=True)
    assert subspace_angles(model["extensive"].values.T, truth.T).max() < 1e-5
    assert (np.diff(model["loss"]) <= 0).all()


def test_confident_predictions_are_fitted_in_few_passes():
    table = planted(500, 10, 4, depth=5000, strength=3)[0]
    model = labelled(table).pipe(ridged, 4, max_iter=250)
    assert_allclose(model["kl"], literal.divergences(table, *factors(model)), atol=1e-9)
    assert model["kl"].mean() < 1e-3


@pytest.mark.parametrize("family", FAMILIES)
def test_the_gauge(family):
    intensive, extensive = factors(labelled(COUNTS).pipe(ridged, 4, family=family))
    singular = np.linalg.svd(intensive @ extensive, compute_uv=False)[:4]
    assert_allclose(intensive.T @ intensive, np.diag(singular), atol=1e-9)
    assert_allclose(extensive @ extensive.T, np.diag(singular), atol=1e-9)
    assert (intensive.max(axis=0) > -intensive.min(axis=0)).all()
    if family == "gibbs":
        assert_allclose(extensive.sum(axis=1), 0, atol=1e-10)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("pseudocount", [1, 0.3])
def test_a_pseudocount_is_added_to_every_cell(family, pseudocount):
    options = {"family": family, "tol": 1e-12}
    ours = tmi_xr.from_table(sparse.csr_array(COUNTS)).pipe(
        ridged, 3, pseudocount=pseudocount, **options
    )
    plain = tmi_xr.from_table(COUNTS + pseudocount).pipe(ridged, 3, **options)
    assert_allclose(fitted(ours), fitted(plain), rtol=1e-3)


def test_weights_by_rule_name_or_array():
    weight = np.random.default_rng(0).uniform(50, 900, len(COUNTS))
    data = labelled(COUNTS).assign_coords(trust=("sample", weight))
    forms = ["trust", data["trust"][::-1], xr.DataArray(weight, dims="sample")]
    for form, expected in [*((form, weight) for form in forms), ("equal", np.ones(len(COUNTS)))]:
        model = data.pipe(ridged, 3, weights=form, ridge=0.1)
        found = literal.objective(COUNTS, expected, 0.1, *factors(model))
        assert_allclose(model["loss"][-1], found, rtol=1e-6)


@pytest.mark.parametrize("scale", [1e-40, 1e40])
def test_the_tables_unit_is_no_matter(scale):
    table = planted(300, 250)[0] + 0.5
    options = {"ridge": 0, "tol": 1e-5}
    scaled = labelled(table * scale).pipe(ridged, 3, **options)
    assert_allclose(fitted(scaled), fitted(labelled(table).pipe(ridged, 3, **options)), atol=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("ridge", ["auto", 0])
def test_states_that_are_zero_everywhere(family, ridge):
    table = np.hstack([COUNTS + 1, np.zeros((len(COUNTS), 3))])
    q = fitted(labelled(table).tmi.fit(4, family=family, ridge=ridge, tol=1e-5))
    assert np.isfinite(q).all()
    assert q[:, -3:].mean() < 0.2 * q[:, :-3].mean(axis=0).min()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("ridge", ["auto", 0])
@pytest.mark.parametrize(
    ("table", "size"),
    [
        (np.full((5, 4), 900), 3),
        (np.tile([500, 3000, 100], (6, 1)), 2),
        (np.array([[900, 100, 50]]), 1),
        (np.array([[9000, 1000], [1000, 9000]]), 1),
        (5000 * np.eye(4), 3),
    ],
    ids=["uniform", "identical", "one sample", "opposite", "disjoint"],
)
def test_degenerate_tables(table, size, ridge, family):
    size += family == "poisson" and len(table) > size and table.shape[1] == size + 1
    model = labelled(table).pipe(ridged, size, ridge=ridge, family=family)
    expected = table / table.sum(axis=1, keepdims=True)
    scale = table.sum(axis=1, keepdims=True) if family == "poisson" else 1
    assert_allclose(fitted(model) / scale, expected, atol=0.02)
    assert ridge == "auto" or (np.diff(model["loss"]) <= 0).all()
    if ridge == "auto":
        assert np.isfinite(fitted(labelled(table).tmi.fit(family=family))).all()


def test_empty_samples_are_named_and_left_out():
    table = COUNTS.copy()
    table[[0, 7]] = 0
    with pytest.warns(UserWarning, match="2 empty.*0, 7") as caught:
        model = xr.DataArray(table, dims=("sample", "state")).tmi.fit(3)
    assert caught[0].filename == __file__
    assert model["sample"].values.tolist() == [i for i in range(len(table)) if i not in (0, 7)]
    assert_allclose(fitted(model), fitted(labelled(np.delete(table, [0, 7], 0)).tmi.fit(3)))


@pytest.mark.parametrize("max_iter", [1, 2, 4])
def test_stopping_early_says_why(max_iter):
    with pytest.warns(tmi_xr.ConvergenceWarning, match="max_iter"):
        model = labelled(COUNTS).pipe(ridged, 3, max_iter=max_iter)
    assert (model.converged, model.stop_reason, model.n_iter) == (0, "max_iter", max_iter)


@pytest.mark.parametrize("shape", [(40, 25), (300, 240)], ids=["float64", "float32 first"])
def test_steps_that_only_climb_end_as_stalled_at_the_best_point(shape, monkeypatch):
    table, step = planted(*shape)[0], StateSolver.step
    monkeypatch.setattr(StateSolver, "step", lambda *args: -1e3 * step(*args))
    with pytest.warns(tmi_xr.ConvergenceWarning, match="stalled.*No step lowers"):
        model = labelled(table).pipe(ridged, 3, tol=1e-9)
    assert (model.converged, model.stop_reason) == (0, "stalled")
    assert (np.diff(model["loss"]) <= 0).all()
    assert literal.objective(table, table.sum(axis=1), 3, *factors(model)) <= model["loss"][0]


@pytest.mark.parametrize("baseline", [False, True])
def test_a_fit_goes_on_from_a_model_whatever_its_order(baseline):
    data = labelled(COUNTS)
    first = data.pipe(ridged, 3, tol=1e-2, baseline=baseline)
    shuffled = first.isel(sample=slice(None, None, -1), state=slice(None, None, -1))
    second = data.pipe(ridged, 3, init=shuffled, tol=1e-10, baseline=baseline)
    assert second["loss"][0] <= first["loss"][-1] * (1 + 1e-12)
    assert_allclose(
        second.loss[-1], data.pipe(ridged, 3, tol=1e-10, baseline=baseline).loss[-1], 1e-7
    )


def test_a_smaller_model_of_other_samples_can_start_a_fit():
    data = labelled(COUNTS)
    grown = data.pipe(ridged, 3, init=data[:20, 2:].pipe(ridged, 1), tol=1e-10)
    assert_allclose(grown["loss"][-1], data.pipe(ridged, 3, tol=1e-10)["loss"][-1], rtol=1e-7)


@pytest.mark.parametrize("smoothness", [2.0, 200.0])
def test_smoothness_reaches_the_minimum_of_equation_9(smoothness):
    table = planted(8, 6, 2, depth=500)[0]
    graph = np.diag([1.0, 2, 1, 3, 1], 1)
    graph += graph.T

    def objective(flat):
        intensive, extensive = flat[:16].reshape(8, 2), flat[16:].reshape(2, 6)
        fit = literal.objective(table, table.sum(axis=1), 3, intensive, extensive)
        return fit + smoothness / 2 * literal.roughness(graph, extensive)

    best = minimize(objective, 0.3 * np.random.default_rng(0).normal(size=28)).fun
    model = labelled(table).pipe(ridged, 2, graph=graph, smoothness=smoothness, tol=1e-12)
    assert_allclose(model["loss"][-1], best, rtol=1e-6)
    assert_allclose(model.tmi.transform(labelled(table)).intensive, model.intensive, atol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_entries_curvature_ends_where_exact_curvature_does(monkeypatch, family):
    data = labelled(planted(300, 250, depth=2000, strength=0.6)[0])
    options = {"family": family, "baseline": True, "tol": 1e-6}
    exact = data.pipe(ridged, 3, **options)
    monkeypatch.setattr(plan, "_EXACT_CURVATURE_WORK", 0)
    drawn = data.pipe(ridged, 3, **options)
    assert drawn["loss"][0] != exact["loss"][0]
    assert_allclose(drawn["loss"][-1], exact["loss"][-1], rtol=1e-4)
    assert_allclose(drawn.tmi.transform(data)["intensive"], drawn["intensive"], atol=1e-3)


def test_the_model_carries_metadata_and_survives_plain_zarr(tmp_path):
    data = labelled(COUNTS).assign_coords(
        weight=("sample", np.arange(40.0)), length=("state", np.arange(25))
    )
    data = data.assign_coords({dim: data[dim].astype(object) for dim in data.dims})
    model = data.T.to_dataset(name="reads").tmi.fit(2, covariates="weight")
    assert {"weight", "length"} <= set(model.coords)
    assert "reads" not in model
    model.to_zarr(tmp_path / "m.zarr", consolidated=False)
    again = xr.open_zarr(tmp_path / "m.zarr", consolidated=False)
    assert_allclose(fitted(again), fitted(model))
    assert_allclose(fitted(again.isel(sample=3)), fitted(model)[3])
    assert_allclose(again.tmi.transform(data)["intensive"], model["intensive"], atol=1e-6)


def test_the_progress_bar_goes_to_stderr_when_asked(capsys):
    labelled(COUNTS).pipe(ridged, 2)
    assert capsys.readouterr() == ("", "")
    model = labelled(COUNTS).pipe(ridged, 2, progress=True)
    out, err = capsys.readouterr()
    assert f"{model.n_iter}pass" in err
    assert not out
