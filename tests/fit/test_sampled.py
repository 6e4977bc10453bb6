from functools import cache

import dask
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.special import rel_entr

import tmi_xr
from tests.fit.tables import fitted, wide
from tests.reference import objective as literal
from tmi_xr._fit import plan, settings

TABLE, INTENSIVE, EXTENSIVE = wide(1200, 1500)
DATA = tmi_xr.from_table(TABLE).assign_coords(batch=("sample", list("ab") * 600))
OPTIONS = {"n_components": 4, "tol": 3e-4}
RIDGE = OPTIONS | {"ridge": 3, "dispersion": 0}


@pytest.fixture(autouse=True)
def as_if_it_were_large(monkeypatch):
    """Visit a fifth of the cells to the end, as on a real vocabulary."""
    monkeypatch.setattr(plan, "_CELLS_PER_FACTOR", 130)
    monkeypatch.setattr(plan, "_WHOLE_CELLS_PER_ENTRY", 0)


@cache
def reference():
    return DATA.tmi.fit(**OPTIONS, method="sampled")


def divergence(p, q):
    return rel_entr(p, q / q.sum(axis=1, keepdims=True)).sum(axis=1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"family": "poisson"},
        {"covariates": "batch"},
        {"weights": "equal"},
        {"baseline": False},
        {"pseudocount": 0.01},
    ],
    ids=str,
)
def test_it_agrees_with_the_exact_fit(options):
    exact, drawn = (DATA.tmi.fit(**OPTIONS | options, method=m) for m in ("exact", "sampled"))
    assert (exact.method, drawn.method, drawn.converged) == ("exact", "sampled", 1)
    assert drawn["loss"][-1] < 1.005 * exact["loss"][-1]
    truth = literal.model(INTENSIVE, EXTENSIVE)
    assert divergence(truth, fitted(drawn)).mean() < 1.05 * divergence(truth, fitted(exact)).mean()


def test_a_denser_table_ends_with_passes_over_every_cell(monkeypatch):
    monkeypatch.setattr(plan, "_WHOLE_CELLS_PER_ENTRY", 256)
    options = RIDGE | {"tol": 1e-5}
    exact, drawn = (DATA.tmi.fit(**options, method=m) for m in ("exact", "sampled"))
    assert_allclose(drawn["loss"][-1], exact["loss"][-1], rtol=3e-4)


def test_kl_the_last_loss_and_scores_are_exact():
    model, table = DATA.tmi.fit(**RIDGE, method="sampled"), TABLE.toarray()
    kl = divergence(table / table.sum(axis=1, keepdims=True), fitted(model))
    assert_allclose(model["kl"], kl, atol=1e-5)
    assert_allclose(model.tmi.score(DATA)["kl"], kl, atol=1e-5)
    squares = (
        (model.intensive**2).sum()
        + (model.extensive**2).sum()
        + 1e-3 * (model.known_extensive**2).sum()
    )
    assert_allclose(model["loss"][-1], table.sum(axis=1) @ kl + 1.5 * squares, rtol=1e-5)


@pytest.mark.parametrize("rows", [slice(None), [7]], ids=["all", "one"])
def test_transform_puts_a_sample_where_the_fit_did(rows):
    model = reference()
    placed = model.tmi.transform(DATA.isel(sample=rows))
    assert divergence(fitted(model)[rows], fitted(placed)).max() < 1e-4


def test_threads_blocks_and_order_change_only_rounding():
    rng = np.random.default_rng(0)
    mixed = DATA.isel({dim: rng.permutation(size) for dim, size in DATA.sizes.items()})
    with dask.config.set({"num_workers": 3, "tmi.block-cells": 300_000}):
        model = mixed.tmi.fit(**OPTIONS, method="sampled").sortby("sample").sortby("state")
    assert divergence(fitted(reference()), fitted(model)).max() < 1e-6
    other = DATA.tmi.fit(**OPTIONS, method="sampled", rng=1)
    assert divergence(fitted(reference()), fitted(other)).max() > 1e-4


