"""Naming states, and choosing components, for a picture."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._plot import style
from tmi_xr._plot.colors import values_along
from tmi_xr._schema.model import Model
from tmi_xr._schema.names import RANKS

MOST_PANELS = 12


def state_names(model: Model, places: Any, label: str | None) -> Array:
    """Return what to call the states at these positions."""
    return names_of(model.extensive.isel(state=places), label)


def names_of(states: xr.DataArray, label: str | None) -> Array:
    """Return what to call the states of any array that has their coords."""
    own = style.as_text(states["state"].values)
    if label is not None:
        names = style.as_text(values_along(states, label, "state", "label").values)
        return np.where(names == style.MISSING, own, names)
    found = np.full(len(own), "", dtype=object)
    for rank in (*RANKS[:-1], "gene_symbol"):
        if rank in states.coords and states[rank].dims == ("state",):
            names = style.as_text(states[rank].values)
            if rank == "species":  # often the epithet alone
                pairs = zip(found, names, strict=True)
                whole = [f"{up} {name}".strip() if name.islower() else name for up, name in pairs]
                names = np.where(names == style.MISSING, names, np.array(whole, dtype=object))
            found = np.where(names == style.MISSING, found, names)
    pairs = zip(found, own, strict=True)
    return np.array([f"{a} · {shortened(b, 12)}" if a and a != b else b for a, b in pairs], object)


def shortened(text: str, limit: int = 42) -> str:
    """Cut out the middle: sequences differ at the start, and lineages at the end."""
    half = (limit - 1) // 2
    return text if len(text) <= limit else f"{text[:half]}…{text[-half:]}"


def component_places(model: Model, components: Any, most: int | None = MOST_PANELS) -> Array:
    """Return the positions of the components that `components=` names; by default the first."""
    labels = model.extensive.indexes["component"]
    if components is None:
        return np.arange(len(labels))[:most]
    places = labels.get_indexer(pd.Index(np.ravel(np.asarray(components, dtype=object)).tolist()))
    if not places.size or (places < 0).any() or len(set(places)) < places.size:
        raise InputError(
            f"components must be different ones of {name_some(labels, 10)}, but it is "
            f"{components!r}."
        )
    return places


def labelled_points(model: Model) -> tuple[Array, str, xr.Dataset]:
    """Return λ, the dim that it lies along, and all that the model has along that."""
    points = model.listed_points().compute()
    dim = str(points.dims[0])
    holder = model.dataset if dim in model.dataset.dims else points.to_dataset(name="intensive")
    return points.values, dim, holder.assign_coords({dim: points[dim].values})


def component_name(model: Model, place: int) -> str:
    return f"λ {model.extensive.indexes['component'][place]}"
