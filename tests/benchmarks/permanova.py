"""`permanova` beside scikit-bio's, and the false alarms of it and of `permdisp` in hard designs.

python -m tests.benchmarks.permanova speed [N_SAMPLES [N_STATES [K]]]
python -m tests.benchmarks.permanova level|spread|series [RUNS]
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import softmax

import tmi_xr
from tests.benchmarks.common import machine, timed
from tests.benchmarks.differential import site_tables
from tests.compare.test_permanova import points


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


def stool_points():
    """Hellinger coordinates of HMP's stool samples, about their centre."""
    [(_, counts)] = site_tables(["Stool"])
    return tmi_xr.from_table(counts).tmi.mds(30, divergence="hellinger")["embedding"].values


def outcome(test, *by, **options):
    try:
        return "alarm" if test(*by, permutations=99, **options)["p_value"] <= 0.05 else "quiet"
    except tmi_xr.InputError as error:
        if "drift alone" not in str(error):
            raise
        return "refused"


def report(study, runs):
    real, rng = stool_points(), np.random.default_rng(0)
    found = pd.DataFrame(dict(study(real, rng)) for _ in range(runs))
    print(f"Of {runs} null studies, the share with p ≤ 0.05, and the share refused")
    print(pd.DataFrame({kind: (found == kind).mean() for kind in ("alarm", "refused")}).round(3))


def level(real, rng):
    """20 subjects have 2 to 8 visits, and age moves all."""
    subject = np.repeat(np.arange(20), rng.integers(2, 9, 20))
    n, risk = len(subject), rng.uniform(0.1, 0.9, 20)
    own = 0.7 * rng.choice(real, 20, replace=False)[subject] + 0.3 * rng.choice(real, n)
    for name, by in [("between", subject < 6), ("inside", rng.random(n) < risk[subject])]:
        age = by + rng.normal(size=20)[subject] + 0.5 * rng.normal(size=n)
        plain = points(own, by=by, subject=subject).tmi
        aged = points(own + np.outer(age, real.std(axis=0) / 2), by=by, age=age, subject=subject)
        yield f"{name}, no groups", outcome(plain.permanova, "by")
        yield name, outcome(plain.permanova, "by", groups="subject")
        test = aged.tmi.permanova
        yield f"{name}, covariate", outcome(test, "by", groups="subject", covariates="age")
        yield f"{name}, permdisp", outcome(plain.permdisp, "by", groups="subject")


def spread(real, rng):
    """10 samples against 50 differ in spread but not in centre, or the other way round."""
    values, small = rng.choice(real, 60), np.arange(60) < 10
    for fold in (0.5, 1, 2):
        scaled = points(values * fold ** small[:, None], by=small)
        yield f"permanova, {fold} times the spread", outcome(scaled.tmi.permanova, "by")
    for size in (4, 10, 30):
        by = np.arange(60) < size
        shifted = points(values + np.outer(by, real.std(axis=0)), by=by)
        yield f"permdisp, {size} shifted", outcome(shifted.tmi.permdisp, "by")
    other = np.arange(60) % 2 == 0
    added = values * 2 ** small[:, None] + np.outer(small + 1.0 * other, real.std(axis=0))
    test = points(added, by=small, other=other).tmi.permanova
    yield "interaction, 2 times the spread", outcome(test, "by:other")


def series(real, rng):
    """Each subject drifts, with an autocorrelation of 0.8, and `by` is the later half."""
    for n_subjects, length in [(1, 120), (3, 20), (4, 6), (6, 10), (12, 10)]:
        steps = rng.choice(real, (n_subjects, length + 10))
        values = lfilter([1], [1, -0.8], steps, axis=1)[:, 10:].reshape(n_subjects * length, -1)
        subject, day = np.divmod(np.arange(len(values)), length)
        study = points(values, late=day >= length / 2, day=day, subject=subject, arm=subject % 2)
        test = partial(outcome, study.tmi.permanova, groups="subject" if n_subjects > 1 else None)
        yield f"{n_subjects} × {length} visits", test("late")
        for days in (5, 10) * (n_subjects == 1):
            yield f"the same, in groups of {days} days", test("late", groups=study["day"] // days)
    yield "12 × 10 visits, arm:day", test("arm:day")
    yield "12 × 10 visits, permdisp", outcome(study.tmi.permdisp, "late", groups="subject")


if __name__ == "__main__":
    if sys.argv[1] == "speed":
        speed(*map(int, sys.argv[2:]))
    else:
        study = {"level": level, "spread": spread, "series": series}[sys.argv[1]]
        report(study, int((*sys.argv, 200)[2]))
