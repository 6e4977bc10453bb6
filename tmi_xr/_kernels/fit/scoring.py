"""What judging a model needs from a table, in float64."""

import numpy as np

from tmi_xr._kernels.arrays import Array
from tmi_xr._kernels.families import GIBBS, Manifold
from tmi_xr._kernels.fit.counts import Counts, data_term
from tmi_xr._kernels.fit.prior import Prior
from tmi_xr._kernels.fit.wide import WideManifold
from tmi_xr._kernels.geometry.fisher import Fisher


def likelihood_terms(
    counts: Counts, intensive: Array, kept: Array, manifold: Manifold, wide: bool
) -> tuple[Array, Array]:
    """Return four sums for each sample, and the total of each state over the samples kept.

    They are the loss; the real counts, and their −Σ x·ln q under the normalised q; and Σ x·ln(x/n).
    With `wide`, Z is summed in float32.
    """
    points = np.column_stack([intensive, np.ones(len(intensive))])
    tiles = manifold.tiles(intensive)
    if wide:
        tiles = iter(
            [WideManifold(manifold.rows, manifold.family).sums(points, np.ones(len(points)))]
        )
    free_energy, log_z = np.hstack([(tile.free_energy, tile.log_z) for tile in tiles])
    energy = np.einsum("nk,nk->n", counts.times(manifold.rows), points)
    loss = counts.weight * free_energy + energy + data_term(counts, manifold.family)

    ones = np.ones((1, manifold.offset.size))
    plain = counts._replace(scale=np.ones(len(points)))
    bare = plain._replace(pseudocount=0.0)
    real, bare_energy = (
        bare.times(ones)[:, 0],
        np.einsum("nk,nk->n", bare.times(manifold.rows), points),
    )
    own = data_term(plain._replace(weight=plain.times(ones)[:, 0]), GIBBS)
    columns = [np.maximum(loss, 0), real, bare_energy + real * log_z, own]
    return np.column_stack(columns), plain.transposed_times(kept[:, None].astype(float))[0]


def standard_errors(rows: Array, fisher: Fisher, prior: Prior) -> Array:
    """Return √diag (a·g + b·P)⁻¹ for rows of (λ, known λ, a, b), with P the prior's precision."""
    k = prior.n_free
    metric = fisher.metric(rows[:, :-2])[:, :k, :k]
    information = rows[:, -2, None, None] * metric + rows[:, -1, None, None] * prior.precision
    size = np.sqrt(np.maximum(np.einsum("nkk->nk", information), 0))
    size[size == 0] = 1
    values, vectors = np.linalg.eigh(information / size[:, :, None] / size[:, None, :])
    # A λ that takes part in a direction which neither data nor ridge pin down could be anything.
    flat = values < 1e-13
    loose = ((vectors**2 > 1e-10) & flat[:, None, :]).any(axis=2)
    variance = np.einsum("nkj,nj->nk", vectors**2, 1 / np.where(flat, np.inf, values))
    return np.where(loose, np.inf, np.sqrt(variance) / size)
