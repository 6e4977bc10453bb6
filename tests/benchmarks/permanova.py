"""`permanova` beside scikit-bio's, and its false alarms with repeated measures.

python -m tests.benchmarks.permanova speed [N_SAMPLES [N_STATES [K]]]
python -m tests.benchmarks.permanova level [RUNS]
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import softmax

import tmi_xr
from tests.benchmarks.common import DATA, machine, timed


def speed(n=10_000, d=1000, k=10):
    """scikit-bio's time leaves out the making of its matrix."""
    from skbio import DistanceMatrix
    from skbio.stats.distance import permanova

    rng = np.random.default_rng(0)
    lam, y, site = rng.normal(size=(n, k)), 0.3 * rng.normal(size=(k, d)), rng.choice([*"abc"], n)
    model = tmi_xr.make_model(lam, y).assign_coords(site=("sample", site))
    squares = lam @ (softmax(-lam @ y, axis=1) @ y.T).T
    squares -= squares.diagonal().copy()
    distances = DistanceMatrix(np.sqrt(np.maximum(squares + squares.T, 0)), validate=False)
    print(f"{n:,} × {d:,}, K = {k}, three groups, 999 permutations; {machine()}")
    times = []
    for name, call, repeats, fields in [
        ("tmi_xr", lambda: model.tmi.permanova("site"), 5, ("statistic", "p_value")),
        ("scikit-bio", lambda: permanova(distances, site), 1, ("test statistic", "p-value")),
    ]:
        seconds, result = timed(call, repeats)
        statistic, p_value = (float(result[field]) for field in fields)
        print(f"{name}: {seconds:.3f} s, F = {statistic:.10f}, p = {p_value}", flush=True)
        times.append(seconds)
    print(f"{times[1] / times[0]:.0f} times faster")


def level(runs=400):
    """Subjects are HMP's stool samples. A visit moves one towards another, and age moves all."""
    hmp = tmi_xr.read(DATA / "corpora/hmp.biom", metadata=DATA / "corpora/hmp_metadata.tsv")
    stool = hmp.sel(sample=hmp["bodysite"] == "Stool").tmi.filter(min_depth=1000, min_prevalence=10)
    fitted = stool.tmi.fit(5, baseline=True)
    lam, rng, alarms = fitted["intensive"].values, np.random.default_rng(0), []
    y = np.vstack([fitted["extensive"], fitted["known_extensive"]])
    for _ in range(runs):
        subject = np.repeat(np.arange(20), rng.integers(2, 9, 20))
        n, risk = len(subject), rng.uniform(0.1, 0.9, 20)
        own = 0.7 * rng.choice(lam, 20, replace=False)[subject] + 0.3 * rng.choice(lam, n)
        for name, by in [("between", subject < 8), ("inside", rng.random(n) < risk[subject])]:
            age = by + rng.normal(size=20)[subject] + 0.5 * rng.normal(size=n)
            for known in (None, "age"):
                moved = own + np.outer(age, lam.std(axis=0) / 2) * bool(known)
                model = tmi_xr.make_model(np.column_stack([moved, np.ones(n)]), y).assign_coords(
                    by=("sample", by), age=("sample", age), subject=("sample", subject)
                )
                modes = model.tmi.iskl()
                for groups in ("subject", None):
                    test = modes.tmi.permanova(
                        "by", covariates=known, groups=groups, permutations=99
                    )
                    alarms.append((name, str(known), str(groups), test["p_value"].item() <= 0.05))
    found = pd.DataFrame(alarms, columns=["by varies", "covariates", "groups", "alarm"])
    print(f"The share of {runs} null studies with p ≤ 0.05")
    print(found.pivot_table("alarm", ["by varies", "covariates"], "groups").round(3))


if __name__ == "__main__":
    {"speed": speed, "level": level}[sys.argv[1]](*map(int, sys.argv[2:]))
