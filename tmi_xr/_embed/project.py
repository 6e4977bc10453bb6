"""Placing new samples in an embedding."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._embed import routes
from tmi_xr._embed.distances import distances_to, square_dim
from tmi_xr._embed.divergences import Divergence
from tmi_xr._embed.inputs import Options, as_distributions, as_samples
from tmi_xr._embed.methods import manifold_checksum
from tmi_xr._embed.modes import OF_PCA, OF_THE_MODES, as_embedding, is_fitted, with_points
from tmi_xr._embed.moments import model_features
from tmi_xr._embed.scaling import checksum
from tmi_xr._errors import InputError, name_some
from tmi_xr._samples.matching import check_same_manifold, on_states
from tmi_xr._samples.samples import Samples
from tmi_xr._schema.names import coords_over, kind_of

Source: TypeAlias = xr.Dataset | xr.DataArray


def project(obj: Source, new: Source, reference: Source | None) -> xr.Dataset:
    embedding, dim = as_embedding(obj)
    is_pca = set(OF_PCA) <= set(embedding.variables)
    can_place = is_pca or {"projection", "projection_shift"} <= {*embedding.variables}
    if "source" not in embedding.attrs or not can_place:
        raise InputError(
            "This embedding has lost what project needs. Keep all of its variables, coords and "
            "attrs; select samples or modes with .sel."
        )
    frame = embedding[[name for name in embedding if name in (*OF_THE_MODES, *OF_PCA)]]
    kept = [d for d in embedding.dims if d not in (dim, "tmi_other")]
    frame = frame.drop_vars(list(frame.coords)).assign_coords(coords_over(embedding, *kept))
    frame = frame.compute().drop_encoding()

    if (square := square_dim(new)) is not None and "anchor" in frame.indexes:
        assert isinstance(new, xr.DataArray)
        distances, points = distances_to(new, square, frame.indexes["anchor"])
        placed = distances @ _projection(frame) + frame["projection_shift"].values
        return with_points(frame, placed, points, square)
    if frame.attrs["source"] == "distances":
        raise InputError(
            "This embedding was made from distances, so pass squared distances again: a DataArray "
            "with the new samples along 'sample_i' and the embedded ones along 'sample_j'."
        )
    if frame.attrs["source"] == "moments":
        raise InputError(
            "This embedding was made from moments, and has no states to compare on. Join the new "
            "moments to the old, and call iskl_from_moments again."
        )
    is_data = kind_of(new) == "data" and square is None
    if is_data and is_fitted(frame) and reference is not None and kind_of(reference) == "model":
        new = reference.tmi.transform(new)
    samples, placed = _by_axes(frame, new) if is_pca else _by_reference(frame, new, reference)
    return with_points(frame, placed, samples.points, samples.dim)


def _projection(frame: xr.Dataset) -> Array:
    return frame["projection"].transpose(..., "mode").values


def _read_alike(frame: xr.Dataset, obj: Source, real: bool = False, quiet: bool = False) -> Samples:
    """Read data as those of the embedding were read."""
    options = Options.recorded(frame.attrs, obj)
    options = Options(independent=options.independent) if kind_of(obj) == "model" else options
    return as_samples(obj, replace(options, quiet=quiet), real=real)


def _by_axes(frame: xr.Dataset, new: Source) -> tuple[Samples, Array]:
    cells = xr.Dataset(coords={"state": frame["state"].values})
    samples = on_states(_read_alike(frame, new, real=True), cells, "embedding", real=True)
    axes = frame["axes"].transpose("state", "mode").values
    placed = routes.times(samples, Divergence("euclidean"), axes)
    return samples, placed - frame["state_mean"].values @ axes


def _by_reference(
    frame: xr.Dataset, new: Source, reference: Source | None
) -> tuple[Samples, Array]:
    attrs = frame.attrs
    origin = "data" if attrs["source"] == "data" else "model"
    if reference is None or kind_of(reference) != origin:
        raise InputError(
            f"This embedding was made from {'data' if origin == 'data' else 'a model'}. Pass that "
            f"as the reference: embedding.tmi.project(new, {origin})."
        )
    old, samples = _read_alike(frame, reference, quiet=True), _read_alike(frame, new)
    if len({s.reading.form == "log_rates" for s in (samples, old)}) > 1:
        raise InputError(
            "A Poisson model has rates, which cannot be compared with distributions. Pass new "
            "samples of the reference's own kind."
        )
    divergence = Divergence(attrs["divergence"], attrs.get("replicas", 0.0))
    if "anchor" in frame.indexes:
        samples = as_distributions(on_states(samples, old.cells, "embedding"))
        placed = _by_anchors(frame, samples, old, divergence)
    elif old.model is not None and samples.model is not None:
        _check_reference(frame, manifold_checksum(old.model))
        check_same_manifold(samples.model, old.model, "reference")
        placed = model_features(samples.model, samples.table.array) @ _projection(frame)
    else:
        cells = xr.Dataset(coords={dim: frame[dim].values for dim in old.cells.dims})
        samples = as_distributions(on_states(samples, cells, "embedding"))
        routes.check_zeros(samples, on_states(old, cells, "embedding"))
        placed = routes.times(samples, divergence, _projection(frame))
    return samples, placed + frame["projection_shift"].values


def _by_anchors(frame: xr.Dataset, samples: Samples, old: Samples, divergence: Divergence) -> Array:
    labels = frame.indexes["anchor"]
    positions = old.labels.get_indexer(labels)
    if (positions < 0).any():
        raise InputError(
            f"The reference lacks the samples {name_some(labels[positions < 0])}. Pass all of "
            "what the embedding was made from, even if you selected from the embedding since."
        )
    order = np.argsort(positions)
    anchors, places = old.take(positions[order]), np.argsort(order)
    first = routes.place(anchors, anchors.take(places[:1]), divergence, np.ones((1, 1)))
    _check_reference(frame, checksum(first[places, 0]))
    if divergence.kind == "skl":
        routes.check_zeros(samples, anchors)
    return routes.place(samples, anchors, divergence, _projection(frame)[order])


def _check_reference(frame: xr.Dataset, found: float) -> None:
    if not np.isclose(found, frame.attrs["reference_check"], rtol=1e-6, atol=1e-9):
        raise InputError(
            "The reference has other values than those that the embedding was made from. Pass the "
            "same data or model, with all of its states, or embed this one anew."
        )
