"""InPCA, isKL and PCA: which route each takes, and what it records."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from numbers import Number

import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._embed import routes
from tmi_xr._embed.divergences import Divergence
from tmi_xr._embed.inputs import USUAL, Options, as_samples
from tmi_xr._embed.modes import as_dataset, capped
from tmi_xr._embed.moments import AXES, closed_form, model_features
from tmi_xr._embed.scaling import Modes
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._samples.samples import Samples
from tmi_xr._schema.arguments import non_negative, one_of, whole_number
from tmi_xr._schema.model import Model

EXACT_UP_TO = 20_000  # samples; their distances take 1.6 GB
LANDMARKS = 1_000  # on real models, their leading modes are the exact ones to four digits
_DEPTH_CORRELATION = 0.8  # from which depth explains two thirds of a mode


def inpca(
    obj: xr.Dataset | xr.DataArray,
    n_modes: int,
    options: Options = USUAL,
    replicas: float = 0,
    landmarks: int | Sequence[Hashable] | None = None,
) -> xr.Dataset:
    divergence = Divergence("bhattacharyya", non_negative("replicas", replicas))
    samples = as_samples(obj, options)
    n_modes = capped(n_modes, len(samples))
    chosen = _choose_landmarks(samples, landmarks, n_modes)
    if len(chosen) == len(samples):
        modes = routes.exact_modes(samples, divergence, n_modes)
    else:
        modes = routes.landmark_modes(samples, divergence, n_modes, chosen)
    return _labelled(modes, samples, divergence, options, replicas=divergence.replicas)


def _choose_landmarks(samples: Samples, landmarks: object, n_modes: int) -> Array:
    if landmarks is None:
        landmarks = len(samples) if len(samples) <= EXACT_UP_TO else max(LANDMARKS, 10 * n_modes)
    if isinstance(landmarks, Number | str):
        count = min(whole_number("landmarks", landmarks, 2), len(samples))
        chosen = np.random.default_rng(0).choice(len(samples), count, replace=False)
    else:
        labels = pd.Index(np.ravel(np.asarray(landmarks)))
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
    options: Options = USUAL,
    axes: str = "principal",
) -> xr.Dataset:
    one_of("axes", axes, AXES)
    samples, divergence = as_samples(obj, options), Divergence("skl")
    if (model := samples.model) is not None:
        features = model_features(model, samples.table.array)
        labels = model.extensive["component"].values
        attrs = {"source": model.family.name, "reference_check": manifold_checksum(model)}
        return closed_form(features, labels, samples.points, samples.dim, n_modes, axes, **attrs)
    if axes == "components":
        raise InputError(
            "axes='components' needs a model's components. Call fit first: "
            "data.tmi.fit(10).tmi.iskl(axes='components')."
        )
    routes.check_zeros(samples, samples)
    rank = 2 * (samples.width - samples.reading.n_factors) or 1
    kept = capped(rank if n_modes is None else n_modes, len(samples), rank)
    modes = routes.bilinear_modes(samples, divergence, kept, 2 * samples.width + 2)
    result = _labelled(modes, samples, divergence, options)
    if modes.anchors is None:  # the features follow the order of the states
        result = result.assign_coords(samples.cells.reset_coords(drop=True).coords)
    found = max(1, np.count_nonzero(modes.spectrum.values))
    return result if n_modes else result.isel(mode=slice(found))


def manifold_checksum(model: Model) -> float:
    """Return a number that changes with Y and its gauge, but not with the order of the states."""
    energies = model.manifold.rows
    mixed = np.linspace(1, 2, len(energies)) @ energies
    return float(np.sum((mixed + np.abs(mixed).max()) ** 2))


def pca(obj: xr.Dataset | xr.DataArray, n_modes: int, options: Options = USUAL) -> xr.Dataset:
    samples, divergence = as_samples(obj, options, real=True), Divergence("euclidean")
    n_modes = capped(n_modes, len(samples), samples.width)
    modes = routes.bilinear_modes(samples, divergence, n_modes, samples.width)
    columns = [np.full(len(samples), 1 / len(samples))]
    if modes.anchors is not None:
        columns += list(-2 * modes.projection.T)
    sums = routes.transposed_times(samples, divergence, np.column_stack(columns))
    if modes.anchors is not None:
        modes = replace(modes, projection=sums[:, 1:], anchors=None, attrs={})
    result = _labelled(modes, samples, divergence, options)
    result = result.drop_vars(["projection", "projection_shift"])
    states = samples.cells.drop_vars(list(set(result.variables) & set(samples.cells.variables)))
    return result.assign(
        axes=(("mode", "state"), modes.projection.T, {"long_name": "principal axis"}),
        state_mean=("state", sums[:, 0], {"long_name": "mean of the samples"}),
    ).assign_coords(states.coords)


def _labelled(
    modes: Modes, samples: Samples, divergence: Divergence, options: Options, **attrs: object
) -> xr.Dataset:
    attrs |= {"divergence": divergence.kind}
    if samples.model is not None:
        attrs["source"] = samples.model.family.name
    else:
        attrs |= {"source": "data", **options.attrs}
        if samples.survey.whole and divergence.kind != "euclidean" and not options.quiet:
            _warn_of_depth(modes, samples.survey.totals)
    return as_dataset(modes, samples.points, samples.dim, **attrs)


def _warn_of_depth(modes: Modes, depth: Array) -> None:
    if depth.max() < 2 * depth.min():
        return
    ranks = pd.Series(depth).rank()
    for mode in np.flatnonzero(np.abs(modes.spectrum.values[:3]) > 1e-12):
        rho = abs(ranks.corr(pd.Series(modes.points[:, mode]).rank()))
        # Student's t must pass 5, or a few samples would raise the alarm by chance.
        if len(depth) > 6 and rho > _DEPTH_CORRELATION and rho**2 * (len(depth) + 23) > 25:
            warn(
                f"Mode {mode} mostly tracks sample depth (rank correlation {rho:.2f}): shallow "
                "samples look far from all others. Embed a fitted model, data.tmi.fit(10), or "
                "even out the depths with data.tmi.rarefy(depth)."
            )
            return
