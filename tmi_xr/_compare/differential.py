"""Which states differ between groups of samples."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse
from scipy.stats import false_discovery_control

from tmi_xr._arrays import Array, Rows, dense
from tmi_xr._arrays.reading import Reading
from tmi_xr._blocks.progress import progress_bar
from tmi_xr._blocks.scheduler import added, compute, shared, tree
from tmi_xr._blocks.table import Block, gathered, picked
from tmi_xr._compare import effects
from tmi_xr._compare.comparison import Comparison, Question, attrs_of
from tmi_xr._compare.depth import Thinning, thinning_for
from tmi_xr._compare.series import refuse_series
from tmi_xr._embed.factored import need_memory
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._samples.samples import Samples
from tmi_xr._schema.arguments import seed_of
from tmi_xr._schema.design import REST, levels_of
from tmi_xr._schema.names import kind_of

_DEEP = 1e12  # shares are counts without counting noise
_MOST_LEVELS = 100  # each takes two passes over the table
_COMMON_STATES, _COMMON_CELLS = 1000, 2**21  # which are held in memory, to find factors in
_LONG_NAMES = {
    "log_fold_change": "ln of the change, relative to the typical state's",
    "standard_error": "standard error of the log fold change",
    "degrees_of_freedom": "degrees of freedom of the standard error",
    "p_value": "p-value",
    "q_value": "false discovery rate, by Benjamini and Hochberg",
    "mean_share": "share of a sample's total, averaged over the samples",
    "prevalence": "share of the samples that have the state",
}


class Effect(NamedTuple):
    """A change that is reported: one comparison's or, for an interaction, a signed sum of them."""

    term: str
    level: object  # "" for a number
    reference: object
    pairs: list[tuple[int, Comparison]]


def differential(
    obj: xr.Dataset | xr.DataArray,
    question: Question,
    rng: int | np.random.Generator | None,
    progress: bool | None,
) -> xr.Dataset:
    seed, kind = seed_of(rng), kind_of(obj)
    if kind != "data" and not any({"sample", "state"} <= {*obj[name].dims} for name in obj):
        raise InputError(
            f"differential tests the counts themselves, and this {kind} has none. Call it on the "
            "table, as in data.tmi.differential(by)."
        )
    samples, comparisons = question.of_table(obj)
    first = comparisons[0].factors[0]
    rest = question.reference == REST and REST not in levels_of(first)
    if rest and question.has_terms(comparisons):
        raise InputError("reference='rest' takes one coord as by=. Pass the others as covariates=.")
    wanted = [effect for each in comparisons for effect in _effects(each, rest)]
    compared = samples.take(comparisons[0].rows)
    shares, present = compute([tree(added, compared.tasks(compared.blocks(), _share_sums))])[0]
    states, shares = np.flatnonzero(present >= effects.FEWEST_PRESENT), shares / len(compared)
    states = states[np.argsort(-present[states], kind="stable")]  # the commonest come first
    found, kept = np.full((5, len(wanted), len(shares)), np.nan), 1.0
    with progress_bar(progress, iterable=wanted * bool(states.size), desc="differential") as bar:
        for place, effect in enumerate(bar):
            estimates, (signs, pairs) = [], zip(*effect.pairs, strict=True)
            for pair in pairs:
                thinning = thinning_for(own := samples.take(pair.rows), [pair], seed)
                estimates.append(_estimate(own, pair, thinning, states, shares[states]))
                kept = min(kept, thinning.kept_of(own) if thinning else 1)
            found[:4, place, states] = effects.signed_sum(signs, np.array(estimates))
    terms, (p_values, q_values) = np.array([effect.term for effect in wanted]), found[3:]
    for term in np.unique(terms):
        if (tested := np.isfinite(p_values) & (terms == term)[:, None]).any():
            q_values[tested] = false_discovery_control(p_values[tested])
    if np.isnan(p_values).all():
        warn("Every state is too rare to test. Add states up first, as in collapse('genus').")
    values = [*found, shares, present / len(compared)]
    result = _labelled(values, samples.cells, wanted, question.has_terms(comparisons))
    return result.assign_attrs(attrs_of(comparisons), counts_kept=kept)


