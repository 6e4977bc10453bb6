"""The sum of the positive eigenvalues, by every route."""

import numpy as np
import pytest
import xarray as xr
from scipy.special import softmax

import tmi_xr

RNG = np.random.default_rng(0)
MODEL = tmi_xr.make_model(RNG.normal(size=(450, 4)), RNG.normal(size=(4, 150)))
Q = softmax(-MODEL["intensive"].values @ MODEL["extensive"].values, axis=1)
DATA = xr.DataArray(Q * RNG.gamma(2, size=Q.shape), dims=("sample", "state"))
ITERATED = {"_embed.methods._NARROW": 1, "_embed.methods._SHORT": 1}


@pytest.mark.parametrize(
    ("source", "kind", "limits", "tolerance"),
    [
        (DATA[:50], "bhattacharyya", {}, 1e-9),
        (DATA, "bhattacharyya", {}, 1e-9),
        (DATA, "skl", {}, 1e-9),
        (DATA, "euclidean", {}, 1e-9),
        (MODEL, "skl", {}, 1e-9),
        (DATA, "bhattacharyya", {"_embed.scaling.DECOMPOSED_UP_TO": 1}, 0.02),
        (
            MODEL,
            "bhattacharyya",
            {"_embed.methods.EXACT_UP_TO": 1, "_embed.methods.LANDMARKS": 200},
            0.03,
        ),
        (DATA, "skl", ITERATED, 0.03),
        (DATA, "euclidean", ITERATED, 0.03),
    ],
)
def test_inertia_is_pcoas_denominator(source, kind, limits, tolerance, monkeypatch):
    for name, value in limits.items():
        monkeypatch.setattr(f"tmi_xr.{name}", value)
    if limits is ITERATED:
        monkeypatch.setattr("tmi_xr._embed.methods.worth_iterating", lambda *_: True)
    squares = source.tmi.divergence(kind).values
    centring = np.eye(len(squares)) - 1 / len(squares)
    expected = np.linalg.eigvalsh(centring @ squares @ centring / -2).clip(0).sum()
    found = source.tmi.mds(2, divergence=kind).attrs["inertia"]
    assert found == pytest.approx(expected, rel=tolerance)
