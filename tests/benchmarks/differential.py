"""False and true discoveries of `differential` on real tables, beside Wilcoxon's tests.

python -m tests.benchmarks.differential [RUNS [SCENARIO ...]]

Each run deals up to 100 samples of one table into two random groups, so that nothing differs, and
then plants what the scenario says. It keeps the taxa of a tenth of the samples or more. A
discovery is q < 0.05.
"""

import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, stats
from scipy.spatial.distance import pdist, squareform

import tmi_xr
from tests.benchmarks.common import DATA

SITES = ("Stool", "Tongue_dorsum", "Saliva", "Anterior_nares")
SCENARIOS = {
    "null": "nothing",
    "unequal": "nothing, and one group has a tenth of the samples",
    "small": "nothing, in 8 samples against 8",
    "repeated": "nothing, and each sample is split into three repeats",
    "additive": "no interaction, though two factors each thin a third of the taxa",
    "thinned": "a tenth of the taxa are thinned fourfold, each in one of the groups",
    "paired": "the same, in pairs of the samples that are most alike",
    "related": "the tenth of the taxa that go most with one are thinned fourfold in one group",
    "dominant": "the three commonest taxa are thinned fourfold in one group",
    "interaction": "as additive, and a tenth of the taxa are thinned fourfold in one cell",
}


class Study(NamedTuple):
    counts: np.ndarray
    coords: dict[str, np.ndarray]  # `second`, and perhaps `subject` or `other`
    changed: np.ndarray
    truth: np.ndarray


def site_tables(sites=SITES):
    """Samples of 1,000 reads or more, and the taxa that five of them have."""
    hmp = tmi_xr.read(DATA / "corpora/hmp.biom", metadata=DATA / "corpora/hmp_metadata.tsv")
    for site in sites:
        own = hmp.sel(sample=hmp["bodysite"] == site).tmi.filter(min_depth=1000, min_prevalence=5)
        yield site, own["observed"].values.astype(int)


def real_tables(sites=SITES):
    yield from ((f"HMP {site}", counts) for site, counts in site_tables(sites))
    path = DATA / "labelled/gevers.npz"
    yield "Gevers' controls", sparse.load_npz(path).toarray()[np.load(path)["label"] == "control"]


def closest_pairs(counts):
    distances = squareform(pdist(np.sqrt(counts / counts.sum(axis=1, keepdims=True))))
    np.fill_diagonal(distances, np.inf)
    for _ in range(len(counts) // 2):
        yield (pair := list(np.unravel_index(distances.argmin(), distances.shape)))
        distances[pair] = distances[:, pair] = np.inf


def draw(counts, scenario, rng):
    rows = rng.permutation(len(counts))
    if scenario == "paired":
        rows = rng.permuted(rng.permutation(list(closest_pairs(counts))), axis=1).ravel()
    counts = counts[rows[: 16 if scenario == "small" else 100]].astype(int)
    counts = counts[:, (counts > 0).mean(axis=0) >= 0.1]
    each, n_taxa = np.arange(len(counts)), counts.shape[1]
    coords = {"second": each % (10 if scenario == "unequal" else 2) == 1}
    hit, truth = coords["second"], np.zeros(n_taxa)
    if scenario in ("thinned", "paired", "interaction"):
        truth = rng.choice([-1, 0, 1], n_taxa, p=[0.05, 0.9, 0.05])
    elif scenario == "related":
        likeness = stats.spearmanr(counts / counts.sum(axis=1, keepdims=True)).statistic
        truth[np.argsort(-rng.choice(likeness))[: n_taxa // 10]] = -1
    elif scenario == "dominant":
        truth[np.argsort(counts.sum(axis=0))[-3:]] = -1
    if scenario in ("additive", "interaction"):
        coords["other"] = each % 4 > 1
        for factor in coords.values():
            counts = rng.binomial(counts, 0.4 ** np.outer(factor, rng.random(n_taxa) < 1 / 3))
        hit = coords["second"] & coords["other"]
    counts = rng.binomial(counts, 0.25 ** np.where(hit[:, None], truth < 0, truth > 0))
    if scenario == "paired":
        coords["subject"] = each // 2
    elif scenario == "repeated":
        counts = np.vstack(np.moveaxis(rng.multinomial(counts, [1 / 3] * 3), -1, 0))
        coords = {"second": np.tile(hit, 3), "subject": np.tile(each, 3)}
    return Study(counts, coords, truth != 0, truth * np.log(4))


def ours(study):
    coords = {name: ("sample", values) for name, values in study.coords.items()}
    table = tmi_xr.from_table(sparse.csr_array(study.counts)).assign_coords(coords)
    if "other" in coords:
        return table.tmi.differential("second:other").isel(term=0)
    return table.tmi.differential("second", groups="subject" if "subject" in coords else None)


def wilcoxon(study, paired):
    shares, second = study.counts / study.counts.sum(axis=1, keepdims=True), study.coords["second"]
    test = stats.wilcoxon if paired else stats.mannwhitneyu
    with np.errstate(invalid="ignore"):
        p_values = test(shares[second], shares[~second], method="asymptotic").pvalue
    return stats.false_discovery_control(np.nan_to_num(p_values, nan=1))


def one_run(counts, scenario, rng):
    result = ours(study := draw(counts, scenario, rng))
    q_values, changed = {"differential": result["q_value"].values}, study.changed
    if "other" not in study.coords:
        q_values["Wilcoxon"] = wilcoxon(study, scenario == "paired")
    for method, q in q_values.items():
        true, false = np.sum((q < 0.05) & changed), np.sum((q < 0.05) & ~changed)
        found = {"method": method, "true": true, "any false": false > 0}
        found["false share"] = false / max(true + false, 1)
        if method == "differential" and changed.any():
            change, error = (result[n].to_series() for n in ("log_fold_change", "standard_error"))
            found["size"] = (change * np.sign(study.truth))[changed].median()
            found["covered"] = (((change - study.truth) / error)[changed].dropna().abs() < 2).mean()
        yield found


def main(runs="20", *scenarios):
    tables = dict(real_tables())
    for scenario in scenarios or SCENARIOS:
        rng = np.random.default_rng(list(SCENARIOS).index(scenario))
        found = pd.DataFrame(
            {"table": name, **row}
            for name, counts in tables.items()
            for _ in range(int(runs))
            for row in one_run(counts, scenario, rng)
        )
        print(f"\n{scenario}: {SCENARIOS[scenario]}; {runs} runs a table")
        measures = ["true", "false share", "size", "covered"] if "size" in found else ["any false"]
        table = found.groupby(["table", "method"], sort=False)[measures].mean().unstack()
        table.loc["all"] = table.mean()
        print(table.dropna(axis=1, how="all").round(3).to_string(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
