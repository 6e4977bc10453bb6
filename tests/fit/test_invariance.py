"""Storage, chunking, order and scheduler change q by less than the tolerances below."""

from functools import cache

import dask
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import tmi_xr
from tests.fit.tables import fitted, labelled, planted
from tmi_xr._blocks import table as blocks
from tmi_xr._fit import plan

# A small table runs in float64 and a larger one in float32.
TOLERANCE = {(40, 25): 1e-8, (300, 240): 1e-4}


@cache
def reference(shape):
    data = labelled(planted(*shape, depth=60)[0])
    return data, data.tmi.fit(3, tol=1e-4)


def shuffled(data, seed, dims=("sample", "state")):
    rng = np.random.default_rng(seed)
    return data.isel({dim: rng.permutation(data.sizes[dim]) for dim in dims})


@settings(max_examples=12)
@given(
    shape=st.sampled_from(list(TOLERANCE)),
    pieces=st.tuples(st.integers(1, 5), st.integers(1, 4)),
    n_blocks=st.integers(1, 6),
    storage=st.sampled_from(["numpy", "sparse", "dask"]),
    scheduler=st.sampled_from(["threads", "synchronous"]),
    order=st.integers(0, 1000),
    transposed=st.booleans(),
)
def test_one_result(shape, pieces, n_blocks, storage, scheduler, order, transposed):
    data, expected = reference(shape)
    data = shuffled(data, order)
    if storage == "sparse":
        labels = {dim: data[dim].values for dim in data.dims}
        data = tmi_xr.from_table(sparse.csc_matrix(data.values), **labels)
    elif storage == "dask":
        data = data.chunk(sample=shape[0] // pieces[0] + 1, state=shape[1] // pieces[1] + 1)
    cells = shape[0] * shape[1] // n_blocks
    with dask.config.set({"scheduler": scheduler, "tmi.block-cells": cells}):
        model = (data.transpose() if transposed else data).tmi.fit(3, tol=1e-4)
    model = model.sel(sample=expected["sample"], state=expected["state"])
    assert_allclose(fitted(model), fitted(expected), atol=TOLERANCE[shape])
    assert_allclose(model["intensive"], expected["intensive"], atol=10 * TOLERANCE[shape])


@pytest.mark.parametrize("chunks", [{}, None])
def test_plain_zarr_chunked_by_columns(tmp_path, monkeypatch, chunks):
    data, expected = reference((40, 25))
    stored = data.drop_vars(data.dims).to_dataset(name="x").chunk(state=6)
    stored.to_zarr(tmp_path / "x.zarr", consolidated=False)
    monkeypatch.setattr(blocks, "_TALL_BAND_BYTES", 0)
    with dask.config.set({"tmi.block-cells": 300}):
        opened = xr.open_zarr(tmp_path / "x.zarr", consolidated=False, chunks=chunks)
        assert_allclose(fitted(opened.tmi.fit(3, tol=1e-4)), fitted(expected), atol=1e-8)


def test_a_block_of_empty_samples():
    data, expected = reference((40, 25))
    blanks = (0 * data).assign_coords(sample=[f"blank{i}" for i in range(40)])
    with dask.config.set({"tmi.block-cells": 300}), pytest.warns(UserWarning, match="40 empty"):
        model = xr.concat([blanks, data], "sample").tmi.fit(3, tol=1e-4)
    assert_allclose(fitted(model), fitted(expected), atol=1e-8)


@pytest.mark.parametrize("dtype", [bool, "uint8", "float16", "float32", ">f8"])
def test_any_real_dtype(dtype):
    data = reference((40, 25))[0].astype(dtype)
    expected = data.astype(float).tmi.fit(2, tol=1e-4)
    assert_allclose(fitted(data.tmi.fit(2, tol=1e-4)), fitted(expected), atol=1e-8)


def test_a_fit_repeats_to_the_last_bit():
    data = reference((300, 240))[0]
    with dask.config.set({"tmi.block-cells": 6000}):
        xr.testing.assert_identical(data.tmi.fit(3, tol=1e-4), data.tmi.fit(3, tol=1e-4))


@pytest.mark.parametrize("family", ["gibbs", "poisson"])
def test_draws_follow_the_table_and_not_its_order_or_the_threads(monkeypatch, family):
    monkeypatch.setattr(plan, "_EXACT_CURVATURE_WORK", 0)
    table = planted(300, 400, rank=6, depth=60)[0]
    table[:, 20] += 1
    table[-40:], table[:, -9:] = table[:40], table[:, :9]  # twins, which only labels tell apart
    data = labelled(table)

    def logs(data, threads=1, rng=0):
        # It stops far from the minimum, where the route still shows.
        with dask.config.set({"num_workers": threads, "tmi.block-cells": data.size // threads}):
            model = data.tmi.fit(3, family=family, baseline=True, tol=3e-2, rng=rng)
        return np.log(model.tmi.reconstruct().compute())

    expected = logs(data)
    for found in logs(shuffled(data, 1, ["sample"])), logs(shuffled(data, 2), 3), logs(data, 5):
        assert abs(found - expected).max() < 2e-3
    assert abs(logs(data, rng=1) - expected).max() > 5e-2


def test_a_table_without_labels_may_be_shuffled_too(monkeypatch):
    monkeypatch.setattr(plan, "_EXACT_CURVATURE_WORK", 0)
    data = labelled(planted(300, 400, rank=6, depth=200, strength=0.5)[0])
    expected = data.tmi.fit(3, tol=3e-2).tmi.reconstruct()
    mixed = shuffled(data, 0)
    found = mixed.copy(data=fitted(tmi_xr.from_table(mixed.values).tmi.fit(3, tol=3e-2)))
    assert abs(np.log(found / expected)).max() < 2e-3
