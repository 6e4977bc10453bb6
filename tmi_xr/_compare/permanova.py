"""Whether groups of samples lie apart, and whether they are spread alike."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._compare import ecology
from tmi_xr._compare.comparison import Comparison, Question, attrs_of
from tmi_xr._compare.depth import refuse_uneven_depths, thinned_table
from tmi_xr._compare.least_squares import summing
from tmi_xr._compare.pseudo_f import Permuted, p_value, pseudo_f
from tmi_xr._compare.series import FEWEST_SERIES, refuse_series
from tmi_xr._embed.distances import square_dim
from tmi_xr._embed.inputs import DEPTH
from tmi_xr._embed.methods import iskl
from tmi_xr._embed.modes import is_fitted, with_all_modes
from tmi_xr._embed.options import Options
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._schema.arguments import one_of, seed_of, whole_number
from tmi_xr._schema.design import levels_of
from tmi_xr._schema.model import as_model
from tmi_xr._schema.names import kind_of

_LEADING = 30  # modes, which are enough to show a drift


@dataclass(frozen=True)
class Settings:
    """Which distances are tested, and how they are permuted."""

    divergence: str = "model"
    pseudocount: float = 0
    tree: ecology.Tree = None
    permutations: int = 999
    rng: int | np.random.Generator | None = 0
    progress: bool | None = None


@dataclass(frozen=True)
class _Study:
    """Coordinates whose signed squares add up to the distances, and the tests to make on them."""

    points: Array
    signs: Array
    comparisons: list[Comparison]
    unfitted: float  # the variation that a table's model leaves out
    attrs: dict[str, object]
    kind: str  # of the distances
    settings: Settings
    seed: int

    def p_value(self, points: Array, signs: Array, comparison: Comparison) -> float:
        parts, many = [], comparison.group_codes.max() + 1 >= FEWEST_SERIES
        for design in comparison.parts():
            if not (flips := many and design.compares == "inside groups"):
                refuse_series(comparison, design, points[:, :_LEADING])
            parts.append(Permuted(points, signs, design, flips))
        return p_value(parts, self.settings.permutations, self.seed, self.settings.progress)


def permanova(obj: xr.Dataset | xr.DataArray, question: Question, settings: Settings) -> xr.Dataset:
    study, found = _study("permanova", obj, question, settings), []
    for comparison in study.comparisons:
        statistic, tested, total = pseudo_f(study.points, study.signs, comparison.of_samples())
        p = study.p_value(study.points, study.signs, comparison)
        found.append((statistic, tested / (total + study.unfitted), p))
    whose = "fitted" if study.attrs["variation"] == "fitted" else "data's"
    texts = {"statistic": "pseudo-F", "r_squared": f"share of the {whose} variation"}
    columns = zip((texts | {"p_value": "p-value"}).items(), np.transpose(found), strict=True)
    result = xr.Dataset(
        {name: ("term", values, {"long_name": text}) for (name, text), values in columns},
        {"term": [str(comparison.by.name) for comparison in study.comparisons]},
        study.attrs,
    )
    return result if question.has_terms(study.comparisons) else result.squeeze("term", drop=True)


def permdisp(obj: xr.Dataset | xr.DataArray, question: Question, settings: Settings) -> xr.Dataset:
    """Anderson (2006): an analysis of variance of each sample's distance to its level's centre."""
    study = _study("permdisp", obj, question, settings)
    comparison, signs, one = study.comparisons[0], study.signs, np.ones(1)
    if study.kind in ecology.KINDS:  # on PCoA's real axes, as in scikit-bio
        signs = signs.clip(0)
    design = comparison.of_samples()
    left = design.unexplained(study.points)
    distances = np.sqrt(np.maximum(left**2 @ signs, 0))[:, None]
    variances, scores = _variances(left, signs, comparison)
    found = {
        "statistic": ((), pseudo_f(distances, one, design)[0], "F"),
        "p_value": ((), study.p_value(scores[:, None], one, comparison), "p-value"),
        "spread": ("level", np.sqrt(variances.clip(0)), "root mean square distance to the centre"),
    }
    variables = {name: (*parts, {"long_name": text}) for name, (*parts, text) in found.items()}
    return xr.Dataset(variables, {"level": levels_of(comparison.by).to_numpy()}, study.attrs)


def _variances(left: Array, signs: Array, comparison: Comparison) -> tuple[Array, Array]:
    """Return each level's variance, and a score for each sample whose mean in the level is that.

    A centre leans towards its own samples, so their distances to it are too small and too alike.
    Half the mean squared distance between samples of different groups has no such bias, and the
    scores scatter as O'Brien's (1979) do.
    """
    codes = comparison.by.cat.codes.to_numpy().astype(int)
    cells, of_samples = np.unique(codes * len(codes) + comparison.group_codes, return_inverse=True)
    levels, sizes, squares = cells // len(codes), np.bincount(of_samples), left**2 @ signs
    n, n_groups = np.bincount(codes), np.bincount(levels)
    if (n_groups < 3).any():
        raise InputError(
            f"A spread needs 3 independent samples or groups, and these values of "
            f"{comparison.by.name!r} have fewer: "
            f"{name_some(levels_of(comparison.by)[n_groups < 3])}. Leave them out, or merge them."
        )
    # Over the pairs of any n points, the squared distances add up to n·Σx² − (Σx)².
    sums = summing(of_samples, np.ones(len(codes))) @ left
    inside = np.bincount(levels, sizes * np.bincount(of_samples, squares) - sums**2 @ signs)
    means = np.bincount(codes, squares) / n
    variances = (n**2 * means - inside) / (n**2 - np.bincount(levels, sizes**2))
    scatter = (squares - means[codes]) * (n_groups / (n_groups - 2))[codes]
    return variances, variances[codes] + scatter


def _study(
    test: str, obj: xr.Dataset | xr.DataArray, question: Question, settings: Settings
) -> _Study:
    permutations, seed = (
        whole_number("permutations", settings.permutations, 0),
        seed_of(settings.rng),
    )
    divergence = one_of("divergence", settings.divergence, ("model", *ecology.ALL_KINDS))
    ecology.check_tree(divergence, settings.tree)
    if divergence == "model" and settings.pseudocount:
        raise InputError("A model has no zeros. Leave out pseudocount=, or choose a divergence=.")
    if kind_of(obj) == "data" and not square_dim(obj):
        samples, comparisons = question.of_table(obj)
        comparisons = _checked(test, comparisons, samples.points)
        source, kept = thinned_table(samples.take(comparisons[0].rows), comparisons, seed)
        if divergence == "model":
            source = source.tmi.fit(progress=settings.progress)
        modes = _modes(source, settings)
        unfitted = 2 * float(np.sum(source.get("kl", 0)))  # near zero, sKL is twice KL
        attrs = {"variation": "data", "counts_kept": kept}
    else:
        modes = _modes(obj, settings)
        dim = str(modes["embedding"].dims[0])
        holder = as_model(obj).with_one_sample_dim().dataset if kind_of(obj) == "model" else modes
        comparisons = _checked(test, question.comparisons(holder, dim), holder)
        modes, unfitted = modes.isel({dim: comparisons[0].rows}), 0.0
        for comparison in comparisons if DEPTH in modes and modes[DEPTH].notnull().all() else ():
            refuse_uneven_depths(modes[DEPTH].values, comparison, test)
        attrs = {"variation": "fitted" if is_fitted(modes) else "data"}
    attrs |= {"permutations": permutations, "divergence": divergence}
    points, signs = np.asarray(modes["embedding"], np.float64), modes["signature"].values
    attrs, kind = (
        {"test": test, **attrs_of(comparisons), **attrs},
        modes.attrs.get("divergence", ""),
    )
    return _Study(points, signs, comparisons, unfitted, attrs, kind, settings, seed)


def _modes(obj: xr.Dataset | xr.DataArray, settings: Settings) -> xr.Dataset:
    """Return an embedding that holds the distances whole."""
    divergence, pseudocount = settings.divergence, settings.pseudocount
    if kind_of(obj) == "embedding" or square_dim(obj):
        if divergence != "model":
            raise InputError("These distances are given. Leave out divergence=, or test the table.")
        if kind_of(obj) == "embedding":
            return with_all_modes(obj)
    elif kind_of(obj) == "model" and divergence in ("model", "skl") and not pseudocount:
        return iskl(obj.reset_coords(drop=True), None)  # its metadata might clash with the modes'
    n_points = obj.sizes.get(f"{square_dim(obj)}_i") or obj.sizes.get("sample", ecology.MOST_PAIRED)
    ecology.check_pairs(n_points)
    options = replace(Options.of(pseudocount), quiet=True)
    return ecology.mds(
        obj, n_points, None if square_dim(obj) else divergence, options, settings.tree
    )


def _checked(test: str, comparisons: list[Comparison], holder: xr.Dataset) -> list[Comparison]:
    known = holder["known_covariate"].values if "known_covariate" in holder.coords else ()
    for comparison in comparisons:
        if len(comparison.factors) == 1 and comparison.by.name in known:
            raise InputError(
                f"{comparison.by.name!r} is a covariate of this model, so its effect was kept out "
                "of λ and cannot be found there. Fit again without it."
            )
    if test == "permdisp":
        if len(comparisons) > 1 or any(levels_of(f).empty for f in comparisons[0].factors):
            raise InputError(
                "permdisp compares the categories of one coord, or the cells of several as in "
                "'diet:time'. Make categories of numbers with .astype(str)."
            )
        comparisons = [comparisons[0].of_coord(comparisons[0].by)]
    for comparison in comparisons:
        name, parts = comparison.by.name, comparison.checked_parts()
        if test == "permanova" and len(lone := comparison.lone_levels()):
            warn(
                f"These values of {name!r} have only one {comparison.unit} each, so no test can "
                f"tell them from outliers: {name_some(lone)}. Consider leaving them out."
            )
        if sum(part.tested_freedom for part in parts) < parts[0].n_tested:
            warn(
                f"Some differences between the values of {name!r} are fully explained by "
                f"{comparison.others}. Only the others are tested."
            )
    return comparisons
