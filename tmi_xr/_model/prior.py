"""The penalty on λ and Y."""

from typing import NamedTuple

import numpy as np

from tmi_xr._arrays import Array, Rows

KNOWN_SHARE = 1e-3  # of the penalty: enough to keep a known component's Y finite


class Prior(NamedTuple):
    """½‖λF‖² for each sample, (ridge/2)·‖Y‖², and equation 9's (smoothness/2)·Σ n_ab‖Y_a − Y_b‖².

    Factors hold their free components first. Known λ bear no penalty.
    """

    root: Array  # F
    ridge: float = 0.0
    laplacian: Rows | None = None  # of the graph, times the smoothness

    @classmethod
    def even(cls, n_free: int, ridge: float, laplacian: Rows | None = None) -> "Prior":
        return cls(np.sqrt(ridge) * np.eye(n_free), ridge, laplacian)

    @property
    def n_free(self) -> int:
        return len(self.root)

    def times(self, factor: float) -> "Prior":
        laplacian = None if self.laplacian is None else factor * self.laplacian
        return Prior(np.sqrt(factor) * self.root, factor * self.ridge, laplacian)

    def in_gauge(self, change: Array) -> "Prior":
        """Return the same penalty on λ, after Y → change·Y."""
        return Prior(change @ self.root)

    @property
    def precision(self) -> Array:
        """The curvature in a sample's λ."""
        return self.root @ self.root.T

    def intensive_gradient(self, intensive: Array) -> Array:
        return intensive[:, : self.n_free] @ self.precision

    def of_samples(self, intensive: Array) -> Array:
        scaled = intensive[:, : self.n_free] @ self.root
        return 0.5 * np.einsum("nk,nk->n", scaled, scaled)

    def shares(self, size: int) -> Array:
        """Return how much of the penalty each component's Y bears."""
        return np.where(np.arange(size) < self.n_free, 1.0, KNOWN_SHARE)

    def pull(self, extensive: Array) -> Array:
        """Return the gradient in Y as if every component bore the full penalty."""
        if self.laplacian is None:
            return self.ridge * extensive
        return self.ridge * extensive + (self.laplacian @ extensive.T).T

    def extensive_gradient(self, extensive: Array) -> Array:
        return self.shares(len(extensive))[:, None] * self.pull(extensive)

    def of_states(self, extensive: Array) -> float:
        return 0.5 * float(np.vdot(extensive, self.extensive_gradient(extensive)))
