"""A difference in depth alone is no finding, and the cure throws away little."""

import dask
import numpy as np
import pytest
import xarray as xr

import tmi_xr
from tests.benchmarks.depth import REPEATED, null_study, p_value, planted
from tests.compare.test_differential import CHANGE, TREATED, N, found_in, table
from tmi_xr import InputError

COUNTS = planted("log-normal", np.random.default_rng(0))


def study(seed=0, **options):
    return null_study(COUNTS, np.random.default_rng(seed), **options)


@pytest.mark.parametrize("design", ["groups", "trend", "paired", "mixed", "shares"])
def test_depth_alone_is_no_finding(design):
    groups = "subject" if design in REPEATED else None
    studies = [study(seed, design=design, fold=20) for seed in range(3)]
    q_values = [ds.tmi.differential("by", groups=groups)["q_value"].min() for ds in studies]
    p_values = [p_value(ds, divergence="hellinger", groups=groups) for ds in studies]
    assert np.sum(np.array(q_values) <= 0.05) == 0
    assert np.sum(np.array(p_values) <= 0.05) <= 1


def test_what_has_no_counts_to_thin_refuses_and_names_the_table():
    ds = study()
    model = ds.tmi.fit(2, baseline=True, dispersion=0.005, tol=1e-3)
    distances = ds.tmi.divergence("hellinger")
    for source in (model, model.tmi.inpca(), ds.tmi.pca(), distances, distances.tmi.mds()):
        with pytest.raises(InputError, match=r"depths go with 'by'.*data\.tmi\.permanova\('by'\)"):
            source.tmi.permanova("by")
    assert p_value(ds) > 0.05
    assert model.tmi.permanova("subject", covariates="by", permutations=0)["statistic"] > 0


def test_a_difference_in_the_spread_of_depths_is_evened_out():
    depth = np.where(TREATED, np.geomspace(100, 40_000, N), 2000).astype(int)
    found = table(0, depth, by=TREATED).tmi.permanova("by", divergence="hellinger")
    assert found["p_value"] > 0.05
    kept = 2 * np.minimum(depth[TREATED], 2000).sum() / depth.sum()
    assert found.attrs["counts_kept"] == pytest.approx(kept)


def test_no_more_is_thinned_than_must_be():
    site, spread = np.arange(N) % 3, np.geomspace(1000, 50_000, N)
    depth = (spread / np.where(site == 2, 10, 1)).astype(int)
    coords = {"site": np.array([*"abc"])[site], "run": site == 2, "by": TREATED}
    counts = table(np.outer(site > 0, CHANGE), depth, **coords)
    found = counts.tmi.differential("site")
    assert found.attrs["counts_kept"] == pytest.approx(2 / 11, rel=0.1)  # rarefying keeps 1.5%
    assert found_in(found.sel(level="c")) == {0, 1, 2, 3}
    # One shallow level costs the others nothing, and depth that goes with a covariate is no fault.
    again = counts.tmi.differential("site", rng=1)
    xr.testing.assert_equal(found["p_value"].sel(level="b"), again["p_value"].sel(level="b"))
    assert counts.tmi.differential("by", covariates="run").attrs["counts_kept"] == 1


def test_depth_that_goes_with_by_only_inside_batches_is_evened_out():
    """Both arms have the same depths, but in each batch the treated are the deeper."""
    depth = np.array([300, 300, 3000, 3000, 30_000, 30_000])[np.arange(N) % 6]
    batch = np.array([*"xwyxzy"])[np.arange(N) % 6]
    counts = table(0, depth, by=TREATED, batch=batch)
    assert p_value(counts, divergence="hellinger", covariates="batch") > 0.05


def test_thinning_is_the_same_in_any_order_blocks_and_storage(tmp_path):
    ds = study()
    ds.isel(sample=slice(None, None, -1)).tmi.save(tmp_path / "ds.zarr")
    with dask.config.set({"tmi.block-cells": 2000}):
        stored = tmi_xr.read(tmp_path / "ds.zarr")
        found = stored.tmi.differential("by"), stored.tmi.permanova("by", divergence="hellinger")
    xr.testing.assert_allclose(found[0], ds.tmi.differential("by"))
    expected = ds.tmi.permanova("by", divergence="hellinger")["statistic"]
    xr.testing.assert_allclose(found[1]["statistic"], expected)


def test_one_fractional_cell_does_not_stop_the_thinning():
    counts = study()["observed"].compute().astype(float)
    expected = counts.tmi.differential("by").attrs["counts_kept"]
    counts[0, 0] += 0.25
    assert counts.tmi.differential("by").attrs["counts_kept"] == pytest.approx(expected, rel=1e-3)
