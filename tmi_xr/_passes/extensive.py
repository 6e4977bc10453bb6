"""Newton's step for Y with λ fixed. Holding ln Z fixed too parts the states from each other."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from tmi_xr._arrays import Array, Rows, at_entries, pair_products, row_dots, with_values
from tmi_xr._model import Overdispersed
from tmi_xr._model.overdispersed import DispersionSums, EntryTerms
from tmi_xr._model.prior import Factors, Moments, Prior
from tmi_xr._passes.curvature import (
    EntryCurvature,
    drawn_entries,
    entry_weights,
    from_pairs,
    softened,
    solve,
)
from tmi_xr._passes.evaluation import Evaluation, Pass
from tmi_xr._passes.products import product
from tmi_xr._passes.ranks import uniform

_STEP_ENTRIES = 2**19  # of K×K matrices at a time, so that they stay in cache
_FARTHEST = 3.0  # standard deviations of λ, at which a state's step is judged


class Sums(NamedTuple):
    """What some samples say of the objective, the prior, φ and Y. All parts add across blocks."""

    loss: float  # without `data_term`
    of_samples: Moments
    dispersion: Array  # the derivatives of `DispersionSums`
    information: Array  # of each state's entries, under an overdispersed family
    gradient: Array  # equation 11, without the prior
    mass: Array  # the sum of the cells' curvature weights
    moments: Array  # of λ under those weights; for exact curvature, of its pairs too
    added: Array  # or else what the entries add to the mass,
    entries: list[tuple[Rows, Array]]  # and some entries over (state, sample), and those samples' λ

    @classmethod
    def of(cls, pass_: Pass, intensive: Array, found: Evaluation) -> "Sums":
        counts, (loss, log_z, mass, _, zero_loss), of_entries, sampler = found
        family, entries, size = pass_.family_of(counts), counts.entries, pass_.size
        features = points = pass_.laid_out(intensive)
        if pass_.exact_curvature:
            features = np.hstack([points, pair_products(points.T).T], dtype=pass_.dtype)
        shift = np.zeros(len(mass)) if family.saturation else -log_z
        weight = counts.weight if family.saturation else mass
        totals, moments = pass_.partition(counts, sampler).of_states(
            points, shift, weight, features[:, : None if pass_.exact_curvature else size]
        )
        gradient = found.working.transposed_times(points)[:, :size]

        def add_at_entries(values: Array) -> None:
            totals[:] += np.bincount(entries.indices, values, len(totals))
            matrix, compiled = with_values(entries, values), not pass_.exact_curvature
            found = product(matrix, features, transposed=True, compiled=compiled)
            moments[:] += found[:, : moments.shape[1]]

        if sampler:
            bounded = np.minimum(mass, 1e15).astype(points.dtype)
            add_at_entries(of_entries.own_share * at_entries(entries, bounded))
        gradient -= moments[:, :size]
        weights, added = entry_weights(found, for_states=family.normalised)
        extra, drawn = np.zeros(len(totals)), []
        if not pass_.exact_curvature:
            extra += np.bincount(entries.indices, added, len(totals))
            drawn = [_entries_by_state(pass_, intensive, found, weights)]
        elif added.any():
            add_at_entries(added)

        information, dispersion = np.zeros(len(totals)), np.zeros(3)
        if isinstance(family, Overdispersed):
            information = counts.scale @ with_values(entries, of_entries.information)
            terms, of_zeros = EntryTerms(*of_entries[3:]), mass / counts.weight - zero_loss
            of_each = family.derivatives(entries, of_entries.log_q, counts.totals, terms, of_zeros)
            dispersion = of_each @ counts.scale
        of_samples = Moments.of(intensive, counts.information(family))
        of_states = information, gradient, totals, moments, extra, drawn
        return cls(loss.sum(), of_samples, dispersion, *of_states)

    @classmethod
    def joined(cls, *parts: "Sums") -> "Sums":
        return cls(*(sum(each[1:], each[0]) for each in zip(*parts, strict=True)))


def _entries_by_state(
    pass_: Pass, intensive: Array, found: Evaluation, weights: Array
) -> tuple[Rows, Array]:
    """A sample's entries share their random number, so that few samples serve all states."""
    of_rows = np.column_stack([np.ones(len(intensive)), uniform(found.counts.ranks)])
    of_states = np.column_stack([pass_.state_information, np.ones(len(pass_.extensive))])
    kept = drawn_entries(found, weights, of_rows, of_states)
    used = np.flatnonzero(np.diff(kept.indptr))
    return sparse.csr_array(kept[used].T), intensive[used].astype(np.float32)


class Findings(NamedTuple):
    """What the client learns of a pass. Its size does not depend on the number of samples."""

    loss: float
    dispersion: DispersionSums
    prior: Prior  # of Y's next step
    factors: Factors


