"""One table of counts, held in every way that the package takes."""

import numpy as np
import xarray as xr
from scipy import sparse

import tmi_xr
from tmi_xr._blocks.table import Table
from tmi_xr._schema.data import as_data, values_of

SPARSE_FORMS = ("sparse", "store", "engine", "engine-chunks", "engine-transposed")
FORMS = (*SPARSE_FORMS, "numpy", "dask", "zarr-unchunked")


def counts(n_samples=12, n_states=7, seed=0):
    rng = np.random.default_rng(seed)
    return rng.poisson(6, (n_samples, n_states)) * (rng.random((n_samples, n_states)) < 0.5)


def positions(n_samples, n_states):
    return xr.Dataset(coords={"sample": range(n_samples), "state": range(n_states)})


def held_as(form, values, folder):
    path = folder / f"{form}.zarr"
    if form == "numpy":
        return tmi_xr.from_table(values)
    if form == "dask":
        return tmi_xr.from_table(values).chunk(sample=len(values) // 3 + 1, state=3).transpose()
    if form == "zarr-unchunked":
        tmi_xr.from_table(values).to_zarr(path, zarr_format=2)
        return xr.open_zarr(path, chunks=None)
    ds = tmi_xr.from_table(sparse.csr_array(values))
    if form == "sparse":
        return ds
    (ds.transpose() if form == "engine-transposed" else ds).tmi.save(path)
    if form == "store":
        return tmi_xr.read(path)
    chunks = {"sample": len(values) // 3 + 1, "state": 4} if form == "engine-chunks" else None
    return xr.open_dataset(path, engine="tmi", chunks=chunks)


def view_of(obj):
    return Table(values_of(as_data(obj))).view


def dense(obj):
    return as_data(obj).values
