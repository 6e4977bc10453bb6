"""Telling from a model alone that its counts vary more than its likelihood allows."""

import numpy as np
import xarray as xr
from scipy.special import kl_div

from tmi_xr._arrays import Array
from tmi_xr._schema.model import as_model

_MOST_CELLS, _FEWEST_SAMPLES = 2**21, 16  # that are drawn: few enough to be quick
_PLAIN_RATIO, _PLAIN_ERRORS = 1.5, 6  # an excess must be large enough to matter, and beyond chance


def caution(obj: xr.Dataset, depths: Array | None = None) -> str | None:
    """Return a warning if a fit with φ = 0 misses by far more than counts drawn from it would.

    `depths` are the counts behind the samples, if the model does not record them.
    """
    model = as_model(obj).with_one_sample_dim()
    ds, recorded = model.dataset, model.depths
    if model.likelihood.dispersion or "kl" not in ds or recorded is None or ds["kl"].ndim != 1:
        return None
    if depths is None and not model.holds_counts:
        return None
    depths = np.broadcast_to(recorded if depths is None else depths, recorded.shape)
    rows = np.flatnonzero(np.isfinite(ds["kl"].values) & (depths >= 1) & (depths < 1e15))
    rows = rows[:: -(-len(rows) // max(_FEWEST_SAMPLES, _MOST_CELLS // len(model.states))) or 1]
    if not rows.size:
        return None
    points, manifold = as_model(ds.isel({ds["kl"].dims[0]: rows})).own_factors()
    normalised, values, own = model.family.normalised, manifold.values(points.values), depths[rows]
    found = ds["kl"].values[rows] @ (own if normalised else own / recorded[rows])
    means, rng = values * (own / values.sum(axis=1))[:, None], np.random.default_rng(0)
    if normalised:
        drawn = rng.multinomial(np.rint(own).astype(np.int64), means / own[:, None])
    else:
        drawn = rng.poisson(means)
    chance = kl_div(drawn, means).sum()
    # Twice the misfit is about χ², whose variance is twice its mean.
    if found < max(_PLAIN_RATIO * chance, chance + _PLAIN_ERRORS * np.sqrt(chance + 1)):
        return None
    return (
        f"The samples miss the model by {found / max(chance, 1):,.1f} times what counting noise "
        "would give, so the counts are overdispersed or K is too small. Fit with dispersion='auto'."
    )
