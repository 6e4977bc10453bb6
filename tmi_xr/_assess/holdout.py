"""Parting a table into what a fit sees and what it is judged on."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._model.missing import Missing
from tmi_xr._samples.samples import Samples, check_table
from tmi_xr._schema.arguments import Seed
from tmi_xr._schema.data import as_data
from tmi_xr._tables.prepare import split

_PATTERNS = 256  # of hidden cells, which the samples take in turn
_PATTERN_CELLS, _FEWEST_PATTERNS = 2**22, 20  # a few MB of masks, yet shares as fine as 5%


def by_counts(data: xr.DataArray, whole: Samples, fraction: float, seed: Seed) -> list[Samples]:
    """Deal each count to one part or the other."""
    if not whole.survey.whole:
        raise InputError(
            "select holds out some of the counts, and this table has values that are not whole "
            "numbers. Pass holdout='cells', or use the raw counts."
        )
    if whole.gaps:
        data = data.fillna(0) if data.dtype.kind == "f" else data
    return [check_table(as_data(part), missing=whole.gaps) for part in split(data, fraction, seed)]


def by_cells(data: xr.DataArray, whole: Samples, fraction: float, seed: Seed) -> list[Samples]:
    """Hide whole cells. Every state is hidden from the same share of the samples."""
    n_samples, n_states = data.shape
    if n_states < 4:
        raise InputError(
            f"holdout='cells' needs 4 states or more, two to fit and two to judge, and there are "
            f"{n_states}. Use holdout='counts'."
        )
    rng = np.random.default_rng(seed)
    count = min(n_samples, int(np.clip(_PATTERN_CELLS // n_states, _FEWEST_PATTERNS, _PATTERNS)))
    n_seen = np.clip(round(fraction * count), 1, max(1, count - 1))
    patterns = rng.permuted(np.tile(np.arange(count)[:, None] >= n_seen, n_states), axis=0)
    hidden = Missing(sparse.csr_array(patterns), rng.permutation(n_samples) % count)
    parts = [
        each.united(whole.gaps) if whole.gaps else each for each in (hidden, hidden.inverted())
    ]
    return [replace(whole, gaps=part).surveyed() for part in parts]


def held_out_groups(samples: Samples, groups: str, fraction: float, seed: Seed) -> pd.Index:
    """Return the labels of the samples in a share 1 − `fraction` of the groups."""
    if not isinstance(groups, str) or groups not in samples.points.coords:
        raise InputError(
            f"groups must name a sample coord, such as the subject. The coords are "
            f"{name_some(list(samples.points.coords), 20)}."
        )
    values = pd.Series(samples.points[groups].values)
    if (gaps := (values.isna() | values.astype(str).eq("")).to_numpy()).any():
        raise InputError(
            f"{groups!r} is missing for the samples {name_some(samples.labels[gaps])}. Fill it in, "
            "or leave them out with .drop_sel(sample=...)."
        )
    codes: Array = pd.factorize(values, sort=True)[0]
    if (count := codes.max() + 1) < 2:
        raise InputError(f"All samples have one {groups!r}, so none can be held out. Omit groups=.")
    n_seen = np.clip(round(fraction * count), 1, count - 1)
    return samples.labels[np.random.default_rng(seed).permutation(count)[codes] >= n_seen]
