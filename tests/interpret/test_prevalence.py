"""Topics over time and between groups."""

import warnings

import holoviews as hv
import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind

from tests.interpret.corpus import planted
from tmi_xr import InputError

TABLE, SHARES = planted()
LATENESS = np.argsort(np.argsort(SHARES[:, 0] + np.random.default_rng(1).normal(0, 0.5, 300)))
TABLE = TABLE.assign_coords(
    date=("sample", pd.date_range("2001-01-01", periods=300, freq="5D").values[LATENESS]),
    age=("sample", LATENESS / 3),
    desk=("sample", np.array(100 * ["news", "not provided", "arts"], object)),
)


@pytest.fixture(scope="module")
def topics():
    return TABLE.tmi.fit(3, baseline=True, tol=1e-3).tmi.topics(4, names={0: "<b>first"})


def test_the_table_has_the_means_of_groups_periods_and_bins(topics):
    share = topics["share"].to_pandas()
    for by, period, keys in [
        ("desk", None, TABLE["desk"].to_series().replace("not provided", None)),
        ("date", "Y", TABLE["date"].values.astype("datetime64[Y]").astype("datetime64[ns]")),
        ("age", 25, TABLE["age"].values // 25 * 25),
        ("age", None, TABLE["age"].values // 10 * 10),
    ]:
        found, groups = topics.tmi.prevalence(by, period=period), share.groupby(keys)
        np.testing.assert_array_equal(found[by], groups.size().index)
        np.testing.assert_allclose(found["prevalence"], groups.mean())
        error = groups.std().div(np.sqrt(groups.size()), axis=0)
        np.testing.assert_allclose(found["standard_error"], error)
    assert found["name"][0] == "<b>first"
    assert topics.tmi.prevalence("date").sizes["date"] == 5  # 17 quarters would be too thin
    years = np.where(LATENESS, (1900 + LATENESS // 3).astype(str), "NaT").astype("datetime64[ns]")
    decades = topics.tmi.prevalence(topics["date"].copy(data=years))["date"].dt.year
    assert decades.values.tolist() == list(range(1900, 2000, 10))


def test_the_plots_show_the_table(topics):
    for by in "date", "desk":
        plot = topics.tmi.plot.prevalence(by, topics=[2, 0])
        hv.render(plot, backend="bokeh")
        drawn = next(iter(plot))["right"] if by == "desk" else next(iter(plot)).Curve.I["share"]
        np.testing.assert_allclose(drawn, 100 * topics.tmi.prevalence(by)["prevalence"][:, 2])


def test_a_planted_trend_is_found_with_its_slope(topics):
    found = topics.tmi.compare("date", TABLE, permutations=199)
    [rising] = np.flatnonzero([word.startswith("0_") for word in topics["state"].values[:, 0]])
    assert found["q_value"][rising] < 0.05
    assert found["change"][rising] == pytest.approx(
        np.polyfit(5 * LATENESS, SHARES[:, 0], 1)[0], rel=0.2
    )
    expected = np.corrcoef(LATENESS, topics["share"].T)[0, 1:] ** 2
    np.testing.assert_allclose(found["r_squared"], expected, atol=0.01)


def test_length_alone_changes_no_topic(topics):
    """Short texts have more even shares, so a test of the shares as they are would find that."""
    short = np.arange(1000) % 2 == 0
    table, shares = planted(1000, length=np.where(short, 3, 120), seed=1)
    table = table.assign_coords(short=("sample", short)).isel(sample=shares[:, 0] > 0.6)
    short = table["short"].values
    with warnings.catch_warnings(action="ignore"):
        share = topics.tmi.transform(table)["share"].values
    assert ttest_ind(share[short], share[~short]).pvalue.min() < 0.01
    found = topics.tmi.compare("short", table, permutations=199)
    assert found["q_value"].min() > 0.05
    assert found.attrs["counts_kept"] < 0.1


def test_bad_input_is_named(topics):
    for call, message in [
        (lambda: TABLE.tmi.prevalence("desk"), "result of topics"),
        (lambda: TABLE.tmi.compare("age", TABLE), "result of topics"),
        (lambda: topics.tmi.compare(["age", "topic"], TABLE), "one coord at a time"),
        (lambda: topics.tmi.prevalence("day"), "by= must name"),
        (lambda: topics.tmi.prevalence("desk", period="Y"), "categories"),
        (lambda: topics.tmi.prevalence("date", period=7), "period must be one of"),
        (lambda: topics.tmi.prevalence("age", period="Y"), "is a width"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
