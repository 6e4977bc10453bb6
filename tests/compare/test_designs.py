"""Gaps, categories, references and repeated measures, in every test and in a fit's covariates."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import tmi_xr
from tests.compare.test_differential import CHANGE, TREATED, D, N, found_in, table
from tests.compare.test_permanova import along, points
from tmi_xr import InputError

GAPS = ["NA", "N/A", "#N/A", "null", "nan", "Not provided", "missing: not collected"]
DOSE = np.arange(N) % 3 + 1


@pytest.fixture(scope="module")
def counts():
    return table(np.outer(TREATED, CHANGE))


def fit(data, covariate):
    return data.isel(sample=slice(30)).tmi.fit(1, covariates=covariate, dispersion=0, tol=1e-3)


def test_a_gap_is_no_group_however_it_is_spelt(counts):
    arm = np.where(TREATED, "yes", "no").astype(object)
    arm[:14] = GAPS * 2
    with pytest.warns(UserWarning, match="14 sample.*no value for 'arm'"):
        found = along(counts, arm=arm).tmi.differential("arm")
    assert (found.attrs["reference"], found_in(found)) == ("no", {0, 1, 2, 3})
    with pytest.raises(InputError, match=r"'arm' is missing for the samples 's0'.* and 9 more"):
        fit(along(counts, arm=arm), "arm")


def test_numbers_that_are_text_only_for_their_gaps_are_a_trend(counts):
    ages = (20 + np.arange(N) % 20).astype(str).astype(object)
    for gap, n_levels in [("missing: not provided", 0), ("nan", 20)]:  # the second is astype(str)
        ages[0] = gap
        with pytest.warns(UserWarning, match="no value for 'age'"):
            assert along(counts, age=ages).tmi.differential("age").attrs["n_levels"] == n_levels


def test_a_declared_category_keeps_namibia(counts):
    country = pd.Categorical(np.where(TREATED, "NA", "ZA"))
    declared = counts.assign_coords(country=("sample", country))
    assert declared.tmi.differential("country").attrs["reference"] == "NA"
    placed = fit(declared, "country").tmi.transform(along(counts, country=country))
    assert placed["known"].values.tolist() == ["baseline", "country=NA", "country=ZA"]


@pytest.mark.parametrize("route", ["coord", "store", "metadata", "anndata"])
def test_a_pandas_category_is_one_in_its_own_order(counts, route, tmp_path):
    dose = pd.Categorical(DOSE, [3, 1, 2])
    ds = counts.assign_coords(dose=("sample", dose))
    frame = pd.DataFrame({"dose": dose}, counts["sample"].values)
    if route == "store":
        ds.tmi.save(tmp_path / "ds.zarr")
        ds = tmi_xr.read(tmp_path / "ds.zarr")
    elif route == "metadata":
        counts["observed"].to_pandas().T.to_csv(tmp_path / "counts.csv")
        ds = tmi_xr.read(tmp_path / "counts.csv", metadata=frame, samples="columns")
    elif route == "anndata":
        var = pd.DataFrame(index=counts["state"].values)
        parts = {
            "X": counts["observed"].values,
            "obs": frame,
            "var": var,
            "layers": {},
            "raw": None,
        }
        ds = tmi_xr.from_table(SimpleNamespace(**parts, obs_names=frame.index, var_names=var.index))
    found = ds.tmi.differential("dose")
    assert (found.attrs["reference"], found["level"].values.tolist()) == ("3", [1, 2])
    assert ds.tmi.permanova("dose", divergence="hellinger", permutations=0).attrs["n_levels"] == 3
    if route == "store":
        known = fit(ds, "dose")["known"].values.tolist()
        assert known == ["baseline", "dose=1", "dose=2", "dose=3"]


def test_a_covariate_that_was_fitted_as_a_number_stays_one(counts):
    model = fit(along(counts, dose=DOSE), "dose")
    placed = model.tmi.transform(counts.assign_coords(dose=("sample", pd.Categorical(DOSE))))
    np.testing.assert_array_equal(placed["known_intensive"][:, 1], DOSE)


@pytest.mark.parametrize("control", ["control", "Healthy", "untreated", "healthy_control", "WT"])
def test_a_control_comes_before_the_alphabet(counts, control):
    found = along(counts, arm=np.where(TREATED, "CD", control)).tmi.differential("arm")
    assert (found.attrs["reference"], found["level"].item()) == (control, "CD")


def test_one_subject_who_switches_arm_changes_little():
    rng, subject = np.random.default_rng(0), np.arange(N) // 4
    arm = subject < 15
    arm[0] = False
    own = 0.4 * rng.normal(size=(30, D))[subject] + np.outer(arm, CHANGE)
    counts = table(own, arm=arm, who=subject)
    found = counts.tmi.differential("arm", groups="who")
    assert (found.attrs["compared"], found_in(found)) == ("inside and between groups", {0, 1, 2, 3})
    np.testing.assert_allclose(found["log_fold_change"][:4], CHANGE[:4], atol=0.45)
    assert counts.tmi.permanova("arm", groups="who", divergence="hellinger")["p_value"] == 0.001


def test_a_paired_study_with_dropouts_keeps_its_power():
    rng, subject = np.random.default_rng(0), np.r_[np.arange(N - 20) // 2, 50 + np.arange(20)]
    counts = table(1.5 * rng.normal(size=(70, D))[subject] + np.outer(TREATED, CHANGE / 2))
    counts = along(counts, after=TREATED, who=subject)
    assert found_in(counts.tmi.differential("after", groups="who")) == {0, 1, 2, 3}
    assert counts.tmi.permanova("after", groups="who", divergence="hellinger")["p_value"] < 0.01


def test_a_design_partly_inside_and_partly_between_groups_holds_the_level():
    p_values, subject = [], np.arange(48) // 3
    for rng in map(np.random.default_rng, range(40)):
        arm = (subject < 8) ^ (rng.random(48) < 0.06)
        values = rng.normal(size=(48, 3)) + 2 * rng.normal(size=(16, 3))[subject]
        test = points(values, arm=arm, who=subject).tmi.permanova
        p_values.append(test("arm", groups="who", permutations=39)["p_value"].item())
    assert np.mean(np.array(p_values) <= 0.05) < 0.13
    assert 0.38 < np.mean(p_values) < 0.64


def test_levels_that_only_a_third_links_across_batches_are_compared():
    level, batch = np.array([*"abbc"])[np.arange(N) % 4], np.arange(N) % 4 > 1
    effects = np.outer(level == "c", CHANGE) + np.outer(batch, np.linspace(-1, 1, D))
    found = table(effects, site=level, batch=batch).tmi.differential("site", covariates="batch")
    scores = (found["log_fold_change"] / found["standard_error"]).sel(level="c")
    assert (scores[:4] * np.sign(CHANGE[:4]) > 2).all()


def test_a_level_is_compared_as_if_the_others_were_not_there(counts):
    three = along(counts, site=np.array([*"abc"])[DOSE - 1])
    pair = three.sel(sample=three["site"] != "b").tmi.differential("site")["log_fold_change"]
    found = three.tmi.differential("site")["log_fold_change"].sel(level="c")
    xr.testing.assert_allclose(found, pair, atol=0.02)
