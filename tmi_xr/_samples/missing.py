"""The `missing=` argument: the cells of a table that were not measured."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from tmi_xr._arrays import Array, Rows, with_values
from tmi_xr._blocks.scheduler import compute, task
from tmi_xr._blocks.table import Table
from tmi_xr._errors import InputError, name_some
from tmi_xr._model.missing import Missing
from tmi_xr._schema.data import as_data, values_of


def missing_in(data: xr.DataArray, missing: object) -> Missing | None:
    """Return the cells of a table, as `as_data` gave it, that the argument names."""
    if isinstance(missing, str) and missing == "nan":
        found = _gathered(data, _not_numbers)
        return found if found.patterns.nnz else None
    return missing_of(missing, data.indexes["sample"], data.indexes["state"])


def missing_of(missing: object, samples: pd.Index, states: pd.Index) -> Missing | None:
    """Match a mask to these labels. It may have more of them."""
    if missing is None:
        return None
    if isinstance(missing, xr.Dataset):
        missing = as_data(missing)
    if not isinstance(missing, xr.DataArray) or set(missing.dims) != {"sample", "state"}:
        raise InputError(
            "missing must be 'nan', or a boolean DataArray over 'sample' and 'state'. For a sparse "
            "matrix, use tmi_xr.from_table(mask, sample=..., state=...)."
        )
    if missing.dtype.kind != "b":
        raise InputError(
            f"missing must be True where a cell is missing, but it holds {missing.dtype}. Compare "
            "it with a number, as in missing=mask > 0, or pass missing='nan'."
        )
    rows, columns = _places(missing, "sample", samples), _places(missing, "state", states)
    found = _gathered(as_data(missing), Missing.of)
    found = Missing(found.patterns[:, columns].sorted_indices(), found.of_rows[rows]).compact()
    return found if found.patterns.nnz else None


def _places(mask: xr.DataArray, dim: str, labels: pd.Index) -> Array:
    if dim not in mask.coords and mask.sizes[dim] == len(labels):
        return np.arange(len(labels))
    places = as_data(mask).indexes[dim].get_indexer(labels)
    if (places < 0).any():
        raise InputError(
            f"missing says nothing of the {dim}s {name_some(labels[places < 0])}. Give it the "
            "table's labels, as with .reindex_like(table, fill_value=False)."
        )
    return places


def _gathered(data: xr.DataArray, find: Callable[[Rows], Missing]) -> Missing:
    blocks = Table(values_of(data)).blocks()
    return Missing.joined(compute(task(find, block.data) for block in blocks))


def _not_numbers(rows: Rows) -> Missing:
    rows = sparse.csr_array(rows)
    return Missing.of(with_values(rows, np.isnan(rows.data)))
