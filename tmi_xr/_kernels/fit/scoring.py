"""What judging a model needs from a table, and what describing it needs from q. All in float64."""

from collections.abc import Iterator

import numpy as np

from tmi_xr._kernels.arrays import Array
from tmi_xr._kernels.fit.counts import Counts, data_term
from tmi_xr._kernels.geometry.fisher import Fisher

_TILE_CELLS = 2**17
_FEWEST_ROWS = 16
_LOWEST_LOGIT = -700.0  # subnormal numbers are slow


def _tiles(intensive: Array, extensive: Array) -> Iterator[tuple[Array, Array]]:
    """Yield exp(lowest − energy) and each row's lowest energy, a few rows at a time."""
    height = max(_FEWEST_ROWS, _TILE_CELLS // extensive.shape[1])
    for start in range(0, len(intensive), height):
        cells = intensive[start : start + height] @ extensive
        lowest = cells.min(axis=1)
        np.subtract(lowest[:, None], cells, out=cells)
        yield np.exp(np.maximum(cells, _LOWEST_LOGIT, out=cells), out=cells), lowest


def log_partition(intensive: Array, extensive: Array) -> Array:
    """Return ln Z of equation 2."""
    tiles = _tiles(intensive, extensive)
    return np.concatenate([np.log(cells.sum(axis=1)) - lowest for cells, lowest in tiles])


def model_sum(intensive: Array, extensive: Array, family: str) -> Array:
    """Return Σ q over the samples."""
    total = np.zeros(extensive.shape[1])
    for cells, lowest in _tiles(intensive, extensive):
        total += (np.exp(-lowest) if family == "poisson" else 1 / cells.sum(axis=1)) @ cells
    return total


def likelihood_terms(
    counts: Counts, intensive: Array, kept: Array, extensive: Array
) -> tuple[Array, Array]:
    """Return five sums for each sample, and the total of each state over the samples kept.

    `counts` are unweighted. The sums are ln Z; Σ x·ln x and Σ x·λY with the pseudocount; and
    Σ x and Σ x·λY without it.
    """
    bare = counts._replace(pseudocount=0.0)
    energy = np.einsum("nk,nk->n", bare.times(extensive), intensive)
    columns = [
        log_partition(intensive, extensive),
        data_term(counts, "gibbs"),
        energy + counts.pseudocount * intensive @ extensive.sum(axis=1),
        bare.times(np.ones((1, extensive.shape[1])))[:, 0],
        energy,
    ]
    return np.column_stack(columns), counts.transposed_times(kept[:, None].astype(float))[0]


def standard_errors(rows: Array, fisher: Fisher, precision: Array) -> Array:
    """Return √diag (a·g + b·P)⁻¹ for rows of (λ, known λ, a, b), with P the ridge's precision."""
    k = len(precision)
    metric = fisher.metric(rows[:, :-2])[:, :k, :k]
    information = rows[:, -2, None, None] * metric + rows[:, -1, None, None] * precision
    size = np.sqrt(np.maximum(np.einsum("nkk->nk", information), 0))
    size[size == 0] = 1
    values, vectors = np.linalg.eigh(information / size[:, :, None] / size[:, None, :])
    # A λ that takes part in a direction which neither data nor ridge pin down could be anything.
    flat = values < 1e-13
    loose = ((vectors**2 > 1e-10) & flat[:, None, :]).any(axis=2)
    variance = np.einsum("nkj,nj->nk", vectors**2, 1 / np.where(flat, np.inf, values))
    return np.where(loose, np.inf, np.sqrt(variance) / size)
