"""Fit 10⁶ samples × 10⁵ states from a store.

python -m tests.benchmarks.million FOLDER      which keeps the table between runs
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.special import log_softmax

import tmi_xr
from tests.benchmarks.common import machine, peak_gigabytes, timed
from tmi_xr._store import write_sparse

KINDS, COPIES, STATES, SIZE, DEPTH = 10_000, 100, 100_000, 20, 100


def truth():
    """Zipf's frequencies, and components that together spread logits by 1.5.

    Each λ serves 100 samples, which makes the table quick to draw. A fit cannot use that.
    """
    rng = np.random.default_rng(0)
    extensive = rng.normal(size=(SIZE, STATES)) * 1.5 / np.sqrt(SIZE)
    return rng.normal(size=(KINDS, SIZE)), extensive, -np.log(np.arange(STATES) + 10)


def blocks():
    (intensive, extensive, profile), rng = truth(), np.random.default_rng(1)
    for points in np.split(intensive, 100):
        cumulative = np.exp(profile - points @ extensive).cumsum(axis=1)
        states = np.ravel([c.searchsorted(c[-1] * rng.random(COPIES * DEPTH)) for c in cumulative])
        cells = np.arange(states.size) // DEPTH, states
        yield sparse.csr_array(
            (np.ones(states.size, np.int32), cells), (states.size // DEPTH, STATES)
        )


def main(folder):
    warnings.simplefilter("ignore")
    if not (path := Path(folder) / "million.zarr").exists():
        coords = {"sample": np.arange(KINDS * COPIES), "state": np.arange(STATES)}
        write_sparse(path, blocks(), xr.Dataset(coords=coords), overwrite=False)
    table = tmi_xr.read(path)
    for method in "sampled", "exact":
        table.isel(sample=slice(600)).tmi.fit(SIZE, max_iter=2, method=method)
    seconds, model = timed(lambda: table.tmi.fit(SIZE, baseline=True))
    print(
        machine(),
        f"\n{seconds:.0f} s, {model.n_iter} passes, {peak_gigabytes():.2f} GB",
        flush=True,
    )

    intensive, extensive, profile = truth()
    true = log_softmax(profile - intensive[::50] @ extensive, axis=1)
    ours = np.log(model.isel(sample=slice(None, None, 50 * COPIES)).tmi.reconstruct().values)
    print(f"KL from the truth {(np.exp(true) * (true - ours)).sum(axis=1).mean():.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
