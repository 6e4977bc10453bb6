"""Whether groups of samples lie apart."""

from typing import Any

import numpy as np
import xarray as xr

from tmi_xr._blocks.progress import progress_bar
from tmi_xr._blocks.sweep import map_here
from tmi_xr._compare.comparison import Comparison, as_comparison
from tmi_xr._compare.design import Design, averaging
from tmi_xr._compare.pseudo_f import Permuted, signed_square
from tmi_xr._embed.factored import model_features
from tmi_xr._embed.modes import as_embedding
from tmi_xr._embed.moments import closed_form
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._schema.arguments import seed_of, whole_number
from tmi_xr._schema.model import as_model
from tmi_xr._schema.names import kind_of

_BATCH_VALUES = 2**18  # a batch has its own seed, so threads make no difference


def permanova(
    obj: xr.Dataset | xr.DataArray,
    by: Any,
    *,
    covariates: Any = None,
    groups: Any = None,
    permutations: int = 999,
    rng: Any = 0,
    progress: bool | None = None,
) -> xr.Dataset:
    permutations, seed = whole_number("permutations", permutations, 0), seed_of(rng)
    holder, dim = _holder(obj)
    comparison = as_comparison(holder, dim, by, covariates, groups)
    if (
        "known_covariate" in holder.coords
        and comparison.by.name in holder["known_covariate"].values
    ):
        raise InputError(
            f"{comparison.by.name!r} is a covariate of this model, so its effect was kept out of λ "
            "and cannot be found there. Fit again without it."
        )
    design = comparison.design()
    _warn_of_weak_levels(comparison, design)
    modes = exact_modes(holder, progress) if kind_of(holder) == "model" else holder
    points = modes["embedding"].values[comparison.rows].astype(np.float64, copy=False)
    signs = modes["signature"].values
    if not np.isfinite(points).all():
        raise InputError("The embedding holds NaN. Select samples with .sel, not with .where.")
    total = signed_square(points - points.mean(axis=0), signs)
    if total <= 1e-20 * np.vdot(points, points):
        raise InputError(
            "The squared distances between these samples add up to zero or less, so there is "
            "nothing to explain. Check that they differ, and keep an embedding's space-like modes."
        )

    plain = design if comparison.groups is None else comparison.of_samples()
    permuted = Permuted(points, signs, plain)
    tested, residual = permuted.tested, permuted.residual
    if comparison.groups is not None:
        if comparison.is_between:
            points = averaging(comparison.groups.values, plain.weights) @ points
        permuted = Permuted(points, signs, design)
    count = _count_as_large(permuted, permutations, seed, progress)
    with np.errstate(divide="ignore", invalid="ignore"):  # a perfect fit has an infinite F
        statistic = np.divide(tested * plain.residual_freedom, residual * plain.tested_freedom)
    found = {
        "statistic": (statistic, "pseudo-F"),
        "r_squared": (tested / total, "share of the squared distances that it explains"),
        "p_value": ((count + 1) / (permutations + 1) if permutations else np.nan, "p-value"),
    }
    return xr.Dataset(
        {name: ((), value, {"long_name": text}) for name, (value, text) in found.items()},
        attrs={"test": "permanova", **comparison.attrs, "permutations": permutations},
    )


def exact_modes(obj: xr.Dataset, progress: bool | None = False) -> xr.Dataset:
    """Return the 2K modes that hold every symmetrised KL of a model, without its metadata."""
    model = as_model(obj)
    points = model.listed_points()
    features, dim = model_features(model, points.values, progress), str(points.dims[0])
    labels = xr.Dataset(coords={dim: points[dim].variable})
    return closed_form(features, points["component"].values, labels, dim, None, "principal")


def _holder(obj: xr.Dataset | xr.DataArray) -> tuple[xr.Dataset, str]:
    if kind_of(obj) == "data":
        raise InputError(
            "permanova needs a model or an embedding, and this is neither. Call fit first, as in "
            "data.tmi.fit(10).tmi.permanova(by), or embed your own distances with mds."
        )
    if kind_of(obj) == "embedding":
        return as_embedding(obj)
    model = as_model(obj).with_one_sample_dim()
    return model.dataset, str(model.listed_points().dims[0])


def _warn_of_weak_levels(comparison: Comparison, design: Design) -> None:
    name = comparison.by.name
    if len(lone := comparison.lone_levels()):
        warn(
            f"These values of {name!r} have only one {comparison.unit} each, which any outlier "
            f"would set apart: {name_some(lone)}. Consider leaving them out."
        )
    if design.tested_freedom < design.n_tested:
        warn(
            f"Some differences between the values of {name!r} are fully explained by "
            f"{comparison.others}. Only the others are tested."
        )


def _count_as_large(permuted: Permuted, permutations: int, seed: int, progress: bool | None) -> int:
    size = max(1, _BATCH_VALUES // permuted.cost)
    with progress_bar(progress, total=permutations, desc="permanova", unit=" permutations") as bar:

        def batch(start: int) -> int:
            length = min(size, permutations - start)
            count = permuted.count_as_large(length, np.random.default_rng([seed, start]))
            bar.update(length)
            return count

        return sum(map_here(batch, range(0, permutations, size)))
