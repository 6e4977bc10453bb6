"""Which states differ between groups of samples."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from scipy.stats import false_discovery_control

from tmi_xr._arrays import Array
from tmi_xr._blocks.progress import progress_bar
from tmi_xr._blocks.scheduler import added, compute, shared, thread_count, tree
from tmi_xr._blocks.table import Block, gathered, picked
from tmi_xr._compare import effects as kernel
from tmi_xr._compare.comparison import Comparison, as_comparison
from tmi_xr._compare.design import Design, averaging
from tmi_xr._embed.factored import need_memory
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._samples.samples import Samples, check_table
from tmi_xr._schema.arguments import seed_of
from tmi_xr._schema.data import as_data
from tmi_xr._schema.names import kind_of

_DEEP = 1e12  # shares are counts without counting noise
_MOST_LEVELS = 100
_BLOCKS_A_THREAD = 4  # between two steps of the progress bar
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
    by: Any,
    *,
    covariates: Any = None,
    groups: Any = None,
    reference: Any = None,
    rng: Any = 0,
    progress: bool | None = None,
) -> xr.Dataset:
    seed_of(rng)
    data = _table(obj)
    metadata = xr.Dataset(coords=data["sample"].coords)
    if isinstance(obj, xr.Dataset):
        own = {n: v.variable for n, v in obj.data_vars.items() if v.dims == ("sample",)}
        metadata = metadata.assign(own)
    samples = check_table(data).filled()
    metadata = metadata.isel(sample=samples.rows)
    comparison = as_comparison(metadata, "sample", by, covariates, groups, reference)
    samples = samples.take(comparison.rows)

    totals, counted = samples.survey.totals, samples.survey.whole
    depths = totals if counted else np.full(len(totals), _DEEP)
    shallow = np.quantile(depths, 0.25)
    weights = depths / (depths + shallow)
    design = _checked_design(comparison, weights)
    parts = samples.tasks(samples.blocks(), kernel.share_sums)
    shares, present = compute([tree(added, parts)])[0]
    states = np.flatnonzero(present >= kernel.FEWEST_PRESENT)
    scale = shares[states] / len(samples) + 1 / shallow
    one_count = 1 / shallow if counted else np.min(samples.survey.smallest / totals)

    found = np.full((4, design.n_tested, len(shares)), np.nan)
    if states.size:
        study = _Study(samples, comparison, design, weights, depths / totals)
        found[:3, :, states] = study.tests(states, scale, one_count, progress)
    if (tested := np.isfinite(found[2])).any():
        found[3][tested] = false_discovery_control(found[2][tested])
    else:
        warn("Every state is too rare to test. Add states up first, as in collapse('genus').")
    if comparison.by.levels is None:
        found[:2] /= comparison.by.values.std()
    return _labelled([*found, shares / len(samples), present / len(samples)], samples, comparison)


def _table(obj: xr.Dataset | xr.DataArray) -> xr.DataArray:
    tables = isinstance(obj, xr.Dataset) and any(
        {"sample", "state"} <= set(v.dims) for v in obj.data_vars.values()
    )
    if kind_of(obj) != "data" and not tables:
        raise InputError(
            f"differential tests the counts themselves, and this {kind_of(obj)} has none. Call it "
            "on the table, as in data.tmi.differential(by)."
        )
    return as_data(obj)


def _checked_design(comparison: Comparison, weights: Array) -> Design:
    name = comparison.by.name
    if comparison.by.width >= _MOST_LEVELS:
        raise InputError(
            f"{name!r} has {comparison.by.width + 1:,} values, and the limit is {_MOST_LEVELS}. "
            "Merge some or, if they are numbers held as text, convert them with .astype(float)."
        )
    design = comparison.design(weights)
    if len(lone := comparison.lone_levels()):
        raise InputError(
            f"These values of {name!r} have only one {comparison.unit} each, so nothing shows how "
            f"much they vary: {name_some(lone)}. Leave those samples out, or merge the values."
        )
    if design.tested_freedom < design.n_tested:
        raise InputError(
            f"Some differences between the values of {name!r} are fully explained by "
            f"{comparison.others}. Select the samples of values that can be told apart, or leave "
            "out the covariate that goes with them."
        )
    return design


class _Study:
    """A design laid over blocks that hold whole groups."""

    def __init__(
        self,
        samples: Samples,
        comparison: Comparison,
        design: Design,
        weights: Array,
        stretch: Array,
    ) -> None:
        self._samples, self._design = samples, design
        self._weights, self._stretch = weights, stretch
        each, groups = np.arange(len(samples)), comparison.groups
        self._groups = each if groups is None else groups.values
        self._observation = self._groups if comparison.is_between else each
        self._absorbed = groups is not None and not comparison.is_between
        self._clusters = self._groups if self._absorbed else np.arange(len(design.weights))
        self._contrasts = kernel.Contrasts(design, self._clusters)
        self._columns, self._inverse = design.with_intercept()

    def tests(self, states: Array, scale: Array, one_count: float, progress: bool | None) -> Array:
        """Return the change, its error and its p-value, over (contrast, state)."""
        n_contrasts, step = self._design.n_tested, _BLOCKS_A_THREAD * thread_count()
        need_memory(
            (n_contrasts + 1) * len(self._inverse) * len(states) * (step + 2),
            f"A test of {len(states):,} states with {len(self._inverse):,} terms",
            "Compare fewer values at a time, or filter out rare states.",
        )
        pieces, common = list(self._pieces()), (shared(states), shared(scale))
        sums: list[kernel.Sums] = []
        with progress_bar(progress, total=len(pieces), desc="differential", unit=" blocks") as bar:
            for start in range(0, len(pieces), step):
                parts = [
                    self._samples.tasks([block], kernel.block_sums, self._part(rows), *common)[0]
                    for rows, block in pieces[start : start + step]
                ]
                sums = [kernel.join_sums(*sums, *compute([tree(kernel.join_sums, parts)]))]
                bar.update(len(parts))
        beta, half_count = self._inverse @ sums[0].pooled.xy, np.log1p(one_count / 2 / scale)
        found = [self._contrasts.test(sums[0], beta, c, half_count) for c in range(n_contrasts)]
        return np.stack(found, axis=1)

    def _pieces(self) -> Iterator[tuple[Array, Block]]:
        blocks = self._samples.blocks()
        sizes = np.bincount(self._groups)
        edges = [block.rows.stop for block in blocks]
        piece = np.searchsorted(edges, np.cumsum(sizes) - sizes, side="right")[self._groups]
        for number in np.unique(piece):
            rows = np.flatnonzero(piece == number)
            yield rows, gathered(picked(blocks, rows), len(rows))[0]

    def _part(self, rows: Array) -> Any:
        own, codes = np.unique(self._observation[rows], return_inverse=True)
        part = kernel.Part(
            self._stretch[rows],
            averaging(codes, self._weights[rows]),
            self._columns[own],
            self._design.weights[own],
            self._contrasts.values[own],
            self._contrasts.sandwiched[own],
            self._contrasts.compared[own],
            np.unique(self._clusters[own], return_inverse=True)[1],
            self._absorbed,
        )
        return shared(part)


def _labelled(found: list[Array], samples: Samples, comparison: Comparison) -> xr.Dataset:
    variables = {
        name: xr.Variable(("state", "level")[: values.ndim], values.T, {"long_name": text})
        for (name, text), values in zip(_LONG_NAMES.items(), found, strict=True)
    }
    states = samples.cells
    for name in {*variables, "level"} & set(states.coords):
        warn(f"The result has its own {name!r}, so that coord is now 'state_{name}'.")
        states = states.rename({name: f"state_{name}"})
    result = xr.Dataset(variables, states.coords, {"test": "differential", **comparison.attrs})
    if (levels := comparison.by.levels) is not None:
        result = result.assign_coords(level=levels[1:]).assign_attrs(reference=str(levels[0]))
    return result.squeeze("level") if result.sizes["level"] == 1 else result
