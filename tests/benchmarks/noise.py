"""Simulations and real tables behind what the manual says of dispersion and of holding cells out.

python -m tests.benchmarks.noise [planted] [rank] [missing] [real] [subjects] [time]
"""

import sys
import warnings

import numpy as np
import xarray as xr
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import tmi_xr
from tests.assess.planted import coverage, kl_from, overdispersed
from tests.benchmarks.common import DATA, machine, raced

SEEDS = range(5)
AUTO = {"baseline": True, "dispersion": "auto"}


def planted():
    for family, values in ("gibbs", (0, 0.001, 0.01, 0.05)), ("poisson", (0, 0.05, 1)):
        for dispersion in values:
            rows = []
            for seed in SEEDS:
                table, q, lam = overdispersed(dispersion, seed, family=family)
                plain = table.tmi.fit(4, baseline=True, family=family)
                model = table.tmi.fit(4, family=family, **AUTO)
                ratio = kl_from(q, model) / kl_from(q, plain)
                rows.append([model.dispersion, coverage(lam, model), coverage(lam, plain), ratio])
            names = "φ", "coverage", "with φ = 0", "KL over the plain fit's"
            spans = (
                f"{n} {min(v):.3g} to {max(v):.3g}"
                for n, v in zip(names, np.transpose(rows), strict=True)
            )
            print(family, dispersion, *spans, sep="; ", flush=True)


def rank():
    for dispersion in 0.001, 0.01, 0.05:
        tables = [overdispersed(dispersion, seed)[0] for seed in SEEDS]
        for options in {"holdout": "cells", **AUTO}, {"holdout": "cells", "baseline": True}:
            picks = [t.tmi.select([2, 3, 4, 5, 8], **options).best_n_components for t in tables]
            print(f"rank 4, φ = {dispersion}, {options}: {picks}", flush=True)


def missing():
    for dispersion in 0, 0.01:
        table, q, _ = overdispersed(dispersion)
        cells = table["observed"].copy(data=np.random.default_rng(0).random(q.shape) < 0.3)
        whole, holed = (table.tmi.fit(4, missing=mask, **AUTO) for mask in (None, cells))
        print(
            f"φ = {dispersion}: KL from the truth {kl_from(q, whole):.4f}, and with 30% missing "
            f"{kl_from(q, holed):.4f}; between them "
            f"{kl_from(whole.tmi.reconstruct().values, holed):.4f}"
        )


def qiime():
    folder = DATA / "formats" / "qiime2"
    return tmi_xr.read(folder / "table.qza", metadata=folder / "sample-metadata.tsv")


def hmp():
    return tmi_xr.read(DATA / "corpora" / "hmp.biom").tmi.filter(min_depth=100, min_prevalence=5)


def real():
    gut = tmi_xr.from_table(np.load(DATA / "paper" / "microbiome.npz")["x"])
    auto = {"dispersion": "auto"} if float(gut["observed"].max()) > 1 else {}
    for name, table, sizes, options in (
        ("QIIME", qiime(), [1, 2, 3, 5, 8, 12, 20, 30], AUTO),
        ("gut series", gut, [1, 2, 4, 8, 16, 32, 48], {"baseline": True, **auto}),
        ("HMP", hmp(), [4, 8, 16, 32, 64], AUTO),
    ):
        found = table.tmi.select(sizes, holdout="cells", **options)
        gains = found["log_likelihood"] - found["log_likelihood"].max()
        print(f"{name}: K = {found.best_n_components} of {sizes}", gains.values.round(1).tolist())
        print("  φ", found["dispersion"].values.round(4).tolist(), flush=True)


def subjects():
    """Fit one of the QIIME table's two subjects, and tell the other's body sites."""
    table = qiime()
    for options in {"baseline": True}, AUTO:
        scores, flagged = [], []
        for name in np.unique(table["subject"]):
            own, other = (
                table.sel(sample=m) for m in (table.subject == name, table.subject != name)
            )
            model = own.tmi.filter(min_count=1).tmi.fit(5, **options)
            placed = model.tmi.transform(other)
            flagged.append(placed["unexplained"])
            for kind in KNeighborsClassifier(3), LogisticRegression(max_iter=2000):
                kind.fit(model["intensive"].values, model["body-site"].values)
                scores.append(kind.score(placed["intensive"].values, placed["body-site"].values))
        marks = xr.concat(flagged, "sample").groupby("body-site").sum().to_series().to_dict()
        print(f"{options}: accuracy {np.mean(scores):.2f}; unexplained {marks}")


def time():
    table = tmi_xr.read(DATA / "corpora" / "hmp.biom")
    table.isel(sample=slice(500)).tmi.fit(10, dispersion="auto", tol=0.1)  # compiles
    (auto, model), (plain, _) = raced(
        lambda: table.tmi.fit(10, dispersion="auto"), lambda: table.tmi.fit(10)
    )
    print(
        f"HMP: φ = {model.dispersion:.4f} in {auto:.2f} s, plain {plain:.2f} s; {auto / plain:.2f}"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(machine())
    for each in planted, rank, missing, real, subjects, time:
        if each.__name__ in sys.argv[1:] or not sys.argv[1:]:
            each()
