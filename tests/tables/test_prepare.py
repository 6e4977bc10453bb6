"""summary, filter, collapse, rarefy and split, against NumPy, pandas and the distributions."""

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse, stats
from scipy.special import rel_entr

import tmi_xr
from tests.store.tables import FORMS, SPARSE_FORMS, counts, dense, held_as, view_of
from tmi_xr import InputError

VALUES = counts(2500, 9)  # several groups of rows


@pytest.fixture(params=FORMS)
def form(request):
    return request.param


@pytest.fixture
def ds(form, tmp_path):
    with dask.config.set({"tmi.block-cells": 6000}):
        yield held_as(form, VALUES, tmp_path)


def test_summary(ds):
    summary = ds.tmi.summary()
    np.testing.assert_array_equal(summary["depth"], VALUES.sum(1))
    np.testing.assert_array_equal(summary["richness"], (VALUES > 0).sum(1))
    np.testing.assert_array_equal(summary["count"], VALUES.sum(0))
    np.testing.assert_array_equal(summary["prevalence"], (VALUES > 0).sum(0))
    assert float(summary["sparsity"]) == pytest.approx((VALUES == 0).mean())


def test_summary_keeps_metadata_called_depth():
    ds = tmi_xr.from_table([[1, 2]]).assign_coords(depth=("sample", [200.0]))
    summary = ds.tmi.summary()
    assert (summary["depth"].item(), summary["sample_depth"].item()) == (3, 200)


def test_filter_takes_samples_first(ds, form):
    rows = VALUES.sum(1) >= 40
    least_count = np.sort(VALUES[rows].sum(0))[2]
    least_prevalence = np.sort((VALUES[rows] > 0).sum(0))[2]
    columns = (VALUES[rows].sum(0) >= least_count) & ((VALUES[rows] > 0).sum(0) >= least_prevalence)
    kept = ds.tmi.filter(min_depth=40, min_count=least_count, min_prevalence=least_prevalence)
    assert (view_of(kept) is not None) == (form in SPARSE_FORMS)
    np.testing.assert_array_equal(dense(kept), VALUES[rows][:, columns])
    np.testing.assert_array_equal(kept["sample"], np.flatnonzero(rows))
    np.testing.assert_array_equal(kept["state"], np.flatnonzero(columns))


def test_prevalence_as_a_share():
    values = np.arange(100)[:, None] < [6, 7, 100]
    assert tmi_xr.from_table(values).tmi.filter(min_prevalence=0.07).state.values.tolist() == [1, 2]


def test_the_rest_of_the_object_is_kept():
    ds = tmi_xr.from_table([[1, 0], [5, 5]]).assign(age=("sample", [3, 4])).assign_attrs(study="a")
    ds["observed"].attrs["units"] = "reads"
    kept = ds.tmi.filter(min_depth=2)
    xr.testing.assert_identical(kept, ds.isel(sample=[1]))
    xr.testing.assert_identical(ds["observed"].tmi.filter(min_depth=2), kept["observed"])
    assert ds.isel(sample=1).tmi.rarefy(4)["observed"].sum() == 4


def test_collapse(ds, form):
    groups = list("bacbacbab")
    result = ds.assign_coords(kind=("state", groups)).tmi.collapse("kind")
    assert (view_of(result) is not None) == (form in SPARSE_FORMS)
    expected = pd.DataFrame(VALUES.T).groupby(groups).sum().T
    pd.testing.assert_frame_equal(
        result["observed"].to_pandas(),
        expected,
        check_names=False,
        check_index_type=False,
        check_column_type=False,
    )