class StateSolver:
    """Each state's gradient and curvature after a pass, and the steps that they give."""

    def __init__(self, pass_: Pass, sums: Sums, sample_information: Array, learning: bool) -> None:
        """The prior is learned before Y's step. A step under the earlier prior would swing."""
        if learning and isinstance(pass_.family, Overdispersed):
            pass_ = replace(pass_, state_information=sums.information)
        of_samples, information = sums.of_samples, (sample_information, pass_.state_information)
        factors = Factors(of_samples, pass_.state_moments, *information, pass_.family.normalised)
        if learning:
            pass_ = replace(pass_, prior=pass_.prior.learned(factors))
        dispersion = DispersionSums._make([*sums.dispersion, sums.information.sum()])
        self.findings = Findings(sums.loss, dispersion, pass_.prior, factors)
        self.pass_, self._sums, self._penalty = pass_, sums, pass_.prior.on_states(pass_.size)
        self._spread = of_samples.spread(pass_.size, centred=True)
        # Without a ridge, a state that is zero everywhere would sink for ever.
        squares = of_samples.plain.diagonal()[1:].mean() / of_samples.count
        floor = 1e-2 * np.finfo(pass_.dtype).eps * sums.mass.mean() * squares
        self._damping = self._penalty._replace(base=self._penalty.base + floor * np.eye(pass_.size))

    def step(self, states: slice) -> Array:
        """Return the step of some states."""
        gradient = self._gradient(states)
        if self.pass_.prior.laplacian is not None:
            return self._joint_step(gradient)
        if self.pass_.exact_curvature:
            height, steps = max(16, _STEP_ENTRIES // self.pass_.size**2), []
            for start in range(states.start, states.stop, height):
                few = slice(start, min(start + height, states.stop))
                steps.append(solve(self._hessians(few), gradient[start - states.start :][:height]))
            step = -np.vstack(steps)
        else:
            mass = np.maximum(self._sums.mass[states], 1e-30)
            entries = sparse.hstack([each[states] for each, _ in self._sums.entries], format="csr")
            mean = self._sums.moments[states] / mass[:, None].astype(self._sums.moments.dtype)
            mass = np.maximum(mass + self._sums.added[states], 1e-3 * mass)
            information = self.pass_.state_information[states]
            step = -self._curvature.solve(entries, mass, information, mean, gradient, centred=False)
        return np.nan_to_num(step * self._shares(step)[:, None])

    def _gradient(self, states: slice) -> Array:
        pass_ = self.pass_
        gradient = self._penalty.gradient(pass_.extensive[states], pass_.state_information[states])
        gradient += self._sums.gradient[states]
        if pass_.prior.laplacian is not None:
            gradient += pass_.prior.shares(pass_.size) * (pass_.prior.laplacian @ pass_.extensive)
        return gradient

    def _hessians(self, states: slice) -> Array:
        pass_ = self.pass_
        matrices = from_pairs(self._sums.moments[states, pass_.size :], pass_.size, pass_.dtype)
        matrices += self._damping.precisions(pass_.state_information[states])
        return matrices

    @cached_property
    def _curvature(self) -> EntryCurvature:
        points = np.vstack([points for _, points in self._sums.entries])
        return EntryCurvature.of(points, self._spread, self._damping, np.median(self._sums.mass))

    def _shares(self, step: Array) -> Array:
        """Shorten each step by how far it would raise the state's logit in an outlying sample."""
        weighted = self._sums.of_samples.weighted
        mean = (weighted[0, 1:] / weighted[0, 0]).astype(step.dtype)
        spread = self._spread.astype(step.dtype)
        deviation = np.sqrt(np.maximum(row_dots(step @ spread, step), 0))
        return softened(_FARTHEST * deviation - step @ mean)

    def _joint_step(self, gradient: Array) -> Array:
        """Return the step of all states under a smoothness term, by conjugate gradients."""
        prior, shape = self.pass_.prior, gradient.shape
        hessians, laplacian = self._hessians(slice(None)), prior.laplacian
        shares = prior.shares(shape[1])
        assert laplacian is not None
        inverses = np.linalg.inv(hessians + laplacian.diagonal()[:, None, None] * np.diag(shares))

        def times(matrices: Array, vector: Array) -> Array:
            return np.einsum("nij,nj->ni", matrices, vector.reshape(shape)).ravel()

        def system(vector: Array) -> Array:
            return times(hessians, vector) + (shares * (laplacian @ vector.reshape(shape))).ravel()

        square = gradient.size, gradient.size
        inverse = LinearOperator(square, lambda vector: times(inverses, vector), dtype=np.float64)
        operator = LinearOperator(square, system, dtype=np.float64)
        step = cg(operator, -gradient.ravel(), M=inverse, rtol=1e-2, maxiter=100)[0].reshape(shape)
        shortened = step * (lengths := self._shares(step))[:, None]
        # Under a strong smoothness term, unequal shares can turn a descent into an ascent.
        rise = shares @ prior.roughness(shortened).diagonal()
        return shortened if rise < -1.5 * np.vdot(gradient, shortened) else step * lengths.min()
