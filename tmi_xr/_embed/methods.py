"""InPCA, isKL and PCA: which route each takes, and what it records."""

from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._embed import factored, pairwise
from tmi_xr._embed.divergences import Divergence
from tmi_xr._embed.eigen import worth_iterating
from tmi_xr._embed.inputs import as_samples
from tmi_xr._embed.modes import Modes, as_dataset, capped
from tmi_xr._embed.moments import AXES, closed_form
from tmi_xr._embed.roles import USUAL, Roles
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._samples.samples import Samples
from tmi_xr._schema.arguments import non_negative, one_of, whole_number
from tmi_xr._schema.model import Model

EXACT_UP_TO = 20_000  # samples; their distances take 1.6 GB
LANDMARKS = 1_000
_NARROW = 512  # features, up to which a QR beats iterating
_SHORT = 2_000  # samples, up to which all pairs beat iterating
_DEPTH_CORRELATION = 0.8


def inpca(
    obj: xr.Dataset | xr.DataArray,
    n_modes: int,
    *,
    replicas: float = 0,
    landmarks: Any = None,
    roles: Roles = USUAL,
    **reading: Any,
) -> xr.Dataset:
    divergence = Divergence("bhattacharyya", non_negative("replicas", replicas))
    whole_number("n_modes", n_modes)
    samples = as_samples(obj, roles=roles, **reading)
    n_modes = capped(n_modes, len(samples))
    chosen = _choose_landmarks(samples, landmarks, n_modes)
    if len(chosen) == len(samples):
        modes = pairwise.exact_modes(samples, divergence, n_modes)
    else:
        modes = pairwise.landmark_modes(samples, divergence, n_modes, chosen)
    return _labelled(modes, samples, divergence, roles)


def _choose_landmarks(samples: Samples, landmarks: Any, n_modes: int) -> Array:
    if landmarks is None:
        landmarks = len(samples) if len(samples) <= EXACT_UP_TO else max(LANDMARKS, 10 * n_modes)
    if isinstance(landmarks, Number | str):
        count = min(whole_number("landmarks", landmarks, 2), len(samples))
        chosen = np.random.default_rng(0).choice(len(samples), count, replace=False)
    else:
        labels = pd.Index(np.ravel(landmarks))
        chosen = samples.labels.get_indexer(labels)
        if (chosen < 0).any():
            raise InputError(
                f"These landmarks are not among the samples: {name_some(labels[chosen < 0])}. "
                "Give a number of landmarks, or a list of sample labels."
            )
    chosen = np.unique(chosen)
    if len(chosen) <= n_modes:
        raise InputError(
            f"{len(chosen)} landmarks cannot span {n_modes} modes. Raise landmarks= to "
            f"{n_modes + 1} at the very least, or lower n_modes."
        )
    return chosen


def iskl(
    obj: xr.Dataset | xr.DataArray,
    n_modes: int | None,
    *,
    axes: str = "principal",
    roles: Roles = USUAL,
    **reading: Any,
) -> xr.Dataset:
    one_of("axes", axes, AXES)
    if n_modes is not None:
        whole_number("n_modes", n_modes)
    samples, divergence = as_samples(obj, roles=roles, **reading), Divergence("skl")
    if (model := samples.model) is not None:
        return closed_form(
            factored.model_features(model, samples.table.array),
            model.extensive["component"].values,
            samples.points,
            samples.dim,
            n_modes,
            axes,
            source=model.family.name,
            reference_check=manifold_checksum(model),
        )
    if axes == "components":
        raise InputError(
            "axes='components' needs a model's components. Call fit first: "
            "data.tmi.fit(10).tmi.iskl(axes='components')."
        )
    pairwise.check_zeros(samples, samples)
    rank = 2 * (samples.width - samples.reading.n_factors) or 1
    kept = capped(n_modes or rank, len(samples), rank)
    modes = _bilinear_modes(samples, divergence, kept, 2 * samples.width + 2)
    result = _labelled(modes, samples, divergence, roles)
    if modes.anchors is None:  # the features follow the order of the states
        result = result.assign_coords(
            {dim: samples.cells[dim].variable for dim in samples.cells.dims}
        )
    return result if n_modes else result.isel(mode=slice(max(1, np.count_nonzero(modes.values))))


