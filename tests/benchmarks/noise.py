"""Simulations and real tables behind what the manual says of dispersion and of holding cells out.

python -m tests.benchmarks.noise [planted] [missing] [real] [subjects]
"""

import sys
import warnings

import numpy as np
import xarray as xr
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import tmi_xr
from tests.assess.planted import coverage, kl_from, overdispersed
from tests.benchmarks.common import DATA, machine

SEEDS = range(5)


def planted():
    for family, values in ("gibbs", (0, 0.001, 0.01, 0.05)), ("poisson", (0, 0.05, 1)):
        for dispersion in values:
            rows = []
            for seed in SEEDS:
                table, q, lam = overdispersed(dispersion, seed, family=family)
                plain = table.tmi.fit(4, dispersion=0, family=family)
                model = table.tmi.fit(4, family=family)
                ratio = kl_from(q, model) / kl_from(q, plain)
                rows.append([model.dispersion, coverage(lam, model), coverage(lam, plain), ratio])
            names = "φ", "coverage", "with φ = 0", "KL over the plain fit's"
            spans = (
                f"{n} {min(v):.3g} to {max(v):.3g}"
                for n, v in zip(names, np.transpose(rows), strict=True)
            )
            print(family, dispersion, *spans, sep="; ", flush=True)


def missing():
    for dispersion in 0, 0.01:
        table, q, _ = overdispersed(dispersion)
        cells = table["observed"].copy(data=np.random.default_rng(0).random(q.shape) < 0.3)
        whole, holed = (table.tmi.fit(4, missing=mask) for mask in (None, cells))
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
    for name, table, sizes in (
        ("QIIME", qiime(), [1, 2, 3, 5, 8, 12, 20, 30]),
        ("gut series", gut, [1, 2, 4, 8, 16, 32, 48]),
        ("HMP", hmp(), [4, 8, 16, 32, 64]),
    ):
        found, model = table.tmi.select(sizes), table.tmi.fit()
        gains = found["log_likelihood"] - found["log_likelihood"].max()
        print(f"{name}: K = {found.best_n_components} of {sizes}", gains.values.round(1).tolist())
        print(f"  fit() keeps {model.n_components}, with φ = {model.dispersion:.4f}", flush=True)


def subjects():
    """Fit one of the QIIME table's two subjects, and tell the other's body sites."""
    table = qiime()
    for options in {"dispersion": 0}, {}:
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


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(machine())
    for each in planted, missing, real, subjects:
        if each.__name__ in sys.argv[1:] or not sys.argv[1:]:
            each()
