"""The skies that ΛCDM predicts, embedded from our own distances. Needs `pip install camb`."""

import camb
import holoviews as hv
import numpy as np
import xarray as xr

import tmi_xr  # noqa: F401  (registers .tmi)

hv.extension("matplotlib")

ell = np.arange(2, 601)
spectra, hubble = [], []
for h0 in np.linspace(50, 90, 6):
    universe = camb.set_params(H0=h0, ombh2=0.0224, omch2=0.12, tau=0.054, lmax=600)
    universe.DoLensing, universe.NonLinear = False, camb.model.NonLinear_none
    transfer = camb.get_transfer_functions(universe)  # the slow part, which nₛ does not change
    for tilt in (0.9, 0.96, 1.02):
        universe.InitPower.set_params(As=2.1e-9, ns=tilt)
        transfer.power_spectra_from_transfer(universe.InitPower)
        tt, ee, _, te = transfer.get_unlensed_scalar_cls(600, CMB_unit="muK")[ell].T
        for amplitude in np.geomspace(0.6, 1.6, 12):  # without lensing, Aₛ only scales a spectrum
            spectra.append(amplitude * np.array([tt, ee, te]))
            hubble.append(h0)


def log_determinant(spectra: np.ndarray) -> np.ndarray:
    """Each multipole is 2l + 1 independent Gaussian pairs (T, E), so their ln det add."""
    tt, ee, te = np.moveaxis(spectra, 1, 0)
    return np.log(tt * ee - te**2) @ (2 * ell + 1)


# −2 ln BC between Gaussians of zero mean: ln det of their mean covariance, less the mean ln det.
skies = np.array(spectra)
own = log_determinant(skies)
squared = [log_determinant((sky + skies) / 2) - (own[i] + own) / 2 for i, sky in enumerate(skies)]
manifold = xr.DataArray(squared, dims=("sample_i", "sample_j")).tmi.mds(8)
manifold = manifold.assign_coords({"H₀": ("sample", hubble)})
print(f"Three modes explain {manifold.explained_stress[2]:.0%} of the stress")

figure = manifold.tmi.plot.embedding(color="H₀") + manifold.tmi.plot.spectrum()
figure.opts(sublabel_format="", hspace=0.6)
hv.save(figure, "cmb.png", dpi=80)
