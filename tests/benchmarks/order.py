"""How far the order of a table, and the number of threads, move a fit.

python -m tests.benchmarks.order
"""

import dask
import numpy as np

import tmi_xr
from tests.benchmarks.common import DATA


def main():
    hmp, rng = tmi_xr.read(DATA / "corpora" / "hmp.biom"), np.random.default_rng(0)
    for step, size in (4, 5), (4, 20):
        data = hmp.isel(sample=slice(None, None, step)).tmi.filter(min_depth=1000, min_prevalence=5)

        def fitted(table, size=size, threads=2, **options):
            with dask.config.set(num_workers=threads):
                return table.tmi.fit(size, **options).tmi.reconstruct().compute()

        others = {d: fitted(data.isel({d: rng.permutation(n)})) for d, n in data.sizes.items()}
        others |= {"threads": fitted(data, threads=5), "rng": fitted(data, rng=1)}
        q = fitted(data)
        moves = (f"{name} {float(abs(other - q).max()):.0e}" for name, other in others.items())
        print(f"{q.shape}, K = {size}: the largest change of q, by", ", ".join(moves))


if __name__ == "__main__":
    main()
