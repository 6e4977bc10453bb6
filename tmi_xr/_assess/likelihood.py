"""What judging a model needs from a table, in float64."""

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from tmi_xr._arrays import Array, row_dots
from tmi_xr._model import GIBBS, Family, Manifold, Tile
from tmi_xr._passes.counts import Counts, data_term
from tmi_xr._passes.wide import WideManifold
from tmi_xr._passes.working import Working


def likelihood_terms(
    counts: Counts, intensive: Array, kept: Array, manifold: Manifold, wide: bool
) -> tuple[Array, Array]:
    """Return six sums for each sample, and the total of each state over the samples kept.

    They are the weighted KL; the real counts, and their −Σ x·ln q under the normalised q;
    Σ x·ln(x/n); and the two parts of the real counts' log-likelihood: that which the model has a
    say in, and the factorials. With `wide`, Z is summed in float32.
    """
    points, family = np.column_stack([intensive, np.ones(len(intensive))]), manifold.family
    tile = _without_cells(counts, points, manifold, family.plain, wide)
    energy = row_dots(counts.times(manifold.rows), points)
    loss = counts.weight * tile.free_energy + energy + data_term(counts, family)

    ones = np.ones((1, manifold.offset.size))
    plain = counts._replace(scale=np.ones(len(points)))
    bare = plain._replace(pseudocount=0.0)
    real, bare_energy = bare.times(ones)[:, 0], row_dots(bare.times(manifold.rows), points)
    own = data_term(plain._replace(weight=plain.times(ones)[:, 0]), GIBBS)
    likelihood = -bare_energy - tile.free_energy * (real if family.normalised else 1)
    if working := Working.of(bare, manifold.rows, family):
        zeros = (
            _without_cells(counts, points, manifold, family, wide) if family.saturation else tile
        )
        likelihood = -working.met(points, zeros).free_energy
    factorials = sparse.csr_array(counts.rows, dtype=np.float64, copy=True)
    factorials.data = gammaln(factorials.data + 1)
    orderings = family.normalised * gammaln(real + 1) - factorials.sum(axis=1)
    surprise = bare_energy + real * tile.log_z
    columns = [np.maximum(loss, 0), real, surprise, own, likelihood, orderings]
    return np.column_stack(columns), plain.transposed_times(kept[:, None].astype(float))[0]


def _without_cells(
    counts: Counts, points: Array, manifold: Manifold, family: Family, wide: bool
) -> Tile:
    if wide:
        sums = WideManifold(manifold.rows, family).sums
        return sums(points, np.ones(len(points)), missing=counts.missing)
    tiles = Manifold(manifold.extensive, manifold.offset, family).tiles(
        points[:, :-1], counts.missing
    )
    return Tile(
        *map(np.concatenate, zip(*((np.zeros(0), *tile[1:]) for tile in tiles), strict=True))
    )
