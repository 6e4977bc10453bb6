import numpy as np
import pytest
import xarray as xr

import tmi_xr
from tests.assess.planted import labelled, overdispersed, planted, with_batches
from tmi_xr import InputError


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("family", ["gibbs", "poisson"])
def test_a_planted_rank_is_found(family, seed):
    table = planted(n=80, d=40, k=3, seed=seed, strength=0.4)[0]
    result = table.tmi.select(
        n_components=[6, 1, 2, 3, 4, 5], holdout="counts", ridge=3, family=family
    )
    assert result["n_components"].values.tolist() == [1, 2, 3, 4, 5, 6]
    # The Poisson family may spend a component on depth.
    assert result.attrs["best_n_components"] in ((3,) if family == "gibbs" else (3, 4))
    assert result["perplexity"].idxmin() in ((3,) if family == "gibbs" else (3, 4))


@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_found_in_noise(seed):
    noise = planted(n=80, d=40, seed=seed, strength=0)[0]
    result = noise.tmi.select([1, 2, 4], holdout="counts", ridge=3, tol=1e-4)
    assert result.attrs["best_n_components"] == 0
    assert (result["perplexity"] > result["null_perplexity"]).all()
    assert (result["deviance_explained"] < 0).all()


def test_it_agrees_with_cold_fits_of_the_same_split():
    table = with_batches()[0]
    with pytest.warns(UserWarning, match="2, is the largest tried"):
        result = table.tmi.select(
            [1, 2], covariates=["batch", "age"], dispersion=0, holdout="counts", fraction=0.7, rng=3
        )
    train, held_out = table.tmi.split(0.7, rng=3)
    for size in (1, 2):
        cold = train.tmi.fit(size, covariates=["batch", "age"], dispersion=0, tol=4e-5).tmi.score(
            held_out
        )
        for name in ("perplexity", "deviance_explained"):
            np.testing.assert_allclose(result[name].sel(n_components=size), cold[name], rtol=1e-4)


def test_samples_that_thinning_empties_are_named_once():
    counts = planted()[0]["observed"].values.copy()
    counts[:20] = np.eye(20, 30, dtype=int)
    table = labelled(counts)
    train = table.tmi.split(0.8)[0]["observed"]
    emptied = train["sample"].values[train.sum("state").values == 0]
    with pytest.warns(UserWarning, match=f"{len(emptied)} shallow.*{emptied[0]}") as told:
        result = table.tmi.select([1, 2, 3, 4], holdout="counts", tol=1e-4)
    assert len(told) == 1
    assert result.attrs["best_n_components"] == 2


def test_checkpoints_resume_and_the_result_is_stored(tmp_path):
    table = planted(k=1)[0]
    options = {"baseline": True, "checkpoint": tmp_path / "kept"}
    first = table.tmi.select([1, 2], **options)
    assert sorted(path.name for path in (tmp_path / "kept").iterdir()) == ["k1.zarr", "k2.zarr"]
    xr.testing.assert_identical(table.tmi.select([1, 2], **options), first)
    first.tmi.save(tmp_path / "k.zarr")
    xr.testing.assert_equal(tmi_xr.read(tmp_path / "k.zarr"), first)
    with pytest.raises(InputError, match="folder of checkpoints"):
        table.tmi.select([1], checkpoint=tmp_path / "k.zarr")


@pytest.mark.parametrize(
    ("table", "sizes", "message"),
    [
        ([[0.5, 0.5], [0.1, 0.9]], [1], "not whole numbers. Pass holdout='cells'"),
        ([[5, 5], [1, 9]], [], "empty"),
        ([[5, 5], [1, 9]], [0, 1], "whole number of 1 or more"),
        ([[5, 5], [1, 9]], [1, 2], "Use 1 or fewer"),
        (np.eye(30), [1], "No sample has both"),
    ],
)
def test_bad_input(table, sizes, message):
    with pytest.raises(InputError, match=message):
        tmi_xr.from_table(table).tmi.select(sizes, holdout="counts")


def test_it_takes_fits_arguments_with_their_defaults():
    accessor = tmi_xr.DatasetAccessor
    assert accessor.select.__kwdefaults__ == accessor.fit.__kwdefaults__ | {
        "fraction": 0.8,
        "holdout": "cells",
        "groups": None,
    }


@pytest.mark.parametrize(
    ("family", "dispersion", "options"),
    [("gibbs", 0.01, {}), ("poisson", 0.3, {}), ("gibbs", 0.01, {"groups": "subject"})],
    ids=str,
)
def test_hidden_cells_find_the_rank_of_overdispersed_counts(family, dispersion, options):
    table = overdispersed(dispersion, n=150, d=100, k=2, family=family)[0]
    table = table.assign_coords(subject=("sample", np.arange(150) // 5))
    options = options | {"family": family, "baseline": True, "tol": 1e-3}
    result = table.tmi.select([1, 2, 3, 6], holdout="cells", dispersion="auto", **options)
    assert result.best_n_components == 2
    with pytest.warns(UserWarning, match="largest tried.*holdout='cells'"):
        table.tmi.select([2, 6], **options | {"groups": None}, holdout="counts", dispersion=0)


@pytest.mark.parametrize("family", ["gibbs", "poisson"])
def test_hidden_cells_find_nothing_in_overdispersed_noise(family):
    table = overdispersed(0.02, n=100, d=80, k=0, family=family)[0]
    options = {"family": family, "baseline": True, "dispersion": "auto", "tol": 1e-3}
    assert table.tmi.select([1, 3], holdout="cells", **options).best_n_components == 0


def test_hidden_cells_serve_proportions_with_gaps():
    counts = planted(n=80, d=40, k=2)[0]["observed"]
    gaps = counts.copy(data=np.random.default_rng(0).random(counts.shape) < 0.1)
    options = {"missing": "nan", "baseline": True, "tol": 1e-4}
    for table, holdout in (counts / 2000, "cells"), (counts, "counts"):
        result = table.where(~gaps).tmi.select([1, 2, 4], holdout=holdout, **options)
        assert result.best_n_components == 2


def test_a_pick_near_the_number_of_samples_is_told():
    table = overdispersed(0.05, n=8, d=50, k=1)[0]
    with pytest.warns(UserWarning, match="near the number of samples, 8"):
        table.tmi.select([1, 7, 8], holdout="counts", dispersion=0, tol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"holdout": "rows"}, "holdout must be one of"),
        ({"holdout": "cells", "fraction": 1}, "between 0 and 1"),
        ({"groups": "person"}, "must name a sample coord.*'same'"),
        ({"groups": "same"}, "none can be held out"),
        ({"groups": "gaps"}, "missing for the samples 's0'"),
    ],
)
def test_bad_ways_to_hold_out(options, message):
    coords = {"same": ("sample", np.ones(60)), "gaps": ("sample", np.r_[np.nan, np.arange(59)])}
    with pytest.raises(InputError, match=message):
        planted()[0].assign_coords(coords).tmi.select([1], **options)


def test_a_small_real_survey_gets_few_components(shared_data):
    table = tmi_xr.read(shared_data / "formats" / "qiime2" / "table.qza")
    assert 1 <= table.tmi.select([1, 2, 5, 30], tol=1e-3).best_n_components <= 5
