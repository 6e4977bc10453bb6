"""The colourings that a report offers, each with its legend and its test."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from bokeh.palettes import Viridis256

from tmi_xr._arrays import Array
from tmi_xr._compare.permanova import exact_modes, permanova
from tmi_xr._errors import InputError
from tmi_xr._plot import style
from tmi_xr._plot.colors import Coloring, colors_of
from tmi_xr._schema.model import Model

MOST_TESTED = 10_000  # samples
_MOST_OFFERED, _MOST_LEVELS, _SAMPLES_JUDGED = 24, 24, 5000
_TELLING = 0.05  # of the picture, that a category must explain to be the first colouring


def ranked_coords(model: Model, points: Array, rows: Array) -> tuple[list[Any], bool]:
    """Return the coords that could colour these points of these samples, the most telling first.

    Categories come before numbers. Say too whether the first explains a fair part of the picture.
    """
    judged = np.random.default_rng(0).permutation(len(rows))[:_SAMPLES_JUDGED]
    frame, ranks = pd.DataFrame(points[judged]), {}
    total = frame.var().sum()
    for name, coord in model.dataset.coords.items():
        if coord.dims != ("sample",) or name == "sample":
            continue
        colors = colors_of(str(name), coord.values[rows[judged]])
        codes, levels = pd.factorize(colors.values)
        if not colors.palette and len(levels) > 1:
            ranks[name] = np.inf
        elif 2 <= len(levels) <= min(_MOST_LEVELS, len(codes) // 2):
            within = ((frame - frame.groupby(codes).transform("mean")) ** 2).to_numpy().sum()
            ranks[name] = within / (len(codes) - len(levels)) / total if total else 1
    names = sorted(ranks, key=ranks.__getitem__)[:_MOST_OFFERED]
    return names, bool(names) and ranks[names[0]] < 1 - _TELLING


class Menu:
    def __init__(self, model: Model, drawn: Array, groups: xr.DataArray | None) -> None:
        """`drawn` are the rows of the points in the picture."""
        shuffled = np.random.default_rng(0).permutation(len(model.intensive))
        self._drawn, self._tested = drawn, np.sort(shuffled[:MOST_TESTED])
        self._modes = exact_modes(model.dataset.isel(sample=self._tested))
        self._groups = None if groups is None else self._tested_part(groups.values, groups.name)
        self.options: list[dict[str, Any]] = []

    def offer(self, array: xr.DataArray) -> None:
        """Add a colouring of all the model's samples, and test it."""
        rows = np.concatenate([self._drawn, self._tested])
        colors = colors_of(str(array.name or "color"), array.values[rows])
        by = self._tested_part(array.values, colors.name)
        if colors.palette:  # numbered classes are tested as they are drawn
            texts = style.as_text(by.values)
            by = by.copy(data=np.where(texts == style.MISSING, "", texts))
        self.add(colors.take(slice(len(self._drawn))), **self._test(by))

    def add(self, colors: Coloring, **said: Any) -> None:
        """Add a colouring of the drawn points."""
        self.options.append({"name": colors.name, **_paint(colors), **said})

    def _tested_part(self, values: Array, name: Any) -> xr.DataArray:
        return xr.DataArray(values[self._tested], dims="sample", name=name)

    def _test(self, by: xr.DataArray) -> dict[str, Any]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                test = permanova(self._modes, by, groups=self._groups, progress=False)
            except InputError as error:
                return {"notes": [f"There is no test. {error}"]}
        facts = {
            "R²": f"{float(test['r_squared']):.3f}",
            "pseudo-F": f"{float(test['statistic']):,.2f}",
            "p": f"{float(test['p_value']):.3f}",
        }
        return {"test": facts, "notes": [str(each.message) for each in caught]}


def _paint(colors: Coloring) -> dict[str, Any]:
    """Return each point's code, each code's text and shade, and the legend or colour bar."""
    if colors.palette:
        codes = pd.Index(colors.palette).get_indexer(colors.values)
        texts, shades = list(colors.palette), list(colors.palette.values())
        key: dict[str, Any] = {"legend": list(colors.palette.items()) * colors.has_legend}
    else:
        low, high = colors.limits or (0, 1)
        raw = colors.raw if colors.ticks else [float(f"{value:.3g}") for value in colors.values]
        codes, found = pd.factorize(style.as_text(raw))
        places = (colors.values[np.unique(codes, return_index=True)[1]] - low) / (high - low or 1)
        texts = found.tolist()
        shades = [style.GREY if np.isnan(at) else Viridis256[round(255 * at)] for at in places]
        ends = [text for _, text in colors.ticks] or [f"{low:.4g}", f"{high:.4g}"]
        key = {"bar": ", ".join(Viridis256[::15]), "ends": (ends[0], ends[-1])}
    return {"paint": {"codes": codes.tolist(), "texts": texts, "shades": shades}, **key}