def test_collapse_keeps_homonyms_and_the_unassigned_apart():
    ranks = {
        "order": ["O", "O", "O", "O", "O", "P", ""],
        "family": ["F", "F", "G", "G", "F", "F", ""],
        "genus": np.array(["x", "x", "x", "", "y", "x", np.nan], dtype=object),
        "species": list("abcdefg"),
    }
    ds = tmi_xr.from_table([2 ** np.arange(7)])
    ds = ds.assign_coords({rank: ("state", names) for rank, names in ranks.items()})
    genera = ds.tmi.collapse("genus")
    assert genera["observed"][0].to_series().to_dict() == {
        "x (O; F)": 3,
        "x (G)": 4,
        "unassigned G": 8,
        "y": 16,
        "x (P; F)": 32,
        "unassigned": 64,
    }
    assert "species" not in genera.coords
    xr.testing.assert_identical(genera.tmi.collapse("order"), ds.tmi.collapse("order"))


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([2, 10, 2], [2, 10]),
        ([1.5, np.nan, 1.5], ["1.5", "unassigned"]),
        (["unassigned", "", "unassigned"], ["unassigned", "unassigned #2"]),
        (pd.Categorical(["b", None, "b"]), ["b", "unassigned"]),
    ],
)
def test_collapse_by_any_coord_without_overflow(values, labels):
    ds = tmi_xr.from_table(np.array([[200, 1, 200]], np.uint8)).assign_coords(k=("state", values))
    result = ds.tmi.collapse("k")
    assert result["state"].values.tolist() == labels
    assert dense(result).tolist() == [[400, 1]]


@pytest.mark.filterwarnings("ignore:.*left out")
def test_draws_do_not_depend_on_how_the_table_is_held(ds, form):
    drawn = (*ds.tmi.split(0.7, rng=3), ds.tmi.rarefy(15, rng=3))
    with dask.config.set({"tmi.block-cells": None, "scheduler": "sync"}):
        plain = tmi_xr.from_table(VALUES)
        expected = (*plain.tmi.split(0.7, rng=3), plain.tmi.rarefy(15, rng=3))
    rows = [2000, 5, 1030, 5, 1023]
    for result, wanted in zip(drawn, expected, strict=True):
        assert (view_of(result) is not None) == (form in SPARSE_FORMS)
        np.testing.assert_array_equal(dense(result), dense(wanted))
        np.testing.assert_array_equal(result["observed"][rows], wanted["observed"][rows])
        xr.testing.assert_identical(result.tmi.summary(), wanted.tmi.summary())


def test_split_is_binomial():
    ds = tmi_xr.from_table(np.tile([1, 10, 0], (4000, 1)))
    train, held_out = ds.tmi.split(0.3)
    np.testing.assert_array_equal(dense(train) + dense(held_out), dense(ds))
    assert stats.binomtest(dense(train)[:, 0].sum(), 4000, 0.3).pvalue > 1e-3
    found = np.bincount(np.minimum(dense(train)[:, 1], 7))
    law = stats.binom(10, 0.3)
    assert stats.chisquare(found, 4000 * np.append(law.pmf(range(7)), law.sf(6))).pvalue > 1e-3
    assert (dense(train)[:1024] != dense(train)[1024:2048]).any()
    assert (dense(train) != dense(ds.tmi.split(0.3, rng=1)[0])).any()


def test_rarefy_is_multivariate_hypergeometric():
    urn = [3, 0, 2, 4, 1]
    drawn = dense(tmi_xr.from_table(np.tile(urn, (6000, 1))).tmi.rarefy(4))
    outcomes, found = np.unique(drawn, axis=0, return_counts=True)
    chances = stats.multivariate_hypergeom.pmf(outcomes, urn, 4)
    assert chances.sum() == pytest.approx(1)
    assert stats.chisquare(found, 6000 * chances).pvalue > 1e-3


def test_rarefy_names_the_shallow_samples():
    ds = tmi_xr.from_table([[5.0, 5.0], [1.0, 0.0], [0.0, 4.0]], sample=["a", "blank", "c"])
    with pytest.warns(UserWarning, match="'blank'"):
        result = ds.tmi.rarefy(4)
    assert result["sample"].values.tolist() == ["a", "c"]
    assert dense(result).sum(1).tolist() == [4, 4]
    assert ds.tmi.rarefy(ds.tmi.summary()["depth"].min()).sizes["sample"] == 3


