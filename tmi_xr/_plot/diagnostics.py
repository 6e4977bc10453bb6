"""Pictures that judge a fit: its objective, the K curve, and one sample against the model."""

from collections.abc import Hashable

import holoviews as hv
import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._errors import InputError, name_some
from tmi_xr._fit.transform import place, samples_for
from tmi_xr._plot import style, text
from tmi_xr._plot.cloud import Axis, Cloud
from tmi_xr._plot.colors import Coloring
from tmi_xr._plot.points import curves, scatter
from tmi_xr._plot.states import state_names
from tmi_xr._schema.data import as_data
from tmi_xr._schema.model import as_model

_FRAME = {"frame_width": style.FRAME, "frame_height": 260, "show_grid": True, "padding": 0.06}
_DECADES = 8  # below the smallest count; smaller predictions are drawn at that edge


def loss(obj: xr.Dataset | xr.DataArray) -> hv.Curve:
    ds = as_model(obj).dataset
    if "loss" not in ds or ds["loss"].ndim != 1:
        raise InputError("This model has no 'loss' over 'iteration'. Draw the one that fit gave.")
    values = ds["loss"].values
    log = bool(values.size and 0 < 30 * values.min() < values.max())
    axes = text.dimension("iteration", "pass"), text.dimension("loss", "objective")
    return style.styled(
        hv.Curve((ds["iteration"].values, values), *axes),
        color=style.BLUE,
        logy=log,
        **({"ylim": (values.min() / 2, values.max() * 2)} if log else {}),
        tools=[text.hover_tool({"iteration": "pass", "loss": "objective"})],
        **_FRAME,
    )


def perplexity(obj: xr.Dataset | xr.DataArray) -> hv.Overlay:
    if not isinstance(obj, xr.Dataset) or "n_components" not in obj.dims or "perplexity" not in obj:
        raise InputError("This draws what select gives: data.tmi.select([2, 5, 10]).tmi.plot...")
    name = "log_likelihood" if obj.attrs.get("holdout") == "cells" else "perplexity"
    sizes, values, words = obj["n_components"].values, obj[name].values, name.replace("_", "-")
    axes = Axis("n_components", "K", sizes), Axis(name, f"held-out {words}", values)
    x, y = (axis.dim for axis in axes)
    parts = curves(axes, [(style.BLUE, (sizes, values))], 2)
    if f"{name}_error" in obj:
        band = hv.Spread((sizes, values, obj[f"{name}_error"].values), x, [y, "e"])
        parts.append(style.styled(band, fill_color=style.BLUE, fill_alpha=0.2, line_alpha=0))
    if f"null_{name}" in obj:
        level = sizes[[0, -1]], np.full(2, float(obj[f"null_{name}"]))
        null = hv.Curve(level, x, y, label="mean profile")
        parts.append(style.styled(null, color="grey", line_dash="dashed"))
    parts.append(scatter(axes, Cloud(hover={"K": sizes, words: values}), **_FRAME))
    if (best := sizes == obj.attrs.get("best_n_components")).any():
        mark = hv.Scatter((sizes[best], values[best]), x, y, label="best K")
        parts.append(style.styled(mark, color=style.RED, size=15, fill_alpha=0, line_width=2))
    ticks = {"xticks": sizes.tolist()} if len(sizes) <= 15 else {}
    return style.overlay(parts, **_FRAME | ticks)


def observed_vs_fitted(
    obj: xr.Dataset | xr.DataArray,
    data: xr.Dataset | xr.DataArray,
    sample: Hashable | xr.DataArray,
    label: str | None,
) -> hv.Overlay:
    model, data = as_model(obj).with_one_sample_dim(), as_data(data)
    if isinstance(sample, xr.DataArray) and not sample.ndim:  # such as model.kl.idxmax()
        sample = sample.values.ravel()[0]
    if (
        pd.api.types.is_list_like(sample)
        or (row := data.indexes["sample"].get_indexer([sample])[0]) < 0
    ):
        raise InputError(
            f"sample must be one label of the data, such as {name_some(data.indexes['sample'], 3)}"
            f", but it is {name_some([sample])}."
        )
    data = data.isel(sample=[row]).compute()
    placed = as_model(place(model, samples_for(model, data), None))  # which checks it, too
    if sample in (own := model.intensive.indexes.get("sample", pd.Index([]))):
        placed = as_model(model.dataset.isel(sample=[own.get_loc(sample)]))
    states = model.states
    observed = data[0].to_series().reindex(states, fill_value=0).to_numpy(float)
    observed = observed + model.pseudocount
    point, manifold = placed.own_factors()
    fitted = manifold.log_values(point.values)[0] / np.log(10)
    if model.family.normalised:
        fitted += np.log10(observed.sum())

    zero = observed == 0
    lowest = np.log10(observed[~zero].min())
    x = np.maximum(fitted, lowest - _DECADES)
    y = np.where(zero, lowest - 0.7, np.log10(np.where(zero, 1, observed)))
    palette = {"seen": style.BLUE, "zero": style.GREY}
    color = Coloring("observed", observed, np.where(zero, "zero", "seen"), palette)
    top = max(x.max(), y.max()) + 0.2
    frame = {
        "frame_width": style.FRAME,
        "frame_height": style.FRAME,
        "xlim": (min(x.min(), lowest) - 0.2, top),
        "ylim": (y.min() - 0.2, top),
        "xticks": _decade_ticks(x.min(), top),
        "yticks": [(lowest - 0.7, "0")] * bool(zero.any()) + _decade_ticks(lowest - 0.3, top),
    }
    hover = {"state": state_names(model, slice(None), label), "fitted": 10**fitted}
    axes = Axis("fitted", "fitted", x), Axis("observed", "observed", y)
    diagonal = curves(axes, [("black", [np.array([lowest - 0.3, top])] * 2)], 1)
    parts = [scatter(axes, Cloud(color, hover, has_key=False), **frame), *diagonal]
    return style.overlay(parts, title=text.title(text.shortened(str(sample), 50)), **frame)


def _decade_ticks(low: float, high: float) -> list[tuple[float, str]]:
    """Return ticks for an axis of log₁₀ values. An image cannot lie on a true log axis."""
    marks = (1,) if high - low > 2.5 else (1, 2, 5)
    powers = range(int(np.floor(low)), int(np.ceil(high)) + 1, 1 + int(high - low) // 9)
    values = pd.Series([mark * 10.0**power for power in powers for mark in marks])
    values = values[np.log10(values).between(low, high)]
    return [(float(np.log10(value)), f"{value:g}") for value in values] or [(low, f"{10**low:.3g}")]
