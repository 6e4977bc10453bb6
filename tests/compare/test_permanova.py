from itertools import permutations, product

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from skbio import DistanceMatrix
from skbio.stats.distance import permanova as their_permanova

import tmi_xr
from tests.assess.planted import planted, with_batches
from tests.embed.tables import model
from tests.reference.embeddings import distributions, model_values, squared_distances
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
    theirs = their_statistic(squares, fitted["site"].values)
    assert fitted.tmi.permanova("site")["statistic"].item() == pytest.approx(theirs)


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
    for rng in map(np.random.default_rng, range(20)):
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
    assert right <= 0.15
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


def test_equal_samples_are_refused():
    alike = along(tmi_xr.make_model([[0.3]] * 6, [[-1.0, 1.0]]), side=[*"aaabbb"])
    with pytest.raises(InputError, match="nothing to explain"):
        alike.tmi.permanova("side")


@pytest.fixture(scope="module")
def counts():
    table, lam, *_ = planted(n=40, depth=150, strength=0.4)
    return along(table, side=lam[:, 0] > 0)


def their_statistic(squares, labels):
    matrix = DistanceMatrix(np.sqrt((squares + squares.T).clip(0) / 2 * (1 - np.eye(len(labels)))))
    return their_permanova(matrix, labels, permutations=0)["test statistic"]


@pytest.mark.parametrize("kind", ["bhattacharyya", "hellinger", "skl", "euclidean"])
def test_a_table_its_distances_and_their_few_modes_all_give_scikit_bios(counts, kind, tmp_path):
    options = {"divergence": kind, "pseudocount": 0.5 * (kind == "skl")}
    values = counts["observed"].values
    rows = values if kind == "euclidean" else distributions(values, options["pseudocount"])
    squares, side = squared_distances(rows, kind), counts["side"].values
    given = xr.DataArray(squares, {"side_i": ("sample_i", side)}, ("sample_i", "sample_j"))
    counts.tmi.mds(3, **options).tmi.save(tmp_path / "modes.zarr")
    stored = tmi_xr.read(tmp_path / "modes.zarr")
    tests = [source.tmi.permanova("side") for source in (given, given.tmi.mds(3), stored)]
    for test in (*tests, counts.tmi.permanova("side", **options)):
        assert test["statistic"].item() == pytest.approx(their_statistic(squares, side))
    some = stored.isel(sample=slice(None, 9, -1), mode=[0]).tmi.permanova("side")["statistic"]
    assert some.item() == pytest.approx(their_statistic(squares[10:, 10:], side[10:]))


def test_a_models_few_modes_give_the_models_test(study):
    for embedding, kind in [(study.tmi.iskl(2), "model"), (study.tmi.inpca(2), "bhattacharyya")]:
        expected = study.tmi.permanova("site", divergence=kind)
        xr.testing.assert_allclose(embedding.tmi.permanova("site"), expected)


def test_modes_without_their_distances_are_refused(study):
    few = study.tmi.inpca(2)
    for embedding in (
        study.tmi.iskl().isel(mode=[0, 1]),
        study.tmi.inpca(2, landmarks=10),
        few.tmi.project(study, study),
        few.assign_coords(sample=few["sample"].values[::-1]),
    ):
        with pytest.raises(InputError, match=r"only some modes.*what was embedded"):
            embedding.tmi.permanova("site")


def test_a_tables_share_is_of_the_data_and_a_models_is_named(counts):
    of_model = counts.tmi.fit(2, baseline=True, dispersion=0).tmi.permanova("side")
    of_table, hellinger = (
        counts.tmi.permanova("side", divergence=d) for d in ("model", "hellinger")
    )
    assert of_table["p_value"] == 0.001
    assert of_table["r_squared"].item() == pytest.approx(hellinger["r_squared"].item(), rel=0.25)
    assert of_model["r_squared"] > 1.3 * of_table["r_squared"]
    assert of_model["r_squared"].attrs["long_name"] == "share of the fitted variation"
    assert (of_model.attrs["variation"], of_table.attrs["variation"]) == ("fitted", "data")


def test_distances_that_are_not_euclidean_give_no_negative_statistic():
    """Each sample is far from those of its own group, and near the others."""
    side = np.arange(12) % 2 == 0
    squares = np.where(side[:, None] == side, 9.0, 1.0) * (1 - np.eye(12))
    given = xr.DataArray(squares, {"side_i": ("sample_i", side)}, ("sample_i", "sample_j"))
    assert adonis(squares, side, [])[0] < 0
    found = given.tmi.mds(11).tmi.permanova("side")
    assert [found[name].item() for name in ("statistic", "r_squared", "p_value")] == [0, 0, 1]


def test_options_that_do_not_apply_are_refused(study, counts):
    for source, options, message in [
        (counts, {"divergence": "bray"}, "divergence must be one of 'model', 'bhattacharyya'"),
        (counts, {"pseudocount": 1}, "Leave out pseudocount"),
        (study.tmi.iskl(), {"divergence": "hellinger"}, "Leave out divergence"),
        (along(model(10_001), side=np.arange(10_001)), {"divergence": "hellinger"}, "up to 10,000"),
    ]:
        with pytest.raises(InputError, match=message):
            source.tmi.permanova("side", **options)
