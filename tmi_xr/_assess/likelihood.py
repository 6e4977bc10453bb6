"""What judging a model needs from a table."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from tmi_xr._arrays import Array, row_dots, row_sums
from tmi_xr._model import GIBBS, Overdispersed
from tmi_xr._passes.counts import Counts, data_term
from tmi_xr._passes.evaluation import Pass


def likelihood_terms(
    counts: Counts, intensive: Array, kept: Array, way: Pass
) -> tuple[Array, Array]:
    """Return six sums for each sample, and the total of each state over the samples kept.

    They are the weighted KL; the real counts, and their −Σ x·ln q under the normalised q;
    Σ x·ln(x/n); and the two parts of the real counts' log-likelihood: that which the model has a
    say in, and the factorials.
    """
    family, intensive = way.family.plain, intensive.astype(way.extensive.dtype)
    counts = counts._replace(rows=sparse.csr_array(counts.rows), drawn=None)
    _, (loss, log_z, *_), of_entries = replace(way, family=family).evaluate(
        counts, intensive, means=False
    )
    loss = np.maximum(loss + data_term(counts, family), 0)

    ones, rows = np.ones(len(loss)), sparse.csr_array(counts.rows, dtype=np.float64)
    plain = counts._replace(rows=rows, scale=ones, weight=ones)
    bare, real = plain._replace(pseudocount=0.0), row_sums(rows, rows.data)
    energy = row_dots(bare.times(way.extensive), intensive)
    own = data_term(plain._replace(weight=counts.totals), GIBBS)
    likelihood = -energy - family.free_energy(log_z) * (real if family.normalised else 1)
    if way.family.saturation:  # its zeros have a loss of their own
        loss_in_full = way.evaluate(bare, intensive, means=False).samples.loss
        likelihood = data_term(bare, family) - loss_in_full
    elif isinstance(way.family, Overdispersed):
        likelihood = own - way.family.at_entries(rows, of_entries.log_q, counts.totals)[0]
    orderings = family.normalised * gammaln(real + 1) - row_sums(rows, gammaln(rows.data + 1))
    columns = [loss, real, energy + real * log_z, own, likelihood, orderings]
    return np.column_stack(columns), plain.transposed_times(kept[:, None].astype(float))[:, 0]
