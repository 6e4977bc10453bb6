"""The numbers and names of topics, and how they pass from a model to its update."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._schema.model import Model
from tmi_xr._words.counter import listed

Names = Sequence[str] | Mapping[int, str]
_LEAST_SHARED = 0.1  # of a model's q, below which the topics of another are of other data


def earlier_centres(old: Model, model: Model, profile: Array) -> Array:
    """Return the λ whose ln q is nearest to that of the topics' centres, which are `old`."""
    columns = old.states.get_indexer(model.states)
    if profile[both := columns >= 0].sum() < _LEAST_SHARED:
        raise InputError(
            "The topics of like= lack most of this model's states, such as "
            f"{name_some(model.states[~both])}. Pass topics of the model that it came from."
        )
    energy = old.manifold.energy(old.intensive.values)[:, columns[both]] - model.offset[both]
    basis = np.vstack([model.extensive.values[:, both], np.ones(both.sum())])
    weights = np.sqrt(profile[both])
    return np.linalg.lstsq((basis * weights).T, (energy * weights).T)[0][:-1].T


def numbered(found: xr.Dataset, sizes: Array, like: xr.Dataset | None) -> xr.Dataset:
    """Give the first topics the numbers and names of `like`, and number the others by size."""
    kept = np.arange(0) if like is None else like["topic"].values
    others = np.argsort(-sizes[len(kept) :], kind="stable")
    numbers = np.append(kept, kept.max(initial=-1) + 1 + np.arange(len(others)))
    found = found.isel(topic=np.append(np.arange(len(kept)), len(kept) + others))
    found = found.assign_coords(topic=numbers)
    if like is None or "name" not in like.coords:
        return found
    return named(found, like["name"].to_series().to_dict())


def named(found: xr.Dataset, names: Names | None) -> xr.Dataset:
    """Add names, or replace some. A topic without one has the empty string."""
    if names is None:
        return found
    topics = found.indexes["topic"]
    if not isinstance(names, Mapping):
        if len(given := listed("names", names, "names")) != len(topics):
            raise InputError(
                f"There are {len(given):,} names for {len(topics):,} topics. To name some, pass a "
                "dict such as {0: 'sport'}."
            )
        return named(found, dict(zip(topics.tolist(), map(str, given), strict=True)))
    if unknown := [number for number in names if number not in topics]:
        raise InputError(f"There is no topic {name_some(unknown)}, only {name_some(topics, 30)}.")
    old = found["name"].values if "name" in found.coords else [""] * len(topics)
    merged = [str(names.get(number, name)) for number, name in zip(topics, old, strict=True)]
    return found.assign_coords(name=("topic", np.array(merged, object)))
