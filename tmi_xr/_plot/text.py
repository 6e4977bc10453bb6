"""Users' labels and values as text, which no back end reads as markup."""

import re

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from tmi_xr._arrays import Array
from tmi_xr._schema.arguments import values_along
from tmi_xr._schema.names import GENE_SYMBOLS, RANKS

MISSING = "(missing)"
JOINER = "\u2060"  # has no width


def inert(text: object) -> str:
    """Return text that looks the same, and that no back end reads as HTML or TeX."""
    return re.sub(r"<(?=[\w/!?])|&(?=#?\w+;)|\\(?=[(\[])|\$(?=\$)", rf"\g<0>{JOINER}", str(text))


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


def natural_order(text: str) -> list[tuple[int, str] | str]:
    """Return a key for sorting that puts "day 2" before "day 10"."""
    return [(len(part), part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", text))]


def state_names(states: xr.DataArray, label: str | None) -> Array:
    """Name an array's states by the coord `label`, or else by their finest rank or gene symbol."""
    own = as_text(states["state"].values)
    if label is not None:
        names = as_text(values_along(states, label, "state", "label").values)
        return np.where(names == MISSING, own, names)
    finest = np.full(len(own), "", dtype=object)
    for rank in (*RANKS[:-1], *GENE_SYMBOLS):
        if rank in states.coords and states[rank].dims == ("state",):
            for at, name in enumerate(as_text(states[rank].values)):
                if name != MISSING:
                    is_epithet = rank == "species" and name.islower()
                    finest[at] = f"{finest[at]} {name}".strip() if is_epithet else name
    for at, (name, state) in enumerate(zip(finest, own, strict=True)):
        if name not in ("", state, state.partition(" ")[2]):
            own[at] = f"{name} · {shortened(state, 12)}"
    return own


def topic_name(topic: xr.Dataset) -> str:
    """Return the user's name for one topic, which is empty if there is none."""
    return str(topic["name"].item()) if "name" in topic.coords and not topic["name"].ndim else ""