def _effects(comparison: Comparison, rest: bool) -> list[Effect]:
    """Return each level against the reference or against the rest, or the slope of a number."""
    by, name = comparison.by, str(comparison.by.name)
    levels = levels_of(by)
    if len(levels) > _MOST_LEVELS:
        raise InputError(
            f"{name!r} has {len(levels):,} values, and the limit is {_MOST_LEVELS}. Merge some or, "
            "if they are numbers held as text, convert them with .astype(float)."
        )
    comparison.checked_parts()
    if len(lone := comparison.lone_levels()):
        raise InputError(
            f"These values of {name!r} have only one {comparison.unit} each, so nothing shows how "
            f"much they vary: {name_some(lone)}. Leave those samples out, or merge the values."
        )
    if len(comparison.factors) > 1:
        found = list(_interactions(comparison))
    elif rest:
        sides = ((level, comparison.of_coord((by == level).astype("category"))) for level in levels)
        found = [Effect(name, level, REST, [(1, pair)]) for level, pair in sides]
    elif len(levels):
        found = [Effect(name, v, levels[0], [(1, comparison.of_level(v))]) for v in levels[1:]]
    else:
        found = [Effect(name, "", "", [(1, comparison)])]
    if not all(pair.parts() for effect in found for _, pair in effect.pairs):
        raise InputError(
            f"Some differences between the values of {name!r} are fully explained by "
            f"{comparison.others}. Select the samples of values that can be told apart, or leave "
            "out the covariate that goes with them."
        )
    return found


def _interactions(comparison: Comparison) -> Iterator[Effect]:
    """An interaction is the difference between one factor's changes at two levels of another.

    A product of columns would not do, since damped shares do not add as logs do.
    """
    factors, name = comparison.factors, str(comparison.by.name)
    if sum(levels_of(factor).empty for factor in factors) > 1:
        raise InputError(
            f"differential cannot test {name!r}, an interaction of two numbers. Make categories of "
            "one, as with pandas.qcut."
        )

    def priority(place: int) -> tuple[bool, bool]:
        """A change inside groups is independent of the same change at another level."""
        factor = factors[place]
        return levels_of(factor).empty, comparison.of_coord(factor).unit == "sample"

    inner = max(range(len(factors)), key=priority)
    choices = [levels_of(factor).tolist() or ["", ""] for factor in factors]
    for levels in product(*(own[1:] for own in choices)):
        ends, pairs = [(own[0], level) for own, level in zip(choices, levels, strict=True)], []
        outer = [place for place in range(len(factors)) if place != inner]
        for corner in product((0, 1), repeat=len(outer)):
            cells = [factors[i] == ends[i][end] for i, end in zip(outer, corner, strict=True)]
            if len(levels_of(factors[inner])):
                cells.append(factors[inner].isin(ends[inner]))
            pair = comparison.of_coord(factors[inner]).take(pd.concat(cells, axis=1).all(axis=1))
            if pair.by.nunique() < 2:
                raise InputError(
                    f"{name!r} needs samples of every combination of its values, and has only "
                    f"{name_some(levels_of(comparison.by), 20)}. Select values that are crossed."
                )
            pairs.append(((-1) ** corner.count(0), pair))
        references, named = (
            ":".join(str(value) for value in side if value != "")
            for side in zip(*ends, strict=True)
        )
        yield Effect(name, named, references, pairs)


def _share_sums(rows: Rows, reading: Reading) -> Array:
    """Return each state's summed share, and the number of samples that have it."""
    rows = sparse.csr_array(rows)
    present = np.bincount(rows.indices, rows.data > 0, rows.shape[1])
    return np.stack([rows.T @ (1 / rows.sum(axis=1)), present])


