"""Speed, memory and landmark accuracy of the embeddings.

python -m tests.benchmarks.embeddings exact [N]   exact InPCA against dense NumPy with eigh
python -m tests.benchmarks.embeddings hmp         landmarks against the exact modes of an HMP model
python -m tests.benchmarks.embeddings scale [N]   isKL and landmark InPCA at N/10 and at N
python -m tests.benchmarks.embeddings logits      the memory that isKL adds to 48 MB of logits
"""

import sys
import tracemalloc
from functools import partial

import numpy as np
import xarray as xr
from scipy.linalg import subspace_angles
from scipy.special import softmax

import tmi_xr
from tests.benchmarks.common import DATA, machine, peak_gigabytes, timed

N_COMPONENTS, N_STATES = 10, 2_000


def random_model(n_samples):
    rng = np.random.default_rng(0)
    extensive = rng.normal(size=(N_COMPONENTS, N_STATES))
    intensive = rng.normal(size=(n_samples, N_COMPONENTS)) * np.geomspace(1, 0.2, N_COMPONENTS)
    return tmi_xr.make_model(intensive, extensive)


def dense_inpca(model):
    roots = np.sqrt(softmax(-model["intensive"].values @ model["extensive"].values, axis=1))
    w = np.log(roots @ roots.T)
    w -= w.mean(axis=0)
    w -= w.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(w)
    order = np.argsort(-np.abs(values))[:3]
    return vectors[:, order] * np.sqrt(np.abs(values[order]))


def exact(n_samples=10_000):
    model = random_model(n_samples)
    ours, found = timed(model.tmi.inpca, repeats=3)
    print(
        f"exact InPCA, N = {n_samples:,}: {ours:.2f} s, peak {peak_gigabytes():.2f} GB", flush=True
    )
    theirs, expected = timed(lambda: dense_inpca(model))
    error = np.abs(np.abs(found["embedding"].values) - np.abs(expected)).max()
    print(f"dense NumPy: {theirs:.1f} s, peak {peak_gigabytes():.2f} GB")
    print(f"{theirs / ours:.1f}× faster (target 5×); coordinates differ by {error:.0e}")
    return theirs >= 5 * ours and error < 1e-6


def hmp():
    table = tmi_xr.read(DATA / "corpora" / "hmp.biom")
    model = table.tmi.fit(N_COMPONENTS, baseline=False, dispersion=0, ridge=3, progress=False)
    count = model.sizes["sample"] // 3
    slow, expected = timed(model.tmi.inpca)
    fast, found = timed(lambda: model.tmi.inpca(landmarks=count))
    # Both sets of coordinates are centred, so these cosines are the canonical correlations.
    correlations = np.cos(subspace_angles(found["embedding"].values, expected["embedding"].values))
    print(f"exact {slow:.2f} s; {count:,} landmarks {fast:.2f} s")
    print(f"canonical correlations {np.sort(correlations).round(6)} (target 0.99)")
    return correlations.min() >= 0.99


def scale(n_samples=1_000_000):
    small, large = random_model(n_samples // 10), random_model(n_samples)
    ratios = []
    for name, embed in {
        "isKL": lambda model: model.tmi.iskl().sizes,
        "landmark InPCA": lambda model: model.tmi.inpca(landmarks=1_000).sizes,
    }.items():
        short, long = timed(partial(embed, small), 3)[0], timed(partial(embed, large))[0]
        ratios.append(long / short)
        print(
            f"{name}: {short:.2f} s at N = {n_samples // 10:,}, {long:.2f} s at {n_samples:,}, "
            f"{ratios[-1]:.1f}× (target 11×); peak {peak_gigabytes():.2f} GB (target 4)",
            flush=True,
        )
    return max(ratios) <= 11 and peak_gigabytes() < 4


def logits():
    rng, ratios = np.random.default_rng(0), []
    for n_samples, n_examples in (60, 200), (1_500, 8), (12_000, 1):
        low_rank = rng.normal(size=(n_samples, 5)) @ rng.normal(size=(5, n_examples * 1_000))
        values = low_rank.astype(np.float32).reshape(n_samples, n_examples, 1_000)
        table = xr.DataArray(values, dims=("sample", "example", "state"))
        tracemalloc.start()
        seconds, _ = timed(partial(table.tmi.iskl, 3, independent="example", log=True))
        ratios.append(tracemalloc.get_traced_memory()[1] / table.nbytes)
        tracemalloc.stop()
        print(
            f"{table.shape}: {ratios[-1]:.1f}× the input (target 4×), {seconds:.1f} s", flush=True
        )
    return max(ratios) <= 4


if __name__ == "__main__":
    benchmarks = {"exact": exact, "hmp": hmp, "scale": scale, "logits": logits}
    if len(sys.argv) < 2 or sys.argv[1] not in benchmarks:
        sys.exit(__doc__)
    print(machine())
    random_model(500).tmi.inpca()  # warm-up
    sys.exit(0 if benchmarks[sys.argv[1]](*map(int, sys.argv[2:])) else "A target was missed.")
