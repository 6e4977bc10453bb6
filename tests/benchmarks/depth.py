"""False alarms of the tests of groups where nothing differs but the depth.

python -m tests.benchmarks.depth level [RUNS [FOLD [DESIGN [TEST ...]]]]
python -m tests.benchmarks.depth power [RUNS]

Each study draws 60 samples of one table and keeps its 150 commonest states. It thins half of the
samples FOLD times. An alarm is p ≤ 0.05, or for `differential` any q < 0.05. DESIGN is "groups",
"unequal" (a fifth are thinned), "trend", "shares", "paired", or "mixed", in which each subject has
three samples and a few samples switch groups.
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax

import tmi_xr
from tests.benchmarks.differential import real_tables

N_SAMPLES, N_STATES = 60, 150
REPEATED = ("paired", "mixed")


def planted(noise, rng, n=400, d=300):
    logits = 1.5 * rng.normal(size=d) + rng.normal(size=(n, 3)) @ rng.normal(0, 0.4, (3, d))
    q = softmax(logits + (noise == "log-normal") * rng.normal(size=(n, d)), axis=1)
    depths = rng.lognormal(np.log(5000), 0.5, n).astype(int)
    return rng.multinomial(depths, q)


def tables():
    yield from real_tables(["Stool"])
    for noise in ("multinomial", "log-normal"):
        yield f"planted, {noise}", planted(noise, np.random.default_rng(0))


def null_study(counts, rng, fold=10, design="groups"):
    counts, each = rng.permutation(counts)[:N_SAMPLES].astype(int), np.arange(N_SAMPLES)
    by, subject = each % 2, each // (3 if design == "mixed" else 2)
    if design == "unequal":
        by = (each % 5 == 0).astype(int)
    elif design == "trend":
        by = rng.random(N_SAMPLES)
    elif design == "paired":  # the two samples of a subject are halves of one
        half = rng.binomial(counts[::2], 0.5)
        counts[::2], counts[1::2] = half, counts[::2] - half
    elif design == "mixed":  # a subject's samples share three quarters of their source
        by = subject % 2 ^ (rng.random(N_SAMPLES) < 0.08)
        counts = rng.binomial(counts[subject], 0.3) + rng.binomial(rng.permutation(counts), 0.1)
    counts = counts[:, np.argsort(-(counts > 0).sum(axis=0))[:N_STATES]]
    counts = rng.binomial(counts, float(fold) ** -by[:, None])
    counts = counts[:, (counts > 0).sum(axis=0) >= 5]
    values = counts / counts.sum(axis=1, keepdims=True) if design == "shares" else counts
    table = tmi_xr.from_table(sparse.csr_array(values))
    by = by if design == "trend" else by == 1
    return table.assign_coords(by=("sample", by), subject=("sample", subject))


def p_value(source, test="permanova", **options):
    return getattr(source.tmi, test)("by", permutations=199, **options)["p_value"].item()


def of_model(dispersion):
    def test(table, **design):
        return p_value(table.tmi.fit(3, baseline=True, dispersion=dispersion), **design)

    return test


TESTS = {
    "differential": lambda table, **design: table.tmi.differential("by", **design)["q_value"].min(),
    "table": p_value,
    **{kind: partial(p_value, divergence=kind) for kind in ("bray_curtis", "jaccard", "aitchison")},
    "permdisp": partial(p_value, test="permdisp", divergence="bray_curtis"),
    "model": of_model(0),
    "dispersed": of_model("auto"),
}


def outcome(test, table, design):
    try:
        alarm = TESTS[test](table, groups="subject" if design in REPEATED else None) <= 0.05
    except tmi_xr.InputError as error:
        if "depths go with" not in str(error):
            raise
        return "refused"
    return "alarm" if alarm else "quiet"


def level(runs="100", fold="10", design="groups", *tests):
    warnings.simplefilter("ignore", tmi_xr.ConvergenceWarning)
    warnings.filterwarnings("ignore", ".*empty sample")
    print(
        f"Of {runs} null studies ({design}, {fold}-fold), the alarms, and in brackets the refusals"
    )
    for name, counts in tables():
        rng = np.random.default_rng(0)
        studies = (null_study(counts, rng, fold, design) for _ in range(int(runs)))
        found = pd.DataFrame({t: outcome(t, s, design) for t in tests or TESTS} for s in studies)
        cells = (f"{t} {sum(v == 'alarm')} ({sum(v == 'refused')})" for t, v in found.items())
        print(f"{name:24}", *cells, sep="  ", flush=True)


def power(runs="20"):
    """A tenth of the states are thinned fourfold in the shallow half, of up to 160 samples."""
    print(f"True discoveries a study, of {runs}: as it is, and rarefied to the shallowest sample")
    for name, whole in tables():
        rng, found = np.random.default_rng(0), []
        for _ in range(int(runs)):
            counts = rng.permutation(whole)[:160].astype(int)
            by, changed = np.arange(len(counts)) % 2 == 1, rng.random(counts.shape[1]) < 0.1
            counts = rng.binomial(counts, np.where(by[:, None], np.where(changed, 0.025, 0.1), 1))
            table = tmi_xr.from_table(sparse.csr_array(counts)).assign_coords(by=("sample", by))
            both = table, table.tmi.rarefy(int(counts.sum(axis=1).min()))
            found.append(
                [(t.tmi.differential("by")["q_value"][changed] < 0.05).sum() for t in both]
            )
        print(f"{name:24}", np.mean(found, axis=0).round(1), flush=True)


if __name__ == "__main__":
    {"level": level, "power": power}[sys.argv[1]](*sys.argv[2:])
