"""A sum of exponentials is a hyperribbon: each of its widths is a fraction of the one before."""

import holoviews as hv
import numpy as np
import xarray as xr

import tmi_xr

hv.extension("matplotlib")

# y(t) is the mean of exp(−θt) over six rates θ, and the parameters are ln θ.
times = np.linspace(0.25, 5, 20)
rates = np.exp(np.random.default_rng(0).uniform(-2.5, 2.5, (4000, 6)))
curves = np.exp(-rates[:, None] * times[:, None]).mean(axis=2)
ribbon = xr.DataArray(curves, {"y(0.25)": ("sample", curves[:, 0])}, ("sample", "state")).tmi.pca(6)
widths = np.ptp(ribbon["embedding"].values, axis=0)

decays = np.outer(times, np.geomspace(0.3, 3, 6))
local = tmi_xr.sloppy_spectrum(-decays * np.exp(-decays) / 6)["singular_value"].values
print("Widths of the whole manifold:", np.array2string(widths, precision=4))
print("Singular values at one point:", np.array2string(local, precision=4))

spectra = hv.Overlay(
    [
        hv.Scatter(values, "mode", "length", label=name).opts(
            logy=True, s=50, aspect="auto", padding=0.1
        )
        for name, values in {"PCA widths": widths, "Jacobian's σ": local}.items()
    ]
)
figure = ribbon.tmi.plot.embedding(color="y(0.25)") + spectra
figure.opts(sublabel_format="", hspace=0.6, fig_size=130)
hv.save(figure, "hyperribbon.png", dpi=80)
