import numpy as np
import pytest
import xarray as xr

import tmi_xr
from tests.assess.planted import planted


@pytest.mark.parametrize("family", ["gibbs", "poisson"])
def test_the_high_end_is_commoner_where_lambda_is_high(family):
    table = planted(k=1)[0]
    model = table.tmi.fit(1, baseline=True, family=family)
    top, lam = model.tmi.top_states(3).sel(component=0), model["intensive"][:, 0]
    for end, sign in (("high", 1), ("low", -1)):
        counts = table["observed"].sel(state=top["state"].sel(end=end).values)
        assert (sign * xr.corr(counts, lam, "sample") > 0.5).all()
        assert (sign * top["score"].sel(end=end).diff("rank") <= 0).all()


def test_a_rare_state_does_not_lead_by_its_slope_alone():
    lam = np.column_stack([np.linspace(-0.1, 0.1, 9), np.ones(9)])
    model = tmi_xr.make_model(lam, [[-1, 1, -5, 0], [0, 0, 12, 0]])
    high = model.tmi.top_states(2).sel(component=0, end="high")
    assert high["state"].values.tolist() == [0, 2]
    assert high["slope"][1] > high["slope"][0]


def test_slopes_are_derivatives_of_ln_q():
    rng = np.random.default_rng(0)
    model = tmi_xr.make_model(rng.normal(size=(1, 2)), rng.normal(size=(2, 6)))
    top, here = model.tmi.top_states(99).sel(component=1, end="low"), model["intensive"][0]
    before, after = (model.tmi.reconstruct(at=here + np.array([0, h])) for h in (0, 1e-7))
    order = top["state"].values
    np.testing.assert_allclose(top["slope"], np.log(after / before)[order] / 1e-7, atol=1e-5)
    np.testing.assert_allclose(top["mean"], before[order])


def test_taxonomy_comes_along_and_all_is_stored(tmp_path):
    names = np.array([f"genus of t{a}" for a in range(30)], dtype=object)
    table = planted()[0].assign_coords(genus=("state", names), rank=("state", np.arange(30)))
    top = table.tmi.fit(2).tmi.top_states(4)
    assert (top["genus"] == "genus of " + top["state"]).all()
    assert "state_rank" in top.coords
    top.tmi.save(tmp_path / "top.zarr")
    xr.testing.assert_equal(tmi_xr.read(tmp_path / "top.zarr"), top)
