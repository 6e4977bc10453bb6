import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import rel_entr

import tmi_xr
from tests.fit.tables import factors, fitted, labelled, planted, ridged
from tests.reference import objective as literal
from tmi_xr import InputError

TABLE, TRUTH = planted(200, 40, depth=60, strength=0.7)
DATA = labelled(TABLE).assign_coords(batch=("sample", np.repeat(list("abcd"), 50)))


@pytest.mark.parametrize("family", ["gibbs", "poisson"])
def test_it_is_the_minimum_with_the_old_data_where_old_samples_only_change_gauge(family):
    table = planted(14, 7, 2, depth=80, strength=0.6)[0]
    table[:8, 6] = 0
    data = labelled(table)
    old = ridged(data[:8, :6], 2, family=family, tol=1e-13)
    model = old.tmi.rotate().tmi.update(data[8:, ::-1], tol=1e-12)
    weight = table.sum(axis=1) if family == "gibbs" else np.ones(14)

    def objective(flat):
        held = old["intensive"].values @ flat[:4].reshape(2, 2)
        intensive = np.vstack([held, flat[4:16].reshape(6, 2)])
        return literal.objective(table, weight, 3, intensive, flat[16:].reshape(2, 7), family)

    ours = literal.objective(table, weight, 3, *factors(model), family)
    assert_allclose(model["loss"][-1], ours, rtol=1e-4)
    start = np.concatenate(
        [np.eye(2).ravel(), np.zeros(12), np.pad(old.extensive, ((0, 0), (0, 1))).ravel()]
    )
    assert_allclose(ours, minimize(objective, start).fun, rtol=2e-2)
    assert_allclose(model["kl"][8:], literal.divergences(table, *factors(model), family)[8:], 1e-6)
    assert model["kl"][:8].isnull().all()


@pytest.mark.parametrize("method", ["exact", "sampled"])
@pytest.mark.parametrize(
    "options", [{}, {"baseline": False, "ridge": 3}, {"covariates": "batch"}, {"weights": "equal"}]
)
def test_batch_by_batch_it_nears_a_joint_fit(options, method):
    def error(model):
        return rel_entr(TRUTH[150:], fitted(model)[-50:]).sum(axis=1).mean()

    first = model = DATA[:25].tmi.fit(3, **options)
    for rows in slice(25, 100), slice(100, 150), slice(150, 200):
        model = model.tmi.update(DATA[rows], method=method)
    placed = error(first.tmi.transform(DATA[150:].assign_coords(batch=("sample", ["a"] * 50))))
    joint = error(DATA.tmi.fit(3, **options))
    assert error(model) - joint < 0.3 * (placed - joint)
    assert model["batch"].values.tolist() == DATA["batch"].values.tolist()
    assert_allclose(model.tmi.transform(DATA[150:]).intensive, model.intensive[150:], atol=5e-3)


@pytest.mark.parametrize("recorded", [True, False], ids=["today", "format 2"])
def test_some_of_a_models_samples_stand_in_for_all(recorded):
    table, truth = planted(620, 60, depth=60, strength=0.7)
    data = labelled(table)
    whole = data[:600].tmi.fit(3, tol=1e-5, ridge="auto" if recorded else 3)
    if not recorded:
        del whole["extensive"].attrs["tmi_fit_weight"]
    best, found = (
        rel_entr(truth[600:], fitted(each.tmi.update(data[600:]))[-20:]).sum()
        for each in (whole, whole.isel(sample=slice(30)))
    )
    assert found < 1.2 * best
    with pytest.raises(InputError, match=r"only 4 of the samples.*Update the whole model"):
        whole.isel(sample=slice(4)).tmi.update(data[600:])


def test_labels_metadata_and_the_gauge_carry_over(tmp_path):
    data = DATA.assign_coords(length=("state", np.arange(40)))
    old = (
        data[:150, :35].tmi.fit(3, baseline=True).tmi.rotate().assign_coords(component=list("xyz"))
    )
    model = old.tmi.update(
        data[150:].drop_vars("batch").assign_coords(age=("sample", np.arange(50)))
    )
    assert model["sample"].values.tolist() == data["sample"].values.tolist()
    assert model["length"].values.tolist() == list(range(40))
    assert model["age"].isnull().values.tolist() == [True] * 150 + [False] * 50
    for name in "xyz":
        pair = [each["intensive"].sel(component=name)[:150] for each in (old, model)]
        assert xr.corr(*pair) > 0.95
    model.tmi.save(tmp_path / "model.zarr")
    again = tmi_xr.read(tmp_path / "model.zarr")
    again.tmi.report(tmp_path / "report.html")
    assert again.tmi.update(data[:2].assign_coords(sample=["p", "q"])).sizes["sample"] == 202


def test_refusals():
    model = DATA[:50].tmi.fit(2, tol=1e-3)
    smooth = DATA[:50].tmi.fit(2, graph=np.ones((40, 40)), smoothness=0.1, tol=1e-2)
    for old, data, words in [
        (model, DATA[48:60], "has these samples already: 's48', 's49'"),
        (model, DATA[50:].drop_vars("state"), "share no state"),
        (model.isel(component=[0]), DATA[50:], "all of its components"),
        (model.tmi.transform(DATA[:50]), DATA[50:], "as fit or update gave it"),
        (smooth, DATA[50:], "smoothness"),
    ]:
        with pytest.raises(InputError, match=words):
            old.tmi.update(data)
