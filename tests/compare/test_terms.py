"""Formulas, markers against the rest, and samples in time order."""

import numpy as np
import pytest
import xarray as xr
from scipy.signal import lfilter

import tmi_xr
from tests.compare.test_differential import CHANGE, TREATED, D, N, found_in, table
from tests.compare.test_permanova import adonis, along, points
from tmi_xr import InputError

SITE, LATE = np.array([*"abc"])[np.arange(N) % 3], np.arange(N) % 4 > 1


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(0)
    coords = {"site": rng.choice([*"abc"], 40), "age": rng.normal(size=40)}
    return points(rng.normal(size=(40, 3)), **coords, sex=rng.random(40) < 0.4)


def test_each_term_is_tested_given_those_that_do_not_hold_it(study):
    values, age, sex = (study[name].values for name in ("embedding", "age", "sex"))
    site, squares = (
        study["site"].values[:, None] == [*"bc"],
        np.sum((values[:, None] - values) ** 2, -1),
    )
    both = site * age[:, None]
    expected = {
        "site": adonis(squares, site, [age, sex]),
        "age": adonis(squares, age, [site, sex]),
        "sex": adonis(squares, sex, [site, age, both]),
        "site:age": adonis(squares, both, [site, age, sex]),
    }
    found = study.tmi.permanova("site * age + sex", permutations=0)
    assert found["term"].values.tolist() == list(expected)
    np.testing.assert_allclose(found[["statistic", "r_squared"]].to_array().T, [*expected.values()])
    alone = study.tmi.permanova("age:site", covariates="sex", permutations=0)
    assert alone["statistic"].item() == pytest.approx(expected["site:age"][0])
    listed = study.tmi.permanova(["site", study["age"]]).sel(term="age", drop=True)
    xr.testing.assert_allclose(listed, study.tmi.permanova("age", covariates="site"))


def test_names_are_never_evaluated(study, tmp_path):
    code = f"open({str(tmp_path / 'made')!r}, 'w')"
    odd = study.rename(site="body-site", age=code, sex="a*b")
    assert "term" not in odd.tmi.permanova("a*b", permutations=0).dims
    found = odd.tmi.permanova(f"`body-site` + `{code}`", permutations=0)
    assert found["term"].values.tolist() == ["body-site", code]
    for formula in (
        f"site + {code}",
        "site + log(age)",
        "site + age - sex",
        "(site + age)**9",
        "site +",
    ):
        with pytest.raises(InputError, match=r"nor a formula|must name a coord"):
            study.tmi.permanova(formula)
    assert not list(tmp_path.iterdir())


def test_an_interaction_is_found_and_effects_that_add_are_none(tmp_path):
    adding = np.r_[np.zeros(4), np.full(6, 2.0), np.zeros(D - 10)]
    effects = np.outer(TREATED & LATE, CHANGE) + np.outer(1.0 * TREATED + LATE, adding)
    counts = table(effects, diet=np.where(TREATED, "keto", "control"), late=LATE, site=SITE)
    found = counts.tmi.differential("diet * late + site")
    assert found["term"].values.tolist() == ["diet", "late", "site[b]", "site[c]", "diet:late"]
    both = found.sel(term="diet:late")
    assert (both["level"], both["reference"]) == ("keto:True", "control:False")
    assert found_in(both) == {0, 1, 2, 3}
    np.testing.assert_allclose(both["log_fold_change"], CHANGE, atol=0.55)
    alone = counts.tmi.differential("diet", covariates=["late", "site"])
    np.testing.assert_allclose(found["q_value"].sel(term="diet"), alone["q_value"])
    found.tmi.save(tmp_path / "terms.zarr")
    xr.testing.assert_equal(tmi_xr.read(tmp_path / "terms.zarr"), found)


def test_slopes_in_time_are_compared_between_the_arms_of_subjects():
    rng, (subject, week) = np.random.default_rng(0), np.divmod(np.arange(N), 5)
    arm = subject % 2 == 1
    effects = rng.normal(size=(24, D))[subject] + np.outer(arm * week, CHANGE / 4)
    counts = table(effects, arm=arm, week=week, who=subject)
    found = counts.tmi.differential("week * arm", groups="who").sel(term="week:arm")
    np.testing.assert_allclose(4 * found["log_fold_change"][:4], CHANGE[:4], atol=0.6)
    assert {0, 3} <= found_in(found) <= {0, 1, 2, 3}
    test = counts.tmi.permanova("week * arm", groups="who", divergence="aitchison")
    assert test["p_value"].sel(term="week:arm") < 0.01 < test["p_value"].sel(term="arm")


