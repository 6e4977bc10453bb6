"""What is done with a long stored model, and `differential` of a table as long.

python -m tests.benchmarks.report [N_SAMPLES [N_STATES [K]]]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy import sparse

import tmi_xr
from tests.benchmarks.common import machine, peak_gigabytes, timed

_COUNTS = 30


def main(n=1_000_000, d=1000, k=10):
    rng = np.random.default_rng(0)
    group = rng.integers(6, size=n)
    lam = rng.normal(size=(6, k))[group] + 0.3 * rng.normal(size=(n, k))
    model = tmi_xr.make_model(lam, 0.3 * rng.normal(size=(k, d)))
    depth = rng.integers(50, 500, n)
    model = model.assign(fit_total=("sample", depth), kl=("sample", rng.gamma(20, 10 / depth)))
    print(f"{n:,} × {d:,}, K = {k}; {machine()}")
    with tempfile.TemporaryDirectory() as folder:
        store, page = Path(folder, "model.zarr"), Path(folder, "report.html")
        model.assign_coords(group=("sample", group.astype(str))).tmi.save(store)
        calls = {
            "load": lambda stored: stored.load(),
            "report": lambda stored: stored.tmi.report(page),
            "permanova": lambda stored: stored.tmi.permanova("group"),
            "export": lambda stored: stored.tmi.export(folder),
            "plot.embedding": lambda stored: stored.tmi.plot.embedding(
                color="group", ellipses=True
            ),
            "top_states": lambda stored: stored.tmi.top_states(),
            "standard_error": lambda stored: stored.tmi.standard_error(),
        }
        for name, call in calls.items():
            print(
                f"{name}: {timed(lambda call=call: call(tmi_xr.read(store)))[0]:.1f} s", flush=True
            )
        print(f"page {page.stat().st_size / 1e6:.1f} MB; peak memory {peak_gigabytes():.1f} GB")

        states = np.sort((d * rng.random((n, _COUNTS)) ** 2).astype(np.int32)).ravel()
        counts = (np.ones(len(states), np.int32), states, np.arange(n + 1) * _COUNTS)
        table = tmi_xr.from_table(sparse.csr_array(counts, shape=(n, d)))
        table.assign_coords(side=("sample", group < 3)).tmi.save(store, overwrite=True)
        seconds = timed(lambda: tmi_xr.read(store).tmi.differential("side"))[0]
        print(f"differential, {_COUNTS} counts a sample: {seconds:.1f} s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
