"""Users' labels and values as text, which no back end reads as markup."""

import re
from collections.abc import Mapping

import holoviews as hv
import numpy as np
import pandas as pd
from bokeh.models import HoverTool
from numpy.typing import ArrayLike

from tmi_xr._arrays import Array

MISSING = "(missing)"
JOINER = "\u2060"  # has no width


def inert(text: object) -> str:
    """Return text that looks the same, and that no back end reads as HTML or TeX."""
    return re.sub(r"<(?=[\w/!?])|&(?=#?\w+;)|\\(?=[(\[])|\$(?=\$)", rf"\g<0>{JOINER}", str(text))


def title(text: object) -> str:
    """Return inert text for the `title` option, which HoloViews passes through `str.format`."""
    return inert(text).replace("{", "{{").replace("}", "}}")


def dimension(name: str, label: object) -> hv.Dimension:
    """Return a dimension. `name` is ours, and a plain identifier; `label` may be the user's."""
    return hv.Dimension(name, label=inert(label) or name)


def hover_tool(columns: Mapping[str, object]) -> HoverTool:
    """Return a hover, for `tools=[...]`, that shows each plain column name under its label."""
    return HoverTool(tooltips=[(str(label), f"@{{{name}}}") for name, label in columns.items()])


def as_text(values: ArrayLike) -> Array:
    """Return labels of any type as strings, with gaps marked."""
    series = pd.Series(np.asarray(values))
    text = series.astype(str)
    if series.dtype.kind == "f":
        # Six digits read best, but must not merge values, or round a date such as 20110101.
        short = series.map("{:.6g}".format)
        suffices = short[series.notna()].nunique() == series.nunique() and series.abs().max() < 1e5
        text = short if suffices else text.str.removesuffix(".0")
    # Zarr stores a missing string as "".
    return np.where(series.isna() | (text == ""), MISSING, text.to_numpy(dtype=object))


def shortened(text: str, limit: int = 42) -> str:
    """Cut out the middle: sequences differ at the start, and lineages at the end."""
    half = (limit - 1) // 2
    return text if len(text) <= limit else f"{text[:half]}…{text[-half:]}"
