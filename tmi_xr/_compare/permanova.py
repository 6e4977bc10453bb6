"""Permutation tests of whether groups of samples differ: in place, in spread, or in a topic."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr
from scipy.stats import false_discovery_control

from tmi_xr._arrays import Array
from tmi_xr._compare import ecology
from tmi_xr._compare.comparison import Comparison, Question, attrs_of
from tmi_xr._compare.depth import refuse_uneven_depths, thinned_table
from tmi_xr._compare.least_squares import summing
from tmi_xr._compare.pseudo_f import Permutations, pseudo_f
from tmi_xr._compare.series import refuse_series
from tmi_xr._embed.distances import square_dim
from tmi_xr._embed.inputs import DEPTH, Options
from tmi_xr._embed.methods import iskl
from tmi_xr._embed.modes import is_fitted, with_all_modes
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._schema.arguments import Seed, one_of, seed_of, whole_number
from tmi_xr._schema.data import as_data
from tmi_xr._schema.design import levels_of
from tmi_xr._schema.model import as_model
from tmi_xr._schema.names import kind_of
from tmi_xr._schema.results import described
from tmi_xr._words.record import check_counted_alike

_LEADING = 30  # modes, which are enough to show a drift
_REAL = np.ones(1)  # the signs of one coordinate


@dataclass(frozen=True)
class Settings:
    """Which distances are tested, and how they are permuted."""

    divergence: str = "model"
    pseudocount: float = 0
    tree: ecology.Tree = None
    permutations: int = 999
    rng: Seed = 0
    progress: bool | None = None

    def seeded(self, fewest: int) -> Permutations:
        n = whole_number("permutations", self.permutations, fewest)
        return Permutations(n, seed_of(self.rng), self.progress)


class _Study:
    """Coordinates whose signed squares add up to the distances, and the tests to make on them."""

    def __init__(
        self, test: str, obj: xr.Dataset | xr.DataArray, question: Question, settings: Settings
    ) -> None:
        self.permutations = settings.seeded(fewest=0)
        self.unfitted = 0.0  # the variation that a table's model leaves out
        divergence = one_of("divergence", settings.divergence, ("model", *ecology.ALL_KINDS))
        ecology.check_tree(divergence, settings.tree)
        if divergence == "model" and settings.pseudocount:
            raise InputError(
                "A model has no zeros. Leave out pseudocount=, or choose a divergence=."
            )
        if kind_of(obj) == "data" and not square_dim(obj):
            samples, comparisons = question.of_table(obj)
            comparisons = _checked(test, comparisons, samples.points)
            source, kept = thinned_table(samples, comparisons, self.permutations.seed)
            if divergence == "model":
                source = source.tmi.fit(progress=settings.progress)
                self.unfitted = 2 * float(source["kl"].sum())  # near zero, sKL is twice KL
            modes, attrs = _modes(source, settings), {"variation": "data", "counts_kept": kept}
        else:
            modes = _modes(obj, settings)
            dim = str(modes["embedding"].dims[0])
            ds = as_model(obj).with_one_sample_dim().dataset if kind_of(obj) == "model" else modes
            comparisons = _checked(test, question.comparisons(ds, dim), ds)
            modes = modes.isel({dim: comparisons[0].rows})
            if DEPTH in modes and modes[DEPTH].notnull().all():
                refuse_uneven_depths(modes[DEPTH].values, comparisons, test)
            attrs = {"variation": "fitted" if is_fitted(modes) else "data"}
        self.attrs = {"test": test, **attrs_of(comparisons), **attrs}
        self.attrs |= {"permutations": self.permutations.n, "divergence": divergence}
        self.comparisons, self.kind = comparisons, modes.attrs.get("divergence")
        self.points, self.signs = np.asarray(modes["embedding"], float), modes["signature"].values


def permanova(obj: xr.Dataset | xr.DataArray, question: Question, settings: Settings) -> xr.Dataset:
    study, found = _Study("permanova", obj, question, settings), []
    for comparison in study.comparisons:
        statistic, tested, total = pseudo_f(study.points, study.signs, comparison.design())
        refuse_series(comparison, study.points[:, :_LEADING])
        p = study.permutations.p_value(study.points, study.signs, comparison.parts)
        found.append((statistic, tested / (total + study.unfitted), p))
    statistics, shares, p_values = np.transpose(found)
    whose = "fitted" if study.attrs["variation"] == "fitted" else "data's"
    variables = described(
        "term",
        statistic=(statistics, "pseudo-F"),
        r_squared=(shares, f"share of the {whose} variation"),
        p_value=(p_values, "p-value"),
    )
    result = xr.Dataset(variables, {"term": [c.by.name for c in study.comparisons]}, study.attrs)
    return result if question.has_terms(study.comparisons) else result.squeeze("term", drop=True)


def permdisp(obj: xr.Dataset | xr.DataArray, question: Question, settings: Settings) -> xr.Dataset:
    """Anderson (2006): an analysis of variance of each sample's distance to its level's centre."""
    study = _Study("permdisp", obj, question, settings)
    comparison, design = study.comparisons[0], study.comparisons[0].design()
    # The ecological kinds are taken on PCoA's real axes, as in scikit-bio.
    signs = study.signs.clip(0) if study.kind in ecology.KINDS else study.signs
    left = design.unexplained(study.points)
    variances, scores = _variances(left, signs, comparison)
    statistic = pseudo_f(np.sqrt(np.maximum(left**2 @ signs, 0))[:, None], _REAL, design)[0]
    refuse_series(comparison, scores[:, None])
    p = study.permutations.p_value(scores[:, None], _REAL, comparison.parts)
    variables = described(
        "level",
        statistic=(statistic, "F"),
        p_value=(p, "p-value"),
        spread=(np.sqrt(variances.clip(0)), "root mean square distance to the centre"),
    )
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
    kind, options = None if square_dim(obj) else divergence, Options.of(pseudocount)
    return ecology.mds(obj, n_points, kind, replace(options, quiet=True), settings.tree)


def _checked(test: str, comparisons: list[Comparison], ds: xr.Dataset) -> list[Comparison]:
    known = ds["known_covariate"].values if "known_covariate" in ds.coords else ()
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
        comparison.check_testable()
        name, parts = comparison.by.name, comparison.parts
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


def compare_topics(
    topics: xr.Dataset | xr.DataArray,
    data: xr.Dataset | xr.DataArray,
    question: Question,
    settings: Settings,
) -> xr.Dataset:
    """Test each topic's share, in the thinned table."""
    permutations = settings.seeded(fewest=1)
    if "tmi_state" not in topics.coords or "topic" not in topics.dims:
        raise InputError(
            "compare needs the whole result of topics, as in model.tmi.topics().tmi.compare(by, "
            "data). To test the states of a table, use differential."
        )
    table, known = as_data(data), topics["tmi_state"].rename(tmi_state="state")
    check_counted_alike(table, known, "model")
    if (is_known := table.indexes["state"].isin(known.values)).any():  # only these make a depth
        table = table.isel(state=np.flatnonzero(is_known))
    samples, (comparison, *others) = question.of_table(table)
    if others:
        raise InputError("compare tests one coord at a time. Pass the others as covariates=.")
    comparison.check_testable()
    thinned, kept = thinned_table(samples, [comparison], permutations.seed)
    thinned = thinned.assign_coords(samples.points.isel(sample=comparison.rows).coords)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The model explains .* worse than its mean profile")
        share = topics.tmi.transform(thinned)["share"].values

    # In a test of time itself, a drift is the finding.
    if all(comparison.by.name != time.name for time in comparison.times):
        refuse_series(comparison, share)
    design, levels = comparison.design(), levels_of(comparison.by)
    r_squared, p = np.zeros(share.shape[1]), np.ones(share.shape[1])
    for topic in np.flatnonzero(np.ptp(share, axis=0)):
        _, explained, total = pseudo_f(own := share[:, [topic]], _REAL, design)
        r_squared[topic] = explained / total
        p[topic] = permutations.p_value(own, _REAL, comparison.parts)
    variables = described(
        "topic",
        r_squared=(r_squared, "share of the topic's variation"),
        p_value=(p, "p-value"),
        q_value=(false_discovery_control(p), "false discovery rate, by Benjamini and Hochberg"),
    )
    if design.n_tested == 1:
        change = design.contrast() @ share / (1 if len(levels) else comparison.by.std(ddof=0))
        variables |= described("topic", change=(change, "change in the topic's share"))
    attrs = {"test": "compare", **attrs_of([comparison]), "counts_kept": kept}
    if len(levels):
        attrs["reference"] = str(levels[0])
    return xr.Dataset(variables, topics["topic"].coords, attrs | {"permutations": permutations.n})
