"""Figures 1 and 3 of Dixit (2020): learn the energies of an Ising model from 50 distributions.

The paper's text does not give the graph of its eight spins, so this takes a ring.

    python examples/ising.py [folder for ising.png]
"""

import sys
from itertools import product
from pathlib import Path

import holoviews as hv
import numpy as np
import xarray as xr
from scipy.linalg import subspace_angles

import tmi_xr

spins = np.array(list(product([-1, 1], repeat=8)))
energies = xr.DataArray(
    [spins.sum(axis=1), (spins * np.roll(spins, 1, axis=1)).sum(axis=1)],  # equations 20 and 21
    {"component": ["E_mag", "E_int"]},
    ("component", "state"),
)
fields = np.random.default_rng(0).uniform(-1, 1, (50, 2))  # H and J
truth = tmi_xr.make_model(fields, energies)

distributions = truth.tmi.reconstruct()
model = distributions.tmi.fit(2, baseline=False, dispersion=0, ridge=0).tmi.align(energies)
angle = subspace_angles(model["extensive"].values.T, energies.values.T).max()
print(f"Largest angle between the fitted and the true energies: {angle:.1e} radians")

hv.extension("matplotlib")
corners = np.exp(2j * np.pi * np.arange(9) / 8)
ring = hv.Curve((corners.real, corners.imag)).opts(
    color="black", marker="o", ms=14, padding=0.2, xaxis=None, yaxis=None, title="1a: the spins"
)
panels = [ring]
for letter, name in zip("bc", energies["component"].values, strict=True):
    true = hv.Curve(energies.loc[name].values, "state", name, label="true")
    fitted = hv.Scatter(model["extensive"].loc[name].values, "state", name, label="fitted")
    both = true.opts(color="black", linewidth=0.6) * fitted.opts(color="red", s=8)
    panels.append(both.opts(title=f"1{letter}: {name}", ylim=(-9, 13), legend_cols=2))

axis = np.linspace(-1, 1, 101)
grid = xr.DataArray(np.stack(np.meshgrid(axis, axis), axis=-1), dims=("J", "H", "component"))
trace = np.trace(model.tmi.metric(at=grid).values, axis1=-2, axis2=-1)
heat = hv.Image((axis, axis, np.log(trace)), ["H", "J"], "ln tr g")
samples = hv.Points(model["intensive"].values, ["H", "J"]).opts(color="black", s=14)
panels.append((heat.opts(cmap="viridis", colorbar=True) * samples).opts(title="3: fitted H and J"))

figure = hv.Layout(panels).cols(2).opts(sublabel_format="", hspace=0.3, vspace=0.3)
hv.save(figure, Path(*sys.argv[1:2], "ising.png"), dpi=100)
