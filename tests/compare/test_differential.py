import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse, stats
from scipy.special import softmax

import tmi_xr
from tests.assess.planted import labelled
from tests.benchmarks import differential as simulation
from tmi_xr import InputError
from tmi_xr._compare.effects import Residuals, damped_shares
from tmi_xr._compare.least_squares import summing

N, D = 120, 80
CHANGE = np.r_[-2, -1, 1, 2, np.zeros(D - 4)]
TREATED = np.arange(N) % 2 == 1


def table(effects, depth=20_000, seed=0, **coords):
    rng = np.random.default_rng(seed)
    logits = rng.normal(size=D) + 0.4 * rng.normal(size=(N, D)) + effects
    counts = labelled(rng.multinomial(depth, softmax(logits, axis=1)))
    return counts.assign_coords({name: ("sample", v) for name, v in coords.items()})


def found_in(result):
    return set(np.flatnonzero(result["q_value"].values < 0.01))


@pytest.fixture(scope="module")
def trial():
    return table(np.outer(TREATED, CHANGE), arm=np.where(TREATED, "treated", "control"))


@pytest.mark.parametrize("as_shares", [False, True])
def test_planted_changes_are_found_and_measured(trial, as_shares):
    counts = trial["observed"]
    result = (counts / counts.sum("state") if as_shares else trial).tmi.differential("arm")
    assert result["p_value"].dims == ("state",)
    assert (result["level"].item(), result.attrs["reference"]) == ("treated", "control")
    assert found_in(result) == {0, 1, 2, 3}
    np.testing.assert_allclose(result["log_fold_change"], CHANGE, atol=0.27)
    errors = (result["log_fold_change"] - CHANGE) / result["standard_error"]
    assert 0.8 < errors.std() < 1.25
    np.testing.assert_allclose(result["q_value"], stats.false_discovery_control(result["p_value"]))


def test_the_reference_turns_the_signs(trial):
    one, other = (trial.tmi.differential("arm", reference=r) for r in ("control", "treated"))
    np.testing.assert_allclose(one["log_fold_change"], -other["log_fold_change"], atol=1e-9)
    np.testing.assert_allclose(one["p_value"], other["p_value"], rtol=1e-6)


def test_a_number_gives_a_slope_unless_it_has_a_reference():
    dose = np.arange(N) % 3 * 10
    counts = table(np.outer(dose, CHANGE / 20), dose=dose)
    slope = counts.tmi.differential("dose")["log_fold_change"]
    np.testing.assert_allclose(20 * slope, CHANGE, atol=0.33)
    levels = counts.tmi.differential("dose", reference="10")
    assert levels["level"].values.tolist() == [0, 20]
    np.testing.assert_allclose(levels["log_fold_change"], np.outer(CHANGE, [-0.5, 0.5]), atol=0.4)


def test_a_covariate_removes_what_it_confounds():
    rng = np.random.default_rng(1)
    batch = rng.random(N) < np.where(TREATED, 0.8, 0.2)
    effects = np.outer(TREATED, CHANGE) + np.outer(batch, 0.7 * rng.normal(size=D))
    counts = table(effects, treated=TREATED, batch=batch)
    assert len(found_in(counts.tmi.differential("treated"))) > 15
    assert found_in(counts.tmi.differential("treated", covariates="batch")) == {0, 1, 2, 3}


def test_repeated_measures():
    rng, subject = np.random.default_rng(2), np.arange(N) // 6
    own = rng.normal(size=(20, D))[subject]
    counts = table(own + np.outer(TREATED, CHANGE / 2), t=TREATED, who=subject, sex=subject < 10)
    assert len(found_in(counts.tmi.differential("sex"))) > 10
    assert not found_in(counts.tmi.differential("sex", groups="who"))
    assert len(found_in(counts.tmi.differential("t"))) < 4
    assert found_in(counts.tmi.differential("t", groups="who", covariates="sex")) == {0, 1, 2, 3}


def test_communities_that_share_little_are_compared_by_their_shares():
    effects = np.r_[np.linspace(-12, -4, 50), np.zeros(5), np.linspace(4, 10, 25)]
    counts = table(np.minimum(np.where(TREATED[:, None], effects, -effects), 0), treated=TREATED)
    change = counts.tmi.differential("treated")["log_fold_change"].values
    assert (np.sign(change) == np.sign(effects))[effects != 0].all()


@pytest.mark.parametrize(("by", "groups"), [("t", None), ("t", "who"), ("sex", "who")])
def test_blocks_order_and_storage_make_no_difference(by, groups, tmp_path):
    rng, subject = np.random.default_rng(0), np.arange(N) // 5
    coords = {"t": np.array([*"abc"])[np.arange(N) % 3], "who": subject, "sex": subject < 9}
    counts = table(0, rng.integers(20, 200, N), age=rng.normal(size=N), **coords)
    expected = counts.tmi.differential(by, groups=groups, covariates="age")
    counts.isel(sample=rng.permutation(N)).tmi.save(tmp_path / "counts.zarr")
    with dask.config.set({"tmi.block-cells": 13 * D, "num_workers": 1}):
        stored = tmi_xr.read(tmp_path / "counts.zarr")
        found = stored.tmi.differential(by, groups=groups, covariates="age")
    xr.testing.assert_allclose(found, expected)
    found.tmi.save(tmp_path / "result.zarr")
    xr.testing.assert_equal(tmi_xr.read(tmp_path / "result.zarr"), found)


