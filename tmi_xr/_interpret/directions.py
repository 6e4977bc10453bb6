"""The directions in which samples lie from their mean, whatever the gauge and the row order."""

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._model import Manifold
from tmi_xr._schema.model import Model

_MOST_CELLS = 2**27  # over which q is averaged: about a second's work
_FEWEST_AVERAGED = 300  # samples, which give a mean to about 6% of their spread
_DEEPEST = 1000  # past which states of a few in a million would outweigh the common ones


def shuffled(model: Model, intensive: Array, seed: int = 0) -> Array:
    """Return the rows of the distinct samples, ordered by a hash of their distributions.

    The first so many are a random draw that row order, or one row more or less, does not change.
    """
    extensive = model.extensive.values
    weights = np.random.default_rng(seed).standard_normal(extensive.shape[1:])
    # Not a matrix product, whose rounding depends on a row's position.
    energy = (intensive * (extensive @ (weights - weights.mean()))).sum(axis=1)
    # The first digits say where a sample lies, and the last are rounding. Those between are noise.
    distinct, rows = np.unique(energy, return_index=True)
    return rows[np.argsort(1e4 * distinct % 1)]


def usual_depth(model: Model) -> float:
    """Return the depth at which ln(1 + count) is taken, to say which states a sample has."""
    if model.depths is None or not model.holds_counts:
        return _DEEPEST
    return min(float(np.median(model.depths)), _DEEPEST)


def averaged(points: Array, manifold: Manifold, n_groups: int = 1) -> Array:
    """Return as many of some λ, which are in random order, as a mean over q is taken on."""
    return points[: max(_FEWEST_AVERAGED, _MOST_CELLS // (n_groups * len(manifold.offset)))]


def mean_profile(model: Model, drawn: Array) -> Array:
    total = model.manifold.summed(averaged(drawn[: 4 * _FEWEST_AVERAGED], model.manifold))
    return total / total.sum()


def whitening(model: Model, profile: Array) -> tuple[Array, Array]:
    """Return the matrices that whiten λ and ⟨Y⟩ by the Fisher metric at the mean profile."""
    spread = model.family.centred(model.extensive.values, profile) * np.sqrt(profile)
    axes, scales, _ = np.linalg.svd(spread, full_matrices=False)
    kept = scales > 1e-10 * scales[0]  # the others are rounding
    return axes[:, kept] * scales[kept], axes[:, kept] / scales[kept]


def standardising(points: Array, whiten: Array) -> Array:
    """Return the affine map, for `vectors`, that centres and whitens points and adds a constant.

    The constant, half of their mean length, gives an angle to points that lie one way from the
    mean but not equally far, and a direction to those at the mean.
    """
    affine = np.vstack([whiten, -points.mean(axis=0) @ whiten])
    height = np.linalg.norm(vectors(points, affine), axis=1).mean() / 2
    return np.column_stack([affine / (height or 1), np.eye(len(affine))[-1]])


def vectors(points: Array, affine: Array) -> Array:
    return points @ affine[:-1] + affine[-1]
