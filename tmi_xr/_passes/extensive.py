"""Newton's step for Y with λ fixed. Holding ln Z fixed too decouples the states."""

from functools import cached_property

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from tmi_xr._arrays import Array, Rows
from tmi_xr._cpu.compiled import solve_positive
from tmi_xr._model.prior import Prior
from tmi_xr._passes.outline import Outline
from tmi_xr._passes.passes import Sums
from tmi_xr._passes.spread import Spread

_STEP_ENTRIES = 2**18  # of curvature, solved at a time
_STATES_AT_A_TIME = 2048


class StateProblem:
    """Each state's gradient and curvature after a pass."""

    def __init__(
        self, sums: Sums, outline: Outline, extensive: Array, prior: Prior, dtype: type
    ) -> None:
        self._moments, self._curvature, self._prior = sums.moments, sums.curvature, prior
        # Equation 11, and the penalty's part.
        gradient = sums.data_moments - sums.moments[1:] + prior.extensive_gradient(extensive)
        self.gradient = gradient.astype(sums.moments.dtype, copy=False).T
        self.cost, self.outline, self._epsilon = sums.cost, outline, float(np.finfo(dtype).eps)
        # Without a ridge, a state that is zero everywhere would sink for ever.
        mean_square = outline.gram.diagonal().mean() / outline.n_samples
        floor = 1e-2 * self._epsilon * sums.moments[0].mean() * mean_square
        self._damping = prior.ridge * prior.shares(len(extensive)) + floor
        self._probes = outline.probes.astype(np.float32)

    def hessians(self, states: slice) -> Array:
        """Return the curvature of some states, with the ridge."""
        assert self._curvature is not None
        matrices = self._curvature.matrices(states, self._moments[:, states])
        diagonal = np.einsum("nkk->nk", matrices)
        diagonal *= 1 + 8 * self._epsilon
        diagonal += self._damping
        return matrices

    def step(self, states: slice) -> Array:
        """Return the step of some states, of shape (K, states), where no graph joins them."""
        steps = []
        for few in _pieces(states, max(16, _STEP_ENTRIES // len(self._damping) ** 2)):
            gradient = np.ascontiguousarray(self.gradient[few])
            steps.append(self._shortened(-solve_positive(self.hessians(few), gradient).T))
        return np.hstack(steps)

    @cached_property
    def _spread(self) -> Spread:
        usual = self._moments[0].mean()
        return Spread.of(self.outline.marked, self.outline.moments, usual, np.diag(self._damping))

    def step_from_entries(self, states: slice, entries: Rows) -> Array:
        """The same, with the curvature that `entries`, over (state, marked sample), suggest."""
        steps, spread = [], self._spread
        for few in _pieces(states, _STATES_AT_A_TIME):
            mass = np.clip(self._moments[0, few], 1e-30, 1e15)
            mean, rows = (self._moments[1:, few] / mass).T, np.arange(few.start, few.stop)
            step = spread.solve(entries, rows, mass, mean, self.gradient[few], centred=False)
            steps.append(self._shortened(step.T))
        return np.hstack(steps, dtype=np.float32)

    def joint_step(self) -> Array:
        """Return the step of all states under a smoothness term, by conjugate gradients."""
        hessians, laplacian = self.hessians(slice(0, None)), self._prior.laplacian
        assert laplacian is not None
        shape, size = self.gradient.shape, self.gradient.size
        shares = self._prior.shares(shape[1])
        inverses = np.linalg.inv(hessians + laplacian.diagonal()[:, None, None] * np.diag(shares))

        def times(matrices: Array, vector: Array) -> Array:
            return np.einsum("nij,nj->ni", matrices, vector.reshape(shape)).ravel()

        def system(vector: Array) -> Array:
            return times(hessians, vector) + (shares * (laplacian @ vector.reshape(shape))).ravel()

        step, _ = cg(
            LinearOperator((size, size), system, dtype=np.float64),
            -self.gradient.ravel(),
            M=LinearOperator((size, size), lambda v: times(inverses, v), dtype=np.float64),
            rtol=1e-2,
            maxiter=100,
        )
        return self._shortened(step.reshape(shape).T, together=True)

    def _shortened(self, step: Array, *, together: bool = False) -> Array:
        """Let a logit that would rise by δ rise by 3·ln(1 + δ/3). Rare states overshoot else."""
        fall = self._probes @ np.clip(step, -1e30, 1e30).astype(np.float32)
        rise = np.maximum(-fall.min(axis=0), 1e-6).astype(np.float64)
        share = 3 * np.log1p(rise / 3) / rise
        # Under a strong smoothness term, unequal shares can turn a descent into an ascent.
        if together and self._roughened(step, share):
            return step * share.min()
        return step * share

    def _roughened(self, step: Array, share: Array) -> bool:
        shortened = step * share
        slope = np.vdot(self.gradient.T, shortened)
        return bool(slope + 2 * self._prior.of_states(shortened) > 0.5 * -slope or slope >= 0)


def _pieces(states: slice, size: int) -> list[slice]:
    return [slice(at, min(at + size, states.stop)) for at in range(states.start, states.stop, size)]
