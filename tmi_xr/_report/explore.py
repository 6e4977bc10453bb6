"""What the page needs to draw the samples, and to find samples and states."""

from dataclasses import replace

import numpy as np
import xarray as xr
from scipy import sparse
from sklearn.manifold import TSNE
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from tmi_xr._arrays import Array, Rows
from tmi_xr._arrays.reading import Reading
from tmi_xr._embed import methods
from tmi_xr._embed.moments import model_features
from tmi_xr._embed.ordination import shares
from tmi_xr._interpret.directions import mean_profile, shuffled, standardising, vectors, whitening
from tmi_xr._model import GIBBS
from tmi_xr._samples.samples import check_table
from tmi_xr._schema.model import Model

_INPCA_SAMPLES, _INPCA_PRODUCTS = 5000, 2e11  # N and N²·d, up to which InPCA takes seconds
_MODES = 10  # which fill the table of the spectrum
_ENOUGH_SHOWN = 2 / 3  # of the variation; two modes that hold less pile unlike samples together
_FEWEST_ARRANGED, _MOST_ARRANGED = 100, 3000  # by t-SNE: fewer do not crowd, and more take long
_MOST_IN_THIRD = 30_000  # samples, past which a third axis would take room from the search
_ANCHORS = 10  # arranged samples, among which each other one is placed
_STEPS = 4095  # along a picture's longer side, finer than a screen's pixels
_KEYWORDS_SHARE = 0.4  # of the room; the vectors get the rest
_KEYWORD_SIZE, _FEWEST_KEYWORDS, _MOST_KEYWORDS = 2.6, 3, 100  # bytes in the page, and per sample
# A vector's length in whole steps, and the bytes that one of its numbers then takes in the page.
_FINE, _FINE_SIZE, _COARSE, _COARSE_SIZE = 127, 1.3, 20, 0.75
_FEWEST_DIMS = 8  # below which neighbours are no better than the picture's


def drawn_at_random(n: int, most: int) -> Array:
    """Return at most so many of n positions, in order."""
    return np.sort(np.random.default_rng(0).permutation(n)[:most])


def directions(model: Model) -> tuple[Array, Array]:
    """Return unit vectors of the samples and the states, in the whitened ⟨Y⟩ of the topics.

    A state's is that of a sample which holds nothing else, whose ⟨Y⟩ is the state's own Y.
    """
    model, points = replace(model, family=GIBBS), model.intensive.values
    means = np.hsplit(model_features(model, points), 2)[1]
    profile = mean_profile(model, points[shuffled(model, points)])
    affine = standardising(means, whitening(model, profile)[1])
    samples, states = (vectors(each, affine) for each in (means, model.extensive.values.T))
    return normalize(samples), normalize(states)


def quick_embedding(model: Model) -> tuple[xr.Dataset, str]:
    """Return InPCA where that takes seconds, or else isKL, and its name."""
    n_samples, n_states = len(model.intensive), len(model.states)
    if n_samples <= _INPCA_SAMPLES and n_samples**2 * n_states <= _INPCA_PRODUCTS:
        return methods.inpca(model.dataset, _MODES), "InPCA"
    return methods.iskl(model.dataset, _MODES), "isKL"


def views(modes: xr.Dataset, unit_vectors: Array) -> list[dict[str, object]]:
    """Return the pictures on offer, the first of which is shown."""
    real = np.flatnonzero(modes["signature"].values > 0)[:3]  # a time-like axis would mislead
    points = np.pad(modes["embedding"].values[:, real], [(0, 0), (0, 2)])
    share = np.pad(np.nan_to_num(shares(modes))[real], (0, 2))
    found = [
        _view(f"True distances, axes 1 and {up + 1}", points[:, [0, up]], share[[0, up]].tolist())
        for up in ((1, 2) if len(real) == 3 and len(points) <= _MOST_IN_THIRD else (1,))
    ]
    if 0 < share[:2].sum() < _ENOUGH_SHOWN and len(points) >= _FEWEST_ARRANGED:
        found.insert(0, _view("Similar ones together", _arranged(unit_vectors), []))
    return found


def _view(name: str, points: Array, axis_shares: list[float]) -> dict[str, object]:
    steps = (points - points.min(axis=0)) * _STEPS / (np.ptp(points, axis=0).max() or 1)
    x, y = np.rint(steps).astype(int).T
    return {"name": name, "x": x, "y": y, "shares": axis_shares}


def _arranged(unit_vectors: Array) -> Array:
    """Return t-SNE of some samples, with each of the others among those most like it."""
    rows = drawn_at_random(len(unit_vectors), _MOST_ARRANGED)
    laid_out = TSNE(max_iter=500, random_state=0).fit_transform(unit_vectors[rows])
    distances, near = NearestNeighbors().fit(unit_vectors[rows]).kneighbors(unit_vectors, _ANCHORS)
    # Anchors far from the first in the picture count little, or points would fall between clusters.
    spots, reach = laid_out[near], 0.03 * np.ptp(laid_out) or 1
    apart = np.linalg.norm(spots - spots[:, :1], axis=2) / reach
    weights = np.exp(-(apart**2)) / (distances**2 + 1e-12)
    points = np.einsum("ij,ijk->ik", weights / weights.sum(axis=1, keepdims=True), spots)
    points[rows] = laid_out
    return points


def search_index(
    samples: Array, states: Array, means: Array, table: xr.DataArray | None, room: float
) -> dict[str, object]:
    """Return unit vectors, and each sample's keywords among the table's states, in `room` bytes.

    The states are those of the page, in its order, and `means` are their mean shares.
    """
    found: dict[str, object] = {"nKeywords": 0, "keywords": []}
    if table is not None:
        room -= (own := _KEYWORDS_SHARE * room)
        n = int(np.clip(own / (_KEYWORD_SIZE * len(samples)), _FEWEST_KEYWORDS, _MOST_KEYWORDS))
        keywords = check_table(table).map(_keywords, means, n)
        found = {"nKeywords": n, "keywords": keywords + 1}
    both, length = np.vstack([samples, states]), _FINE
    if both.size * _FINE_SIZE > room:
        n_dims = max(_FEWEST_DIMS, int(room / (_COARSE_SIZE * len(both))))
        both = both @ np.linalg.eigh(samples.T @ samples)[1][:, -n_dims:]
        length = _COARSE
    steps = np.rint(length * both / np.linalg.norm(both, axis=1, keepdims=True)).astype(int)
    return found | {"nDims": both.shape[1], "vectors": steps}


def _keywords(rows: Rows, reading: Reading, means: Array, n: int) -> Array:
    """Return the n states that add most to each row's KL from the mean, and −1 past its last."""
    counts = sparse.csr_array(rows)
    row = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
    share = counts.data / np.maximum(counts.sum(axis=1), np.finfo(float).tiny)[row]
    score = share * np.log(np.maximum(share / means[counts.indices], 1))
    order = np.lexsort((-score, row))
    rank = np.arange(len(row)) - counts.indptr[row]
    kept = (rank < n) & (score[order] > 0)
    found = np.full((counts.shape[0], n), -1)
    found[row[kept], rank[kept]] = counts.indices[order][kept]
    return found
