"""One pass over one block: improve its λ, and add up what Y's step needs."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tmi_xr._kernels.arrays import Array, Rows
from tmi_xr._kernels.counts import Counts
from tmi_xr._kernels.intensive import RowProblem, newton_step
from tmi_xr._kernels.plan import Plan
from tmi_xr._kernels.tile import Manifold, Tile, leverage, pair_products, whitening


class Sums(NamedTuple):
    """Sums over samples. States lie along the first axis of `curvature`, and else the last."""

    cost: float
    moments: Array  # Σ w·q, and then Σ w·q·λ for each component
    data_moments: Array  # Σ w·x·λ
    curvature: Rows  # Σ w·q·λᵢλⱼ for i ≤ j; or drawn cells of w·q, as CSR over (state, sample)


def add_sums(*parts: Sums) -> Sums:
    """Join the sums of consecutive blocks."""
    cost, moments, data_moments, curvature = zip(*parts, strict=True)
    drawn = sparse.issparse(curvature[0])
    return Sums(
        sum(cost),
        sum(moments[1:], moments[0]),
        sum(data_moments[1:], data_moments[0]),
        sparse.hstack(curvature, format="csr") if drawn else sum(curvature[1:], curvature[0]),
    )


def block_pass(
    counts: Counts, intensive: Array, extensive: Array, ridge: float, state_mass: Array, plan: Plan
) -> tuple[Array, Sums]:
    """Return a block's λ after one Newton step, and the sums at those λ.

    `state_mass` is the whole table's Σ w·x, which says how thinly to draw a state's cells.
    """
    manifold = Manifold(extensive, plan)
    precision = ridge * np.eye(plan.n_free)
    problem = RowProblem(manifold, counts.times(extensive), counts.weight, precision)
    size, n_states = extensive.shape
    moved, total_cost = np.empty_like(intensive), 0.0
    moments = np.zeros((1 + size, n_states))
    if plan.draws_per_state:
        drawn, whiten = [], whitening(intensive)
        # Curvature far below the ridge changes no step, so it needs no cells.
        state_mass = state_mass + ridge / max(np.mean(intensive**2), 1e-100)
    else:
        curvature = np.zeros((size * (size + 1) // 2, n_states), plan.dtype)

    for rows in manifold.tiles(len(intensive)):
        new, tile, cost = newton_step(problem.take(rows), intensive[rows])
        moved[rows] = new
        total_cost += cost.sum()
        factor = np.minimum(tile.factor, 1e25)  # only a pass that will be rejected gets there
        powers = np.vstack([np.ones(len(new)), new.T])
        if plan.draws_per_state:
            moments += (powers * factor).astype(plan.dtype) @ tile.cells
            rate = plan.draws_per_state / np.maximum(state_mass, moments[0])
            rate = np.clip(rate, 1e-18, 1e18)
            values, *pattern = manifold.draw(tile.cells, factor * leverage(new, whiten), rate)
            values *= np.repeat(factor.astype(plan.dtype), np.diff(pattern[1]))
            drawn.append(sparse.csr_array((values, *pattern), shape=tile.cells.shape))
        else:
            if plan.family == "gibbs":
                states, removed = _flatten_certainties(tile)
                np.add.at(moments.T, states, (powers * factor * removed).T[removed > 0])
            powers = np.vstack([powers, pair_products(new.T)])
            sums = (powers * factor).astype(plan.dtype) @ tile.cells
            moments += sums[: 1 + size]
            curvature += sums[1 + size :]

    if plan.draws_per_state:
        by_sample = sparse.vstack(drawn, format="csr")
        drawn.clear()  # so that no more than two copies are held at once
    by_state = by_sample.T.tocsr() if plan.draws_per_state else curvature.T
    return moved, Sums(float(total_cost), moments, counts.transposed_times(moved), by_state)


def _flatten_certainties(tile: Tile) -> tuple[Array, Array]:
    """Lower each q near 1 to 4·(1 − q), and return those cells' states and what rows lost.

    Its true curvature is q·(1 − q), by equation A11, so q would stall confident predictions.
    The factor keeps the states' separate steps from overshooting together.
    """
    largest = tile.factor / tile.mass
    kept = np.clip(4 * (1 - largest) / largest, 1e-4, 1).astype(tile.cells.dtype)
    rows = np.flatnonzero(kept < 1)
    states = tile.cells[rows].argmax(axis=1)
    tile.cells[rows, states] = kept[rows]
    return states, 1 - kept.astype(np.float64)
