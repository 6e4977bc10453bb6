import numpy as np
import pytest
import xarray as xr

import tmi_xr
from tests.geometry.models import fitted_with_baseline, q_of, random_model, regauged

FAMILIES = ["gibbs", "poisson"]


@pytest.mark.parametrize("family", FAMILIES)
def test_align_undoes_a_change_of_gauge(family):
    truth = random_model(family=family).assign_coords(component=list("abc"))
    model = regauged(truth).assign_coords(component=[0, 1, 2])
    some_states = truth.isel(state=[9, 2, 5, 0, 7, 11])
    for reference in (truth, some_states, truth["extensive"].T, truth["extensive"].to_pandas()):
        xr.testing.assert_allclose(model.tmi.align(reference), truth)
    plain = model.tmi.align(truth["extensive"].values)
    np.testing.assert_allclose(plain["intensive"], truth["intensive"])


def test_align_is_least_squares():
    model, reference = random_model(), random_model(seed=5)["extensive"].values
    design = np.vstack([model["extensive"].values, np.ones(12)]).T
    aligned = model.tmi.align(reference)
    expected = design @ np.linalg.lstsq(design, reference.T)[0]
    np.testing.assert_allclose(aligned["extensive"], expected.T)
    np.testing.assert_allclose(q_of(aligned), q_of(model))


def test_align_to_fewer_components_keeps_the_rest():
    truth = random_model()
    aligned = regauged(truth).tmi.align(truth["extensive"][1].rename("energy"))
    assert list(aligned["component"].values) == ["energy", "other_0", "other_1"]
    np.testing.assert_allclose(aligned["extensive"][0], truth["extensive"][1])
    np.testing.assert_allclose(np.corrcoef(aligned["extensive"]), np.eye(3), atol=1e-9)
    np.testing.assert_allclose(q_of(aligned), q_of(truth))


@pytest.mark.parametrize("family", FAMILIES)
def test_rotate_finds_planted_groups_in_any_gauge(family):
    planted = -np.eye(20)[:4].repeat(3, axis=1)
    intensive = np.random.default_rng(0).normal(size=(200, 4)) * [4, 3, 2, 1]
    truth = tmi_xr.make_model(intensive, planted, family=family)
    rotated = regauged(truth).tmi.rotate()
    assert np.corrcoef(rotated["extensive"], planted).diagonal(4).min() > 0.99
    np.testing.assert_allclose(q_of(rotated), q_of(truth), rtol=1e-6)
    np.testing.assert_allclose(rotated["intensive"], truth.tmi.rotate()["intensive"], atol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_transform_gives_the_same_q(family):
    data, model = fitted_with_baseline(family)
    expected = model.tmi.transform(data).tmi.reconstruct()
    for turned in (model.tmi.rotate(), model.tmi.align(random_model(k=2)["extensive"].values + 3)):
        np.testing.assert_allclose(turned.tmi.reconstruct(), model.tmi.reconstruct())
        np.testing.assert_allclose(turned.tmi.transform(data).tmi.reconstruct(), expected, 1e-4)
        xr.testing.assert_identical(turned["kl"], model["kl"])


def test_one_sample_a_path_and_a_lazy_model_turn():
    model = random_model()
    for one in (model.isel(sample=0), model.tmi.geodesic("s0", "s1"), model.chunk(sample=2)):
        for turned in (one.tmi.rotate(), one.tmi.align(regauged(model))):
            np.testing.assert_allclose(q_of(turned), q_of(one))


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        (np.eye(4), "4 components"),
        (np.ones((2, 5)), "4 states"),
        ([[1, 2, 3, 4], [2, 4, 6, 8]], "independent"),
        ([1, np.nan, 0, 0], "finite"),
        ([1, 1, -1, -1], "orthogonal"),
        (xr.DataArray([1, 2], {"state": ["x", "y"]}), "share 0"),
        (xr.Dataset(), "not a model"),
        ("model.zarr", "must be a model"),
    ],
)
def test_bad_references(reference, message):
    model = tmi_xr.make_model([[1.0, 2.0]], [[1, -1, 0, 0], [0, 0, 1, -1]])
    with pytest.raises(tmi_xr.InputError, match=message):
        model.tmi.align(reference)
