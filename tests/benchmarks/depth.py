"""False alarms of the tests of groups where nothing differs but the depth.

python -m tests.benchmarks.depth [RUNS [FOLD [DESIGN [TEST ...]]]]

Each study draws 60 samples of one table, and thins half of them FOLD times. An alarm is p ≤ 0.05,
or for `differential` any q < 0.05. DESIGN is "groups", "trend", "paired" or "shares".
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax

import tmi_xr
from tests.benchmarks.common import DATA
from tests.benchmarks.differential import site_tables

N_SAMPLES = 60


def planted(noise, rng, n=400, d=300):
    logits = 1.5 * rng.normal(size=d) + rng.normal(size=(n, 3)) @ rng.normal(0, 0.4, (3, d))
    q = softmax(logits + (noise == "log-normal") * rng.normal(size=(n, d)), axis=1)
    q = rng.gamma(200 * q) if noise == "Dirichlet" else q
    depths = rng.lognormal(np.log(5000), 0.5, n).astype(int)
    return rng.multinomial(depths, q / q.sum(axis=1, keepdims=True))


def tables():
    yield from ((f"HMP {site}", counts) for site, counts in site_tables(("Stool", "Tongue_dorsum")))
    path = DATA / "labelled/gevers.npz"
    yield "Gevers' controls", sparse.load_npz(path).toarray()[np.load(path)["label"] == "control"]
    for noise in ("multinomial", "Dirichlet", "log-normal"):
        yield f"planted, {noise}", planted(noise, np.random.default_rng(0))


def null_study(counts, rng, fold=10, design="groups"):
    counts, by = rng.permutation(counts)[:N_SAMPLES].astype(int), np.arange(N_SAMPLES) % 2
    if design == "trend":
        by = rng.random(N_SAMPLES)
    elif design == "paired":  # the two samples of a subject are halves of one
        half = rng.binomial(counts[::2], 0.5)
        counts[::2], counts[1::2] = half, counts[::2] - half
    counts = rng.binomial(counts, float(fold) ** -by[:, None])
    counts = counts[:, (counts > 0).sum(axis=0) >= 5]
    values = counts / counts.sum(axis=1, keepdims=True) if design == "shares" else counts
    coords = {"by": by if design == "trend" else by == 1, "subject": np.arange(N_SAMPLES) // 2}
    table = tmi_xr.from_table(sparse.csr_array(values))
    return table.assign_coords({name: ("sample", v) for name, v in coords.items()})


def p_value(source, **options):
    return source.tmi.permanova("by", permutations=199, **options)["p_value"].item()


def of_model(dispersion):
    def test(table, **design):
        return p_value(table.tmi.fit(3, baseline=True, dispersion=dispersion), **design)

    return test


TESTS = {
    "differential": lambda table, **design: table.tmi.differential("by", **design)["q_value"].min(),
    "table": p_value,
    "hellinger": lambda table, **design: p_value(table, divergence="hellinger", **design),
    "model": of_model(0),
    "dispersed": of_model("auto"),
}


def outcome(test, table, design):
    try:
        alarm = TESTS[test](table, groups="subject" if design == "paired" else None) <= 0.05
    except tmi_xr.InputError as error:
        if "depths go with" not in str(error):
            raise
        return "refused"
    return "alarm" if alarm else "quiet"


def main(runs="100", fold="10", design="groups", *tests):
    warnings.simplefilter("ignore", tmi_xr.ConvergenceWarning)
    print(
        f"Of {runs} null studies ({design}, {fold}-fold), the alarms, and in brackets the refusals"
    )
    for name, counts in tables():
        rng = np.random.default_rng(0)
        studies = (null_study(counts, rng, fold, design) for _ in range(int(runs)))
        found = pd.DataFrame({t: outcome(t, s, design) for t in tests or TESTS} for s in studies)
        cells = (f"{t} {sum(v == 'alarm')} ({sum(v == 'refused')})" for t, v in found.items())
        print(f"{name:24}", *cells, sep="  ", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
