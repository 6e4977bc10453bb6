"""Turning a model's components, which leaves q alone."""

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import linalg

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._geometry.fisher import independent_directions
from tmi_xr._model import Family
from tmi_xr._schema.data import with_labels
from tmi_xr._schema.model import Model, as_model

_UNRELATED = 1e-8  # the cosine of an angle between the spans that counts as a right angle


def align(model: Model, reference: xr.Dataset | ArrayLike) -> xr.Dataset:
    """Regress the reference's Y on the model's (section V)."""
    target = _reference(model, reference)
    states = model.states
    places = target.indexes["state"].get_indexer(states)
    own, wanted = model.extensive.values[:, places >= 0], target.values[:, places[places >= 0]]
    k, n_given = len(own), len(wanted)
    if n_given > k:
        raise InputError(
            f"The reference has {n_given} components, and the model only {k}. Choose some with "
            ".isel(component=[...]), or fit more."
        )
    if own.shape[1] < k + model.family.normalised:
        raise InputError(
            f"The model and the reference share {own.shape[1]} state(s), too few for {k} "
            f"components. The model's are {name_some(states)}, and the reference's are "
            f"{name_some(target.indexes['state'])}. Give them the same labels."
        )
    basis, to_basis = _basis(own, model.family, "The model's")
    wanted_basis, from_wanted = _basis(wanted, model.family, "The reference's")
    overlap = wanted_basis @ basis.T
    _, cosines, directions = np.linalg.svd(overlap)
    if cosines.min() < _UNRELATED:
        raise InputError(
            "Some mix of the reference's components is orthogonal to all of the model's, so "
            "nothing can be turned to it. Use fewer reference components, or fit more."
        )
    # What the reference leaves over is kept, orthogonal to it and of the same size.
    rest = _simplest(directions[n_given:] @ basis) @ basis.T
    rest *= np.linalg.norm(from_wanted) / np.sqrt(n_given)
    change = np.vstack([from_wanted @ overlap, rest]) @ np.linalg.inv(to_basis)
    result = model.regauged(change, _labels(target["component"].values, k))
    if model.family.normalised:
        # A constant in Y is part of the gauge too: take the reference's.
        shift = np.pad(wanted.mean(axis=1), (0, k - n_given)) - change @ own.mean(axis=1)
        turned = result["extensive"].variable
        result["extensive"] = turned.copy(data=turned.values + shift[:, None])
    return result


def rotate(model: Model) -> xr.Dataset:
    """Turn the components so that each is large on few states."""
    basis, to_basis = _basis(model.extensive.values, model.family, "The model's")
    turn = _simplest(basis) @ basis.T
    points = model.intensive.values.reshape(-1, len(basis))
    sizes = np.linalg.norm(points @ to_basis @ turn.T, axis=0)
    # Balance the factors as a fit does, as far as that keeps the change invertible.
    scales = np.sqrt(np.maximum(sizes, 1e-8 * sizes.max())) if sizes.any() else np.ones(len(basis))
    change = (scales[:, None] * turn)[np.argsort(-sizes, kind="stable")]
    return model.regauged(change @ np.linalg.inv(to_basis))


def _simplest(basis: Array) -> Array:
    """Return the orthonormal rows of the same span with the largest Σ Y⁴ (varimax).

    Each row's long tail points down, so that a positive λ raises those states.
    """
    if not len(basis):
        return basis
    # Pivoted QR picks the most distinctive states: a good start, and the same in any gauge.
    distinctive = linalg.qr(basis, mode="r", pivoting=True)[1][: len(basis)]
    aim, turn = basis[:, distinctive].T, np.zeros((len(basis),) * 2)
    for _ in range(1000):
        left, _, right = np.linalg.svd(aim)
        turn, previous = left @ right, turn
        rows = turn @ basis
        cubes = rows * rows * rows
        if np.abs(turn - previous).max() < 1e-10:
            break
        aim = cubes @ basis.T
    return rows * np.where(cubes.sum(axis=1) > 0, -1.0, 1.0)[:, None]


def _basis(extensive: Array, family: Family, whose: str) -> tuple[Array, Array]:
    basis, to_basis = independent_directions(extensive, family)
    if len(basis) < len(extensive):
        raise InputError(
            f"{whose} {len(extensive)} components move q in only {len(basis)} independent "
            "direction(s): some are constant, or are mixes of the others. Use fewer components."
        )
    return basis, to_basis


def _reference(model: Model, reference: xr.Dataset | ArrayLike) -> xr.DataArray:
    """Return the reference's Y over (component, state), with labels."""
    if isinstance(reference, xr.Dataset):
        if "extensive" not in reference:
            raise InputError(
                "This reference is not a model. For a Dataset of known extensive variables, pass "
                "reference.to_dataarray('component')."
            )
        return as_model(reference).extensive
    states = model.extensive["state"].values
    if isinstance(reference, pd.Series | pd.DataFrame):  # whose labels must not be lost
        reference = xr.DataArray(reference, dims=("component", "state")[-reference.ndim :])
    elif not isinstance(reference, xr.DataArray) and np.ndim(reference) in (1, 2):
        reference = xr.DataArray(np.atleast_2d(reference), dims=("component", "state"))
    if (
        not isinstance(reference, xr.DataArray)
        or "state" not in reference.dims
        or reference.ndim > 2
    ):
        raise InputError(
            "reference must be a model, a DataArray over 'component' and 'state', or an array of "
            "the shape (components, states)."
        )
    reference = reference.transpose(..., "state")
    if reference.ndim == 1:
        names = np.array([0 if reference.name is None else reference.name])
    else:
        names = with_labels(reference, str(reference.dims[0]))[reference.dims[0]].values
    if "state" in reference.coords:
        states = with_labels(reference, "state")["state"].values
    elif reference.sizes["state"] != states.size:
        raise InputError(
            f"The reference has the shape {reference.shape}, and the model has {states.size:,} "
            "states. Give a row for each component, with a value for each state."
        )
    values = np.atleast_2d(reference.values)
    if values.dtype.kind not in "biuf" or not values.size or not np.isfinite(values).all():
        raise InputError("The reference must hold finite numbers. Leave out states that lack them.")
    return xr.DataArray(values.astype(np.float64), [("component", names), ("state", states)])


def _labels(given: Array, count: int) -> Array:
    """Return the reference's labels, and new ones for any further components."""
    if len(given) == count:
        return given
    if given.dtype.kind in "iu":
        return np.concatenate([given, given.max() + 1 + np.arange(count - len(given))])
    names = list(map(str, given))
    others = [name for i in range(count) if (name := f"other_{i}") not in names]
    return np.array([*names, *others][:count], dtype=object)
