"""Ising models: Hellinger's embedding collapses as they grow, and the intensive ones do not."""

import holoviews as hv
import numpy as np

import tmi_xr

hv.extension("matplotlib")

# q ∝ exp(−βe + hm), so λ = (β, −h) and Y = (e, m).
beta, h = (v.ravel() for v in np.mgrid[0.02:0.6:20j, -0.4:0.4:21j])
intensive = np.column_stack([beta, -h])
coords = {"β": ("sample", beta), "h": ("sample", h)}


def energy_and_magnetisation(spins: np.ndarray) -> np.ndarray:
    bonds = spins * (np.roll(spins, 1, axis=1) + np.roll(spins, 1, axis=2))
    return np.array([-bonds.sum(axis=(1, 2)), spins.sum(axis=(1, 2))])


def every_state(side: int) -> np.ndarray:
    bits = np.arange(2 ** (side**2))[:, None] >> np.arange(side**2) & 1
    return energy_and_magnetisation((2 * bits - 1).reshape(-1, side, side))


def monte_carlo(side: int, sweeps: int) -> np.ndarray:
    """Return ⟨e⟩ and ⟨m⟩ at every (β, h), from heat-bath sweeps of a checkerboard."""
    rng, black = np.random.default_rng(0), np.indices((side, side)).sum(axis=0) % 2 == 0
    spins = np.where(h < 0, -1, 1)[:, None, None] * np.ones((side, side), np.int8)
    history = []
    for _ in range(sweeps):
        for squares in (black, ~black):
            neighbours = sum(np.roll(spins, step, axis) for step in (1, -1) for axis in (1, 2))
            field = beta[:, None] * neighbours[:, squares] + h[:, None]
            spins[:, squares] = np.where(rng.uniform(-1, 1, field.shape) < np.tanh(field), 1, -1)
        history.append(energy_and_magnetisation(spins))
    return np.mean(history[sweeps // 4 :], axis=0).T


small, large = (tmi_xr.make_model(intensive, every_state(n)).assign_coords(coords) for n in (2, 4))
lattice = tmi_xr.iskl_from_moments(intensive, monte_carlo(16, 400)).assign_coords(coords)
embeddings = {
    "2×2, Hellinger": small.tmi.inpca(replicas=1),
    "4×4, Hellinger": large.tmi.inpca(replicas=1),
    "64² replicas of 2×2, Hellinger": small.tmi.inpca(replicas=64**2),
    "2×2 or its replicas, InPCA": small.tmi.inpca(),
    "4×4, InPCA": large.tmi.inpca(),
    "16×16 by Monte Carlo, isKL": lattice,
}
for name, embedding in embeddings.items():
    print(f"{name}: three modes explain {embedding.explained_stress[2]:.0%} of the stress")

figure = hv.Layout([e.tmi.plot.embedding(color="β").relabel(n) for n, e in embeddings.items()])
figure.cols(3).opts(shared_axes=False, sublabel_format="", hspace=0.7, vspace=0.4)
hv.save(figure, "ising_embeddings.png", dpi=70)