def manifold_checksum(model: Model) -> float:
    """Return a number that changes with Y and its gauge, but not with the order of the states."""
    energies = model.manifold.rows
    mixed = np.linspace(1, 2, len(energies)) @ energies
    return float(np.sum((mixed + np.abs(mixed).max()) ** 2))


def pca(
    obj: xr.Dataset | xr.DataArray, n_modes: int, *, roles: Roles = USUAL, **reading: Any
) -> xr.Dataset:
    whole_number("n_modes", n_modes)
    samples, divergence = (
        as_samples(obj, roles=roles, real=True, **reading),
        Divergence("euclidean"),
    )
    modes = _bilinear_modes(
        samples, divergence, capped(n_modes, len(samples), samples.width), samples.width
    )
    columns = [np.full(len(samples), 1 / len(samples))]
    if modes.anchors is not None:
        columns += list(-2 * modes.projection.T)
    sums = factored.transposed_times(samples, divergence, np.column_stack(columns))
    if modes.anchors is not None:
        axes = sums[:, 1:]
        modes = replace(modes, projection=axes, shift=-sums[:, 0] @ axes, anchors=None, attrs={})
    result = _labelled(modes, samples, divergence, roles).drop_vars(
        ["projection", "projection_shift"]
    )
    states = samples.cells.drop_vars(list(set(result.variables) & set(samples.cells.variables)))
    return result.assign(
        axes=(("mode", "state"), modes.projection.T, {"long_name": "principal axis"}),
        state_mean=("state", sums[:, 0], {"long_name": "mean of the samples"}),
    ).assign_coords(states.coords)


def _bilinear_modes(samples: Samples, divergence: Divergence, n_modes: int, width: int) -> Modes:
    """Take the cheapest route. A square matrix is made only if it is small or the result is big."""
    n_points, shorter = len(samples), min(len(samples), width)
    if width > _NARROW and n_points > _SHORT and worth_iterating(shorter, n_modes):
        route, n_floats = factored.iterated_modes, (24 * n_points + 8 * width) * (n_modes + 5)
    elif width <= max(n_points, _NARROW):
        route, n_floats = factored.narrow_modes, 2 * n_points * n_modes + 8 * width**2
    else:
        route, n_floats = pairwise.exact_modes, 4 * n_points**2
    what = f"{n_modes:,} modes of {n_points:,} samples"
    factored.need_memory(n_floats, what, "Ask for fewer with n_modes, or embed a fitted model.")
    return route(samples, divergence, n_modes)


def _labelled(modes: Modes, samples: Samples, divergence: Divergence, roles: Roles) -> xr.Dataset:
    if samples.survey and samples.survey.whole and divergence.kind != "euclidean":
        _warn_of_depth(modes, samples.survey.totals)
    reading = samples.reading
    attrs: dict[str, Any] = {"divergence": divergence.kind}
    if divergence.kind == "bhattacharyya":
        attrs["replicas"] = divergence.replicas
    if samples.model is not None:
        attrs["source"] = samples.model.family.name
    else:
        attrs |= {"source": "data", "pseudocount": reading.pseudocount}
        attrs["log"] = int(reading.form == "logits")
    attrs |= roles.attrs
    return as_dataset(modes.with_fixed_signs(), samples.points, samples.dim, **attrs)


def _warn_of_depth(modes: Modes, depth: Array) -> None:
    if depth.max() < 2 * depth.min():
        return
    ranks = pd.Series(depth).rank()
    for mode in np.flatnonzero(np.abs(modes.values[:3]) > 1e-12):
        rho = abs(ranks.corr(pd.Series(modes.points[:, mode]).rank()))
        # Student's t must pass 5, or a few samples would raise the alarm by chance.
        if len(depth) > 6 and rho > _DEPTH_CORRELATION and rho**2 * (len(depth) + 23) > 25:
            warn(
                f"Mode {mode} mostly tracks sample depth (rank correlation {rho:.2f}): shallow "
                "samples look far from all others. Embed a fitted model, data.tmi.fit(10), or "
                "even out the depths with data.tmi.rarefy(depth)."
            )
            return
