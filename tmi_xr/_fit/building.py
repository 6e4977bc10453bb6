"""Making a `Problem` of a checked table."""

from collections.abc import Sequence

import numpy as np

from tmi_xr._arrays import Array, Rows
from tmi_xr._arrays.reading import Reader
from tmi_xr._blocks.scheduler import shared, task
from tmi_xr._blocks.sweep import Sweep, memory_load
from tmi_xr._blocks.table import Block
from tmi_xr._fit.plan import Plan, Shape
from tmi_xr._fit.problem import Problem
from tmi_xr._model import Family
from tmi_xr._model.missing import Missing
from tmi_xr._model.prior import Prior
from tmi_xr._passes.counts import Counts, ready_for_passes, state_mass
from tmi_xr._passes.ranks import ranks_of, refined_keys
from tmi_xr._samples.samples import Samples


def _weighted_blocks(
    samples: Samples, weight: Array, family: Family, plan: Plan, size: int
) -> list[Block]:
    """Return lazy blocks of `Counts`. A sampled pass visits few cells, so it takes more."""
    totals, missing, reader = samples.totals, samples.missing, shared(samples.reader)
    table, sampled = samples.table, plan.method == "sampled"
    most_cells = min(table.block_cells(sampled), plan.most_rows(size) * table.shape[1])
    # Exact fits of peaked tables magnify rounding, so their blocks follow from the table alone:
    # twice as many for eight times the cells.
    doublings = max(0, ((len(samples) * samples.width).bit_length() - 18) // 3)
    scale, blocks = weight / totals if family.normalised else weight, []
    for rows, data in samples.stored_blocks(most_cells, threads=None if sampled else 2**doublings):
        of_rows, gaps = (weight[rows], scale[rows], totals[rows]), missing and missing.take(rows)
        blocks.append(Block(rows, task(_counts, data, reader, of_rows, gaps and gaps.compact())))
    return blocks


def _counts(stored: Rows, reader: Reader, of_rows: Sequence[Array], gaps: Missing | None) -> Counts:
    weight, scale, totals = of_rows
    ranks, pseudocount = np.zeros(len(weight), np.int64), reader.reading.pseudocount
    return Counts(reader.rows(stored), weight, scale, totals, ranks, pseudocount, gaps)


def build_problem(
    samples: Samples,
    family: Family,
    weight: Array,
    known: Array,
    prior: Prior,
    plan: Plan,
    seed: int | None = None,
) -> Problem:
    """Set up a fit, which gives a `seed`, or a placement."""
    totals, shape = samples.totals, Shape.of(samples)
    unit = float(family.mass(weight, totals).mean())
    weight, size = weight / unit, prior.n_free + known.shape[1]
    blocks = _weighted_blocks(samples, weight, family, plan, size)
    sweep = Sweep(blocks, memory_load(samples.table, shape.n_entries))
    ranks, state_ranks = np.zeros(len(samples), np.int64), np.arange(samples.width)
    if seed is not None:
        keys, least = np.ones(samples.width, np.uint64), samples.survey.smallest.min()
        for _ in range(2):
            sample_keys, keys = sweep.rows_and_total(_refined_keys, [], [least, keys])
        ranks, state_ranks = ranks_of(sample_keys, samples.labels), ranks_of(keys, samples.states)
    mass = sweep.total(state_mass)
    sweep = sweep.mapped(
        ready_for_passes, [ranks], [family, plan.exact_curvature, mass, state_ranks]
    )
    information = mass / np.median(family.inflation(totals, samples.width))
    table = sweep, plan, shape, unit, totals, weight, known, seed or 0, state_ranks, mass
    return Problem(*table, samples.missing, family, prior.times(1 / unit), information)


def _refined_keys(counts: Counts, unit: float, state_keys: Array) -> tuple[Array, Array]:
    return refined_keys(counts.rows, unit, state_keys)
