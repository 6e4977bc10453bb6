"""Which states differ between groups of samples."""

from collections.abc import Iterator, Sequence

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.stats import false_discovery_control

from tmi_xr._arrays import Array, Rows
from tmi_xr._arrays.reading import Reading
from tmi_xr._blocks.progress import progress_bar
from tmi_xr._blocks.scheduler import added, compute, shared, tree
from tmi_xr._blocks.table import Block, gathered, picked
from tmi_xr._compare import effects
from tmi_xr._compare.comparison import Comparison, Coord, of_table
from tmi_xr._compare.depth import Thinning, thinning_for
from tmi_xr._embed.factored import need_memory
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._samples.samples import Samples
from tmi_xr._schema.arguments import seed_of
from tmi_xr._schema.design import levels_of
from tmi_xr._schema.names import kind_of

_DEEP = 1e12  # shares are counts without counting noise
_MOST_LEVELS = 100  # each takes a pass over the table
_LONG_NAMES = {
    "log_fold_change": "ln of the change, relative to the typical state's",
    "standard_error": "standard error of the log fold change",
    "p_value": "p-value",
    "q_value": "false discovery rate, by Benjamini and Hochberg",
    "mean_share": "share of a sample's total, averaged over the samples",
    "prevalence": "share of the samples that have the state",
}


def differential(
    obj: xr.Dataset | xr.DataArray,
    by: Coord,
    covariates: Coord | Sequence[Coord] | None,
    groups: Coord | None,
    reference: object,
    rng: int | np.random.Generator | None,
    progress: bool | None,
) -> xr.Dataset:
    seed, kind = seed_of(rng), kind_of(obj)
    if kind != "data" and not any({"sample", "state"} <= {*obj[name].dims} for name in obj):
        raise InputError(
            f"differential tests the counts themselves, and this {kind} has none. Call it on the "
            "table, as in data.tmi.differential(by)."
        )
    samples, comparison = of_table(obj, by, covariates, groups, reference)
    pairs, compared = _pairs(comparison), samples.take(comparison.rows)
    shares, present = compute([tree(added, compared.tasks(compared.blocks(), _share_sums))])[0]
    states, shares = np.flatnonzero(present >= effects.FEWEST_PRESENT), shares / len(compared)
    found, kept = np.full((4, len(pairs), len(shares)), np.nan), 1.0
    with progress_bar(progress, iterable=pairs * bool(states.size), desc="differential") as bar:
        for place, pair in enumerate(bar):
            own = samples.take(pair.rows)
            thinning = thinning_for(own, pair, seed)
            found[:3, place, states] = _test(own, pair, thinning, states, shares[states])
            kept = min(kept, thinning.kept_of(own) if thinning else 1)
    if (tested := np.isfinite(found[2])).any():
        found[3][tested] = false_discovery_control(found[2][tested])
    else:
        warn("Every state is too rare to test. Add states up first, as in collapse('genus').")
    if levels_of(comparison.by).empty:
        found[:2] /= comparison.by.std(ddof=0)
    result = _labelled([*found, shares, present / len(compared)], samples.cells, comparison)
    return result.assign_attrs(counts_kept=kept)


def _pairs(comparison: Comparison) -> list[Comparison]:
    """Return a comparison of each level with the reference, or the one of a number."""
    name, levels = comparison.by.name, levels_of(comparison.by)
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
    pairs = [comparison.of_level(level) for level in levels[1:]] or [comparison]
    if not all(pair.parts() for pair in pairs):
        raise InputError(
            f"Some differences between the values of {name!r} are fully explained by "
            f"{comparison.others}. Select the samples of values that can be told apart, or leave "
            "out the covariate that goes with them."
        )
    return pairs


def _share_sums(rows: Rows, reading: Reading) -> Array:
    """Return each state's summed share, and the number of samples that have it."""
    rows = sparse.csr_array(rows)
    present = np.bincount(rows.indices, rows.data > 0, rows.shape[1])
    return np.stack([rows.T @ (1 / rows.sum(axis=1)), present])


def _test(
    samples: Samples, pair: Comparison, thinning: Thinning | None, states: Array, shares: Array
) -> Array:
    """Return each state's change, its error and its p-value."""
    totals, counted = samples.survey.totals, samples.survey.whole or thinning
    depths = thinning.depths if thinning else totals if counted else np.full(len(totals), _DEEP)
    shallow = np.quantile(depths, 0.25)
    scale = shares + 1 / shallow
    one_count = 1 / shallow if counted else np.min(samples.survey.smallest / totals)
    common, estimates = (shared(states), shared(scale)), []
    for design in pair.parts(weights=depths / (depths + shallow)):
        n_terms, contrast, sums = design.columns.shape[1] + 1, effects.Contrast(design), []
        what = f"A test of {len(states):,} states with {n_terms:,} terms"
        # Two sets of moments are held for each of a dozen blocks or so.
        need_memory(
            24 * n_terms * len(states), what, "Use fewer covariates, or filter rare states."
        )
        for rows, block in _whole_groups(samples, pair.group_codes):
            own = shared(thinning and thinning.take(rows)), shared(contrast.part(rows, depths))
            sums += samples.tasks([block], _block_sums, *own, *common)
        [total] = compute([tree(effects.joined, sums)])
        estimates.append(contrast.estimate(total, np.log1p(one_count / 2 / scale)))
    return effects.combined(np.array(estimates))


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


def _labelled(found: list[Array], states: xr.Dataset, comparison: Comparison) -> xr.Dataset:
    variables = {
        name: xr.Variable(("state", "level")[: values.ndim], values.T, {"long_name": text})
        for (name, text), values in zip(_LONG_NAMES.items(), found, strict=True)
    }
    for name in {*variables, "level"} & set(states.coords):
        warn(f"The result has its own {name!r}, so that coord is now 'state_{name}'.")
        states = states.rename({name: f"state_{name}"})
    result = xr.Dataset(variables, states.coords, {"test": "differential", **comparison.attrs})
    if len(levels := levels_of(comparison.by).to_numpy()):
        result = result.assign_coords(level=levels[1:]).assign_attrs(reference=str(levels[0]))
    return result.squeeze("level") if result.sizes["level"] == 1 else result
