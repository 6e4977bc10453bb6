"""Every route to the modes, against dense classical scaling and other libraries."""

import tracemalloc

import dask
import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, sparse
from sklearn.decomposition import PCA

import tmi_xr
from tests.embed.tables import assert_same_up_to_signs, labelled, model, positive
from tests.reference.embeddings import (
    classical_scaling,
    distributions,
    intervals,
    model_values,
    squared_distances,
)


def values_of(made):
    return model_values(made["intensive"].values, made["extensive"].values)


def assert_is_scaling_of(embedding, distances, stress_atol=1e-7):
    points, values, stress = classical_scaling(distances, embedding.sizes["mode"])
    np.testing.assert_allclose(embedding["eigenvalue"], values, rtol=1e-8)
    np.testing.assert_array_equal(embedding["signature"], np.sign(values))
    np.testing.assert_allclose(embedding["explained_stress"], stress, atol=stress_atol)
    assert_same_up_to_signs(embedding["embedding"], points)


@pytest.mark.parametrize("n", [30, 1050], ids=["dense", "iterative"])
def test_inpca_is_classical_scaling(n):
    made = model(n)
    with dask.config.set({"tmi.block-cells": 3 * n}):
        found = made.tmi.inpca(6)
    assert found.attrs["method"] == "exact"
    assert set(found["signature"].values) == {1, -1}
    assert_is_scaling_of(found, squared_distances(values_of(made), "bhattacharyya"))


def test_closed_form_iskl_is_mds_of_the_reconstructed_skl():
    found = model().tmi.iskl()
    assert found.sizes["mode"] == 6
    assert_is_scaling_of(found, squared_distances(values_of(model()), "skl"))
    through_pairs = model().tmi.reconstruct().tmi.divergence("skl").tmi.mds(6)
    np.testing.assert_allclose(found["embedding"], through_pairs["embedding"], atol=1e-8)


def test_component_axes_are_the_lectures():
    made = model()
    lam, m = made["intensive"].values, values_of(made) @ made["extensive"].values.T
    found = made.tmi.iskl(axes="components")
    np.testing.assert_allclose(found["embedding"], np.hstack([m - lam, m + lam]) / 2, atol=1e-12)
    assert found["signature"].values.tolist() == [1, 1, 1, -1, -1, -1]
    np.testing.assert_allclose(
        intervals(found), squared_distances(values_of(made), "skl"), atol=1e-9
    )
    assert found["explained_stress"][-1] == pytest.approx(1)


@pytest.mark.parametrize("axes", ["principal", "components"])
def test_moments_give_the_gaussians_skl(axes):
    mu, sigma = np.random.default_rng(0).uniform(0.5, 2, (2, 20))
    # Y = (x, x²)
    lam = np.column_stack([-mu / sigma**2, 0.5 / sigma**2])
    found = tmi_xr.iskl_from_moments(lam, np.column_stack([mu, mu**2 + sigma**2]), axes=axes)
    kl = ((sigma**2)[:, None] + (mu[:, None] - mu) ** 2) / (2 * sigma**2) - 0.5
    np.testing.assert_allclose(intervals(found), kl + kl.T, atol=1e-9)


def test_moments_are_matched_by_label():
    lam, means = model()["intensive"], model(seed=1)["intensive"]
    shuffled = means.isel(sample=slice(None, None, -1), component=[2, 0, 1]).T
    expected = tmi_xr.iskl_from_moments(lam, means)
    xr.testing.assert_identical(tmi_xr.iskl_from_moments(lam, shuffled), expected)
    assert "group" in expected.coords


@pytest.mark.parametrize(("n", "d"), [(60, 7), (20, 600), (2010, 520)], ids=str)
def test_each_bilinear_route(n, d):
    rng = np.random.default_rng(0)
    data = labelled(values_of(model(n, 3, d)) * rng.uniform(0.5, 1.5, (n, d)))
    p = distributions(data)
    kl = np.sum(p * np.log(p), axis=1)[:, None] - p @ np.log(p).T
    embedding = data.tmi.iskl(4)
    assert_is_scaling_of(embedding, kl + kl.T, stress_atol=1e-7 if n < 2000 else 0.01)
    np.testing.assert_allclose(
        embedding.tmi.project(data, data).embedding, embedding.embedding, atol=1e-8
    )

    real = data.copy(data=np.log(data.values) + 1e4)
    peer = PCA(3, svd_solver="full").fit(real.values)
    found = real.tmi.pca(3)
    assert_same_up_to_signs(found["embedding"], peer.transform(real.values), atol=1e-7)
    assert_same_up_to_signs(found["axes"].T, peer.components_.T, atol=1e-7)
    np.testing.assert_allclose(found["state_mean"], peer.mean_)
    np.testing.assert_allclose(found["eigenvalue"] / (n - 1), peer.explained_variance_)


def test_mds_of_euclidean_distances_is_pca():
    values = np.random.default_rng(0).normal(size=(30, 5))
    distances = xr.DataArray(squared_distances(values, "euclidean"), dims=("sample_i", "sample_j"))
    for found in (distances.tmi.mds(4), labelled(values).tmi.mds(4)):
        assert_same_up_to_signs(found["embedding"], PCA(4).fit_transform(values))


def test_pca_resolves_a_hyperribbon():
    rng, widths = np.random.default_rng(0), np.logspace(0, -11, 12)
    u = rng.normal(size=(50, 12))
    u = linalg.orth(u - u.mean(axis=0))
    found = labelled(u * widths @ linalg.orth(rng.normal(size=(12, 12)))).tmi.pca(12)
    np.testing.assert_allclose(np.sqrt(found["eigenvalue"]), widths, rtol=1e-3)