def _estimate(
    samples: Samples, pair: Comparison, thinning: Thinning | None, states: Array, shares: Array
) -> Array:
    """Return each state's change, its error, and their degrees of freedom."""
    totals, counted = samples.survey.totals, samples.survey.whole or thinning
    depths = thinning.depths if thinning else totals if counted else np.full(len(totals), _DEEP)
    shallow = np.quantile(depths, 0.25)
    scale = shares + 1 / shallow
    one_count = 1 / shallow if counted else np.min(samples.survey.smallest / totals)
    first = slice(min(_COMMON_STATES, _COMMON_CELLS // len(samples)))
    common = _damped_table(samples, thinning, depths, states[first], scale[first])
    for design in pair.parts():
        # Inside groups, the sandwich allows for drift, if there are several.
        if design.compares != "inside groups" or not design.strata.any():
            refuse_series(pair, design, common)
    tested, estimates = (shared(states), shared(scale)), []
    for design in pair.parts(weights=depths / (depths + shallow)):
        n_terms, sums = design.columns.shape[1] + 1, []
        what = f"A test of {len(states):,} states with {n_terms:,} terms"
        # Two sets of moments are held for each of a dozen blocks or so.
        need_memory(
            24 * n_terms * len(states), what, "Use fewer covariates, or filter rare states."
        )
        contrast = effects.Contrast(design, common)
        for rows, block in _whole_groups(samples, pair.group_codes):
            own = shared(thinning and thinning.take(rows)), shared(contrast.part(rows, depths))
            sums += samples.tasks([block], _block_sums, *own, *tested)
        [total] = compute([tree(effects.joined, sums)])
        estimates.append(contrast.estimate(total, one_count / (one_count + 2 * scale)))
    unit = 1 if len(levels_of(pair.by)) else pair.by.std(ddof=0)
    return effects.combined(np.array(estimates)) / np.array([[unit], [unit], [1]])


def _damped_table(
    samples: Samples, thinning: Thinning | None, depths: Array, states: Array, scale: Array
) -> Array:
    parts = []
    for block in samples.blocks():
        own = thinning and thinning.take(block.rows), depths[block.rows], states, scale
        parts += samples.tasks([block], _damped_rows, *map(shared, own))
    return np.concatenate(compute(parts))


def _damped_rows(rows: Rows, _: Reading, thinning: Thinning | None, *arguments: Array) -> Array:
    return dense(effects.damped_shares(thinning.apply(rows) if thinning else rows, *arguments)[0])


def _block_sums(
    rows: Rows, _: Reading, thinning: Thinning | None, part: effects.Part, *common: Array
) -> effects.Sums:
    return effects.block_sums(thinning.apply(rows) if thinning else rows, part, *common)


def _whole_groups(samples: Samples, groups: Array) -> Iterator[tuple[Array, Block]]:
    """Cut the samples into blocks of about the usual size, and no group into two."""
    blocks, sizes = samples.blocks(), np.bincount(groups)
    edges = [block.rows.stop for block in blocks]
    piece = np.searchsorted(edges, np.cumsum(sizes) - sizes, side="right")[groups]
    for number in np.unique(piece):
        rows = np.flatnonzero(piece == number)
        yield rows, gathered(picked(blocks, rows), len(rows))[0]


def _labelled(
    found: list[Array], states: xr.Dataset, wanted: list[Effect], has_terms: bool
) -> xr.Dataset:
    dim, table = "term" if has_terms else "level", pd.DataFrame(wanted)
    variables = {
        name: xr.Variable(("state", dim)[: values.ndim], values.T, {"long_name": text})
        for (name, text), values in zip(_LONG_NAMES.items(), found, strict=True)
    }
    for name in {*variables, dim, "level", *["reference"] * has_terms} & set(states.coords):
        warn(f"The result has its own {name!r}, so that coord is now 'state_{name}'.")
        states = states.rename({name: f"state_{name}"})
    result = xr.Dataset(variables, states.coords, {"test": "differential"})
    if has_terms:
        terms, levels, references = (table[name].map(str) for name in Effect._fields[:3])
        labels = terms.mask(terms.duplicated(keep=False), terms + "[" + levels + "]")
        coords = {"term": labels, "level": levels, "reference": references}
        return result.assign_coords({n: ("term", v.to_numpy(object)) for n, v in coords.items()})
    if wanted[0].reference != "":
        result = result.assign_coords(level=table["level"].to_numpy())
        result.attrs["reference"] = str(wanted[0].reference)
    return result.squeeze("level") if len(wanted) == 1 else result
