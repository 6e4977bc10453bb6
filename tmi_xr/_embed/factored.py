"""Embeddings where D = Δf·M·Δf for some features f, so that no N×N matrix is needed."""

import numpy as np
import psutil
from scipy import sparse

from tmi_xr._arrays import Array, Rows
from tmi_xr._arrays.reading import Reader, Reading
from tmi_xr._blocks.scheduler import added, compute, shared, task, tree
from tmi_xr._blocks.stepwise import compute_stepwise
from tmi_xr._blocks.table import row_slices
from tmi_xr._embed import spectrum as kernel
from tmi_xr._embed.divergences import Divergence, FormMatrix
from tmi_xr._embed.eigen import leading_modes
from tmi_xr._embed.inertia import estimated_negative_sum
from tmi_xr._embed.modes import Modes
from tmi_xr._errors import InputError
from tmi_xr._model import Manifold
from tmi_xr._samples.samples import Samples
from tmi_xr._schema.model import Model

_QR_CELLS = 2**18
_PIECE_CELLS = 2**19
_PROBES = 32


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


def triangle_of(features: Array) -> Array:
    """Return `kernel.triangle`, from pieces that fit the cache."""
    step = max(_QR_CELLS // features.shape[1], 4 * features.shape[1])
    pieces = (features[start : start + step] for start in range(0, len(features), step))
    parts = [task(kernel.triangle, piece) for piece in pieces]
    return compute([tree(kernel.joined_triangle, parts)])[0]


def modes_of_features(features: Array, metric: FormMatrix, n_modes: int) -> Modes:
    """Embed a few features that are held in memory."""
    spectrum, projection, mean = kernel.factored_modes(triangle_of(features), metric, n_modes)
    points, shift = features @ projection, -mean @ projection
    points += shift
    return Modes(points, spectrum.values, spectrum.rest, spectrum.inertia, projection, shift)


def narrow_modes(samples: Samples, divergence: Divergence, n_modes: int) -> Modes:
    """Embed a table with few states, in two passes."""
    parts = samples.tasks(samples.blocks(), _triangle, divergence)
    [r] = compute([tree(kernel.joined_triangle, parts)])
    spectrum, projection, mean = kernel.factored_modes(r, divergence.metric, n_modes)
    points, shift = samples.map(features_times, divergence, projection), -mean @ projection
    points += shift
    return Modes(points, spectrum.values, spectrum.rest, spectrum.inertia, projection, shift)


def iterated_modes(samples: Samples, divergence: Divergence, n_modes: int) -> Modes:
    """Embed a table that is both long and wide, with two passes for each product with W."""

    def lowered(vectors: Array) -> Array:
        return divergence.metric(transposed_times(samples, divergence, vectors - vectors.mean(0)))

    def times(vectors: Array) -> Array:
        result = samples.map(features_times, divergence, lowered(vectors))
        return result - result.mean(axis=0)

    values, vectors = leading_modes(times, len(samples), n_modes)
    # All of ‖W‖² would cost N² or d². Random probes estimate the rest of it, and of the trace.
    probes = np.random.default_rng(0).choice([-1.0, 1.0], (len(samples), _PROBES))
    probes -= vectors @ (vectors.T @ probes)
    images = times(probes)
    rest, inertia = np.sum(images**2) / _PROBES, values.sum() + np.vdot(probes, images) / _PROBES
    del probes, images
    if divergence.kind != "euclidean":
        inertia += estimated_negative_sum(times, len(samples))
    projection = lowered(kernel.duals(kernel.Spectrum(values, vectors, rest, inertia)))
    points = samples.map(features_times, divergence, projection)
    shift = -points.mean(axis=0)
    return Modes(points + shift, values, rest, inertia, projection, shift)


def transposed_times(samples: Samples, divergence: Divergence, vectors: Array) -> Array:
    """Return Fᵀ·vectors."""
    reader = shared(samples.reader)
    parts = [
        task(Reader.__call__, reader, b.data, _transposed, divergence, vectors[b.rows])
        for b in samples.blocks()
    ]
    return compute([tree(added, parts)])[0]


def features_times(rows: Rows, reading: Reading, divergence: Divergence, matrix: Array) -> Array:
    return np.vstack([divergence.features(rows[s], reading) @ matrix for s in _pieces(rows)])


def _transposed(rows: Rows, reading: Reading, divergence: Divergence, vectors: Array) -> Array:
    parts = (divergence.features(rows[s], reading).T @ vectors[s] for s in _pieces(rows))
    return sum(parts, next(parts))


def _pieces(rows: Rows) -> list[slice]:
    """Cut dense rows, whose features are several times their size."""
    step = rows.shape[0] if sparse.issparse(rows) else max(1, _PIECE_CELLS // rows.shape[1])
    return [slice(start, start + step) for start in range(0, rows.shape[0], step)]


def _triangle(rows: Rows, reading: Reading, divergence: Divergence) -> Array:
    step = max(_QR_CELLS // rows.shape[1], 8 * rows.shape[1])
    pieces = (rows[start : start + step] for start in range(0, rows.shape[0], step))
    return kernel.joined_triangle(
        *(kernel.triangle(divergence.features(piece, reading)) for piece in pieces)
    )
