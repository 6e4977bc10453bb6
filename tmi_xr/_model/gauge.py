"""Changes of basis λ → λ·T, Y → T⁻¹·Y, which leave q alone."""

import numpy as np
from scipy.linalg import solve_sylvester

from tmi_xr._arrays import Array, fixed_signs
from tmi_xr._model.prior import KNOWN_SHARE, Prior

_ENTRIES_AT_A_TIME = 2**20


def conditioning(extensive: Array) -> Array:
    """Return C such that the rows of C·Y are uncorrelated and of unit size, where they vary."""
    size = np.sqrt(np.mean(extensive**2, axis=1))
    size[size == 0] = 1
    scaled = extensive / size[:, None]
    values, vectors = np.linalg.eigh(scaled @ scaled.T / extensive.shape[1])
    return (vectors / np.sqrt(np.where(values > 1e-13, values, 1))).T / size


def balancing(intensive_gram: Array, extensive_gram: Array) -> Array:
    """Return the T after which λᵀλ = YYᵀ is diagonal and falling: the SVD of λY."""
    left, right = _root(intensive_gram), _root(extensive_gram)
    _, values, rotation = np.linalg.svd(left.T @ right)
    return right @ rotation.T / np.sqrt(values)


def _root(gram: Array) -> Array:
    # The floor keeps T invertible when the ridge has switched a component off.
    values, vectors = np.linalg.eigh(gram)
    return vectors * np.sqrt(np.maximum(values, 1e-13 * values[-1] + 1e-40))


def cheapest_change(intensive: Array, extensive: Array, prior: Prior) -> Array:
    """Return a T that lowers the penalty as far as it goes, and keeps known λ as they are."""
    n_free, size = prior.n_free, len(extensive)
    free, known = slice(n_free), slice(n_free, size)
    if not prior.ridge:
        prior = Prior.even(n_free, 1.0)  # any T would do, and this one is well scaled
    of_intensive = prior.ridge * (intensive.T @ intensive)
    of_extensive = extensive @ prior.pull(extensive).T
    change = np.eye(size)
    if size > n_free:
        # What the known components can explain moves out of the free ones.
        change[known, free] = -solve_sylvester(
            _with_floor(of_intensive[known, known]),
            KNOWN_SHARE * of_extensive[free, free],
            of_intensive[known, free] - KNOWN_SHARE * of_extensive[known, free],
        )
        of_intensive = change.T @ of_intensive @ change
    change[:, free] = change[:, free] @ balancing(
        of_intensive[free, free], of_extensive[free, free]
    )
    return change


def _with_floor(gram: Array) -> Array:
    return gram + 1e-12 * np.trace(gram) * np.eye(len(gram))


def move_to_convention(intensive: Array, extensive: Array) -> Array:
    """Move λ, in place, into the gauge that a fit ends in, and return that T.

    The gauge is orthogonal, balanced, sorted and signed.
    """
    change = np.eye(len(extensive))
    # A second round removes the error that squaring left in the weak components.
    for _ in range(2):
        back = np.linalg.solve(change, extensive)
        further = balancing(intensive.T @ intensive, back @ back.T)
        for rows in np.array_split(intensive, 1 + intensive.size // _ENTRIES_AT_A_TIME):
            rows[:] = rows @ further
        change = change @ further
    # The sign rule looks at λ, so the order of the states has no say in it.
    intensive *= (signs := fixed_signs(intensive))
    return change * signs
