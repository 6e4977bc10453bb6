"""Small labelled inputs for the tests of embeddings."""

import numpy as np
import xarray as xr

import tmi_xr


def labelled(values):
    n, d = values.shape
    return xr.DataArray(
        values,
        dims=("sample", "state"),
        coords={
            "sample": np.array([f"s{i}" for i in range(n)], dtype=object),
            "state": np.array([f"otu{a}" for a in range(d)], dtype=object),
            "group": ("sample", np.arange(n) % 3),
        },
    )


def positive(n=14, d=9, seed=0):
    return labelled(np.random.default_rng(seed).gamma(1.0, size=(n, d)))


def sparse_counts(n=14, d=60, seed=0):
    """Mostly zeros, at nearly even depth, and with one state that all samples share."""
    rng = np.random.default_rng(seed)
    counts = rng.poisson(5, (n, d)) * (rng.random((n, d)) < 0.12)
    counts[:, 0] = 100
    return labelled(counts)


def model(n=25, k=3, d=12, family="gibbs", seed=0):
    rng = np.random.default_rng(seed)
    made = tmi_xr.make_model(0.6 * rng.normal(size=(n, k)), rng.normal(size=(k, d)), family=family)
    return made.assign_coords(labelled(np.zeros((n, d))).coords)


def assert_same_up_to_signs(found, expected, atol=1e-8):
    found = np.asarray(found)
    np.testing.assert_allclose(found * np.sign(np.sum(found * expected, 0)), expected, atol=atol)
