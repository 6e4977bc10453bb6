"""The conventions of AnnData, which hold for a file as for an object in memory."""

from collections.abc import Callable, Collection

import numpy as np
import pandas as pd

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some

JUDGED_VALUES = 2**20  # of each layer: the first some hundreds of cells
_LARGEST_LOG = 30  # log₂ of a billion: fractions that all lie below this are logarithms
_WHOLE_SHARE = 0.99  # a few corrected cells leave a table one of counts


def choose_layer(
    layer: str | None,
    names: Collection[str],
    first_values: Callable[[str], Array],
    error: Callable[[str], InputError],
    warn: Callable[[str], None],
) -> str:
    """Return `layer`, or else the one that holds counts. `names` has "X", "raw" and the layers."""
    choices = f"Pass layer= one of {name_some(names, 20)}." if names else "It holds no table."
    if layer is not None and layer not in names:
        raise error(f"it has no layer {layer!r}. {choices}")
    if layer is not None:
        return layer
    counts = sorted((n for n in names if "count" in n.lower()), key=lambda name: name != "counts")
    # Failing counts, take amounts such as shares, or the fractions of reads that alevin gives.
    for holds, candidates in (_are_counts, ["X", *counts, "raw"]), (_are_amounts, ["counts", "X"]):
        for name in candidates:
            if name in names and holds((values := first_values(name))[values != 0].astype(float)):
                if name != "X":
                    warn(f"X holds no counts, so they are taken from {name!r}. layer='X' takes X.")
                return name
    if "X" not in names:
        raise error(f"it has no X. {choices}")
    raise error(
        "X seems to hold logged or scaled values, and no layer called 'counts', nor raw, holds the "
        f"counts. {choices} With layer='X' the values are taken as they are."
    )


def _are_counts(values: Array) -> bool:
    whole = np.count_nonzero(values == np.round(values)) + np.isnan(values).sum()
    return not (values < 0).any() and bool(whole >= _WHOLE_SHARE * values.size)


def _are_amounts(values: Array) -> bool:
    return not (values < 0).any() and not 1 < np.nanmax(values, initial=0) <= _LARGEST_LOG


def with_suffixes(labels: pd.Index, dim: str, warn: Callable[[str], None]) -> pd.Index:
    """Keep repeated labels apart as scanpy does: a, a-1, a-2."""
    if labels.is_unique:
        return labels
    repeats, apart, taken = labels.duplicated(), labels.tolist(), set(labels)
    last = dict.fromkeys(labels[repeats], 0)
    for at in np.flatnonzero(repeats):
        label = apart[at]
        while apart[at] in taken:
            last[label] += 1
            apart[at] = f"{label}-{last[label]}"
        taken.add(apart[at])
    warn(f"these {dim} labels are repeated: {name_some(last)}. The later ones get '-1' and so on.")
    return pd.Index(apart, dtype=object)
