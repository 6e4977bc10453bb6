import numpy as np
import pytest
import xarray as xr

import tmi_xr
from tests.assess.planted import labelled, planted, with_batches
from tmi_xr import InputError


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("family", ["gibbs", "poisson"])
def test_a_planted_rank_is_found(family, seed):
    table = planted(n=80, d=40, k=3, seed=seed, strength=0.4)[0]
    result = table.tmi.select(n_components=[6, 1, 2, 3, 4, 5], baseline=True, family=family)
    assert result["n_components"].values.tolist() == [1, 2, 3, 4, 5, 6]
    # The Poisson family may spend a component on depth.
    assert result.attrs["best_n_components"] in ((3,) if family == "gibbs" else (3, 4))
    assert result["perplexity"].idxmin() in ((3,) if family == "gibbs" else (3, 4))


@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_found_in_noise(seed):
    noise = planted(n=80, d=40, seed=seed, strength=0)[0]
    result = noise.tmi.select([1, 2, 4], baseline=True, tol=1e-4)
    assert result.attrs["best_n_components"] == 0
    assert (result["perplexity"] > result["null_perplexity"]).all()
    assert (result["deviance_explained"] < 0).all()


def test_it_agrees_with_cold_fits_of_the_same_split():
    table = with_batches()[0]
    result = table.tmi.select([1, 2], covariates=["batch", "age"], fraction=0.7, rng=3)
    train, held_out = table.tmi.split(0.7, rng=3)
    for size in (1, 2):
        cold = train.tmi.fit(size, covariates=["batch", "age"]).tmi.score(held_out)
        for name in ("perplexity", "deviance_explained"):
            np.testing.assert_allclose(result[name].sel(n_components=size), cold[name], rtol=1e-4)


def test_samples_that_thinning_empties_are_named_once():
    counts = planted()[0]["observed"].values.copy()
    counts[:20] = np.eye(20, 30, dtype=int)
    table = labelled(counts)
    train = table.tmi.split(0.8)[0]["observed"]
    emptied = train["sample"].values[train.sum("state").values == 0]
    with pytest.warns(UserWarning, match=f"{len(emptied)} shallow.*{emptied[0]}") as told:
        result = table.tmi.select([1, 2, 3], tol=1e-4)
    assert len(told) == 1
    assert result.attrs["best_n_components"] == 3


def test_checkpoints_resume_and_the_result_is_stored(tmp_path):
    table = planted()[0]
    first = table.tmi.select([1, 2], checkpoint=tmp_path / "kept")
    assert sorted(path.name for path in (tmp_path / "kept").iterdir()) == ["k1.zarr", "k2.zarr"]
    xr.testing.assert_identical(table.tmi.select([1, 2], checkpoint=tmp_path / "kept"), first)
    first.tmi.save(tmp_path / "k.zarr")
    xr.testing.assert_equal(tmi_xr.read(tmp_path / "k.zarr"), first)
    with pytest.raises(InputError, match="folder of checkpoints"):
        table.tmi.select([1], checkpoint=tmp_path / "k.zarr")


@pytest.mark.parametrize(
    ("table", "sizes", "message"),
    [
        ([[0.5, 0.5], [0.1, 0.9]], [1], "not whole numbers. Use the raw counts"),
        ([[5, 5], [1, 9]], [], "empty"),
        ([[5, 5], [1, 9]], [0, 1], "whole number of 1 or more"),
        ([[5, 5], [1, 9]], [1, 2], "Use 1 or fewer"),
        (np.eye(30), [1], "No sample has both"),
    ],
)
def test_bad_input(table, sizes, message):
    with pytest.raises(InputError, match=message):
        tmi_xr.from_table(table).tmi.select(sizes)


def test_it_takes_fits_arguments_with_their_defaults():
    accessor = tmi_xr.DatasetAccessor
    assert accessor.select.__kwdefaults__ == accessor.fit.__kwdefaults__ | {"fraction": 0.8}
