"""A model's coordinates in an AnnData, for scanpy."""

import shutil
import tempfile
from pathlib import Path
from types import ModuleType
from typing import IO, TYPE_CHECKING

import h5py
import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._embed.methods import iskl
from tmi_xr._errors import InputError, name_some
from tmi_xr._schema.model import Model, as_model
from tmi_xr._schema.names import coords_over
from tmi_xr._schema.single_cell import with_suffixes
from tmi_xr._store import Location
from tmi_xr._store.outputs import write_files

if TYPE_CHECKING:
    from anndata import AnnData


def to_anndata(obj: xr.Dataset | xr.DataArray, adata: "AnnData | None", key: str) -> "AnnData":
    model = as_model(obj).with_one_sample_dim()
    points = model.listed_points()
    if adata is None:
        obs, var = _frame(points, points.dims[0]), _frame(model.extensive, "state")
        adata = _anndata().AnnData(obs=obs, var=var)
    if not hasattr(adata, "obsm"):
        raise InputError(f"adata must be an AnnData, not {type(adata).__name__}.")
    rows = _positions(adata.obs_names, points.indexes[points.dims[0]])
    columns = _positions(adata.var_names, model.states)
    if (rows < 0).any():
        raise InputError(
            f"The model lacks {np.sum(rows < 0):,} of the AnnData's cells: "
            f"{name_some(adata.obs_names[rows < 0])}. Keep the model's own with "
            "adata[model['sample'].values].copy(), or place them all with model.tmi.transform."
        )
    # The space-like modes. The time-like ones, which are small, would subtract from a distance.
    modes = iskl(model.dataset.reset_coords(drop=True), None)
    coordinates = modes["embedding"].values[:, modes["signature"].values > 0]
    adata.obsm[f"X_{key}"] = coordinates[rows]
    slopes = _slopes(model, points.values, coordinates)
    adata.varm[key] = np.where(columns[:, None] >= 0, slopes[columns], 0)
    settings = {n: v for n, v in model.dataset.attrs.items() if np.isscalar(v)}
    adata.uns[key] = {"params": settings, "variance": coordinates.var(axis=0)}
    return adata


def _slopes(model: Model, intensive: Array, coordinates: Array) -> Array:
    """Regress each state's log q on the coordinates, with the normaliser's slope at the mean λ."""
    centre = intensive.mean(axis=0, keepdims=True)
    of_intensive = np.linalg.lstsq(coordinates, intensive - centre, rcond=None)[0]
    extensive = model.family.centred(model.extensive.values, model.manifold.values(centre)[0])
    return -(of_intensive @ extensive).T


def _positions(names: pd.Index, labels: pd.Index) -> Array:
    """Find an AnnData's names among a model's labels, with the suffixes that `from_table` adds."""
    return labels.astype(str).get_indexer(with_suffixes(names, "", lambda message: None))


def _frame(array: xr.DataArray, dim: object) -> pd.DataFrame:
    columns = {str(n): _column(coord) for n, coord in coords_over(array, dim).items() if n != dim}
    return pd.DataFrame(columns, pd.Index(map(str, array.indexes[dim]), object))


def _column(coord: xr.Variable) -> Array | pd.Categorical:
    """Text and times become categories, which an .h5ad file can hold."""
    order = coord.attrs.get("categories", [])
    if coord.dtype.kind in "biuf" and not order:
        return coord.values
    texts = pd.Series(coord.values).map(str, na_action="ignore").astype(object)
    found = set(texts.dropna())
    categories = [name for name in order if name in found] + sorted(found - {*order})
    return pd.Categorical(texts, pd.Index(categories, object))


def write_anndata(
    model: xr.Dataset, source: Location | None, key: str, target: Location, overwrite: bool
) -> None:
    """Write an .h5ad file of the model alone, or a copy of `source` with its coordinates."""

    def write(file: IO[bytes]) -> None:
        with tempfile.TemporaryDirectory() as folder:  # anndata writes only to a path
            path = Path(folder, "cells.h5ad")
            if source is None:
                to_anndata(model, None, key).write_h5ad(path)
            else:
                _annotate_copy(model, source, path, key)
            with path.open("rb") as written:
                shutil.copyfileobj(written, file)

    write_files([(target, write)], overwrite)


def _annotate_copy(model: xr.Dataset, source: Location, copy: Path, key: str) -> None:
    """Read only the names, so that the counts need not fit in memory."""
    anndata, (files, path) = _anndata(), source.open()
    try:
        with source.reporting_errors():
            files.get_file(path, str(copy))
        with h5py.File(copy, "r") as file:
            obs, var = (anndata.io.read_elem(file[name])[[]] for name in ("obs", "var"))
    except (OSError, KeyError) as error:
        raise InputError(f"{source} cannot be read as an .h5ad file: {error}") from error
    found = to_anndata(model, anndata.AnnData(obs=obs, var=var), key)
    with h5py.File(copy, "a") as file:
        for slot, name in ("obsm", f"X_{key}"), ("varm", key), ("uns", key):
            anndata.io.write_elem(file.require_group(slot), name, getattr(found, slot)[name])


def _anndata() -> ModuleType:
    try:
        import anndata
    except ImportError as error:
        raise InputError("This needs anndata. Run: pip install anndata") from error
    return anndata
