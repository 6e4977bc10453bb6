"""What a fit changes between passes: the gauge, the prior, φ and the number of components."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.linalg import block_diag

from tmi_xr._arrays import Array
from tmi_xr._fit.descent import Descent
from tmi_xr._fit.problem import Problem
from tmi_xr._model import Family, Overdispersed
from tmi_xr._model.learned_prior import Support
from tmi_xr._model.prior import Factors
from tmi_xr._passes.extensive import Findings

_FIRST_LEARNED = 3  # passes; a prior learned from the start's small factors would hold them down
_FIRST_JUDGED = 6  # passes, before which a component has not found its direction
_LAST_LEARNED = 200  # passes; what still changes then is a component on the edge of vanishing
_GROWING = 1.02  # a component that grows by more in a pass may yet rise above the noise
_SHRINKING = 0.9  # one that shrinks by more is on its way out
_FEW_COUNTS = 10  # in a typical sample, as in a title or a query
_SETTLED = 0.01  # a change in a pass, as a share, of the number of parameters fitted
_LEAST_FALL, _LEAST_NATS = 1e-5, 0.02  # of the objective in a pass, below which no more is learned


@dataclass
class Learner:
    problem: Problem
    learns_dispersion: bool = False
    chooses_size: bool = False
    least_count_weight: float | None = None  # if what a count weighs is learned from the misfit
    # These five are of the last accepted pass.
    learning: bool = True  # after it ends, the objective stays as it is
    sizes: list[float] = field(default_factory=list)  # of the components
    n_fitted: float = 0.0
    any_supported: bool = True
    dispersed: bool = True  # whether φ can be told from 0

    def learns_prior(self, n_passes: int) -> bool:
        return self.learning and self.any_supported and n_passes >= _FIRST_LEARNED

    def learn(self, state: Descent, found: Findings) -> None:
        """The best point's objective is worked out anew, so that the next pass can be judged."""
        assert state.best is not None
        problem, factors, state.settled = self.problem, found.factors, True
        problem.prior, problem.state_information = found.prior, factors.state_information
        roughness = problem.prior.roughness(state.best.extensive)
        same = np.eye(size := len(roughness))
        shift = problem.prior.on_states(size).centre(factors.of_states) * problem.family.normalised
        factors = factors._replace(of_states=factors.of_states.mapped(same, shift))
        change = problem.prior.best_gauge(factors, roughness) if self.any_supported else same
        factors = self._in_gauge(factors, change, back := np.linalg.inv(change))

        if self.learning and (problem.prior.prunes or self.chooses_size or self.learns_dispersion):
            support = Support.of(problem.prior, factors)
            self._weigh_counts(state, found.loss)
            if not (kept := self._supported(state, support)).all():
                known = np.eye(size - len(kept))
                further = block_diag(support.change[:, kept], known)
                undone = block_diag(np.linalg.inv(support.change)[kept], known)
                factors = self._in_gauge(factors, further, undone)
                change, back = change @ further, undone @ back
        objective = found.loss + problem.prior.total(*factors[:2], back @ roughness @ back.T)
        if len(back) < size:  # the loss rises by about twice what the dropped components cost
            state.slack += 2 * abs(state.best.objective - objective)
        objective += self.step_dispersion(state, found) if self.learning else 0
        state.move(shift, change, back)
        if frozen := problem.frozen:
            problem.frozen = frozen._replace(data_moments=frozen.data_moments @ change)
        # Under a ridge and a given φ, it can have risen only by rounding.
        if objective < state.best.objective or self.learns_dispersion or not problem.prior.is_fixed:
            state.best = state.best._replace(objective=objective)

        least = max(_LEAST_FALL * abs(objective), _LEAST_NATS * problem.prior.count_weight)
        level = state.settled and len(state.falls) > 1 and max(map(abs, state.falls)) < least
        if level or len(state.losses) >= _LAST_LEARNED:
            self.learning = False

    def _in_gauge(self, factors: Factors, change: Array, back: Array) -> Factors:
        """Move the prior into the gauge λ → λ·change, and return the factors' moments there."""
        prior = self.problem.prior
        before, after = slice(prior.n_free), slice(prior.n_free - len(change) + len(back))
        self.problem.prior = prior.in_gauge(change[before, after], back[after, before])
        of_samples, of_states = factors.of_samples.mapped(change), factors.of_states.mapped(back.T)
        return factors._replace(of_samples=of_samples, of_states=of_states)

    def _supported(self, state: Descent, support: Support) -> Array:
        """Return which components stay. One always does."""
        problem, n_passes, prunes = self.problem, len(state.losses), self.problem.prior.prunes
        n_fitted = support.n_fitted + problem.known.shape[1] * np.count_nonzero(problem.state_mass)
        state.settled &= abs(n_fitted - self.n_fitted) <= _SETTLED * n_fitted + 1
        state.settled &= n_passes > _FIRST_LEARNED or not prunes
        kept = support.alive | (not (prunes or self.chooses_size))
        before = np.array(self.sizes) if len(self.sizes) == len(kept) else 0 * support.sizes
        if self.chooses_size:
            # Noise cannot be told until it is known what a count weighs.
            ready = n_passes >= _FIRST_JUDGED and (state.settled or not self.least_count_weight)
            wanted = support.above_noise
            few = np.median(problem.sample_mass) < _FEW_COUNTS * problem.prior.count_weight
            if prunes and few and wanted[0]:  # the weaker ones still place such samples far better
                wanted = support.alive
            kept &= wanted | (support.sizes > _GROWING * before) | (not ready)
            steady = wanted & (support.sizes >= _SHRINKING * before)
            state.settled &= bool(steady.all()) or len(kept) == 1
        kept[0] |= not kept.any()
        self.sizes, self.n_fitted = support.sizes[kept].tolist(), n_fitted
        self.any_supported = bool(support.alive.any()) or not prunes
        if (support.alive & ~kept).any():
            state.settled, state.slack, state.falls = False, np.inf, []
        return kept

    def _weigh_counts(self, state: Descent, loss: float) -> None:
        """Values that are not counts are as noisy as counts that would miss the model by as much.

        Twice the loss of counts is about 1 for each free cell. In a sparse table it is all at the
        entries, each of which has about twice the log of the cells for an entry.
        """
        if self.least_count_weight is None:
            return
        shape, prior = self.problem.shape, self.problem.prior
        free = shape.n_entries * max(1 - self.n_fitted / shape.cells, 0.02)
        weight = 2 * loss / (free * (1 + 2 * np.log(shape.cells / shape.n_entries)))
        weight = max(weight, self.least_count_weight, 0.1 * prior.count_weight)
        state.settled &= abs(np.log(weight / prior.count_weight)) < 0.1
        self.problem.prior = prior.with_count_weight(weight)

    def step_dispersion(self, state: Descent, found: Findings) -> float:
        """Move φ towards its estimate. Return the change in the objective that this should make."""
        problem, family = self.problem, self.problem.family
        if not (self.learns_dispersion and isinstance(family, Overdispersed)):
            return 0.0
        # No entry can fix more than one parameter.
        n_entries = problem.shape.n_entries
        n_fitted = -n_entries * np.expm1(-self.n_fitted / n_entries)
        usual = family.usual_count(problem.totals, n_entries)
        step = family.stepped(found.dispersion, usual, n_fitted, problem.prior.count_weight)
        self.change_family(step.family)
        self.dispersed = step.significant
        state.settled &= step.settled
        state.slack += step.error
        return step.change

    def change_family(self, family: Family) -> None:
        """The samples' information changes with φ, and the penalty on them should not."""
        problem, penalty = self.problem, self.problem.prior.on_samples
        before, after = (problem.sample_information(f).sum() for f in (problem.family, family))
        penalty = penalty._replace(slope=penalty.slope * (before / after))
        problem.family, problem.prior = family, replace(problem.prior, on_samples=penalty)
