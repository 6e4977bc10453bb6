"""Cells that say nothing."""

import dask
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import kl_div

import tmi_xr
from tests.assess.planted import coverage, kl_from, overdispersed
from tmi_xr import InputError

SMALL = {"n": 120, "d": 80, "k": 2}
TABLE, TRUTH, LAMBDA = overdispersed(0, **SMALL)
COUNTS = TABLE["observed"]
MASK = COUNTS.copy(data=np.random.default_rng(0).random(COUNTS.shape) < 0.3)
OPTIONS = {"baseline": True, "tol": 1e-5}


@pytest.mark.parametrize(
    "options",
    [{}, {"family": "poisson"}, {"pseudocount": 0.5}, {"method": "sampled"}, {"dispersion": 1e-4}],
    ids=str,
)
def test_the_rest_of_the_table_gives_nearly_the_same_q(options):
    family = options.get("family", "gibbs")
    table = overdispersed(0, family=family, **SMALL)[0]["observed"]
    whole = table.tmi.fit(2, **OPTIONS, **options)
    model = table.where(~MASK).tmi.fit(2, missing="nan", **OPTIONS, **options)
    assert kl_from(whole.tmi.reconstruct().values, model) < 1e-3

    x = (table.values + options.get("pseudocount", 0)) * ~MASK.values
    q = model.tmi.reconstruct().values * ~MASK.values
    if family == "gibbs":
        x, q = x / x.sum(axis=1, keepdims=True), q / q.sum(axis=1, keepdims=True)
    assert_allclose(model["kl"], kl_div(x, q).sum(axis=1), rtol=2e-3)
    assert_allclose(model.tmi.score(table, missing=MASK)["kl"], model["kl"], rtol=2e-3)
    placed = model.tmi.transform(table, missing=MASK)
    assert_allclose(placed["intensive"], model["intensive"], atol=2e-3)


def test_every_form_of_a_mask_means_the_same_whatever_lies_beneath():
    expected = COUNTS.tmi.fit(2, missing=MASK, **OPTIONS)
    labels = {"sample": COUNTS["sample"].values, "state": COUNTS["state"].values}
    thin = tmi_xr.from_table(sparse.csr_array(COUNTS.values + 9 * MASK.values), **labels)
    for table, mask in (
        (COUNTS.where(~MASK), "nan"),
        (COUNTS.where(~MASK, -1).chunk(sample=50), MASK[::-1, ::-1].T),
        (thin, tmi_xr.from_table(sparse.csr_array(MASK.values), **labels)),
        (COUNTS, xr.DataArray(MASK.values, dims=MASK.dims)),
    ):
        with dask.config.set({"tmi.block-cells": 3000}):
            found = table.tmi.fit(2, missing=mask, **OPTIONS)
        assert_allclose(found["intensive"], expected["intensive"], atol=1e-6)


def test_two_panels_leave_no_trace_in_the_samples_places():
    study = xr.DataArray(np.arange(120) % 2 == 0, dims="sample")
    place = xr.DataArray(np.arange(80), dims="state")
    mask = COUNTS.copy(data=xr.where(study, place < 30, place >= 50))
    model = COUNTS.tmi.fit(2, missing=mask, **OPTIONS)
    assert kl_from(TRUTH, model) < 0.005
    assert 0.9 < coverage(LAMBDA, model, missing=mask) < 0.98
    with pytest.warns(UserWarning, match="Pass their mask"):
        model.tmi.standard_error()
    with pytest.raises(InputError, match="missing cells"):
        model.tmi.update(COUNTS.assign_coords(sample=np.arange(120)))


def test_a_checkpoint_knows_its_mask(tmp_path):
    zeros, options = COUNTS == 0, {"tol": 0.1, "checkpoint": tmp_path / "progress.zarr"}
    COUNTS.tmi.fit(2, missing=zeros, **options)
    with pytest.raises(InputError, match="different missing"):
        COUNTS.tmi.fit(2, **options)


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (None, "NaN value"),
        (MASK.values, "boolean DataArray"),
        ("NA", "'nan', or a boolean"),
        (MASK.astype(int), "holds int64"),
        (MASK[1:], "says nothing of the samples 's0'"),
        (MASK | (MASK["state"] == "t3"), "missing in every sample.*'t3'"),
    ],
)
def test_bad_masks(mask, message):
    with pytest.raises(InputError, match=message):
        COUNTS.where(~MASK).tmi.fit(2, missing=mask)
