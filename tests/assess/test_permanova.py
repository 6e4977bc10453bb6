from itertools import permutations, product

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from skbio import DistanceMatrix
from skbio.stats.distance import permanova as their_permanova

import tmi_xr
from tests.assess.planted import with_batches
from tests.embed.tables import model, positive
from tests.reference.embeddings import model_values
from tmi_xr import InputError


def along(obj, **coords):
    return obj.assign_coords({name: ("sample", np.asarray(v)) for name, v in coords.items()})


def points(values, **coords):
    """An embedding whose distances are the Euclidean ones of these rows."""
    signature = ("mode", np.ones(values.shape[1]))
    variables = dict.fromkeys(("eigenvalue", "signature", "explained_stress"), signature)
    return along(xr.Dataset({"embedding": (("sample", "mode"), values), **variables}), **coords)


def adonis(squares, tested, known):
    """F and R² from the whole N×N matrix, as McArdle and Anderson (2001) give them."""
    n = len(squares)
    gower = -0.5 * (np.eye(n) - 1 / n) @ squares @ (np.eye(n) - 1 / n)
    designs = np.column_stack([np.ones(n), *known]), np.column_stack([np.ones(n), *known, tested])
    small, large = (x @ np.linalg.pinv(x) for x in designs)
    added, left = large - small, np.eye(n) - large
    mean_squares = [np.trace(hat @ gower) / np.trace(hat) for hat in (added, left)]
    return mean_squares[0] / mean_squares[1], np.trace(added @ gower) / np.trace(gower)


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(0)
    site, batch = rng.choice([*"abc"], 25), rng.choice([*"xy"], 25)
    return along(model(), site=site, batch=batch, age=rng.uniform(20, 80, 25))


@pytest.mark.parametrize("family", ["gibbs", "poisson"])
def test_it_equals_scikit_bio_on_the_symmetrised_kl(study, family):
    fitted = model(family=family).assign_coords(site=study["site"])
    q = model_values(fitted["intensive"].values, fitted["extensive"].values, 0, family)
    squares = np.sum((q[:, None] - q) * (np.log(q[:, None]) - np.log(q)), axis=-1)
    theirs = their_permanova(DistanceMatrix(np.sqrt(squares)), fitted["site"].values, seed=0)
    ours = fitted.tmi.permanova("site")
    assert ours["statistic"].item() == pytest.approx(theirs["test statistic"])
    assert ours["p_value"].item() == pytest.approx(theirs["p-value"], abs=0.07)


@pytest.mark.parametrize(("by", "known"), [("site", ["age", "batch"]), ("age", ["site"])])
def test_covariates_and_numbers_on_signed_distances(study, by, known):
    embedding = study.tmi.inpca(24)
    assert (embedding["signature"] < 0).any()
    columns = {n: pd.get_dummies(study[n].values).to_numpy(float) for n in ("site", "batch")}
    columns["age"] = study["age"].values
    squares = study.tmi.divergence("bhattacharyya").values
    found = embedding.tmi.permanova(by, covariates=known, permutations=0)
    expected = adonis(squares, columns[by], [columns[name] for name in known])
    np.testing.assert_allclose([found["statistic"], found["r_squared"]], expected)
    assert np.isnan(found["p_value"])


@pytest.mark.parametrize("inside", [True, False])
def test_the_p_value_is_that_of_all_the_allowed_permutations(inside):
    rng, subject = np.random.default_rng(3), np.repeat(np.arange(6), 2)
    treated = np.arange(12) % 2 == 0 if inside else subject < 3
    values = (
        rng.normal(size=(12, 2))
        + rng.normal(size=(6, 2))[subject]
        + (0.9 if inside else 2) * treated[:, None]
    )
    if inside:
        allowed = [treated ^ np.array(flips)[subject] for flips in product([False, True], repeat=6)]
    else:
        allowed = [np.array(order)[subject] for order in set(permutations(treated[::2]))]
    squares = np.sum((values[:, None] - values) ** 2, axis=-1)
    observed = adonis(squares, treated, [])[0]
    exact = np.mean([adonis(squares, labels, [])[0] > observed - 1e-9 for labels in allowed])
    embedding = points(values, treated=treated, subject=subject)
    found = embedding.tmi.permanova("treated", groups="subject", permutations=2999)
    assert found["statistic"].item() == pytest.approx(observed)
    assert 0.03 < exact < 0.6
    assert found["p_value"].item() == pytest.approx(exact, abs=3 * np.sqrt(exact / 2999))


