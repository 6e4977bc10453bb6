"""The largest modes, of either sign, of a symmetric matrix known only by its products."""

from collections.abc import Callable

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._embed.spectrum import by_size, without_rounding
from tmi_xr._errors import ConvergenceWarning, warn

_SPARE = 5  # vectors in a block beyond those asked for
_BLOCKS_HELD = 8
_MOST_PRODUCTS = 500


def worth_iterating(size: int, n_modes: int) -> bool:
    return size > max(400, 2 * _BLOCKS_HELD * (n_modes + _SPARE))


def leading_modes(times: Callable[[Array], Array], size: int, n_modes: int) -> tuple[Array, Array]:
    """Return eigenvalues by falling size, and their vectors, by block Lanczos with thick restarts.

    A product costs one pass over the data however many vectors it takes, so blocks need far fewer
    passes than ARPACK's single vectors. They also find both members of a symmetric pair.
    """
    width = n_modes + _SPARE
    basis, images = (np.empty((size, _BLOCKS_HELD * width), order="F") for _ in range(2))
    block, used = np.random.default_rng(0).standard_normal((size, width)), 0
    for _ in range(_MOST_PRODUCTS):
        for _ in range(2):  # once leaves too much of the basis in a block that it nearly spans
            block = np.linalg.qr(block - basis[:, :used] @ (basis[:, :used].T @ block))[0]
        basis[:, used : used + width], images[:, used : used + width] = block, times(block)
        used += width
        values, rotation = np.linalg.eigh(basis[:, :used].T @ images[:, :used])
        order = by_size(values)
        values, rotation = values[order[:width]], rotation[:, order]
        vectors = basis[:, :used] @ rotation[:, :width]
        block = images[:, :used] @ rotation[:, :width] - vectors * values
        allowed = 1e-10 * np.abs(values) + 1e-13 * abs(values[0])
        if (np.linalg.norm(block, axis=0) <= allowed)[:n_modes].all():
            break
        if used == basis.shape[1]:
            used = 3 * width
            for held in (basis, images):
                held[:, :used] = held @ rotation[:, :used]
    else:
        warn(
            f"The modes did not settle in {_MOST_PRODUCTS} passes, because many have nearly the "
            "same eigenvalue. The last of them are a mixture: ask for fewer with n_modes.",
            ConvergenceWarning,
        )
    return without_rounding(values[:n_modes]), vectors[:, :n_modes]
