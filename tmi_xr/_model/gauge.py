"""Changes of basis λ → λ·T, Y → T⁻¹·Y, which leave q alone."""

import numpy as np

from tmi_xr._arrays import Array, fixed_signs

_ENTRIES_AT_A_TIME = 2**20  # of λ, so that the client never holds it twice


def balancing(intensive_gram: Array, extensive_gram: Array) -> Array:
    """Return the T after which λᵀλ = YYᵀ is diagonal and falling: the SVD of λY."""
    left, right = root(intensive_gram), root(extensive_gram)
    _, values, rotation = np.linalg.svd(left.T @ right)
    return right @ rotation.T / np.sqrt(values)


def root(gram: Array) -> Array:
    """Return an F with F·Fᵀ = `gram`, which a floor keeps invertible where a component is off."""
    values, vectors = np.linalg.eigh(gram)
    return vectors * np.sqrt(np.maximum(values, 1e-13 * abs(values[-1]) + 1e-40))


def conditioning(extensive: Array) -> Array:
    """Return C such that the rows of C·Y are uncorrelated and of unit size, where they vary."""
    gram = extensive @ extensive.T / extensive.shape[1]
    size = np.sqrt(gram.diagonal())
    size[size == 0] = 1
    values, vectors = np.linalg.eigh(gram / np.outer(size, size))
    return (vectors / np.sqrt(np.where(values > 1e-13, values, 1))).T / size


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
