"""A block of the table. The data enter the objective only through products, so they stay sparse."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tmi_xr._arrays import Array, Rows, at_entries, row_sums
from tmi_xr._model import Family
from tmi_xr._model.missing import Missing
from tmi_xr._passes.products import product
from tmi_xr._passes.ranks import uniform

CURVATURE_ENTRIES = 256  # of a sample or a state; with 96, a third of the passes at K = 30 overshot


class Counts(NamedTuple):
    """Some rows of the weighted table w·x = scale·(rows + pseudocount)."""

    rows: Rows
    weight: Array
    scale: Array
    totals: Array  # of rows + pseudocount
    ranks: Array  # by which random numbers are dealt out
    pseudocount: float = 0.0
    missing: Missing | None = None  # cells that hold 0 in `rows`, and get no pseudocount
    frozen: bool = False  # the counts of these samples are gone, and their λ stay as they are
    drawn: Rows | None = None  # see `entries`

    @property
    def mass(self) -> Array:
        """Σₐ w·x for each sample."""
        return self.scale * self.totals

    @property
    def entries(self) -> Rows:
        """The cells that get their own curvature, as CSR: all non-zeros, or those `drawn`."""
        return self.rows if self.drawn is None else self.drawn

    def information(self, family: Family) -> Array:
        """Return about how much of each sample's mass tells of its λ."""
        return self.mass / (1 if self.frozen else family.inflation(self.totals, self.rows.shape[1]))

    def times(self, extensive: Array) -> Array:
        """Return Σₐ w·x·Y for each sample: the data's side of equation 7."""
        sums = product(self.rows, extensive)
        if self.pseudocount:
            lacked = self.missing.times(extensive) if self.missing else 0
            sums += self.pseudocount * (extensive.sum(axis=0, dtype=np.float64) - lacked)
        sums *= self.scale[:, None]
        return sums

    def transposed_times(self, intensive: Array) -> Array:
        """Return Σ w·x·λ over samples, for each state: the data's side of equation 8."""
        scaled = (self.scale[:, None] * intensive).astype(intensive.dtype, copy=False)
        sums = product(self.rows, scaled, transposed=True)
        if self.pseudocount:
            lacked = self.missing.transposed_times(scaled) if self.missing else 0
            sums += self.pseudocount * (scaled.sum(axis=0, dtype=np.float64) - lacked)
        return sums

    def take(self, keep: Array | slice) -> "Counts":
        rows, weight, scale, totals, ranks = (part[keep] for part in self[:5])
        drawn = None if self.drawn is None else self.drawn[keep]
        missing = self.missing and self.missing.take(keep)
        return Counts(
            rows, weight, scale, totals, ranks, self.pseudocount, missing, self.frozen, drawn
        )


def ready_for_passes(
    counts: Counts, ranks: Array, family: Family, exact: bool, state_mass: Array, state_ranks: Array
) -> Counts:
    """Give a block its ranks and its `entries`, for `exact` curvature or for theirs."""
    counts = counts._replace(ranks=ranks)
    if exact and not family.dispersion:  # only a q near 1 then needs a curvature of its own
        large = sparse.csr_array(counts.rows, copy=True)
        large.data[large.data <= at_entries(large, counts.totals) / 2] = 0
        large.eliminate_zeros()
        return counts._replace(drawn=large.copy())
    if sparse.issparse(counts.rows) or family.dispersion:
        return counts._replace(rows=sparse.csr_array(counts.rows))
    # A cell below its least size is kept by chance, and raised to that.
    least = np.minimum(counts.totals[:, None], state_mass / counts.scale[:, None])
    least /= CURVATURE_ENTRIES
    kept = counts.rows > least * ((uniform(ranks)[:, None] + uniform(~state_ranks)) % 1)
    return counts._replace(drawn=sparse.csr_array(kept * np.maximum(counts.rows, least)))


def state_mass(counts: Counts) -> Array:
    return counts.transposed_times(np.ones((len(counts.weight), 1)))[:, 0]


def profile_loss(counts: Counts, profile: Array, family: Family) -> Array:
    """Return each sample's plain loss but for `data_term`, under this profile at its own total."""
    present = np.maximum(1 - counts.missing.times(profile), 1e-300) if counts.missing else 1
    log_scale = np.log(counts.mass / counts.weight / present)
    free_energy = 0 if family.normalised else counts.mass
    return free_energy - counts.times(np.log(profile)[:, None])[:, 0] - counts.mass * log_scale


def data_term(counts: Counts, family: Family) -> Array:
    """Return the part of each sample's loss in which the model has no say."""
    rows, extra = sparse.csr_array(counts.rows), counts.pseudocount
    unit = counts.scale / counts.weight
    x = (rows.data.astype(np.float64) + extra) * at_entries(rows, unit)
    zeros = rows.shape[1] - np.diff(rows.indptr) - (counts.missing.counts if counts.missing else 0)
    sums = row_sums(rows, family.data_terms(x)) + zeros * family.data_terms(extra * unit)
    return counts.weight * sums
