import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import sparse

import tmi_xr
from tests.fit.tables import fitted, labelled, planted
from tests.reference import objective as literal
from tmi_xr._schema.model import as_model

DATA = labelled(planted()[0]).assign_coords(
    trust=("sample", np.linspace(20, 500, 40)), batch=("sample", list("abcd") * 10)
)


@pytest.fixture(scope="module")
def model():
    return DATA.tmi.fit(3)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tol": 0.05},
        {"family": "poisson"},
        {"pseudocount": 0.5, "weights": "equal"},
        {"weights": "trust"},
        {"weights": DATA["trust"]},
        {"covariates": ["batch", "trust"]},
        {"baseline": True, "family": "poisson"},
    ],
)
def test_training_samples_land_where_the_fit_put_them(options):
    model = DATA.tmi.fit(3, **options)
    again = model.tmi.transform(DATA)
    assert_allclose(again["intensive"], model["intensive"], atol=1e-6)
    assert_allclose(again["kl"], model["kl"], atol=1e-6)
    xr.testing.assert_identical(again["extensive"], model["extensive"])


def test_positions_do_not_hand_given_weights_to_new_samples():
    old, new = (tmi_xr.from_table(planted(seed=seed)[0]) for seed in (0, 1))
    weights = xr.DataArray(DATA["trust"].values, dims="sample")
    model = old.tmi.fit(2, weights=weights, tol=1e-3)
    assert_allclose(model.tmi.transform(old)["fit_weight"], weights)
    assert_allclose(model.tmi.transform(new)["fit_weight"], weights.mean())


def test_a_float32_fit_is_returned_to_as_well():
    data = labelled(planted(400, 300)[0])
    model = data.tmi.fit(3)
    assert_allclose(model.tmi.transform(data)["intensive"], model["intensive"], atol=1e-4)


def test_alone_or_in_a_batch(model):
    for alone in DATA.isel(sample=[5]), DATA.isel(sample=5):
        found = model.isel(sample=0).tmi.transform(alone)
        assert_allclose(found["intensive"], model["intensive"][[5]], atol=1e-7)
        assert found["batch"].values.tolist() == ["b"]


def test_states_are_matched_by_label(model):
    extra = xr.full_like(DATA[:, :1], 100).assign_coords(state=["new"])
    other = xr.concat([extra, DATA[:, :0:-1]], "state")
    share = f"{float(extra.sum() / other.sum()):.1%}"
    with pytest.warns(UserWarning, match=f"1 state.*{share} of the counts: 'new'"):
        found = model.tmi.transform(other)
    expected = model.tmi.transform(DATA.where(DATA["state"] != "w0", 0))
    assert_allclose(found["intensive"], expected["intensive"], atol=1e-7)


def test_a_sample_of_unknown_states_alone_is_left_out(model):
    table = sparse.csr_array([[3, 0], [0, 4]])
    data = tmi_xr.from_table(table, sample=["kept", "lost"], state=["w1", "new"])
    with pytest.warns(UserWarning, match="dropped"), pytest.warns(UserWarning, match="'lost'"):
        assert model.tmi.transform(data)["sample"].values.tolist() == ["kept"]


def test_no_shared_state_is_an_error(model):
    with pytest.raises(tmi_xr.InputError, match="share no state"):
        model.tmi.transform(DATA.drop_vars("state"))


def test_a_change_of_gauge_changes_no_prediction(model):
    change = np.random.default_rng(0).normal(size=(3, 3)) * [[1e3], [1], [1e-3]]
    turned = as_model(model).regauged(change)
    new = labelled(planted(depth=10, seed=5)[0])
    assert_allclose(fitted(turned.tmi.transform(new)), fitted(model.tmi.transform(new)), atol=1e-8)


@pytest.mark.parametrize("family", ["gibbs", "poisson"])
def test_a_known_model_finds_its_own_points(family):
    rng = np.random.default_rng(0)
    intensive, extensive = 2 * rng.normal(size=(9, 2)), rng.normal(size=(2, 30))
    known = tmi_xr.make_model(intensive, extensive, family=family)
    assert_allclose(fitted(known), literal.model(intensive, extensive, family))
    found = known.tmi.transform(known.tmi.reconstruct())
    assert_allclose(found["intensive"], intensive, atol=1e-6)


def test_reconstruct_is_lazy_and_takes_any_points():
    model = DATA.tmi.fit(3, baseline=False, tol=0.1)
    grid = xr.DataArray(
        np.random.default_rng(0).normal(size=(3, 4, 2)), dims=("component", "u", "v")
    )
    q = model.tmi.reconstruct(at=grid)
    assert q.chunks is not None
    assert q.dims == ("u", "v", "state")
    expected = literal.model(grid.values[:, :, 1].T, model["extensive"].values)
    assert_allclose(q.isel(v=1), expected)


def test_a_model_merged_with_its_data_is_both(model):
    both = xr.merge([model, DATA.rename("observed")], compat="override")
    assert_allclose(fitted(both.tmi.transform(both)), fitted(model), atol=1e-7)


@pytest.mark.parametrize("family", ["gibbs", "poisson"])
def test_a_sample_that_the_mean_profile_explains_better_is_flagged(family):
    model = tmi_xr.make_model([[-4.0], [4.0]], [[-1.0, 1.0, 0.0]], family=family)
    table = tmi_xr.from_table([[500, 500, 9], [990, 1, 20]], sample=["mixed", "pure"])
    with pytest.warns(UserWarning, match="1 new sample.* mean profile.*'mixed'"):
        placed = model.tmi.transform(table)
    assert placed["unexplained"].values.tolist() == [True, False]
    x, mean = table["observed"].values, model.tmi.reconstruct().values.mean(axis=0)
    kl = (x * np.log(x / x.sum(axis=1, keepdims=True) / (mean / mean.sum()))).sum(axis=1)
    np.testing.assert_allclose(placed["null_kl"], kl / (x.sum(axis=1) if family == "gibbs" else 1))
