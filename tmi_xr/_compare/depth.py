"""Making the depths of the compared samples alike, so that depth alone is never a finding."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse
from scipy.special import fdtrc

from tmi_xr._arrays import Array, Rows
from tmi_xr._blocks.scheduler import compute, task
from tmi_xr._blocks.table import Block
from tmi_xr._compare.comparison import Comparison
from tmi_xr._compare.least_squares import Design
from tmi_xr._errors import InputError
from tmi_xr._samples.samples import Samples
from tmi_xr._schema.design import levels_of
from tmi_xr._tables.from_table import from_table

# The p-values below which depth goes with `by`. Thinning costs little, and a refusal more.
_THIN_BELOW, _REFUSE_BELOW = 0.05, 0.01
_HARMLESS = 0.15  # root mean square of ln(depth/thinned depth): one of two groups is 1.25× as deep
_CAPS = (1, 0.75, 0.5, 0.25, 0.1, 0)  # quantiles of depth, tried in turn. The last leaves one depth
_MOST_COUNTS = 9e8  # NumPy's hypergeometric sampler takes fewer than 10⁹


class Thinned(NamedTuple):
    """Samples whose depths are alike."""

    blocks: list[Block]
    depths: Array | None  # in counts, unless the values are none
    kept: float  # share of the counts


def thinned(samples: Samples, comparisons: list[Comparison], seed: int) -> Thinned:
    """Thin the comparisons' samples lazily, unless their depths are alike already."""
    survey, totals = samples.survey, samples.survey.totals
    low, high = np.quantile(totals, [0.25, 0.75])
    if not survey.whole and high < 1.1 * low:  # shares, of which the smallest is one count
        unit, has_depth = survey.smallest, np.median(survey.n_positive) < samples.width
    else:
        unit, has_depth = np.ones(len(totals)), (totals >= survey.n_positive).all()
    unit = np.maximum(unit, totals / _MOST_COUNTS)
    # Each sample has a seed of its own, so that blocks and the order of rows change nothing.
    seeds = pd.util.hash_array(samples.labels.astype(str).to_numpy(object)) ^ np.uint64(seed)
    kept = depths = np.rint(totals / unit)
    for comparison in comparisons if has_depth else ():
        kept = _alike_depths(kept, comparison, _THIN_BELOW, seeds)
    if (kept == depths).all():
        return Thinned(samples.blocks(), totals if survey.whole else None, 1.0)
    blocks = [
        Block(rows, task(_drawn, data, unit[rows], kept[rows], seeds[rows]))
        for rows, data in samples.blocks()
    ]
    return Thinned(blocks, kept, float(kept.sum() / np.sum(totals / unit)))


def _drawn(rows: Rows, units: Array, depths: Array, seeds: Array) -> Rows:
    """Draw so many counts from each row, in which one count has the value of its unit."""
    counts = sparse.csr_array(rows, dtype=np.float64, copy=True)
    counts.sort_indices()
    counts.eliminate_zeros()
    views = np.split(counts.data, counts.indptr[1:-1])
    for own, unit, depth, seed in zip(views, units, depths, seeds, strict=True):
        own[:] = np.rint(own / unit)
        if depth < own.sum():
            rng = np.random.default_rng(seed)
            own[:] = rng.multivariate_hypergeometric(own.astype(np.int64), int(depth))
    counts.eliminate_zeros()
    return counts


def thinned_table(
    samples: Samples, comparisons: list[Comparison], seed: int
) -> tuple[xr.Dataset, float]:
    """Return the comparisons' samples in memory, thinned, and the share of the counts kept."""
    blocks, _, kept = thinned(samples := samples.take(comparisons[0].rows), comparisons, seed)
    rows = sparse.vstack(compute(task(sparse.csr_array, block.data) for block in blocks))
    return from_table(rows, sample=samples.labels, state=samples.states), kept


def refuse_uneven_depths(depths: Array, comparisons: list[Comparison], test: str) -> None:
    """What was made from counts that are gone cannot be thinned."""
    for comparison in comparisons:
        kept = _alike_depths(depths, comparison, _REFUSE_BELOW, np.arange(len(depths)))
        if np.sqrt(np.mean(np.log(depths / kept) ** 2)) > _HARMLESS:
            raise InputError(
                f"The samples' depths go with {comparison.by.name!r}, and depth alone can set them "
                "apart. Test the table, whose depths are made alike first: "
                f"data.tmi.{test}({comparison.by.name!r})."
            )


def _alike_depths(depths: Array, comparison: Comparison, p_value: float, ties: Array) -> Array:
    """Return depths that do not go with `by`, and are no lower than that needs."""
    parts = comparison.of_coord(comparison.by).parts
    if not any(_goes_with(depths, part, p_value) for part in parts):
        return depths
    matched = _matched(depths, comparison.by, ties)
    # Depth may still go with `by` inside groups, bins or levels of a covariate.
    for cap in np.quantile(matched, _CAPS, method="lower"):
        capped = np.minimum(matched, cap)
        if not any(_goes_with(capped, part, p_value) for part in parts):
            break
    return capped


def _matched(depths: Array, by: pd.Series, ties: Array) -> Array:
    """Give each sample the lowest depth that any level has at its own quantile in its level."""
    n_bins = round(len(by) ** (1 / 3)) + 1  # as for a histogram, to balance bias and noise
    if not len(levels_of(by)) and by.nunique() > n_bins:
        by = np.floor((by.rank() - 0.5) * n_bins / len(by))
    order = np.lexsort((ties, depths))
    levels = pd.Series(depths[order]).groupby(pd.factorize(by)[0][order])
    quantiles = ((levels.cumcount() + 0.5) / levels.transform("size")).to_numpy()
    lowest = depths[order]
    for _, own in levels:
        lowest = np.minimum(lowest, np.interp(quantiles, quantiles[own.index], own))
    return np.ceil(lowest)[np.argsort(order)]


def _goes_with(depths: Array, design: Design, p_value: float) -> bool:
    """Test the centre and the spread of the depths, by F-tests of ranks and squared ranks."""
    ranks = pd.Series(depths).rank().to_numpy() - (len(depths) + 1) / 2
    scores = np.column_stack([ranks, ranks**2])
    left = design.residuals(design.merge @ scores)
    tested = np.sum(design.tested_sums(left) ** 2, axis=0)
    noise = (np.sum(left**2, axis=0) - tested) / design.residual_freedom
    noise = np.maximum(noise, 1)  # a difference of one rank is none, however regular it is
    statistic = tested / design.tested_freedom / noise
    return bool(fdtrc(design.tested_freedom, design.residual_freedom, statistic).min() < p_value)
