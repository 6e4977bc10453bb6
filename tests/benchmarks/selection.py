"""`select` against default fits of the same split.

python -m tests.benchmarks.selection [nips|hmp] [K ...]
"""

import sys

import tmi_xr
from tests.benchmarks.common import DATA, machine, timed

TABLES = {"nips": "paper/docword.nips.txt.gz", "hmp": "corpora/hmp.biom"}


def main(name="nips", *sizes):
    sizes = sorted(map(int, sizes or (2, 5, 10, 20)))
    table = tmi_xr.read(DATA / TABLES[name]).tmi.filter(min_depth=100, min_prevalence=5)
    table.isel(sample=slice(200)).tmi.fit(2, tol=0.1)  # compiles

    def cold():
        train, held_out = table.tmi.split(0.8)
        models = [train.tmi.fit(size) for size in sizes]
        return [(float(m.tmi.score(held_out)["perplexity"]), m.attrs["n_iter"]) for m in models]

    warm_time, warm = timed(lambda: table.tmi.select(sizes, holdout="counts"))
    cold_time, found = timed(cold)
    print(f"{name} {dict(table.sizes)}; {machine()}")
    print(f"select {warm_time:.1f} s, cold fits {cold_time:.1f} s")
    print("K\tperplexity: select\tcold\tpasses: select\tcold")
    for size, (perplexity, passes) in zip(sizes, found, strict=True):
        own = warm.sel(n_components=size)
        print(
            size,
            f"{own['perplexity']:.2f}",
            f"{perplexity:.2f}",
            int(own["n_iter"]),
            passes,
            sep="\t",
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
