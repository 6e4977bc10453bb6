"""What the page needs to find samples and states, in as much detail as its size allows."""

import numpy as np
import xarray as xr
from scipy import sparse

from tmi_xr._arrays import Array, Rows
from tmi_xr._arrays.reading import Reading
from tmi_xr._errors import InputError, name_some
from tmi_xr._report.packing import packed
from tmi_xr._samples.samples import check_table
from tmi_xr._schema.data import as_data
from tmi_xr._schema.model import Model

_KEYWORDS_SHARE = 0.4  # of the room; the vectors get the rest
_KEYWORD_SIZE, _FEWEST_KEYWORDS, _MOST_KEYWORDS = 2.6, 3, 100  # bytes in the page, and per sample
# A vector's length in whole steps, and the bytes that one of its numbers then takes in the page.
_FINE, _FINE_SIZE, _COARSE, _COARSE_SIZE = 127, 1.3, 20, 0.75
_FEWEST_DIMS = 8  # below which neighbours are no better than the picture's


def table_of(model: Model, data: xr.Dataset | xr.DataArray) -> xr.DataArray:
    """Return the rows of `data` that are the model's samples, in its order."""
    table, labels = as_data(data), model.intensive.indexes["sample"]
    for dim, wanted in ("sample", labels), ("state", model.states):
        if len(lacking := wanted[~wanted.isin(table.indexes[dim])]):
            raise InputError(
                f"data= lacks the model's {dim}s {name_some(lacking)}. Pass the table that was "
                "fitted, or leave it out."
            )
    return table.sel(sample=labels, state=model.states)


def index(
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
        found = {"nKeywords": n, "keywords": packed(keywords + 1)}
    both, length = np.vstack([samples, states]), _FINE
    if both.size * _FINE_SIZE > room:
        n_dims = max(_FEWEST_DIMS, int(room / (_COARSE_SIZE * len(both))))
        both = both @ np.linalg.eigh(samples.T @ samples)[1][:, -n_dims:]
        length = _COARSE
    steps = np.rint(length * both / np.linalg.norm(both, axis=1, keepdims=True)).astype(int)
    return found | {"nDims": both.shape[1], "vectors": packed(steps)}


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