def test_sloppy_spectrum_factors_the_jacobian():
    jacobian = np.vander(np.linspace(0, 1, 20), 6)
    named = xr.DataArray(jacobian.T, {"parameter": list("abcdef")}, ("parameter", "time"))
    found = tmi_xr.sloppy_spectrum(named)
    np.testing.assert_allclose(found["eigenvalue"], np.linalg.eigvalsh(jacobian.T @ jacobian)[::-1])
    parts = found["prediction_direction"] * found["singular_value"] * found["parameter_direction"]
    xr.testing.assert_allclose(parts.sum("mode").T, named, atol=1e-12)


def test_repeated_and_opposite_eigenvalues_of_a_large_matrix_are_found():
    rng, values = np.random.default_rng(0), np.r_[5, 5, -5, 4, np.linspace(-3.5, 3.5, 96)]
    draws = rng.normal(size=(1010, 100))
    vectors = linalg.orth(draws - draws.mean(axis=0))
    w = vectors * values @ vectors.T
    squares = w.diagonal()[:, None] + w.diagonal() - 2 * w
    found = xr.DataArray(squares, dims=("sample_i", "sample_j")).tmi.mds(4)
    np.testing.assert_allclose(found["eigenvalue"], [5, 5, -5, 4])
    np.testing.assert_allclose(vectors[:, 4:].T @ found["embedding"].values, 0, atol=1e-8)


@pytest.mark.parametrize("n", [5, 1010])
def test_modes_beyond_the_rank_are_zero(n):
    same = labelled(np.ones((n, 4)))
    for found in (same.tmi.inpca(), same.tmi.iskl(), same.tmi.pca()):
        np.testing.assert_allclose(found["embedding"], 0, atol=1e-7)
        assert np.isfinite(found["explained_stress"]).all()
    two_kinds = labelled(np.tile([[1.0, 3], [3, 1]], (n, 1))).tmi.inpca(3)
    np.testing.assert_allclose(two_kinds["embedding"][:, 1:], 0, atol=1e-7)
    assert positive(3).tmi.inpca(10).sizes["mode"] == 2


def test_landmarks_find_the_exact_modes():
    made = model(900, d=30)
    exact, found = made.tmi.inpca(3), made.tmi.inpca(3, landmarks=100)
    assert (found.attrs["method"], found.attrs["n_landmarks"]) == ("landmarks", 100)
    np.testing.assert_allclose(found["eigenvalue"], exact["eigenvalue"], rtol=0.01)
    np.testing.assert_allclose(found["explained_stress"], exact["explained_stress"], atol=0.01)
    assert np.sqrt(((found.embedding - exact.embedding) ** 2).mean()) < 0.01 * exact.embedding.std()
    xr.testing.assert_identical(made.tmi.inpca(3, landmarks=100), found)


def test_landmarks_by_label_and_by_default():
    named = ["s9", "s1", "s4", "s20"]
    assert set(model().tmi.inpca(2, landmarks=named)["anchor"].values) == set(named)
    assert model().tmi.inpca(2, landmarks=99).attrs["method"] == "exact"
    assert model(20_001, d=4).tmi.inpca().attrs["n_landmarks"] == 1000


def test_sparse_rows_with_a_pseudocount_stay_sparse():
    counts = sparse.random_array((200, 300_000), density=1e-4, rng=np.random.default_rng(0))
    table = tmi_xr.from_table(counts.tocsr())  # 480 MB if dense
    tracemalloc.start()
    table.tmi.inpca(pseudocount=1e-3), table.tmi.iskl(3, pseudocount=1e-3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


@settings(max_examples=3)
@given(st.integers(3, 14), st.integers(3, 9), st.integers(40, 200), st.randoms())
def test_chunks_blocks_and_order_change_nothing(rows, columns, cells, random):
    data = positive()
    other = data.isel(sample=random.sample(range(14), 14), state=random.sample(range(9), 9))
    other = other.chunk(sample=rows, state=columns).T
    for method in ("inpca", "iskl", "pca"):
        expected = getattr(data.tmi, method)(3)["embedding"]
        with dask.config.set({"tmi.block-cells": cells}):
            found = getattr(other.tmi, method)(3)["embedding"]
        xr.testing.assert_allclose(found.sel(sample=data["sample"]), expected, atol=1e-9)


def test_lazy_merged_and_path_models():
    made = model()
    merged = xr.merge([made, positive(25, 12).rename("observed")], compat="no_conflicts")
    path = made.drop_vars(["sample", "group"]).rename(sample="step")
    for method in ("inpca", "iskl"):
        expected = getattr(made.tmi, method)()
        for other in (made.chunk(sample=7), merged):
            xr.testing.assert_allclose(getattr(other.tmi, method)(), expected)
        along = getattr(path.tmi, method)()["embedding"]
        assert along.dims == ("step", "mode")
        np.testing.assert_allclose(along, expected["embedding"])


def test_a_cluster_agrees_with_threads():
    data, made = positive(40), model(40)

    def results():
        exact = data.tmi.inpca()
        return [
            exact,
            exact.tmi.project(data[:3], data),
            data.tmi.iskl(3),
            data.tmi.divergence("skl").compute(),
            made.tmi.inpca(landmarks=20),
            made.tmi.iskl(),
        ]

    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": "127.0.0.1:0"}
    with dask.config.set({"tmi.block-cells": 120}):
        expected = results()
        with (
            LocalCluster(
                host="127.0.0.1", processes=False, protocol="tcp://", **options
            ) as cluster,
            Client(cluster),
        ):
            for found, wanted in zip(results(), expected, strict=True):
                xr.testing.assert_allclose(found, wanted, atol=1e-10)
