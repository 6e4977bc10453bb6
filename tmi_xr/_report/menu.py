"""The colourings that a report offers, each with its legend and its test."""

import warnings

import numpy as np
import pandas as pd
import xarray as xr
from bokeh.palettes import Viridis256

from tmi_xr._arrays import Array
from tmi_xr._compare.comparison import Question
from tmi_xr._compare.permanova import Settings, permanova
from tmi_xr._errors import InputError
from tmi_xr._plot import style, text
from tmi_xr._plot.colors import Coloring, colors_of
from tmi_xr._report.findings import drawn_at_random

MOST_TESTED = 10_000  # samples, on which a test takes about a second


def tested_option(
    model: xr.Dataset, by: xr.DataArray, groups: xr.DataArray | None, drawn: Array
) -> dict[str, object]:
    """Return a coord's colours at the `drawn` rows, and its `permanova`."""
    tested = {"sample": drawn_at_random(model.sizes["sample"], MOST_TESTED)}
    rows = np.concatenate([drawn, tested["sample"]])
    colors = colors_of(str(by.name or "color"), by.values[rows])
    by = by.isel(tested).rename(colors.name)
    if colors.palette:  # numbered classes are tested as they are drawn
        texts = text.as_text(by.values)
        by = xr.DataArray(np.where(texts == text.MISSING, "", texts), dims="sample", name=by.name)
    shown = option(colors.take(slice(len(drawn))))
    groups = None if groups is None else groups.isel(tested)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            test = permanova(
                model.isel(tested), Question(by, groups=groups), Settings(progress=False)
            )
        except InputError as error:
            return shown | {"notes": [f"There is no test. {error}"]}
    facts = {
        "R²": f"{float(test['r_squared']):.3f}",
        "pseudo-F": f"{float(test['statistic']):,.2f}",
        "p": f"{float(test['p_value']):.3f}",
    }
    return shown | {"test": facts, "notes": [str(each.message) for each in caught]}


def option(colors: Coloring) -> dict[str, object]:
    """Return each point's code, each code's text and shade, and the legend or colour bar."""
    if colors.palette:
        codes = pd.Index(colors.palette).get_indexer(colors.values)
        texts, shades = list(colors.palette), list(colors.palette.values())
        key: dict[str, object] = {"legend": list(colors.palette.items()) * colors.has_legend}
    else:
        low, high = colors.limits
        codes, found = pd.factorize(text.as_text(colors.raw))
        places = (colors.values[np.unique(codes, return_index=True)[1]] - low) / (high - low or 1)
        texts = found.tolist()
        shades = [style.GREY if np.isnan(at) else Viridis256[round(255 * at)] for at in places]
        ends = list(colors.ticks.values()) or text.as_text([low, high])
        key = {"bar": ", ".join(Viridis256[::15]), "ends": (ends[0], ends[-1])}
    paint = {"codes": codes.tolist(), "texts": texts, "shades": shades}
    return {"name": colors.name, "paint": paint, **key}
