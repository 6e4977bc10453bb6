"""Naming states, and choosing components, for a picture."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._plot.cloud import Axis
from tmi_xr._plot.text import MISSING, as_text, shortened
from tmi_xr._schema.arguments import values_along
from tmi_xr._schema.model import Model
from tmi_xr._schema.names import GENE_SYMBOLS, RANKS

Labels: TypeAlias = Sequence[Hashable] | None  # of components, modes or topics
MOST_PANELS = 12  # by default, which fill a screen


def state_names(model: Model, places: Array | list[int] | slice, label: str | None) -> Array:
    """Return what to call the states at these positions."""
    return names_of(model.extensive.isel(state=places), label)


def names_of(states: xr.DataArray, label: str | None) -> Array:
    """Return what to call the states of any array that has their coords."""
    own = as_text(states["state"].values)
    if label is not None:
        names = as_text(values_along(states, label, "state", "label").values)
        return np.where(names == MISSING, own, names)
    found = np.full(len(own), "", dtype=object)
    for rank in (*RANKS[:-1], *GENE_SYMBOLS):
        if rank in states.coords and states[rank].dims == ("state",):
            names = as_text(states[rank].values)
            if rank == "species":  # often the epithet alone
                pairs = zip(found, names, strict=True)
                whole = [f"{up} {name}".strip() if name.islower() else name for up, name in pairs]
                names = np.where(names == MISSING, names, np.array(whole, dtype=object))
            found = np.where(names == MISSING, found, names)
    pairs = zip(found, own, strict=True)
    named = [
        b if a in ("", b, b.partition(" ")[2]) else f"{a} · {shortened(b, 12)}" for a, b in pairs
    ]
    return np.array(named, object)


def component_places(model: Model, components: Labels, most: int | None = MOST_PANELS) -> Array:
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


class Points(NamedTuple):
    """The samples of a model or of an embedding."""

    ds: xr.Dataset  # with all that lies along them
    dim: str
    axes: dict[Hashable, Axis]  # by the label of the component or mode

    def axis(self, place: int) -> Axis:
        return list(self.axes.values())[place]

    @property
    def size(self) -> int:
        return self.ds.sizes[self.dim]

    @property
    def labels(self) -> dict[str, Array]:
        """Return what a hover shows of each point."""
        return {self.dim: self.ds[self.dim].values}


def points_of(model: Model) -> Points:
    points = model.listed_points().compute()
    dim, labels = str(points.dims[0]), model.extensive["component"].values.tolist()
    ds = model.dataset if dim in model.dataset.dims else points.to_dataset(name="intensive")
    axes = {k: Axis(f"lambda_{i}", f"λ {k}", points.values[:, i]) for i, k in enumerate(labels)}
    return Points(ds.assign_coords({dim: points[dim].values}), dim, axes)