def test_rare_states_get_nan_and_absence_is_finite(trial):
    counts = trial.copy(deep=True)
    values = counts["observed"].values
    values[:, 10], values[2:, 11], values[TREATED, 12], values[7] = 0, 0, 0, 0
    with pytest.warns(UserWarning, match="empty sample.*'s7'"):
        result = counts.tmi.differential("arm")
    assert result["q_value"].isnull().values.nonzero()[0].tolist() == [10, 11]
    assert -20 < result["log_fold_change"][12] < -5
    assert result["q_value"][12] < 1e-10
    assert result["prevalence"][11] == 2 / (N - 1)


def test_a_state_of_a_third_level_alone_is_not_tested():
    site = np.array([*"abc"])[np.arange(N) % 3]
    counts = table(0, site=site, age=np.random.default_rng(0).normal(size=N))
    counts["observed"].values[site != "c", 0] = 0
    q_values = counts.tmi.differential("site", covariates="age")["q_value"][0]
    assert np.isnan(q_values.sel(level="b"))
    assert q_values.sel(level="c") < 1e-6


def test_the_sums_equal_literal_residuals():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(30, 3)), rng.poisson(0.7, (30, 6)) * 1.0
    y, beta = np.column_stack([y, y.sum(axis=1)]), rng.normal(size=(3, 7))
    mixing, slope = summing(np.arange(30) // 3, rng.normal(size=30)), rng.uniform(1, 2, 6)
    weights = rng.uniform(1, 2, 10)
    residuals = np.sqrt(weights)[:, None] * (mixing @ (y - x @ beta))
    logs, typical = residuals[:, :-1] / slope, residuals[:, -1:] / slope.sum()
    excess = 3 * (np.pi / 2 - 1) * np.sum((logs * slope / slope.sum()) ** 2)
    squares = Residuals(sparse.csr_array(x), mixing, weights)
    found = squares.relative_variance(squares.sums(sparse.csr_array(y)), beta, slope, slope)
    np.testing.assert_allclose(found, np.sum((logs - typical) ** 2, axis=0) + excess)


def test_the_slope_is_the_derivative_of_the_mean_level():
    x = np.arange(200.0)
    rows, first = np.column_stack([x, 1000 - x]), np.array([0])
    damped = damped_shares(rows, np.full(200, 1000), first, np.array([0.003]))
    level, slope = (part.toarray()[:, 0] for part in damped)
    np.testing.assert_allclose(level, x / (x + 3))
    low, middle, high = (stats.poisson.pmf(x, 5 * np.exp(step)) for step in (-1e-4, 0, 1e-4))
    assert (high - low) @ level / 2e-4 == pytest.approx(middle @ slope)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"by": "am"}, "by= must name.*'arm'"),
        ({"by": "arm", "reference": "placebo"}, "reference must be.*'control', 'treated'"),
        ({"by": "lone"}, "only one sample each.*'z'"),
        ({"by": "arm", "groups": "ward"}, "only one group of 'ward' each.*'treated'"),
        ({"by": "arm", "covariates": "ward"}, "fully explained by 'ward'"),
        ({"by": "ward", "covariates": "arm"}, "Some differences"),
        ({"by": "sample"}, "the limit is 100"),
    ],
)
def test_refusals(trial, arguments, message):
    ward = np.where(TREATED, "a", np.where(np.arange(N) < 60, "b", "c"))
    more = {"lone": ("sample", ["z", *ward[1:]]), "ward": ("sample", ward)}
    with pytest.raises(InputError, match=message):
        trial.assign_coords(more).tmi.differential(**arguments)


def test_a_model_is_sent_to_its_table():
    with pytest.raises(InputError, match="Call it on the table"):
        tmi_xr.make_model([[0.0]], [[-1.0, 1.0]]).tmi.differential("arm")


@pytest.mark.parametrize("scenario", ["thinned", "paired"])
def test_on_real_tables_it_finds_more_than_wilcoxon_and_little_that_is_false(shared_data, scenario):
    rng, (_, counts) = np.random.default_rng(0), next(simulation.real_tables(()))
    runs = pd.DataFrame(row for _ in range(4) for row in simulation.one_run(counts, scenario, rng))
    means = runs.groupby("method").mean()
    assert means["true"]["differential"] > 1.25 * means["true"]["Wilcoxon"] > 3
    assert means["false share"]["differential"] < 0.1


def test_a_coord_with_a_name_of_the_result_gets_a_prefix(trial):
    found = trial.assign_coords(prevalence=("state", np.arange(D))).tmi.differential("arm")
    np.testing.assert_array_equal(found["state_prevalence"], np.arange(D))
    assert found["prevalence"].max() == 1