def test_depth_that_goes_with_one_cell_is_no_interaction():
    counts = table(0, np.where(TREATED == LATE, 100, 5000), a=TREATED, b=LATE)
    assert counts.tmi.permanova("a * b", divergence="jaccard")["p_value"].min() > 0.02


def test_interactions_that_cannot_be_tested_are_refused():
    rng, kind = np.random.default_rng(0), np.where(SITE == "c", False, TREATED)
    counts = table(0, x=rng.random(N), y=rng.random(N), site=SITE, kind=kind)
    for by, options, message in [
        ("x:y", {}, "two numbers"),
        ("site:kind", {}, "every combination"),
        ("site + x", {"reference": "rest"}, "takes one coord"),
        ([], {}, "one or more different terms"),
        (["x", counts["x"] > 0.5], {}, "a name of its own"),
    ]:
        with pytest.raises(InputError, match=message):
            counts.tmi.differential(by, **options)


def test_each_class_has_its_markers_against_the_rest():
    cluster = np.arange(N) % 3
    counts = table(2 * np.eye(3, D)[cluster], cluster=cluster)
    found = counts.tmi.differential("cluster", reference="rest")
    assert (found["level"].values.tolist(), found.attrs["reference"]) == ([0, 1, 2], "rest")
    assert found["log_fold_change"].argmax("state").values.tolist() == [0, 1, 2]
    alone = along(counts, own=cluster == 1).tmi.differential("own")
    np.testing.assert_allclose(found["p_value"].sel(level=1), alone["p_value"])


def test_a_level_that_is_called_rest_is_the_reference():
    counts = table(0, effort=np.array(["rest", "run", "walk"])[np.arange(N) % 3])
    assert counts.tmi.differential("effort", reference="rest").sizes["level"] == 2


def drifting(rng, n_subjects, width, length=N):
    steps = rng.normal(size=(n_subjects, length // n_subjects, width))
    subject, day = np.divmod(np.arange(length), length // n_subjects)
    values = lfilter([1], [1, -0.9], steps, axis=1).reshape(length, width)
    return values, {"who": subject, "day": day, "late": day > day.mean()}


def test_drift_inside_subjects_is_no_finding():
    p_values = []
    for rng in map(np.random.default_rng, range(20)):
        values, coords = drifting(rng, 10, 5)
        test = points(values, **coords).tmi.permanova("late", groups="who", permutations=99)
        p_values.append(test["p_value"].item())
    assert np.sum(np.array(p_values) <= 0.05) <= 3
    values += 3 * coords["late"][:, None]
    assert points(values, **coords).tmi.permanova("late", groups="who")["p_value"] < 0.01
    values, coords = drifting(rng, 10, D)
    assert not found_in(table(0.3 * values, **coords).tmi.differential("late", groups="who"))


def test_too_few_series_are_refused_if_they_drift_with_by():
    rng = np.random.default_rng(0)
    values, coords = drifting(rng, 1, D)
    counts = table(0.3 * values, **coords, odd=TREATED).isel(sample=rng.permutation(N))
    with pytest.raises(InputError, match=r"neighbours in 'day'.*'late'.*stretches of time"):
        counts.tmi.differential("late")
    with pytest.raises(InputError, match="neighbours in 'day'"):
        counts.tmi.permanova("day", divergence="hellinger")
    with pytest.raises(InputError, match="neighbours in 'day'"):
        counts.tmi.differential("late", groups=counts["day"] // 5)
    assert not found_in(counts.tmi.differential("odd"))
    steady = table(np.outer(coords["late"], CHANGE), **coords)
    assert found_in(steady.tmi.differential("late")) == {0, 1, 2, 3}
    values, coords = drifting(rng, 3, 5)
    with pytest.raises(InputError, match="neighbours in the table's order"):
        points(values, **coords).drop_vars("day").tmi.permanova("late", groups="who")
