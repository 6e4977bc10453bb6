"""Square matrices of squared distances: making them lazily, and embedding a user's own."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from tmi_xr._arrays import Array
from tmi_xr._arrays.reading import Reader
from tmi_xr._blocks.table import Block, lazy_square
from tmi_xr._embed import methods, routes
from tmi_xr._embed.divergences import Divergence
from tmi_xr._embed.inputs import USUAL, Options, as_samples
from tmi_xr._embed.modes import as_dataset, capped
from tmi_xr._embed.scaling import Bands
from tmi_xr._errors import InputError, name_some
from tmi_xr._samples.samples import Samples
from tmi_xr._schema.arguments import one_of
from tmi_xr._schema.data import with_labels
from tmi_xr._schema.names import coords_over

KINDS = {
    "bhattacharyya": Divergence("bhattacharyya"),
    "hellinger": Divergence("bhattacharyya", replicas=1.0),
    "skl": Divergence("skl"),
    "euclidean": Divergence("euclidean"),
}
_ASYMMETRY = 1e-6  # as a share of the largest distance; float32 rounding passes


def _tile(reader: Reader, measure: Divergence, labels: pd.Index, a: Block, b: Block) -> Array:
    """Return D between two stored blocks."""
    if a.rows.start > b.rows.start:  # the same arithmetic on both sides makes D exactly symmetric
        return _tile(reader, measure, labels, b, a).T
    held = reader(a.data, measure.features)
    result = reader(b.data, routes.tile, measure, held, (labels[a.rows], labels[b.rows]))
    return np.triu(result, 1) + np.triu(result, 1).T if a.rows == b.rows else result


def divergence(obj: xr.Dataset | xr.DataArray, kind: str, options: Options) -> xr.DataArray:
    measure = KINDS[one_of("kind", kind, KINDS)]
    samples = as_samples(obj, options, real=kind == "euclidean")
    if kind == "skl":
        routes.check_zeros(samples, samples)
    tile = partial(_tile, samples.reader, measure, samples.labels)
    return labelled_square(lazy_square(tile, samples.blocks(routes.TILE_ROWS)), samples, kind)


def labelled_square(squares: ArrayLike, samples: Samples, kind: str) -> xr.DataArray:
    coords = {
        f"{name}_{side}": (f"{samples.dim}_{side}", coord.values, coord.attrs)
        for side in "ij"
        for name, coord in samples.points.coords.items()
    }
    return xr.DataArray(
        squares,
        coords,
        (f"{samples.dim}_i", f"{samples.dim}_j"),
        "divergence",
        {"long_name": "squared distance", "divergence": kind},
    )


def square_dim(obj: xr.Dataset | xr.DataArray) -> str | None:
    """Return "sample" for a DataArray over `sample_i` and `sample_j`, and likewise for `step`."""
    if isinstance(obj, xr.DataArray):
        for dim in ("sample", "step"):
            if set(obj.dims) == {f"{dim}_i", f"{dim}_j"}:
                return dim
    return None


def mds(
    obj: xr.Dataset | xr.DataArray, n_modes: int, kind: str | None, options: Options
) -> xr.Dataset:
    if (dim := square_dim(obj)) and isinstance(obj, xr.DataArray):
        if kind is not None or replace(options, quiet=False) != USUAL:
            raise InputError("These are squared distances already. Pass n_modes alone.")
        return _mds_of_distances(obj, dim, n_modes)
    kind = one_of("divergence", "euclidean" if kind is None else kind, KINDS)
    if KINDS[kind].kind == "bhattacharyya":
        return methods.inpca(obj, n_modes, options, KINDS[kind].replicas)
    return (methods.iskl if kind == "skl" else methods.pca)(obj, n_modes, options)


def distances_to(array: xr.DataArray, dim: str, columns: pd.Index) -> tuple[Array, xr.Dataset]:
    """Return finite distances with their columns in this order, and the coords of their rows."""
    rows, others = f"{dim}_i", f"{dim}_j"
    if array.dtype.kind not in "iuf":
        raise InputError(f"Distances must be real numbers, not {array.dtype}. Use .astype(float).")
    array = with_labels(with_labels(array, rows), others).transpose(rows, others)
    if len(lacking := columns.difference(array.indexes[others], sort=False)):
        raise InputError(f"{others} lacks the labels {name_some(lacking)}. Add their distances.")
    if not array.indexes[others].equals(columns):
        array = array.isel({others: array.indexes[others].get_indexer(columns)})
    values = np.asarray(array.values, dtype=np.float64)
    if not (finite := np.isfinite(values)).all():
        i, j = divmod(int(np.argmin(finite)), len(columns))
        raise InputError(
            f"The distance between {name_some([array.indexes[rows][i]])} and "
            f"{name_some([columns[j]])} is {values[i, j]}. Leave one of them out. If zeros are the "
            "cause, take the distances of a fitted model, or with a pseudocount."
        )
    coords = {
        str(name).removesuffix("_i"): (dim, coord.values, coord.attrs)
        for name, coord in coords_over(array, rows).items()
    }
    return values, xr.Dataset(coords=coords)


def _mds_of_distances(array: xr.DataArray, dim: str, n_modes: int) -> xr.Dataset:
    if array.shape[0] != array.shape[1]:
        raise InputError(
            f"The distances must be square, but their shape is {array.shape}. To place new "
            "samples, use embedding.tmi.project(distances)."
        )
    n_modes = capped(n_modes, len(array))
    routes.check_size(len(array), n_modes, "Use inpca or iskl, which need no such matrix.", 1)
    for side, other in ((f"{dim}_i", f"{dim}_j"), (f"{dim}_j", f"{dim}_i")):
        if side not in array.coords and other in array.coords:
            array = array.assign_coords({side: array[other].values})
    labels = with_labels(array, f"{dim}_i").indexes[f"{dim}_i"]
    values, points = distances_to(array, dim, labels)
    allowed = _ASYMMETRY * max(values.max(), -values.min())
    if (odd := np.abs(values.diagonal()) > allowed).any():
        raise InputError(
            f"The distance of {name_some(labels[odd])} to itself is not 0. Pass squared "
            "distances, not similarities."
        )
    bands = []
    for start in range(0, len(values), routes.TILE_ROWS):
        rows = slice(start, start + routes.TILE_ROWS)
        band, mirrored = values[rows, start:], values[start:, rows].T
        if (odd := np.abs(band - mirrored) > allowed).any():
            pair = labels[start:][list(np.argwhere(odd)[0])]
            raise InputError(
                f"The distances are not symmetric, as between {name_some(pair)}. Average the two "
                "directions: distances.copy(data=(distances.values + distances.values.T) / 2)."
            )
        bands.append((band + mirrored) / 2)
    modes, kind = Bands(bands).modes(n_modes), array.attrs.get("divergence", "given")
    return as_dataset(modes, points, dim, divergence=kind, source="distances")
