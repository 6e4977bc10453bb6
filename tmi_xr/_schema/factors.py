"""Models made of known factors."""

from collections.abc import Hashable

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tmi_xr._errors import InputError
from tmi_xr._model import FAMILIES
from tmi_xr._schema.arguments import one_of
from tmi_xr._schema.data import with_labels
from tmi_xr._schema.model import Model, finite
from tmi_xr._schema.names import FORMAT, coords_over, variable


def make_model(intensive: ArrayLike, extensive: ArrayLike, *, family: str = "gibbs") -> xr.Dataset:
    """Make a model from known factors, which are kept as given.

    λ and Y are arrays of the shapes (N, K) and (K, d), or DataArrays over `sample`, `component` and
    `state`. `family` is `"gibbs"` for q = softmax(−λY), or `"poisson"` for q = exp(−λY).

    Examples
    --------
    >>> import tmi_xr
    >>> coin = tmi_xr.make_model([[0.0], [1.0]], [[-1.0, 1.0]])
    >>> dict(coin.sizes)
    {'sample': 2, 'component': 1, 'state': 2}
    """
    family = one_of("family", family, FAMILIES)
    lam = as_factor(intensive, "intensive", ("sample", "component"))
    y = as_factor(extensive, "extensive", ("component", "state"))
    if lam.sizes["component"] != y.sizes["component"]:
        raise InputError(
            f"intensive has shape {lam.shape} and extensive has {y.shape}, but they must be (N, K) "
            "and (K, d) with the same K. Is one of them transposed?"
        )
    if "component" in lam.indexes and "component" not in y.indexes:
        y = y.assign_coords(component=lam["component"].values)
    y = with_labels(with_labels(y, "component"), "state")
    attrs = {"tmi_format": FORMAT, "tmi_family": family}
    stored = variable("extensive", ("component", "state"), y.data, **attrs)
    ds = xr.Dataset({"extensive": stored}, coords_over(y, "component", "state"))
    model = Model(ds, lam, finite(y, "extensive holds"), np.zeros(y.shape[1]), FAMILIES[family])
    return model.at(model.points(with_labels(lam, "sample")))


def as_factor(values: ArrayLike, name: str, dims: tuple[Hashable, Hashable]) -> xr.DataArray:
    if isinstance(values, xr.DataArray):
        if set(values.dims) != set(dims):
            raise InputError(
                f"{name} must have the dims {dims}, but it has {values.dims}. Use .rename."
            )
        array = values.transpose(*dims)
    elif np.ndim(values) != 2:
        raise InputError(
            f"{name} must be 2-D, over {dims}, but its shape is {np.shape(values)}. Use .reshape."
        )
    else:
        array = xr.DataArray(values, dims=dims)
    if array.dtype.kind not in "biuf" or array.size == 0:
        raise InputError(f"{name} must hold real numbers, not {array.size} of {array.dtype}.")
    return array.astype(np.float64)
