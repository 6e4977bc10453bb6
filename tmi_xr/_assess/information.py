"""What a model expects of counting noise."""

import numpy as np
from scipy.special import kl_div

from tmi_xr._arrays import Array
from tmi_xr._geometry.fisher import Fisher, SecondMoments
from tmi_xr._model import Manifold
from tmi_xr._model.missing import Missing
from tmi_xr._model.overdispersed import Overdispersed
from tmi_xr._model.prior import Prior


def standard_errors(rows: Array, manifold: Manifold, prior: Prior, gaps: Missing | None) -> Array:
    """Return √diag (I + P)⁻¹, with Fisher's information I and the prior's precision P.

    A row is λ, known λ, how many times q its counts are, how many times the prior's base and its
    slope count, and its place in `gaps`.
    """
    k, points, (depth, of_base, of_slope, places) = prior.n_free, rows[:, :-4], rows[:, -4:].T
    if gaps or manifold.family.dispersion:
        information = _information(
            manifold, points, depth, gaps and gaps.take(places.astype(int)), k
        )
    else:
        information = depth[:, None, None] * Fisher(manifold).metric(points)[:, :k, :k]
    information += of_base[:, None, None] * prior.on_samples.precisions(of_slope)
    size = np.sqrt(np.maximum(np.einsum("nkk->nk", information), 0))
    size[size == 0] = 1
    values, vectors = np.linalg.eigh(information / size[:, :, None] / size[:, None, :])
    # A λ that takes part in a direction which neither data nor ridge pin down could be anything.
    flat = values < 1e-13
    loose = ((vectors**2 > 1e-10) & flat[:, None, :]).any(axis=2)
    variance = np.einsum("nkj,nj->nk", vectors**2, 1 / np.where(flat, np.inf, values))
    return np.where(loose, np.inf, np.sqrt(variance) / size)


def _information(
    manifold: Manifold, points: Array, depth: Array, gaps: Missing | None, n_free: int
) -> Array:
    """Return Σₐ Iₐ·δY·δYᵀ, where Iₐ is the information about one cell's logit."""
    family, free = manifold.family, manifold.family.centred(manifold.extensive[:n_free])
    moments, parts, done = SecondMoments(free), [], 0
    for tile in Manifold(manifold.extensive, manifold.offset, family.plain).tiles(points, gaps):
        q = tile.values
        own, done = depth[done : done + len(q)], done + len(q)
        cells = (
            family.information(q, own) if isinstance(family, Overdispersed) else own[:, None] * q
        )
        mean = family.normalised * q @ free.T
        cross = mean[:, :, None] * (cells @ free.T - cells.sum(axis=1)[:, None] * mean / 2)[:, None]
        parts.append(moments(cells) - cross - cross.swapaxes(1, 2))
    return np.concatenate(parts)


def chance_misfit(values: Array, depths: Array, normalised: bool) -> Array:
    """Return Σₐ x·ln(x/mean) for one draw of counts from each row of q, with no dispersion."""
    rng = np.random.default_rng(0)
    means = values * (depths / values.sum(axis=1))[:, None]
    shares = means / depths[:, None]
    drawn = (
        rng.multinomial(np.rint(depths).astype(np.int64), shares)
        if normalised
        else rng.poisson(means)
    )
    return kl_div(drawn, means).sum(axis=1)
