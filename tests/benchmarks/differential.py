"""False and true discoveries of `differential` on HMP, beside the methods that it was chosen over.

python -m tests.benchmarks.differential [RUNS [SCENARIO ...]]

Each run deals the samples of one body site into two random groups, so that nothing differs, and
then plants what the scenario says. A discovery is q < 0.05.
"""

import sys

import numpy as np
import pandas as pd
from scipy import sparse, stats

import tmi_xr
from tests.benchmarks.common import DATA

SITES = ("Stool", "Tongue_dorsum", "Saliva", "Supragingival_plaque", "Anterior_nares", "Mid_vagina")
SCENARIOS = {
    "null": "nothing",
    "unequal": "nothing, and one group has a tenth of the samples",
    "small": "nothing, in 8 samples against 8",
    "shallow": "nothing, and one group has a quarter of the depth",
    "repeated": "nothing, and each sample is split into three repeats",
    "thinned": "a tenth of the taxa are thinned fourfold in one group",
    "dominant": "the three commonest taxa are thinned fourfold in one group",
}


def site_tables(sites=SITES):
    """Samples of 1,000 reads or more, and the taxa that five of them have."""
    hmp = tmi_xr.read(DATA / "corpora/hmp.biom", metadata=DATA / "corpora/hmp_metadata.tsv")
    for site in sites:
        own = hmp.sel(sample=hmp["bodysite"] == site).tmi.filter(min_depth=1000, min_prevalence=5)
        yield site, own["observed"].values.astype(int)


def draw(counts, scenario, rng):
    """Return counts, who is in the second group, each sample's subject, and the changed taxa."""
    counts = rng.permutation(counts)[: 16 if scenario == "small" else None]
    subject = np.arange(len(counts))
    second = subject < len(counts) // (10 if scenario == "unequal" else 2)
    changed = rng.random(counts.shape[1]) < 0.1 * (scenario == "thinned")
    if scenario == "dominant":
        changed[np.argsort(counts.sum(axis=0))[-3:]] = True
    cells = np.ix_(second, changed | (scenario == "shallow"))
    counts[cells] = rng.binomial(counts[cells], 0.25)
    if scenario == "repeated":
        counts = np.vstack(np.moveaxis(rng.multinomial(counts, [1 / 3] * 3), -1, 0))
        return counts, np.tile(second, 3), np.tile(subject, 3), changed
    return counts, second, None, changed


def ours(counts, second, subject):
    table = tmi_xr.from_table(sparse.csr_array(counts)).assign_coords(second=("sample", second))
    if subject is None:
        return table.tmi.differential("second")
    table = table.assign_coords(subject=("sample", subject))
    return table.tmi.differential("second", groups="subject")


def wilcoxon(counts, second):
    shares = counts / counts.sum(axis=1, keepdims=True)
    return stats.mannwhitneyu(shares[second], shares[~second], method="asymptotic").pvalue


def log_counts(counts, second):
    """A t-test of ln(x + ½) on the group and the log depth, about the median change."""
    design = np.column_stack([second, np.ones(len(counts)), np.log(counts.sum(axis=1))])
    logs, inverse, freedom = np.log(counts + 0.5), np.linalg.pinv(design), len(counts) - 3
    beta = inverse @ logs
    variance = np.sum((logs - design @ beta) ** 2, axis=0) / freedom * (inverse[0] @ inverse[0])
    return 2 * stats.t.sf(np.abs(beta[0] - np.median(beta[0])) / np.sqrt(variance), freedom)


def robust_score(counts, second):
    """The Poisson score test, with the depth as its offset and a sandwich for its variance."""
    depth = counts.sum(axis=1)
    residuals = counts - np.outer(depth, counts.sum(axis=0) / depth.sum())
    scores = (second - depth @ second / depth.sum())[:, None] * residuals
    return 2 * stats.norm.sf(np.abs(scores.sum(axis=0)) / np.linalg.norm(scores, axis=0))


PEERS = {"Wilcoxon": wilcoxon, "t of ln(x + ½)": log_counts, "robust score": robust_score}


def one_run(counts, second, subject, changed):
    seen = counts.any(axis=0)
    counts, changed = counts[:, seen], changed[seen]
    result = ours(counts, second, subject)
    q_values = {"differential": result["q_value"].values}
    for name, test in PEERS.items():
        q_values[name] = stats.false_discovery_control(test(counts, second))
    for method, q in q_values.items():
        true, false = np.sum((q < 0.05) & changed), np.sum((q < 0.05) & ~changed)
        found = {"method": method, "true": true, "any false": false > 0}
        found["false share"] = false / max(true + false, 1)
        if method == "differential" and changed.any():
            tested = result.isel(state=changed).dropna("state", subset=["p_value"])
            change, error = tested["log_fold_change"].values, tested["standard_error"].values
            found["change"] = np.median(change) if change.size else np.nan
            found["covered"] = pd.Series(np.abs(change + np.log(4)) < 1.96 * error).mean()
        yield found


def main(runs="100", *scenarios):
    tables = dict(site_tables())
    for scenario in scenarios or SCENARIOS:
        rng = np.random.default_rng(list(SCENARIOS).index(scenario))
        found = pd.DataFrame(
            {"site": site, **row}
            for site, counts in tables.items()
            for _ in range(int(runs))
            for row in one_run(*draw(counts, scenario, rng))
        )
        print(f"\n{scenario}: {SCENARIOS[scenario]}; {runs} runs a site", flush=True)
        planted = "change" in found
        for measure in ("true", "false share", "change", "covered") if planted else ("any false",):
            table = found.pivot_table(measure, "site", "method", margins=True, sort=False)
            print(f"{measure}\n{table.drop(columns='All').round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
