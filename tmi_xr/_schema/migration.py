"""The one step that brings what earlier releases stored up to the newest format."""

import hashlib
import json

import numpy as np
import xarray as xr

_SUBSET_RATIO = 1.2  # of ‖Y‖² to ‖λ‖², below which the samples are taken to be all that were fitted


def migrated(stored: xr.Dataset) -> xr.Dataset:
    """Return a model or a checkpoint with what formats 1 and 2 did not record.

    Models pass here when they are used, since those saved by `to_netcdf` never meet our store.
    """
    if "tmi_checkpoint" in stored.attrs and "tmi_learned" not in stored.attrs:
        return _checkpoint(stored)
    if "fit_weight" in stored and "tmi_fit_weight" not in stored["extensive"].attrs:
        return _model(stored)
    return stored


def _model(stored: xr.Dataset) -> xr.Dataset:
    """Add the weight of all fitted samples. A fit ended with ‖λ‖ = ‖Y‖, which shows a subset."""
    intensive, extensive = stored["intensive"].values, stored["extensive"].values
    ratio = np.sum(extensive**2) / max(np.sum(intensive**2), 1e-300)
    listed = float(stored["fit_weight"].sum())
    whole = float(listed * ratio) if ratio > _SUBSET_RATIO else listed
    return stored.assign(extensive=stored["extensive"].assign_attrs(tmi_fit_weight=whole))


def _checkpoint(stored: xr.Dataset) -> xr.Dataset:
    """Add the defaults under which it was begun, which learned nothing."""
    call, solver = (json.loads(stored.attrs[name]) for name in ("tmi_checkpoint", "tmi_solver"))
    defaults = {"ridge": float(call["ridge"])}
    if not call.get("dispersion"):
        defaults["dispersion"] = 0
    if call["baseline or covariates"] == hashlib.sha256().hexdigest():  # of no known λ
        defaults["baseline"] = False
    # The φ under which the objective was measured was not kept.
    solver |= {"slack": np.inf, "falls": []}
    return stored.assign_attrs(tmi_defaults=json.dumps(defaults), tmi_solver=json.dumps(solver))
