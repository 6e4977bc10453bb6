"""A prior that is learned by variational Bayes, and the components that the data support.

Each λ and each Y is taken as normal about its fitted value. A cell's information is taken as its
sample's share of the whole times its state's. The uncertainty of each factor then acts on the
other as a ridge that grows with the information, which is the `slope` of a `Penalty`.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import block_diag

from tmi_xr._arrays import Array
from tmi_xr._model.gauge import balancing, root
from tmi_xr._model.prior import Factors, Moments, Penalty, Prior

# Mean-field theory gives every sample the mean curvature, and so shrinks real tables too far. This
# share of it predicted best, or nearly, on texts of 4 to 100 words and on surveys.
TEMPERING = 0.6
_DAMPING = 0.5  # of MacKay's rule, whose whole steps for the two factors would swing for ever
_LEVELS = 512  # values that stand for the information of all samples, or of all states
_DEAD = 0.02  # the share of a component's variance that the data determine, where it is gone
_ABOVE_NOISE = 1.05  # fitted noise comes to within about 0.04 of the edge's 1
_UNSUPPORTED = 1e3  # the prior's precision over the data's, in a component that these lack


def levels(information: Array) -> Array:
    """Return the means of equal parts of the sorted values."""
    starts = np.linspace(0, len(information), min(_LEVELS, len(information)) + 1).astype(int)
    return np.add.reduceat(np.sort(information), starts[:-1]) / np.diff(starts)


class _Side(NamedTuple):
    """One factor, with information that adds up to the same as the other's."""

    moments: Moments
    information: Array  # its `levels`
    unit: float  # how much of that a unit of the penalty's information is
    spread: Array  # of its points, which is the other factor's curvature for a unit of information


def _sides(factors: Factors, size: int) -> tuple[_Side, _Side]:
    total = factors.state_information.sum()

    def side(moments: Moments, information: Array, centred: bool) -> _Side:
        scaled = information * (total / moments.count / information.mean())
        spread = moments.spread(size, centred=centred)
        return _Side(moments, scaled, total / moments.weighted[0, 0], spread)

    of_states = side(factors.of_states, levels(factors.state_information), factors.normalised)
    return side(factors.of_samples, factors.sample_information, False), of_states


class _Posterior(NamedTuple):
    """A factor's posterior, in a basis where the prior's precision is 1 and the data's diagonal."""

    basis: Array
    ratios: Array  # of the data's precision to the prior's, over (level, direction)

    @classmethod
    def of(cls, penalty: Penalty, own: _Side, other: _Side) -> "_Posterior":
        whiten = np.linalg.inv(root(penalty.base)).T
        curvature = TEMPERING * (other.spread + penalty.slope / own.unit)
        values, vectors = np.linalg.eigh(whiten.T @ curvature @ whiten)
        return cls(whiten @ vectors, np.outer(own.information, np.maximum(values, 1e-300)))

    def covariance(self, information: Array) -> Array:
        """Return the mean inverse precision under these weights."""
        shares = information @ (1 / (1 + self.ratios)) / information.sum()
        return (self.basis * shares) @ self.basis.T

    def precision(self, moments: Moments, count_weight: float) -> Array:
        """Return the prior's next precision, by MacKay's rule: fitted parameters over Σ p·pᵀ."""
        size, back = len(self.basis), np.linalg.inv(self.basis)
        fitted = np.sqrt(moments.count * np.mean(self.ratios / (1 + self.ratios), axis=0))
        squares = back @ moments.plain[1 : size + 1, 1 : size + 1] @ back.T / count_weight
        values, vectors = np.linalg.eigh(squares / np.outer(fitted, fitted))
        inverse = (vectors * np.clip(values, 1e-2, 1e2) ** (-_DAMPING / 2)).T @ back
        return inverse.T @ inverse


