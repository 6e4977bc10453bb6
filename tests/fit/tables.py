import numpy as np
import xarray as xr
from scipy import sparse

from tests.reference import objective as literal


def planted(n_samples=40, n_states=25, rank=3, depth=300, seed=0, strength=1.0):
    """Return counts drawn from a known model, and its distributions."""
    rng = np.random.default_rng(seed)
    intensive = strength * rng.normal(size=(n_samples, rank))
    q = literal.model(intensive, rng.normal(size=(rank, n_states)))
    depths = rng.integers(depth // 3 + 1, 2 * depth, n_samples)
    return rng.multinomial(depths, q), q


def wide(n_samples, n_states, rank=4, seed=0):
    """Return sparse counts with Zipf's frequencies and uneven depths, and their λ and Y."""
    rng = np.random.default_rng(seed)
    intensive = np.c_[rng.normal(size=(n_samples, rank)), np.ones(n_samples)]
    extensive = np.r_[0.6 * rng.normal(size=(rank, n_states)), [np.log(3 + np.arange(n_states))]]
    depths = 10 + rng.lognormal(3, 0.9, n_samples).astype(int)
    table = sparse.csr_array(rng.multinomial(depths, literal.model(intensive, extensive)))
    return table, intensive, extensive


def labelled(table):
    n_samples, n_states = table.shape
    coords = {
        "sample": [f"s{i}" for i in range(n_samples)],
        "state": [f"w{a}" for a in range(n_states)],
    }
    return xr.DataArray(table, coords, ("sample", "state"))


def factors(model):
    return model["intensive"].values, model["extensive"].values


def fitted(model):
    return model.tmi.reconstruct().values


def ridged(data, size, **options):
    """Fit the model whose objective `tests.reference.objective` spells out."""
    return data.tmi.fit(size, **{"baseline": False, "dispersion": 0, "ridge": 3} | options)
