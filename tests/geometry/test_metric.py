import tracemalloc

import dask
import mpmath
import numpy as np
import pytest
import xarray as xr
from distributed import Client

import tmi_xr
from tests.geometry.models import fitted_with_baseline, grid_weights, points, q_of, random_model
from tests.reference.geometry import fisher


@pytest.mark.parametrize(("k", "shape"), [(1, (1, 2)), (3, (3, 4)), (40, (80, 70))])
def test_fisher_is_equation_18(k, shape):
    model = random_model(k, shape, scale=0.3)
    expected = np.array([fisher(q, model["extensive"].values) for q in q_of(model)])
    metric = model.tmi.metric()
    assert metric.dims == ("sample", "component_i", "component_j")
    assert list(metric["site"].values) == list(model["site"].values)
    np.testing.assert_allclose(metric, expected, atol=1e-12)
    volume = np.linalg.slogdet(expected)[1] / 2
    np.testing.assert_allclose(model.tmi.log_volume_element(), volume, atol=1e-10)


def test_poisson_metric_is_the_second_moment():
    model = random_model(family="poisson")
    y = model["extensive"].values
    expected = np.einsum("na,ia,ja->nij", q_of(model), y, y)
    np.testing.assert_allclose(model.tmi.metric(), expected)
    np.testing.assert_allclose(model.tmi.log_volume_element(), np.linalg.slogdet(expected)[1] / 2)


def test_poisson_volume_outlasts_overflow():
    model = tmi_xr.make_model([[-2000.0]], [[1.0, 0.0]], family="poisson")
    assert model.tmi.log_volume_element().item() == pytest.approx(1000)


def test_concentrated_q_keeps_its_digits():
    model = random_model(scale=40, n=8)
    metric, volume = model.tmi.metric().values, model.tmi.log_volume_element().values
    assert metric.max(axis=(1, 2)).min() < 1e-15
    with mpmath.workdps(400):
        y = mpmath.matrix(model["extensive"].values)
        for i, point in enumerate(model["intensive"].values):
            q = (-y.T * mpmath.matrix(point)).apply(mpmath.exp)
            q /= sum(q)
            exact = y * mpmath.diag(q) * y.T - (y * q) * (y * q).T
            np.testing.assert_allclose(metric[i], np.array(exact.tolist(), float), rtol=1e-9)
            assert volume[i] == pytest.approx(float(mpmath.log(mpmath.det(exact)) / 2), abs=1e-6)


def test_volume_with_degenerate_states():
    y = [[0.0, 0.3, 0.3, 0.3, 0.1], [0.0, 0.7, 0.7, 0.7, 100.0]]
    # Three distinct states: det g is the product of their q, times their doubled area squared.
    q = np.array([1, 3 * np.exp(-1.0), np.exp(-100.1)])
    expected = np.log(q / q.sum()).sum() / 2 + np.log(0.3 * 100 - 0.7 * 0.1)
    assert tmi_xr.make_model([[1.0, 1.0]], y).tmi.log_volume_element().item() == pytest.approx(
        expected
    )


def test_dependent_components_have_no_volume():
    model = tmi_xr.make_model([[0.1, 0.2]], [[0.3, 1.0, 2.0], [1.6, 3.0, 5.0]])
    assert model.tmi.log_volume_element().item() == -np.inf


def test_baseline_enters_the_metric():
    _, model = fitted_with_baseline()
    expected = [fisher(q, model["extensive"].values) for q in model.tmi.reconstruct().values]
    np.testing.assert_allclose(model.tmi.metric(), expected, atol=1e-9)


def test_grid_keeps_its_dims_and_matches_components_by_label():
    model = random_model()
    values = model["intensive"].values.reshape(2, 3, 3)
    grid = xr.DataArray(values, {"u": [5, 7], "component": [0, 1, 2]}, ("u", "v", "component"))
    found = model.tmi.metric(at=grid.isel(component=[2, 0, 1]).transpose("component", ...))
    assert found.dims == ("u", "v", "component_i", "component_j")
    assert list(found["u"]) == [5, 7]
    np.testing.assert_allclose(found.values.reshape(6, 3, 3), model.tmi.metric())
    assert model.tmi.log_volume_element(at=points([0, 0, 0])).shape == ()


def test_one_sample_none_and_merged_with_data():
    model = random_model()
    whole = model.tmi.metric()
    xr.testing.assert_allclose(model.sel(sample="s2").tmi.metric(), whole.sel(sample="s2"))
    assert model.isel(sample=[]).tmi.metric().shape == (0, 3, 3)
    merged = model.assign(observed=(("sample", "state"), q_of(model)))
    xr.testing.assert_identical(merged.tmi.metric(), whole)


def test_lazy_model_gives_lazy_results(tmp_path):
    model = random_model(n=20)
    model.to_zarr(tmp_path / "m", consolidated=False, encoding={"intensive": {"chunks": (7, 2)}})
    lazy = xr.open_zarr(tmp_path / "m", consolidated=False)
    for method in ("metric", "log_volume_element"):
        found, expected = getattr(lazy.tmi, method)(), getattr(model.tmi, method)()
        assert found.chunks is not None
        assert expected.chunks is None
        np.testing.assert_allclose(found, expected, atol=1e-12)
        found.to_zarr(tmp_path / method, consolidated=False)


def test_blocks_do_not_matter():
    model = random_model(n=50)
    with dask.config.set({"tmi.block-cells": 100}):
        blocked = model.tmi.metric()
    xr.testing.assert_allclose(blocked, model.tmi.metric(), atol=1e-13)


def test_no_table_of_q_is_held():
    model = random_model(k=2, shape=(50, 100), n=4000)
    tracemalloc.start()
    model.tmi.metric()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 5000 * 8 / 10


def test_a_result_too_large_to_hold_is_lazy():
    model = random_model(k=64, shape=(10, 10), n=40_000, scale=0.1)
    metric = model.tmi.metric()
    assert max(metric.chunks[0]) * 64 * 64 * 8 < 1e8
    np.testing.assert_allclose(metric[-1], model.isel(sample=-1).tmi.metric(), atol=1e-12)


def test_a_cluster_gives_the_same():
    model = random_model()
    weights = grid_weights(model)
    own = tmi_xr.Dynamics(rates=lambda q: weights * q)
    labels = model["sample"].values[:3]

    def results():
        return [
            model.chunk(sample=2).tmi.metric(dynamics=tmi_xr.Dynamics(graph=weights)).values,
            model.tmi.log_volume_element(dynamics=own).values,
            model.tmi.geodesic_distance(labels, labels).values,
            model.tmi.geodesic_distance(labels, labels, method="graph").values,
        ]

    expected = results()
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 2}
    with (
        Client(n_workers=1, processes=False, protocol="tcp://", **options),
        dask.config.set({"tmi.block-cells": 1000}),
    ):
        for found, wanted in zip(results(), expected, strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-10)


def test_data_are_told_to_fit():
    with pytest.raises(tmi_xr.InputError, match="fit"):
        tmi_xr.from_table(np.ones((2, 3))).tmi.metric()