def test_repeated_measures_hold_the_level_where_ignoring_them_does_not():
    alarms = []
    for rng in map(np.random.default_rng, range(60)):
        subject = np.repeat(np.arange(14), rng.integers(2, 7, 14))
        sick = (np.arange(14) < 7)[subject]
        age = rng.normal(size=14)[subject] + sick
        values = rng.normal(size=(len(age), 3)) + 2 * rng.normal(size=(14, 3))[subject]
        embedding = points(values + 3 * age[:, None], sick=sick, age=age, subject=subject)
        ways = [("age", "subject"), ("age", None), (None, "subject")]
        tests = [
            embedding.tmi.permanova("sick", covariates=known, groups=groups, permutations=19)
            for known, groups in ways
        ]
        alarms.append([test["p_value"].item() <= 0.05 for test in tests])
    right, no_groups, no_covariate = np.mean(alarms, axis=0)
    assert right < 0.12
    assert min(no_groups, no_covariate) > 0.2


def test_a_stored_model_gives_the_same_on_any_threads_and_the_result_is_stored(study, tmp_path):
    study.tmi.save(tmp_path / "model.zarr")
    expected = study.tmi.permanova("site", covariates="age", groups="batch", permutations=9999)
    with dask.config.set(num_workers=1):
        stored = tmi_xr.read(tmp_path / "model.zarr")
        found = stored.tmi.permanova("site", covariates="age", groups="batch", permutations=9999)
    xr.testing.assert_allclose(found, expected)
    found.tmi.save(tmp_path / "test.zarr")
    again = tmi_xr.read(tmp_path / "test.zarr")
    xr.testing.assert_equal(again, found)
    assert again.attrs["compared"] == "inside groups"


@pytest.mark.parametrize("gap", ["", None, np.nan])
def test_gaps_are_left_out_by_name(study, gap):
    site = study["site"].values.astype(object)
    site[[2, 5]] = gap
    with pytest.warns(UserWarning, match="no value for 'site'.*'s2', 's5'"):
        found = along(study, site=site).tmi.permanova("site")
    xr.testing.assert_allclose(found, study.drop_sel(sample=["s2", "s5"]).tmi.permanova("site"))


def test_weak_comparisons_warn(study):
    with pytest.warns(UserWarning, match="only one sample each.*'z'"):
        along(study, site=["z", *study["site"].values[1:]]).tmi.permanova("site", permutations=0)
    with pytest.warns(UserWarning, match="Some differences.*explained by 'first'"):
        along(study, first=study["site"] == "a").tmi.permanova("site", covariates="first")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"by": "sight"}, "by= must name.*'site'"),
        ({"by": "site", "covariates": ["agee"]}, "covariates= must name"),
        ({"by": "site", "groups": "who"}, "groups= must name"),
        ({"by": "same"}, "only one value"),
        ({"by": "empty"}, "No sample has a value for 'empty'"),
        ({"by": "sample"}, "fit every sample exactly"),
        ({"by": "site", "covariates": "place"}, "'site' is fully explained by 'place'"),
        ({"by": "age", "covariates": "months"}, "'age' is fully explained by 'months'"),
        ({"by": "site", "groups": "place"}, "fit every group of 'place' exactly"),
        ({"by": "site", "permutations": -1}, "permutations must be"),
    ],
)
def test_refusals(study, arguments, message):
    more = {"same": ["x"] * 25, "empty": [""] * 25, "place": study["site"]}
    with pytest.raises(InputError, match=message):
        along(study, months=12 * study["age"] + 1e6, **more).tmi.permanova(**arguments)


def test_a_covariate_of_the_fit_is_refused():
    fitted = with_batches(n=12, d=6)[0].tmi.fit(1, covariates="batch")
    with pytest.raises(InputError, match="'batch' is a covariate of this model"):
        fitted.tmi.permanova("batch")


def test_a_table_and_equal_samples_are_refused():
    with pytest.raises(InputError, match="Call fit first"):
        positive().tmi.permanova("group")
    alike = along(tmi_xr.make_model([[0.3]] * 6, [[-1.0, 1.0]]), side=[*"aaabbb"])
    with pytest.raises(InputError, match="nothing to explain"):
        alike.tmi.permanova("side")
