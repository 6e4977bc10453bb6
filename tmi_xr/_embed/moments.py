"""isKL of an exponential family, in closed form from λ and m = ⟨Y⟩."""

from dataclasses import replace

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tmi_xr._arrays import Array
from tmi_xr._blocks.progress import compute_stepwise
from tmi_xr._blocks.scheduler import shared, task
from tmi_xr._blocks.table import row_slices
from tmi_xr._embed.divergences import paired, quadratic_form
from tmi_xr._embed.modes import as_dataset, capped
from tmi_xr._embed.scaling import KEPT_UP_TO, Modes, Spectrum, feature_triangle, modes_in_memory
from tmi_xr._errors import InputError, name_some
from tmi_xr._model import Manifold
from tmi_xr._schema.arguments import one_of
from tmi_xr._schema.data import with_labels
from tmi_xr._schema.factors import as_factor
from tmi_xr._schema.model import Model, finite
from tmi_xr._schema.names import coords_over

AXES = ("principal", "components")


def iskl_from_moments(
    intensive: ArrayLike,
    mean_extensive: ArrayLike,
    *,
    n_modes: int | None = None,
    axes: str = "principal",
) -> xr.Dataset:
    """Embed an exponential family whose states cannot be listed, from λ and ⟨Y⟩ alone.

    For q ∝ exp(−λY) the symmetrised KL is −Δλ·Δ⟨Y⟩, so Monte Carlo averages are enough. Mind the
    minus sign: an Ising model q ∝ exp(−βe + hm) has λ = (β, −h) and Y = (e, m).

    λ and ⟨Y⟩ are arrays of shape (N, K), or DataArrays over `sample` and `component`. `n_modes` and
    `axes` are as in `iskl`.

    Examples
    --------
    Gaussians of unit width have Y = −x, λ = μ and ⟨Y⟩ = −μ. They lie on a line:

    >>> import tmi_xr
    >>> line = tmi_xr.iskl_from_moments([[0.0], [1.0], [5.0]], [[0.0], [-1.0], [-5.0]])
    >>> line["embedding"].sel(mode=0).values.round(6)
    array([-2., -1.,  3.])
    """
    dims = ("sample", "component")
    lam = as_factor(intensive, "intensive", dims)
    means = as_factor(mean_extensive, "mean_extensive", dims)
    if lam.shape != means.shape:
        raise InputError(
            f"intensive has shape {lam.shape} and mean_extensive has {means.shape}, but both must "
            "be (N, K). Is one of them transposed?"
        )
    for dim in dims:
        if dim in lam.indexes and dim in means.indexes:
            lam, means = with_labels(lam, dim), with_labels(means, dim)
            if len(odd := lam.indexes[dim].symmetric_difference(means.indexes[dim])):
                raise InputError(
                    f"Only one of intensive and mean_extensive has the {dim} labels "
                    f"{name_some(odd)}. Give both the same labels."
                )
            means = means.sel({dim: lam.indexes[dim]})
    lam = lam.assign_coords({n: c for n, c in means.coords.items() if n not in lam.coords})
    lam = with_labels(with_labels(lam, "sample"), "component")
    means = finite(lam.copy(data=means.values), "mean_extensive holds")
    features = np.hstack([-finite(lam, "intensive holds").values, means.values])
    points = xr.Dataset(coords=coords_over(lam, "sample"))
    labels = lam["component"].values
    return closed_form(features, labels, points, "sample", n_modes, axes, source="moments")


def model_features(model: Model, intensive: Array, progress: bool | None = False) -> Array:
    """Return [−λ, m], since a model's sKL is −Δλ·Δm."""
    manifold = shared(model.manifold)
    slices = row_slices(len(intensive), len(model.offset), 2**25)
    means = [task(Manifold.mean_extensive, manifold, intensive[rows]) for rows in slices]
    return np.hstack([-intensive, np.concatenate(compute_stepwise(means, progress, "⟨Y⟩"))])


def closed_form(
    features: Array,
    components: Array,
    points: xr.Dataset,
    dim: str,
    n_modes: int | None,
    axes: str,
    **attrs: object,
) -> xr.Dataset:
    """Embed the features [−λ, m]."""
    n_points, rank = features.shape
    kept = capped(rank if n_modes is None else n_modes, n_points, rank)
    attrs = {"divergence": "skl", "axes": one_of("axes", axes, AXES), **attrs}
    if axes == "principal":
        modes = modes_in_memory(features, paired, kept)
        if modes.spectrum.rest and n_points <= KEPT_UP_TO:
            distances = quadratic_form(features, features, halves=True)
            modes = replace(modes, distances=distances * (1 - np.eye(n_points)))
        return as_dataset(modes, points, dim, **attrs)

    # Δλ·Δm is a difference of two squares.
    projection = np.kron([[1, -1], [1, 1]], np.eye(rank // 2)) / 2
    signs = np.repeat([1, -1], rank // 2)
    centred = feature_triangle(features)[1:, 1:] @ projection
    values = signs * np.sum(centred**2, axis=0)
    spectrum = Spectrum(values, centred, 0.0, values[signs > 0].sum())
    modes = Modes(features @ projection, spectrum, projection, np.zeros(rank))
    result = as_dataset(modes, points, dim, **attrs)
    result["signature"].values = signs
    # These modes are oblique, so ‖W − W_k‖ does not follow from their eigenvalues.
    left = [np.linalg.norm(centred[:, k:] * signs[k:] @ centred[:, k:].T) for k in range(rank + 1)]
    result["explained_stress"].values = 1 - np.array(left[1:]) / (left[0] or 1)
    result = result.assign_coords(mode_component=("mode", np.tile(components, 2)))
    return result.isel(mode=slice(n_modes))
