"""Embeddings where D = Δf·M·Δf for some features f, so that no N×N matrix is needed."""

import numpy as np
import psutil

from tmi_xr._arrays import Array, Rows, dense
from tmi_xr._arrays.reading import Reading
from tmi_xr._blocks.progress import compute_stepwise
from tmi_xr._blocks.scheduler import added, compute, shared, task, tree
from tmi_xr._blocks.table import Block, row_slices
from tmi_xr._embed import eigen, scaling
from tmi_xr._embed.divergences import Divergence, quadratic_form
from tmi_xr._embed.scaling import Modes
from tmi_xr._errors import InputError
from tmi_xr._model import Manifold
from tmi_xr._samples.samples import Samples
from tmi_xr._schema.model import Model

_DENSE_CELLS = 2**19  # in a block of dense rows, whose features are several times its size
_PROBES = 32  # they estimate the explained stress to about 0.01


def need_memory(n_floats: float, what: str, fix: str) -> None:
    """Refuse at once what this machine cannot hold."""
    needed, available = 8 * n_floats, psutil.virtual_memory().available
    if needed > available:
        raise InputError(
            f"{what} would take {needed / 1e9:,.1f} GB, and {available / 1e9:,.1f} GB are free. "
            f"{fix}"
        )


def model_features(model: Model, intensive: Array, progress: bool | None = False) -> Array:
    """Return [−λ, m], since a model's sKL is −Δλ·Δm."""
    manifold = shared(model.manifold)
    slices = row_slices(len(intensive), len(model.offset), 2**25)
    means = [task(Manifold.mean_extensive, manifold, intensive[rows]) for rows in slices]
    return np.hstack([-intensive, np.concatenate(compute_stepwise(means, progress, "⟨Y⟩"))])


def narrow_modes(samples: Samples, divergence: Divergence, n_modes: int) -> Modes:
    """Embed a table with few states, in two passes."""
    blocks = samples.blocks(max(_DENSE_CELLS // samples.width, 8 * samples.width))
    [r] = compute([tree(scaling.triangle, samples.tasks(blocks, _triangle, divergence))])
    spectrum, projection, shift = scaling.solve_features(r, divergence.metric, n_modes)
    return Modes(times(samples, divergence, projection) + shift, spectrum, projection, shift)


def iterated_modes(samples: Samples, divergence: Divergence, n_modes: int) -> Modes:
    """Embed a table that is both long and wide, with two passes for each product with W."""

    def weighted_sums(vectors: Array) -> Array:
        sums = transposed_times(samples, divergence, vectors - vectors.mean(axis=0))
        return divergence.metric(sums) if divergence.metric else sums

    def w_times(vectors: Array) -> Array:
        result = times(samples, divergence, weighted_sums(vectors))
        return result - result.mean(axis=0)

    values, vectors = eigen.leading_modes(w_times, len(samples), n_modes)
    # All of ‖W‖² would cost N² or d², so random probes estimate the rest of it.
    probes = np.random.default_rng(0).choice([-1.0, 1.0], (len(samples), _PROBES))
    rest = np.sum(w_times(probes - vectors @ (vectors.T @ probes)) ** 2) / _PROBES
    del probes
    mean = transposed_times(samples, divergence, np.full((len(samples), 1), 1 / len(samples)))
    inertia = sum(compute(samples.tasks(_blocks(samples), _trace, divergence, shared(mean.T))))
    if divergence.metric:
        inertia += eigen.estimated_negative_sum(w_times, len(samples))
    spectrum = eigen.Spectrum(values, vectors, rest, inertia)
    projection = weighted_sums(spectrum.duals)
    points = times(samples, divergence, projection)
    return Modes(points - points.mean(axis=0), spectrum, projection, -points.mean(axis=0))


def times(samples: Samples, divergence: Divergence, matrix: Array) -> Array:
    """Return F·matrix."""
    return np.vstack(compute(samples.tasks(_blocks(samples), _times, divergence, shared(matrix))))


def transposed_times(samples: Samples, divergence: Divergence, vectors: Array) -> Array:
    """Return Fᵀ·vectors."""
    blocks = _blocks(samples)
    parts = [samples.tasks([b], _transposed, divergence, vectors[b.rows])[0] for b in blocks]
    return compute([tree(added, parts)])[0]


def _blocks(samples: Samples) -> list[Block]:
    most_rows = max(1, _DENSE_CELLS // samples.width)
    return samples.blocks() if samples.is_sparse else samples.blocks(most_rows)


def _times(rows: Rows, reading: Reading, divergence: Divergence, matrix: Array) -> Array:
    return divergence.features(rows, reading) @ matrix


def _transposed(rows: Rows, reading: Reading, divergence: Divergence, vectors: Array) -> Array:
    return (vectors.T @ divergence.features(rows, reading)).T


def _trace(rows: Rows, reading: Reading, divergence: Divergence, mean: Array) -> float:
    features = divergence.features(rows, reading)
    return quadratic_form(mean, features, halves=divergence.kind == "skl").sum()


def _triangle(rows: Rows, reading: Reading, divergence: Divergence) -> Array:
    return scaling.feature_triangle(dense(divergence.features(rows, reading)))
