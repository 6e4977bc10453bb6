"""Newton's step for Y with λ fixed. Holding ln Z fixed too decouples the states."""

from functools import cached_property

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from tmi_xr._kernels.arrays import Array, Rows
from tmi_xr._kernels.cpu.compiled import solve_positive
from tmi_xr._kernels.cpu.products import padded
from tmi_xr._kernels.fit.passes import Sums
from tmi_xr._kernels.fit.prior import Prior
from tmi_xr._kernels.fit.spread import Spread
from tmi_xr._kernels.fit.tile import leverage

_PROBES = 128


class StateProblem:
    """Each state's gradient and curvature after a pass."""

    def __init__(
        self,
        sums: Sums,
        intensive: Array,
        ranks: Array,
        extensive: Array,
        prior: Prior,
        dtype: type,
    ) -> None:
        self._sums, self._prior = sums, prior
        self._intensive = intensive
        # Equation 11, and the penalty's part.
        self.gradient = (
            sums.data_moments - sums.moments[1:] + prior.extensive_gradient(extensive)
        ).T
        self._epsilon = float(np.finfo(dtype).eps)
        # Without a ridge, a state that is zero everywhere would sink for ever.
        floor = 1e-2 * self._epsilon * sums.moments[0].mean() * np.mean(intensive**2)
        self._damping = prior.ridge * prior.shares(len(extensive)) + floor
        self._probes = _probes(intensive, ranks).astype(np.float32)

    @cached_property
    def _points(self) -> Array:
        return padded(self._intensive)

    def hessians(self, states: slice) -> Array:
        """Return the curvature of some states, with the ridge."""
        assert self._sums.curvature is not None
        matrices = self._sums.curvature.matrices(
            states, self._sums.moments[:, states], self._points
        )
        diagonal = np.einsum("nkk->nk", matrices)
        diagonal *= 1 + 8 * self._epsilon
        diagonal += self._damping
        return matrices

    def step(self, states: slice) -> Array:
        """Return the step of some states, of shape (K, states), where no graph joins them."""
        gradient = np.ascontiguousarray(self.gradient[states])
        return self._shortened(-solve_positive(self.hessians(states), gradient).T)

    def spread(self, sample_mass: Array) -> Spread:
        usual = sample_mass * (self._sums.moments[0].mean() / sample_mass.mean())
        return Spread.of(self._intensive, usual, np.diag(self._damping))

    def step_from_entries(self, entries: Rows, spread: Spread, states: slice) -> Array:
        """The same, with the curvature that `entries`, over (state, sample), suggest."""
        mass = np.clip(self._sums.moments[0, states], 1e-30, 1e15)
        mean, rows = (
            (self._sums.moments[1:, states] / mass).T,
            np.arange(len(self.gradient))[states],
        )
        return self._shortened(
            spread.solve(entries, rows, mass, mean, self.gradient[states], centred=False).T
        )

    def joint_step(self) -> Array:
        """Return the step of all states under a smoothness term, by conjugate gradients."""
        hessians, laplacian = self.hessians(slice(None)), self._prior.laplacian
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


def _probes(intensive: Array, ranks: Array) -> Array:
    """Return the outermost λ and a spread of the others, at which a step is tried."""
    outermost = np.argpartition(-leverage(intensive), min(_PROBES, len(ranks)) - 1)[:_PROBES]
    return np.vstack([intensive[outermost], intensive[ranks < _PROBES]])
