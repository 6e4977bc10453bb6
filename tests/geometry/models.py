"""Small models for the tests of geometry."""

import numpy as np
import xarray as xr
from scipy.special import softmax

import tmi_xr


def random_model(k=3, shape=(3, 4), n=6, family="gibbs", seed=0, scale=0.7):
    """Return a model whose states are the pixels of a small image."""
    rng, d = np.random.default_rng(seed), shape[0] * shape[1]
    model = tmi_xr.make_model(
        scale * rng.normal(size=(n, k)), rng.normal(size=(k, d)), family=family
    )
    row, col = np.divmod(np.arange(d), shape[1])
    return model.assign_coords(
        sample=np.array([f"s{i}" for i in range(n)], dtype=object),
        state=np.array([f"p{i}" for i in range(d)], dtype=object),
        site=("sample", np.array(["gut", "skin"], dtype=object)[np.arange(n) % 2]),
        row=("state", row),
        col=("state", col),
    )


def fitted_with_baseline(family="gibbs"):
    counts = np.random.default_rng(0).poisson(200 * q_of(random_model(n=30)))
    data = tmi_xr.from_table(counts)
    return data, data.tmi.fit(2, family=family, baseline=True, dispersion=0, ridge=3)


def q_of(model):
    logits = -model["intensive"].values @ model["extensive"].values
    gibbs = model["extensive"].attrs["tmi_family"] == "gibbs"
    return softmax(logits, axis=-1) if gibbs else np.exp(logits)


def regauged(model, seed=1):
    """Return the same q under a random change of gauge."""
    rng, k = np.random.default_rng(seed), model.sizes["component"]
    change = rng.normal(size=(k, k)) * 10 ** rng.uniform(-2, 2, (k, 1))
    shift = rng.normal(size=(k, 1)) * (model["extensive"].attrs["tmi_family"] == "gibbs")
    return model.copy(
        data={
            "intensive": model["intensive"].values @ np.linalg.inv(change),
            "extensive": change @ (model["extensive"].values + shift),
        }
    )


def grid_weights(model):
    row, col = model["row"].values, model["col"].values
    return 1.0 * (abs(row - row[:, None]) + abs(col - col[:, None]) == 1)


def points(values):
    return xr.DataArray(values, dims=("point", "component")[-np.ndim(values) :])


def measured_length(model, nodes, dynamics=None):
    """Integrate the metric along a broken line, by the midpoint rule."""
    steps = np.diff(nodes, axis=0)
    metric = model.tmi.metric(at=points(nodes[:-1] + steps / 2), dynamics=dynamics).values
    return np.sqrt(np.einsum("ni,nij,nj->n", steps, metric, steps)).sum()