def test_a_chain_on_a_table_too_large_to_be_dense(tmp_path):
    matrix = 5 * sparse.eye_array(20_000, 400_000, dtype=int, format="csr")
    tmi_xr.from_table(matrix).tmi.save(tmp_path / "a")
    ds = tmi_xr.read(tmp_path / "a").assign_coords(k=("state", np.arange(400_000) // 2))
    ds.tmi.filter(min_count=1).tmi.collapse("k").tmi.rarefy(3).tmi.save(tmp_path / "b")
    result = view_of(tmi_xr.read(tmp_path / "b")).read()
    assert (result.data == 3).all()
    np.testing.assert_array_equal(result.indices, np.arange(20_000) // 2)


@pytest.mark.parametrize(
    ("values", "call", "message"),
    [
        ([[0.5, 0.5]], lambda t: t.split(0.5), "raw counts"),
        ([[0.5, 1.5]], lambda t: t.rarefy(1), "raw counts"),
        ([[1, 2]], lambda t: t.split(1), "between 0 and 1"),
        ([[1, 2]], lambda t: t.split(0.5, rng="a"), "rng must"),
        ([[1, 2]], lambda t: t.rarefy(4), "deepest has a total of 3"),
        ([[1, 2]], lambda t: t.rarefy(1.5), "whole number"),
        ([[10**9, 2]], lambda t: t.rarefy(4), "fewer than 1,000,000,000"),
        ([[1, 2]], lambda t: t.filter(min_depth=4), "Lower min_depth"),
        ([[1, 2]], lambda t: t.filter(min_count=3), "No state is left"),
        ([[1, 2]], lambda t: t.filter(min_count=-1), "min_count must"),
        ([[1, 2]], lambda t: t.collapse("genus"), "taxonomy="),
        ([[1, -2]], lambda t: t.filter(), "negative"),
        ([[1, np.nan]], lambda t: t.summary(), "NaN"),
    ],
)
def test_bad_input(values, call, message):
    with pytest.raises(InputError, match=message):
        call(tmi_xr.from_table(values).tmi)


@pytest.mark.parametrize("form", ["sparse", "dask"])
def test_the_most_variable_states_are_not_the_most_abundant(form, tmp_path):
    rng = np.random.default_rng(0)
    rates = rng.uniform(0.2, 5, (60, 1)) * np.geomspace(1, 50, 30)
    rates[:30, [4, 11]] *= 6
    values = np.vstack([rng.poisson(rates), np.eye(1, 30, dtype=int) * 90, np.zeros((1, 30), int)])
    ds = held_as(form, values, tmp_path)
    assert ds.tmi.filter(min_depth=91, most_variable=2)["state"].values.tolist() == [4, 11]
    expected = values.sum(axis=1, keepdims=True) * values.sum(axis=0) / values.sum()
    deviance = rel_entr(values, expected).sum(axis=0)
    deviance[values.sum(axis=0) < 600] = -1
    kept = ds.tmi.filter(min_count=600, most_variable=9)
    np.testing.assert_array_equal(dense(kept), values[:, np.sort(np.argsort(-deviance)[:9])])
    with pytest.raises(InputError, match="most_variable must be a whole number"):
        ds.tmi.filter(most_variable=0.1)


def test_a_long_chain_of_splits_and_arithmetic_on_a_store_can_be_computed(tmp_path):
    values = sparse.csr_array(VALUES[:20])
    tmi_xr.from_table(values).tmi.save(tmp_path / "table.zarr")
    lazy, eager = tmi_xr.read(tmp_path / "table.zarr"), tmi_xr.from_table(values.toarray())
    for _ in range(4):
        for _ in range(90):
            lazy = lazy * 1
        lazy, eager = (each.tmi.split(0.9)[0] for each in (lazy, eager))
    np.testing.assert_array_equal(lazy["observed"], eager["observed"])
