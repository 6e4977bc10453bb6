"""One pass over one block: improve its λ, and add up what Y's step needs."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tmi_xr._kernels.arrays import Array, Rows
from tmi_xr._kernels.counts import Counts
from tmi_xr._kernels.intensive import RowProblem, newton_step
from tmi_xr._kernels.plan import Plan
from tmi_xr._kernels.tile import Manifold, leverage, pair_products, whitening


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
        moments += (np.vstack([np.ones(len(new)), new.T]) * factor).astype(plan.dtype) @ tile.cells
        if plan.draws_per_state:
            rate = plan.draws_per_state / np.maximum(state_mass, moments[0])
            rate = np.clip(rate, 1e-18, 1e18)
            values, *pattern = manifold.draw(tile.cells, factor * leverage(new, whiten), rate)
            values *= np.repeat(factor.astype(plan.dtype), np.diff(pattern[1]))
            drawn.append(sparse.csr_array((values, *pattern), shape=tile.cells.shape))
        else:
            curvature += (pair_products(new.T) * factor).astype(plan.dtype) @ tile.cells

    by_state = sparse.vstack(drawn, format="csr").T.tocsr() if plan.draws_per_state else curvature.T
    return moved, Sums(float(total_cost), moments, counts.transposed_times(moved), by_state)
