"""The figures for a reader who knows the method: components, spectrum, misfit and depth."""

import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._embed.ordination import shares
from tmi_xr._interpret.states import Loadings
from tmi_xr._plot.text import state_names
from tmi_xr._schema.model import Model

_MOST_COMPONENTS, _STATES_AN_END, _WORST = 24, 6, 10  # each about fills its section
_DEPTH_CORRELATION = 0.5  # at which depth explains a quarter of a mode's ranks


def components(model: Model, found: Loadings, label: str | None) -> list[dict[str, object]]:
    """Return the states at both ends of the first components, each with the length of its bar."""
    cards = []
    for score in model.extensive.copy(data=found.score)[:_MOST_COMPONENTS]:
        card = {"name": score["component"].item()}
        for end, sign in ("high", 1), ("low", -1):
            lengths = sign * score.values / (np.abs(score.values).max() or 1)
            states = np.argsort(-lengths, kind="stable")[: min(_STATES_AN_END, np.sum(lengths > 0))]
            card[end] = list(zip(state_names(score[states], label), lengths[states], strict=True))
        cards.append(card)
    return cards


def spectrum(modes: xr.Dataset) -> list[tuple[float, ...]]:
    """Return each mode's eigenvalue, its share of the variation, and the stress so far."""
    columns = modes["eigenvalue"].values, shares(modes), modes["explained_stress"].values
    return list(zip(*columns, strict=True))


def loss_curve(ds: xr.Dataset) -> str | None:
    """Return the points of an SVG line, in a box of 100 × 100."""
    if "loss" not in ds or ds["loss"].size < 2:
        return None
    values = ds["loss"].values
    heights = 100 * (values.max() - values) / (np.ptp(values) or 1)
    return " ".join(map("{:.1f},{:.1f}".format, np.linspace(0, 100, len(values)), heights))


def depth_check(model: Model, modes: xr.Dataset) -> dict[str, object] | None:
    """Return how the leading modes go with depth, unless that is unknown or the same for all."""
    if (depths := model.depths) is None or depths.max() < 1.01 * depths.min():
        return None
    real = np.abs(modes["eigenvalue"].values[:3]) > 1e-12
    ranks = pd.DataFrame(np.column_stack([depths, modes["embedding"].values[:, :3] * real])).rank()
    rho = ranks.corr().fillna(0).to_numpy()[0, 1:]
    worst = np.abs(rho).max()
    # Student's t must pass 3, or a few samples would raise the alarm by chance.
    sure = worst**2 * (len(depths) + 7) > 9
    return {
        "correlations": rho.tolist(),
        "tracks": bool(sure and worst > _DEPTH_CORRELATION),
        "quantiles": np.quantile(depths, [0, 0.5, 1]).tolist(),
    }


def worst_fitted(model: Model) -> list[tuple[float, Array]]:
    """Return the rows of the worst samples, and of the deep ones too if shallow ones fill that.

    Each list comes with the least depth that it admits.
    """
    if "kl" not in model.dataset:
        return []
    order, depths = np.argsort(-model.dataset["kl"].values, kind="stable"), model.depths
    order = order[: int(model.dataset["kl"].count())]  # an update leaves NaN, which sorts last
    lists = [(0.0, order[:_WORST])]
    if depths is not None and len(order) > 2 * _WORST:
        least = float(np.median(depths)) / 2
        deep = depths[order] >= least
        if deep[:_WORST].mean() < 0.5:
            lists.append((least, order[deep][:_WORST]))
    return lists
