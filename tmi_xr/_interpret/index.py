"""A model's samples as rows whose products rank them. It is kept from one search to the next."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from tmi_xr._arrays import Array, row_dots
from tmi_xr._blocks.progress import compute_stepwise
from tmi_xr._blocks.scheduler import shared, task
from tmi_xr._blocks.table import row_slices
from tmi_xr._embed.factored import model_features
from tmi_xr._interpret.directions import mean_profile, shuffled, standardising, vectors
from tmi_xr._model import GIBBS, Manifold
from tmi_xr._schema.model import Model

# The depth in ln(1 + depth·q): rarer states count by their shares, and others by their logs. It is
# lower where there are few states, or all of them would be common.
_DEPTH, _DEPTH_A_STATE = 1000, 3
_MOST_STATES = 2**12  # the commonest. The others are too rare to move ln(1 + depth·q)
_MOST_DRAWN = 2000  # samples, from which the principal axes are found in a fraction of a second
_FEWEST_AXES = 32  # a few components make a curved surface, which needs more axes than it has
_CELLS_A_TASK = 2**25  # under a second's work


class SearchIndex:
    """Each method returns factors: `left @ right.T` has a score for each query and sample."""

    def __init__(self, model: Model, points: Array, progress: bool | None) -> None:
        self._model, self._progress = model, progress
        # Copies, since a Dataset's arrays can be changed in place.
        self._points, self._rows = points.copy(), model.manifold.rows.copy()

    def is_of(self, model: Model, points: Array) -> bool:
        same = np.array_equal(self._points, points) and self._model.family == model.family
        return same and np.array_equal(self._rows, model.manifold.rows)

    def cosine(self, asked: Array) -> tuple[Array, Array]:
        """The products are the cosines of ln(1 + depth·q), from its mean on its principal axes."""
        manifold, axes, affine, points = self._directions
        return normalize(vectors(_projected(manifold, asked, axes), affine)), points

    def skl(self, asked: Array) -> tuple[Array, Array]:
        """The products are −sKL = Δλ·Δ⟨Y⟩, less a term that is the query's alone."""
        left = np.roll(model_features(self._model, asked), asked.shape[1], axis=1)
        return np.column_stack([left, np.ones(len(left))]), self._means

    @cached_property
    def _means(self) -> Array:
        features = model_features(self._model, self._points, self._progress)
        return np.column_stack([features, -row_dots(*np.hsplit(features, 2))])

    @cached_property
    def _directions(self) -> tuple[Manifold, Array, Array, Array]:
        model = replace(self._model, family=GIBBS)  # a direction is a matter of shares
        drawn = self._points[shuffled(model, self._points)[:_MOST_DRAWN]]
        kept = np.sort(np.argsort(-mean_profile(model, drawn), kind="stable")[:_MOST_STATES])
        manifold = Manifold(model.extensive.values[:, kept], model.offset[kept], GIBBS)
        logs = _logs(manifold.values(drawn))
        n_axes = max(_FEWEST_AXES, 2 * drawn.shape[1])
        axes = randomized_svd(logs - logs.mean(axis=0), n_axes, n_iter=2, random_state=0)[2].T
        points = _projected(manifold, self._points, axes, self._progress)
        affine = standardising(points, np.eye(axes.shape[1]))
        return manifold, axes, affine, normalize(vectors(points, affine))


def _projected(
    manifold: Manifold, points: Array, axes: Array, progress: bool | None = False
) -> Array:
    held, slices = (
        (shared(manifold), shared(axes)),
        row_slices(len(points), len(axes), _CELLS_A_TASK),
    )
    parts = [task(_block_projected, *held, points[rows]) for rows in slices]
    return np.concatenate(compute_stepwise(parts, progress, "indexing"))


def _block_projected(manifold: Manifold, axes: Array, points: Array) -> Array:
    return np.vstack([_logs(tile.values) @ axes for tile in manifold.tiles(points)])


def _logs(q: Array) -> Array:
    return np.log1p(min(_DEPTH, _DEPTH_A_STATE * q.shape[1]) * q)