def test_a_checkpoint_resumes_in_any_stage(tmp_path):
    path, expected = tmp_path / "progress.zarr", reference()
    for passes in 4, expected.n_iter - 2:
        with pytest.warns(tmi_xr.ConvergenceWarning):
            DATA.tmi.fit(**OPTIONS, method="sampled", max_iter=passes, checkpoint=path)
    xr.testing.assert_allclose(DATA.tmi.fit(**OPTIONS, checkpoint=path), expected, atol=1e-4)
    with pytest.raises(tmi_xr.InputError, match="different method"):
        DATA.tmi.fit(**OPTIONS, method="exact", checkpoint=path)


def test_an_exact_checkpoint_stays_exact_where_auto_would_now_sample(tmp_path, monkeypatch):
    options = OPTIONS | {"tol": 1e-2, "checkpoint": tmp_path / "progress.zarr"}
    first = DATA.tmi.fit(**options)
    monkeypatch.setattr(plan.Shape, "sampling_pays", True)
    xr.testing.assert_allclose(DATA.tmi.fit(**options), first)


def test_select_ranks_the_sizes_as_exact_fits_do():
    options = {"holdout": "counts", "tol": 1e-3}
    with pytest.warns(UserWarning, match="largest tried"):
        exact, drawn = (DATA.tmi.select([1, 4], method=m, **options) for m in ("exact", "sampled"))
    assert_allclose(drawn["perplexity"], exact["perplexity"], rtol=0.02)
    assert drawn.best_n_components == 4


@pytest.mark.parametrize(
    ("shape", "options", "method"),
    [
        ((70_000, 60_000, 1_500_000), {}, "sampled"),
        ((70_000, 60_000, 1_500_000), {"tol": 1e-6}, "exact"),
        ((70_000, 60_000, 1_500_000), {"pseudocount": 1}, "exact"),
        ((70_000, 60_000, 1_500_000), {"smoothness": 1, "graph": ...}, "exact"),
        ((70_000, 60_000, 1_500_000, 0.0), {}, "exact"),
        ((70_000, 60_000, 10**9), {}, "exact"),
        ((1_000_000, 200, 2_000_000), {}, "exact"),
        ((3000, 5000, 20_000), {}, "exact"),
    ],
)
def test_auto_samples_only_a_large_wide_sparse_table(shape, options, method, monkeypatch):
    monkeypatch.undo()
    chosen = settings.Settings(5, "gibbs", **options).plan(plan.Shape(*shape[:3]), 5, *shape[3:])
    assert chosen.method == method


def test_refusals():
    with pytest.raises(tmi_xr.InputError, match="method must be one of 'auto', 'exact', 'sampled'"):
        DATA.tmi.fit(2, method="fast")
    with pytest.raises(tmi_xr.InputError, match="cannot be used with smoothness"):
        DATA.tmi.fit(2, method="sampled", smoothness=1, graph=np.ones((1500, 1500)))


@pytest.mark.parametrize("family", ["gibbs", "poisson"])
@pytest.mark.parametrize("ridge", [3, 0])
@pytest.mark.parametrize(
    "table",
    [np.full((5, 4), 900), [[900, 100, 50]], 5000 * np.eye(4), [[9, 0, 1], [1, 0, 9]]],
    ids=str,
)
def test_tiny_and_degenerate_tables(table, ridge, family, monkeypatch):
    monkeypatch.undo()
    data, options = (
        tmi_xr.from_table(table),
        {"family": family, "ridge": ridge, "dispersion": 0, "tol": 3e-4},
    )
    exact, drawn = (data.tmi.fit(1, method=m, **options) for m in ("exact", "sampled"))
    assert drawn["loss"][-1] < 1.3 * exact["loss"][-1] + 1e-3 * np.sum(table)
