"""The sum of the positive eigenvalues, by every route."""

import numpy as np
import pytest
import xarray as xr
from scipy.special import softmax

import tmi_xr

RNG = np.random.default_rng(0)
MODEL = tmi_xr.make_model(RNG.normal(size=(1020, 4)), RNG.normal(size=(4, 150)))
Q = softmax(-MODEL["intensive"].values @ MODEL["extensive"].values, axis=1)
DATA = xr.DataArray(Q * RNG.gamma(2, size=Q.shape), dims=("sample", "state"))


def positive_sum(squares):
    centred = squares - squares.mean(0) - squares.mean(1)[:, None] + squares.mean()
    return np.linalg.eigvalsh(centred / -2).clip(0).sum()


@pytest.mark.parametrize(
    ("source", "kind", "tolerance"),
    [
        (DATA[:50], "bhattacharyya", 1e-9),
        (DATA[:350], "skl", 1e-9),
        (DATA[:350], "euclidean", 1e-9),
        (MODEL.isel(sample=slice(50)), "skl", 1e-9),
        (DATA, "bhattacharyya", 0.02),
    ],
)
def test_inertia_is_pcoas_denominator(source, kind, tolerance):
    expected = positive_sum(source.tmi.divergence(kind).values)
    found = source.tmi.mds(2, divergence=kind).attrs["inertia"]
    assert found == pytest.approx(expected, rel=tolerance)


def test_landmarks_estimate_it():
    model = MODEL.isel(sample=slice(450))
    expected = positive_sum(model.tmi.divergence("bhattacharyya").values)
    assert model.tmi.inpca(2, landmarks=200).attrs["inertia"] == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("kind", ["skl", "euclidean"])
@pytest.mark.parametrize("density", [1, 0.1])
def test_a_long_and_wide_table_gives_it(kind, density):
    """Five copies of each sample, and of each state, only scale the eigenvalues."""
    small = DATA[:420] * (np.random.default_rng(0).random((420, 150)) < density)
    options = {"pseudocount": 1e-3} if kind == "skl" else {}
    large = xr.DataArray(np.tile(small, (5, 5)), dims=DATA.dims)
    scale, squares = 5 if kind == "skl" else 25, small.tmi.divergence(kind, **options).values
    found = large.tmi.mds(2, divergence=kind, **options).attrs["inertia"]
    assert found == pytest.approx(scale * positive_sum(squares), rel=0.03 if options else 1e-9)
