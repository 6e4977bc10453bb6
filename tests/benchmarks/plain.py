"""What a fit with no settings finds, on planted and real tables.

python -m tests.benchmarks.plain [planted] [files] [batches] [curve TABLE ...]
"""

import json
import sys
import warnings
from itertools import product

import numpy as np

import tmi_xr
from tests.assess.planted import coverage, overdispersed
from tests.benchmarks.common import DATA, counts_of, machine, split
from tests.benchmarks.wide import our_perplexity


def planted():
    for dispersion, depth, rank in product((0, 0.01), (100, 5000), (0, 2, 6, 12)):
        rows = []
        for seed in range(5):
            table, _, truth = overdispersed(dispersion, seed, k=rank, depth=depth)
            model = table.tmi.fit()
            rows.append((model.n_components, model.dispersion, coverage(truth, model)))
        sizes, found, covered = np.transpose(rows)
        print(
            f"φ {dispersion}, depth {depth}, rank {rank}: K {sizes.astype(int)},",
            f"φ {found.min():.2g} to {found.max():.2g},",
            f"coverage {covered.min():.3f} to {covered.max():.3f}",
            flush=True,
        )


def files():
    for name, facts in json.loads((DATA / "formats" / "expected.json").read_text()).items():
        table = tmi_xr.read(DATA / "formats" / name, **facts["options"])
        with warnings.catch_warnings(record=True, action="always") as told:
            model = table.tmi.fit()
        print(name, model.n_components, f"{model.dispersion:.2g}", *(w.message for w in told))


def batches():
    """Mixing is the share of 15 neighbours from the other batch, over that in a perfect mixture."""
    from sklearn.cluster import KMeans
    from sklearn.metrics import adjusted_rand_score
    from sklearn.neighbors import NearestNeighbors

    stored = np.load(DATA / "labelled" / "mixology.npz")
    table = tmi_xr.from_table(counts_of("mixology"))
    table = table.assign_coords(batch=("sample", stored["batch"]), line=("sample", stored["label"]))
    for gone in [("", ""), *product(np.unique(table["line"]), np.unique(table["batch"]))]:
        part = table.isel(sample=((table["line"] != gone[0]) | (table["batch"] != gone[1])).values)
        points = part.tmi.fit(covariates="batch")["intensive"].values
        line, batch = part["line"].values, part["batch"].values
        found = KMeans(3, n_init=10, random_state=0).fit_predict(points)
        near = NearestNeighbors(n_neighbors=15).fit(points).kneighbors()[1]
        best = np.mean([np.mean(batch[line == a] != b) for a, b in zip(line, batch, strict=True)])
        mixing = np.mean(batch[near] != batch[:, None]) / best
        print(*gone, f"ARI {adjusted_rand_score(line, found):.2f}, mixing {mixing:.2f}", flush=True)


def curve(name):
    train, held_out = split(counts_of(name))
    data = tmi_xr.from_table(train)
    for size, options in [*((k, {}) for k in (10, 20, 50, 100)), (20, {"dispersion": 0})]:
        model = data.tmi.fit(size, **options)
        found = our_perplexity(model, held_out)
        print(f"{name}, K = {size} {options}: {found:.0f}; {model.about_components}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(machine())
    for each in planted, files, batches:
        if each.__name__ in sys.argv:
            each()
    for table in sys.argv[sys.argv.index("curve") + 1 :] if "curve" in sys.argv else []:
        curve(table)