@dataclass(frozen=True)
class LearnedPrior(Prior):
    """Its precisions are whole matrices, so it is the same in every gauge."""

    prunes = True

    def with_count_weight(self, weight: float) -> Self:
        return replace(self.times(weight / self.count_weight), count_weight=weight)

    def best_gauge(self, factors: Factors, roughness: Array) -> Array:
        change, free = self._without_known(factors, roughness, self.on_samples), slice(self.n_free)
        shifted = factors._replace(of_samples=factors.of_samples.mapped(change))
        change[:, free] = change[:, free] @ by_information(shifted, self.n_free)
        return change

    def learned(self, factors: Factors) -> Self:
        sides, weight = _sides(factors, self.n_free), self.count_weight
        penalties, constant = [self.on_samples, self.on_free_states], 0.0
        for own, other in (0, 1), (1, 0):
            mine, theirs = sides[own], sides[other]
            before = _Posterior.of(penalties[own], mine, theirs)
            penalties[own] = penalties[own]._replace(base=before.precision(mine.moments, weight))
            after = _Posterior.of(penalties[own], mine, theirs)
            slope = TEMPERING * weight * theirs.unit * after.covariance(mine.information)
            penalties[other] = penalties[other]._replace(slope=slope)
            constant += 0.5 * weight * mine.moments.count * np.log1p(after.ratios).mean(0).sum()
        # Both determinants hold the product of the two factors' variances.
        shared = np.vdot(penalties[0].slope, penalties[1].slope) / (sides[0].unit * sides[1].unit)
        constant -= 0.5 * factors.state_information.sum() * shared
        return replace(
            self, on_samples=penalties[0], on_free_states=penalties[1], constant=float(constant)
        )


PRIORS: dict[str, type[Prior]] = {"auto": LearnedPrior}  # as `ridge=` names them


def widened(prior: Prior, n_kept: int, n_added: int, information: float, n_states: int) -> Prior:
    """Keep the first components, and add some that stay small in a sample of this information."""

    def joined(penalty: Penalty, *strengths: float) -> Penalty:
        parts = zip(penalty, strengths, strict=True)
        return Penalty(*(block_diag(m[:n_kept, :n_kept], s * np.eye(n_added)) for m, s in parts))

    most, weight = _UNSUPPORTED * information, prior.count_weight
    return replace(
        prior,
        on_samples=joined(prior.on_samples, most, 1),
        on_free_states=joined(prior.on_free_states, weight, weight / most),
        constant=prior.constant - 0.5 * weight * n_states * n_added,  # what their Y costs
    )


def by_information(factors: Factors, size: int) -> Array:
    """Return the T after which the components are those of λY's SVD, weighted by information."""
    return balancing(*(side.spread for side in _sides(factors, size)))


class Support(NamedTuple):
    """What the data say of each component, in the gauge of `by_information`."""

    change: Array  # to that gauge
    sizes: Array  # the root mean square of each one's logits
    alive: Array  # whether the prior leaves anything of it
    above_noise: Array  # whether it is stronger than one that is fitted to pure noise
    n_fitted: float  # the effective number of parameters in both factors

    @classmethod
    def of(cls, prior: Prior, factors: Factors) -> "Support":
        """A component is a singular vector, of value 1, of the residuals between two filters.

        Pure noise between the same filters has a largest singular value, the edge of its spectrum.
        """
        sides, change = _sides(factors, prior.n_free), by_information(factors, prior.n_free)
        sizes = np.einsum("ij,ik,kj->j", change, sides[0].spread, change).clip(1e-150)
        moved = Prior.in_gauge(prior, change, np.linalg.inv(change))
        norms, means, determined, n_fitted = [], [], [], 0.0
        for side, penalty in zip(sides, (moved.on_samples, moved.on_free_states), strict=True):
            information = np.maximum(side.information, 1e-150)[:, None]
            base, slope = penalty.base.diagonal(), penalty.slope.diagonal() / side.unit
            shares = information * sizes / (base + information * (sizes + slope))
            norms.append(side.moments.count * shares.mean(axis=0))
            means.append((shares**2).sum(axis=0) / np.maximum(shares.sum(axis=0), 1e-300))
            determined.append(side.information @ shares / side.information.sum())
            n_fitted += norms[-1].sum()
        edge = np.sqrt(norms[0] * means[1]) + np.sqrt(norms[1] * means[0])
        signal = sizes * np.sqrt(factors.state_information.sum() / prior.count_weight)
        alive = np.maximum(*determined) > _DEAD
        return cls(change, sizes, alive, alive & (signal > _ABOVE_NOISE * edge), n_fitted)
