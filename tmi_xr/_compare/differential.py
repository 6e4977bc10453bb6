"""Which states differ between groups of samples."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse
from scipy.special import stdtr
from scipy.stats import false_discovery_control

from tmi_xr._arrays import Array, Rows, dense
from tmi_xr._arrays.reading import Reading
from tmi_xr._blocks.progress import progress_bar
from tmi_xr._blocks.scheduler import Delayed, added, compute, shared, task, tree
from tmi_xr._blocks.table import Block, gathered
from tmi_xr._compare import effects
from tmi_xr._compare.comparison import Comparison, Question, attrs_of
from tmi_xr._compare.depth import Thinned, thinned
from tmi_xr._compare.series import refuse_series
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._samples.samples import Samples
from tmi_xr._schema.arguments import Seed, need_memory, seed_of
from tmi_xr._schema.design import REST, levels_of
from tmi_xr._schema.names import kind_of
from tmi_xr._schema.results import described, with_coords

_DEEP = 1e12  # shares are counts without counting noise
_MOST_LEVELS = 100  # each takes two passes over the table
_COMMON_STATES, _COMMON_CELLS = 1000, 2**21  # which are held in memory, to find factors in
_SUMS_HELD = 24  # of a row for each term: two for each of a dozen blocks or so


class Effect(NamedTuple):
    """A change that is reported: one comparison's or, for an interaction, a signed sum of them."""

    term: str
    level: object  # "" for a number
    reference: object
    pairs: list[tuple[int, Comparison]]


def differential(
    obj: xr.Dataset | xr.DataArray,
    question: Question,
    rng: Seed,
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
    found, kept = np.full((3, len(shares), len(wanted)), np.nan), 1.0
    with progress_bar(progress, iterable=wanted * bool(states.size), desc="differential") as bar:
        for place, effect in enumerate(bar):
            estimates, (signs, pairs) = [], zip(*effect.pairs, strict=True)
            for pair in pairs:
                alike = thinned(own := samples.take(pair.rows), [pair], seed)
                estimates.append(_estimate(own, pair, alike, states, shares[states]))
                kept = min(kept, alike.kept)
            found[:, states, place] = effects.weighted_sum(np.vstack(signs), np.array(estimates))
    change, error, freedom = found
    p_values, q_values = 2 * stdtr(freedom, -np.abs(change) / error), np.full_like(change, np.nan)
    terms = np.array([effect.term for effect in wanted])
    for term in np.unique(terms):
        if (tested := np.isfinite(p_values) & (terms == term)).any():
            q_values[tested] = false_discovery_control(p_values[tested])
    if np.isnan(p_values).all():
        warn("Every state is too rare to test. Add states up first, as in collapse('genus').")
    variables = described(
        "state",
        "term" if question.has_terms(comparisons) else "level",
        log_fold_change=(change, "ln of the change, relative to the typical state's"),
        standard_error=(error, "standard error of the log fold change"),
        degrees_of_freedom=(freedom, "degrees of freedom of the standard error"),
        p_value=(p_values, "p-value"),
        q_value=(q_values, "false discovery rate, by Benjamini and Hochberg"),
        mean_share=(shares, "share of a sample's total, averaged over the samples"),
        prevalence=(present / len(compared), "share of the samples that have the state"),
    )
    result = _labelled(xr.Dataset(variables, attrs={"test": "differential"}), samples.cells, wanted)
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
    comparison.check_testable()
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
    if not all(pair.parts for effect in found for _, pair in effect.pairs):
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
    samples: Samples, pair: Comparison, alike: Thinned, states: Array, shares: Array
) -> Array:
    """Return each state's change, its error, and their degrees of freedom."""
    depths = np.full(len(samples), _DEEP) if alike.depths is None else alike.depths
    shallow, survey = np.quantile(depths, 0.25), samples.survey
    one_count = np.min(survey.smallest / survey.totals) if alike.depths is None else 1 / shallow
    scale, first = shares + 1 / shallow, slice(min(_COMMON_STATES, _COMMON_CELLS // len(samples)))
    held = shared(states[first]), shared(scale[first])
    parts = (task(effects.damped_shares, data, depths[rows], *held) for rows, data in alike.blocks)
    common = np.vstack([dense(levels) for levels, _ in compute(parts)])
    refuse_series(pair, common, enough=2)  # inside several groups, the sandwich allows for drift
    held, estimates = (shared(states), shared(scale)), []
    for part in pair.parts:
        design, sums = pair.design(part.compares, weights=depths / (depths + shallow)), []
        n_terms, fix = design.columns.shape[1] + 1, "Use fewer covariates, or filter rare states."
        what = f"A test of {len(states):,} states with {n_terms:,} terms"
        need_memory(_SUMS_HELD * n_terms * len(states), what, fix)
        held_contrast = shared(contrast := effects.Contrast(design, common))
        for rows, data in _whole_groups(alike.blocks, pair.group_codes):
            sums.append(task(effects.Contrast.sums, held_contrast, data, rows, depths[rows], *held))
        [total] = compute([tree(effects.Sums.added, sums)])
        estimates.append(contrast.estimate(total, one_count / (one_count + 2 * scale)))
    unit = 1 if len(levels_of(pair.by)) else pair.by.std(ddof=0)
    return effects.combined(np.array(estimates)) / np.array([[unit], [unit], [1]])


def _whole_groups(blocks: list[Block], groups: Array) -> Iterator[tuple[Array, Delayed]]:
    """Cut the rows anew into blocks of about the same size, and no group into two."""
    sizes, edges = np.bincount(groups), [block.rows.stop for block in blocks]
    piece = np.searchsorted(edges, np.cumsum(sizes) - sizes, side="right")[groups]
    for number in np.unique(piece):
        rows = np.flatnonzero(piece == number)
        yield rows, gathered(blocks, rows)


def _labelled(result: xr.Dataset, states: xr.Dataset, wanted: list[Effect]) -> xr.Dataset:
    table, own = pd.DataFrame(wanted), Effect._fields[:3] if "term" in result.dims else ["level"]
    result = with_coords(result, states.variables, "state", *own)
    if "term" in result.dims:
        table = table[list(own)].map(str)
        several = table.duplicated("term", keep=False)
        table.loc[several, "term"] += "[" + table.loc[several, "level"] + "]"
        return result.assign_coords({name: ("term", table[name].to_numpy(object)) for name in own})
    if wanted[0].reference != "":
        result = result.assign_coords(level=table["level"].to_numpy())
        result.attrs["reference"] = str(wanted[0].reference)
    return result.squeeze("level") if len(wanted) == 1 else result
