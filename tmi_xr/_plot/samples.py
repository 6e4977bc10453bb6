"""The samples of a model or an embedding as points, with the look that a plot's arguments give."""

from collections.abc import Hashable, Sequence
from itertools import compress
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._plot.axes import Axis
from tmi_xr._plot.cloud import NEW, SHAPES, Cloud, categories, colors_of
from tmi_xr._plot.text import MISSING, as_text
from tmi_xr._schema.arguments import Coord, Coords, values_along
from tmi_xr._schema.model import Model

Labels: TypeAlias = Sequence[Hashable] | None  # of components, modes or topics


def places_of(argument: str, wanted: Labels, labels: pd.Index, most: int | None = None) -> Array:
    """Return the positions of the labels that an argument names; by default the first `most`."""
    if wanted is None:
        return np.arange(len(labels))[:most]
    places = labels.get_indexer(pd.Index(np.ravel(np.asarray(wanted, dtype=object)).tolist()))
    if not places.size or (places < 0).any() or len(set(places)) < places.size:
        raise InputError(
            f"{argument} must be different ones of {name_some(labels, 10)}, but it is {wanted!r}."
        )
    return places


def rows_by_value(values: Array) -> list[Array]:
    """Return the positions that share each value. Gaps belong to none."""
    names = pd.Series(as_text(values))
    return [rows for name, rows in names.groupby(names).indices.items() if name != MISSING]


class Points(NamedTuple):
    ds: xr.Dataset  # with all that lies along the points
    dim: str
    labels: pd.Index  # of the components or modes
    axes: list[Axis]  # one for each of those, with the values of any new points last
    new: "Points | None" = None

    def column(self, what: Coord, argument: str) -> tuple[str, Array]:
        """Return a coord's name, and its value at each point. New points that lack it have gaps."""
        given = values_along(self.ds, what, self.dim, argument)
        name = argument if given.name is None else str(given.name)
        if self.new is None:
            return name, given.values
        ds, dim = self.new.ds, self.new.dim
        if isinstance(what, xr.DataArray) and what.dims == (dim,) and dim in what.indexes:
            added = what.to_series().reindex(ds[dim].values).to_numpy()
        elif name in ds.variables and ds[name].dims in ((), (dim,)):
            added = np.broadcast_to(ds[name].values, ds.sizes[dim])
        else:
            added = np.full(ds.sizes[dim], None)
        # As objects, whole numbers stay whole beside gaps.
        old = pd.Series(given.values, dtype=object if pd.isna(added).all() else None)
        return name, pd.concat([old, pd.Series(added)]).to_numpy()

    def cloud(
        self,
        color: Coord | None,
        hover: Coords | None = None,
        trajectory: Coord | bool | None = None,
        marker: Coord | None = None,
    ) -> Cloud:
        """Return the look that the arguments of `plot.embedding` ask for."""
        sets = [self] if self.new is None else [self, self.new]
        labels = np.concatenate([each.ds[each.dim].to_index().astype(object) for each in sets])
        rows, n_old = np.arange(len(labels)), self.ds.sizes[self.dim]
        shown, is_new = {self.dim: labels}, rows >= n_old
        asked = [] if hover is None else [hover] if isinstance(hover, Coord) else hover
        shown |= dict(self.column(what, "hover") for what in asked)

        colors = shapes = None
        if color is not None:
            name, raw = self.column(color, "color")
            if self.new and pd.isna(raw[is_new]).all() and colors_of(name, raw[:n_old]).palette:
                raw = np.where(is_new, NEW, raw)  # new points that have no category become one
            colors, shown[name] = colors_of(name, raw, n_old), raw
        elif self.new:
            colors = colors_of("points", np.where(is_new, NEW, "old points"), n_old)
        if marker is not None:
            name, shown[name] = self.column(marker, "marker")
            shapes = pd.Series(categories(shown[name], n_old), name=name)
            if shapes.nunique() > len(SHAPES):
                raise InputError(
                    f"marker= has {len(SHAPES)} shapes, and {name!r} has {shapes.nunique():,} "
                    "values. Show it with color= or hover=, or merge some values."
                )
        if trajectory is None or isinstance(trajectory, bool):
            joins = [each.dim == "step" if trajectory is None else trajectory for each in sets]
            lines = list(compress(np.split(rows, [n_old]), joins))
        else:
            name, shown[name] = self.column(trajectory, "trajectory")
            lines = rows_by_value(shown[name])
        return Cloud(shown, colors, shapes, len(rows) - n_old, lines)


def points_of(model: Model) -> Points:
    points = model.listed_points().compute()
    dim, labels = str(points.dims[0]), model.extensive.indexes["component"]
    ds = model.dataset if dim in model.dataset.dims else points.to_dataset(name="intensive")
    axes = [Axis(f"lambda_{i}", f"λ {k}", points.values[:, i]) for i, k in enumerate(labels)]
    return Points(
        ds if dim in ds.indexes else ds.assign_coords({dim: points[dim]}), dim, labels, axes
    )
