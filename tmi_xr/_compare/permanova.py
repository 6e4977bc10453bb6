"""Whether groups of samples lie apart."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from tmi_xr._blocks.progress import progress_bar
from tmi_xr._blocks.sweep import map_here
from tmi_xr._compare.comparison import Comparison, Coord, as_comparison, of_table
from tmi_xr._compare.depth import refuse_uneven_depths, thinned_table
from tmi_xr._compare.pseudo_f import Permuted, pseudo_f
from tmi_xr._embed.distances import KINDS, mds, square_dim
from tmi_xr._embed.inputs import DEPTH
from tmi_xr._embed.methods import iskl
from tmi_xr._embed.modes import is_fitted, with_all_modes
from tmi_xr._embed.options import Options
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._schema.arguments import one_of, seed_of, whole_number
from tmi_xr._schema.model import as_model
from tmi_xr._schema.names import kind_of

_BATCH_VALUES = 2**18  # fit the cache. A batch has its own seed, so threads make no difference
_TIE = 1e-9  # permutations that differ by rounding alone
_MOST_PAIRED = 10_000  # samples, whose N×N distances take minutes to decompose
_N_COMPONENTS = 10  # of a table's model: the leading ones hold most differences between groups


def permanova(
    obj: xr.Dataset | xr.DataArray,
    by: Coord,
    covariates: Coord | Sequence[Coord] | None = None,
    groups: Coord | None = None,
    divergence: str = "model",
    pseudocount: float = 0,
    permutations: int = 999,
    rng: int | np.random.Generator | None = 0,
    progress: bool | None = None,
) -> xr.Dataset:
    permutations, seed = whole_number("permutations", permutations, 0), seed_of(rng)
    one_of("divergence", divergence, ("model", *KINDS))
    if divergence == "model" and pseudocount:
        raise InputError("A model has no zeros. Leave out pseudocount=, or choose a divergence=.")
    if kind_of(obj) == "data" and not square_dim(obj):
        samples, comparison = of_table(obj, by, covariates, groups)
        _check(comparison, samples.points)
        table, kept = thinned_table(samples.take(comparison.rows), comparison, seed)
        source = (
            _model_of(table, samples.survey.whole, progress) if divergence == "model" else table
        )
        modes = _modes(source, divergence, pseudocount)
        unfitted = 2 * float(np.sum(source.get("kl", 0)))  # near zero, sKL is twice KL
        attrs = {"variation": "data", "counts_kept": kept}
    else:
        modes = _modes(obj, divergence, pseudocount)
        dim = str(modes["embedding"].dims[0])
        holder = as_model(obj).with_one_sample_dim().dataset if kind_of(obj) == "model" else modes
        comparison = as_comparison(holder, dim, by, covariates, groups)
        _check(comparison, holder)
        modes, unfitted = modes.isel({dim: comparison.rows}), 0.0
        if DEPTH in modes and modes[DEPTH].notnull().all():
            refuse_uneven_depths(modes[DEPTH].values, comparison)
        attrs = {"variation": "fitted" if is_fitted(modes) else "data"}

    points, signs = np.asarray(modes["embedding"], np.float64), modes["signature"].values
    statistic, tested, total = pseudo_f(points, signs, comparison.of_samples())
    parts = [Permuted(points, signs, part) for part in comparison.parts()]
    whose = "fitted" if attrs["variation"] == "fitted" else "data's"
    found = {
        "statistic": (statistic, "pseudo-F"),
        "r_squared": (tested / (total + unfitted), f"share of the {whose} variation"),
        "p_value": (_p_value(parts, permutations, seed, progress), "p-value"),
    }
    attrs |= {"permutations": permutations, "divergence": divergence}
    return xr.Dataset(
        {name: ((), value, {"long_name": text}) for name, (value, text) in found.items()},
        attrs={"test": "permanova", **comparison.attrs, **attrs},
    )


def _model_of(table: xr.Dataset, counted: bool, progress: bool | None) -> xr.Dataset:
    n_components = max(1, min(_N_COMPONENTS, min(table.sizes.values()) // 2))
    dispersion = "auto" if counted else 0
    return table.tmi.fit(n_components, baseline=True, dispersion=dispersion, progress=progress)


def _modes(obj: xr.Dataset | xr.DataArray, divergence: str, pseudocount: float) -> xr.Dataset:
    """Return an embedding that holds the distances whole."""
    if kind_of(obj) == "embedding" or square_dim(obj):
        if divergence != "model":
            raise InputError("These distances are given. Leave out divergence=, or test the table.")
        if kind_of(obj) == "embedding":
            return with_all_modes(obj)
    elif kind_of(obj) == "model" and divergence in ("model", "skl") and not pseudocount:
        return iskl(obj.reset_coords(drop=True), None)  # its metadata might clash with the modes'
    n_points = obj.sizes.get(f"{square_dim(obj)}_i") or obj.sizes.get("sample", _MOST_PAIRED)
    if n_points > _MOST_PAIRED:
        raise InputError(
            f"A test of the distances of all pairs takes up to {_MOST_PAIRED:,} samples, and there "
            f"are {n_points:,}. Select some, or test the table with divergence='model'."
        )
    options = replace(Options.of(pseudocount), quiet=True)
    return mds(obj, n_points, None if square_dim(obj) else divergence, options)


def _check(comparison: Comparison, holder: xr.Dataset) -> None:
    name = comparison.by.name
    if "known_covariate" in holder.coords and name in holder["known_covariate"].values:
        raise InputError(
            f"{name!r} is a covariate of this model, so its effect was kept out of λ and cannot be "
            "found there. Fit again without it."
        )
    parts = comparison.checked_parts()
    if len(lone := comparison.lone_levels()):
        warn(
            f"These values of {name!r} have only one {comparison.unit} each, which any outlier "
            f"would set apart: {name_some(lone)}. Consider leaving them out."
        )
    if sum(part.tested_freedom for part in parts) < parts[0].n_tested:
        warn(
            f"Some differences between the values of {name!r} are fully explained by "
            f"{comparison.others}. Only the others are tested."
        )


def _p_value(parts: list[Permuted], permutations: int, seed: int, progress: bool | None) -> float:
    """The parts inside and between groups are permuted apart, and their statistics are added."""
    if not permutations:
        return np.nan
    least = sum(part.weight * (part.observed * (1 - _TIE) - _TIE**2) for part in parts)
    size = max(1, _BATCH_VALUES // sum(part.cost for part in parts))
    with progress_bar(progress, total=permutations, desc="permanova", unit=" permutations") as bar:

        def count_as_large(start: int) -> int:
            length, rng = min(size, permutations - start), np.random.default_rng([seed, start])
            drawn = sum(part.weight * part.drawn(length, rng) for part in parts)
            bar.update(length)
            return int(np.sum(drawn >= least))

        count = sum(map_here(count_as_large, range(0, permutations, size)))
    return (count + 1) / (permutations + 1)
