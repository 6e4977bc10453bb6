"""Pictures that judge a fit: its objective, the K curve, and one sample against the model."""

from collections.abc import Hashable

import holoviews as hv
import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._errors import InputError, name_some
from tmi_xr._fit.transform import place, samples_for
from tmi_xr._plot import style
from tmi_xr._plot.axes import Axis, curve, log_axis
from tmi_xr._plot.cloud import Cloud, Coloring
from tmi_xr._plot.points import scatter
from tmi_xr._plot.text import shortened, state_names
from tmi_xr._schema.data import as_data
from tmi_xr._schema.model import as_model

_FRAME: style.Options = {"frame": (style.FRAME, 260), "show_grid": True, "padding": 0.06}
_DECADES = 8  # below the smallest count; smaller predictions are drawn at that edge


def loss(obj: xr.Dataset | xr.DataArray) -> hv.Curve:
    ds = as_model(obj).dataset
    if "loss" not in ds or ds["loss"].ndim != 1:
        raise InputError("This model has no 'loss' over 'iteration'. Draw the one that fit gave.")
    values = ds["loss"].values
    axes = Axis("iteration", "pass", ds["iteration"].values), Axis("loss", "objective", values)
    look: style.Options = {"tools": [style.hover_tool({axis.name: axis.label for axis in axes})]}
    if values.size and 0 < 30 * values.min() < values.max():
        look |= {"logy": True, "ylim": (values.min() / 2, values.max() * 2)}
    return curve(axes, color=style.BLUE, **look, **_FRAME)


def perplexity(obj: xr.Dataset | xr.DataArray) -> hv.Overlay:
    if not isinstance(obj, xr.Dataset) or "n_components" not in obj.dims or "perplexity" not in obj:
        raise InputError("This draws what select gives: data.tmi.select([2, 5, 10]).tmi.plot...")
    name = "log_likelihood" if obj.attrs.get("holdout") == "cells" else "perplexity"
    sizes, values, words = obj["n_components"].values, obj[name].values, name.replace("_", "-")
    axes = Axis("n_components", "K", sizes), Axis(name, f"held-out {words}", values)
    x, y = (axis.dim for axis in axes)
    under, over = [curve(axes, color=style.BLUE, line_width=2)], []
    if f"{name}_error" in obj:
        band = hv.Spread((sizes, values, obj[f"{name}_error"].values), x, [y, "e"])
        under.append(style.styled(band, fill_color=style.BLUE, fill_alpha=0.2, line_alpha=0))
    if f"null_{name}" in obj:
        level = [(size, float(obj[f"null_{name}"])) for size in sizes[[0, -1]]]
        under.append(curve(axes, level, label="mean profile", color="grey", line_dash="dashed"))
    if (best := sizes == obj.attrs.get("best_n_components")).any():
        mark = hv.Scatter((sizes[best], values[best]), x, y, label="best K")
        over.append(style.styled(mark, color=style.RED, size=15, fill_alpha=0, line_width=2))
    ticks = {"xticks": sizes.tolist()} if len(sizes) <= 15 else {}
    return scatter(axes, Cloud({"K": sizes, words: values}), under, over, **_FRAME | ticks)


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
    observed = data[0].to_series().reindex(model.states, fill_value=0).to_numpy(float)
    observed = observed + model.pseudocount
    point, manifold = placed.own_factors()
    fitted = np.exp(manifold.log_values(point.values)[0], dtype=float)
    if model.family.normalised:
        fitted *= observed.sum()

    least = observed[observed > 0].min()
    x = log_axis("fitted", "fitted", np.maximum(fitted, least / 10**_DECADES))
    y = log_axis("observed", "observed", observed)
    kinds = np.where(observed > 0, "seen", "zero")
    color = Coloring("", kinds, {"seen": style.BLUE, "zero": style.GREY})
    hover = {"state": state_names(model.extensive, label), "fitted": fitted, "observed": observed}
    ends = np.log10([least / 2, 2 * observed.max()])
    diagonal = curve([x, y], np.column_stack([ends, ends]), color="black", line_width=1)
    cloud = Cloud(hover, color, has_key=False)
    return scatter([x, y], cloud, over=[diagonal], title=shortened(str(sample), 50))
