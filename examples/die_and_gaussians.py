"""Why intensive embeddings: a die on the sphere, and Gaussians under three distances."""

import holoviews as hv
import numpy as np
import xarray as xr

import tmi_xr

hv.extension("matplotlib")

# All three-sided dice. Hellinger's embedding is √p, which is an octant of the unit sphere.
roots = np.array([(a, b, 24 - a - b) for a in range(25) for b in range(25 - a)])
dice = tmi_xr.from_table(roots**2 / np.sum(roots**2, axis=1, keepdims=True))
dice = dice.assign_coords({"p(1)": dice["observed"].isel(state=0, drop=True).compute()})
octant = dice.tmi.inpca(3, replicas=1)

# Gaussians of one width. Far apart they are all orthogonal, so Hellinger crumples their line.
x = xr.DataArray(np.linspace(-40, 40, 801), dims="state")
mu = xr.DataArray(np.linspace(-12, 12, 200), dims="sample")
log_p = (-((x - mu) ** 2) / 2).assign_coords(μ=mu)
crumpled = log_p.tmi.inpca(3, replicas=1, log=True)
straight = log_p.tmi.inpca(3, log=True)

# Gaussians of any width make a hyperbolic plane, which lies flat in 2 + 2 dimensions.
mu, sigma = (xr.DataArray(v.ravel(), dims="sample") for v in np.mgrid[-1:1:31j, 0.7:2:21j])
log_p = (-(((x - mu) / sigma) ** 2) / 2).assign_coords(σ=sigma)
hyperbolic = log_p.tmi.iskl(4, log=True)

print("Stress that one mode explains, of Gaussians of one width:")
print(f"  Hellinger {crumpled.explained_stress[0]:.0%}, InPCA {straight.explained_stress[0]:.0%}")
print("isKL signature of Gaussians (μ, σ):", hyperbolic["signature"].values)

figure = (
    octant.tmi.plot.embedding(color="p(1)", modes=(0, 1, 2)).relabel("Dice, Hellinger")
    + crumpled.tmi.plot.embedding(color="μ", modes=(0, 1, 2)).relabel("Gaussians (μ), Hellinger")
    + straight.tmi.plot.embedding(color="μ").relabel("Gaussians (μ), InPCA")
    + hyperbolic.tmi.plot.embedding(color="σ", modes=(0, 1, 2)).relabel("Gaussians (μ, σ), isKL")
)
figure.cols(2).opts(shared_axes=False, sublabel_format="", hspace=0.6, fig_size=130)
hv.save(figure, "die_and_gaussians.png", dpi=80)
