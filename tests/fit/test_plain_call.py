"""What a fit with no settings learns: K, φ and the prior."""

import json
import subprocess
import sys
import warnings
from dataclasses import dataclass, replace

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import sparse

import tmi_xr
from tests.assess.planted import coverage, kl_from, overdispersed
from tests.fit.tables import fitted, labelled, planted
from tmi_xr._model import PRIORS
from tmi_xr._model.prior import Penalty, Prior

SMALL = {"n": 150, "d": 100}


@pytest.mark.parametrize(
    ("rank", "dispersion", "depth", "family"),
    [
        (2, 0, 100, "gibbs"),
        (5, 0.01, 3000, "gibbs"),
        (9, 0, 3000, "gibbs"),
        (3, 0.3, 3000, "poisson"),
    ],
)
def test_a_planted_rank_is_found_and_intervals_cover(rank, dispersion, depth, family):
    table, _, truth = overdispersed(dispersion, k=rank, depth=depth, family=family, **SMALL)
    model = table.tmi.fit(family=family)
    assert model.n_components == model.n_supported == model.sizes["component"] == rank
    assert model.dispersion == pytest.approx(dispersion, rel=0.15)
    assert 0.9 < coverage(truth, model) < 0.98


@pytest.mark.parametrize("dispersion", [0, 0.02])
def test_noise_gives_one_component(dispersion):
    assert overdispersed(dispersion, k=0, **SMALL)[0].tmi.fit().sizes["component"] == 1


def test_components_that_the_data_lack_are_small_and_harmless():
    table, truth, _ = overdispersed(0, k=2, depth=60, **SMALL)
    right, large = table.tmi.fit(2), table.tmi.fit(20)
    assert large.sizes["component"] == 20
    assert kl_from(truth, large) < 1.3 * kl_from(truth, right)
    assert kl_from(truth, large) < 0.5 * kl_from(truth, table.tmi.fit(20, ridge=3, tol=1e-4))
    assert np.isfinite(np.linalg.inv(large.tmi.metric())).all()
    assert_allclose(fitted(large.tmi.transform(table)), fitted(large), atol=1e-5)


def test_going_on_from_the_end_changes_nothing_to_see():
    table = overdispersed(0.01, k=3, **SMALL)[0]
    first = table.tmi.fit()
    again = table.tmi.fit(init=first)
    assert again.dispersion == pytest.approx(first.dispersion, rel=0.01)
    assert abs(fitted(again) - fitted(first)).sum(axis=1).max() < 0.01


def test_a_small_change_of_the_table_makes_a_small_change_of_the_model():
    rng = np.random.default_rng(0)
    truth = planted(200, 250, strength=0.5)[1]
    counts = rng.multinomial(40, truth).astype(float)
    fractional, deep = counts.copy(), counts.copy()
    fractional[0, 0], deep[0] = 0.01, rng.multinomial(10**7, truth[0])

    def error(table, **options):
        return kl_from(truth, labelled(table).tmi.fit(3, tol=1e-4, **options))

    plain = error(counts)
    assert error(fractional) == pytest.approx(plain, rel=0.02)
    assert error(counts / 40) == pytest.approx(plain, rel=0.15)
    assert error(counts, pseudocount=0.01) == pytest.approx(plain, rel=0.15)
    assert error(deep, weights="equal") == pytest.approx(plain, rel=0.1)


@pytest.mark.parametrize("options", [{}, {"pseudocount": 1}])
def test_values_that_are_not_counts_get_no_dispersion(options):
    table = overdispersed(0.01, k=2, **SMALL)[0]
    shares = table if options else table / table.sum("state")
    assert shares.tmi.fit(2, tol=1e-3, **options).dispersion == 0


def test_a_slight_dispersion_of_real_cells_is_found(shared_data):
    counts = sparse.load_npz(shared_data / "labelled" / "pbmc.npz")[::8]
    assert 1e-5 < tmi_xr.from_table(counts).tmi.fit(5, tol=3e-3).dispersion < 1e-4


def test_a_fit_that_is_cut_short_still_estimates_its_dispersion():
    table = overdispersed(0.05, k=0, **SMALL)[0]
    with pytest.warns(tmi_xr.ConvergenceWarning):
        assert table.tmi.fit(1, max_iter=2).dispersion == pytest.approx(0.05, rel=0.3)


def test_enormous_counts_end():
    table, truth, _ = overdispersed(0.01, k=2, n=40, d=30)
    model = (table * 1e14).tmi.fit(2)
    assert model.converged
    assert kl_from(truth, model) < 0.1


def test_a_checkpoint_repeats_and_resumes_all_that_was_learned(tmp_path):
    table, path = overdispersed(0.01, k=3, **SMALL)[0], tmp_path / "progress.zarr"
    whole = table.tmi.fit()
    for passes in 3, 8:
        with pytest.warns(tmi_xr.ConvergenceWarning):
            table.tmi.fit(checkpoint=path, max_iter=passes)
    for _ in range(2):
        model = table.tmi.fit(checkpoint=path)
        assert model.dispersion == pytest.approx(whole.dispersion, rel=1e-6)
        xr.testing.assert_allclose(model["intensive"], whole["intensive"], atol=1e-6)


def test_each_sample_minimises_its_loss_and_the_stored_prior():
    counts = planted(60, 40, depth=50)[0]
    model = labelled(counts).tmi.fit(3, dispersion=0).tmi.rotate()
    base, slope = (f @ f.T for f in (model["ridge_factor"].values, model["prior_factor"].values[0]))
    depth, points = counts.sum(axis=1, keepdims=True), model["intensive"].values
    pull = (counts - depth * fitted(model)) @ model["extensive"].values.T
    assert_allclose(-pull, points @ base + depth * (points @ slope), atol=1e-5)
    assert abs(pull).max() > 0.5


def test_a_new_prior_is_one_class(monkeypatch):
    @dataclass(frozen=True)
    class Stiff(Prior):
        def learned(self, factors):
            return replace(self, on_samples=Penalty.even(self.n_free, 1e4 * self.count_weight))

    monkeypatch.setitem(PRIORS, "stiff", Stiff)
    data = labelled(planted()[0])
    model = data.tmi.fit(2, ridge="stiff", dispersion=0, tol=1e-4)
    assert model["kl"].mean() > 1.2 * data.tmi.fit(2, dispersion=0, tol=1e-4)["kl"].mean()
    assert_allclose(model.tmi.transform(data)["intensive"], model["intensive"], atol=1e-6)


def test_a_small_fit_compiles_nothing():
    program = (
        "import sys, tmi_xr; tmi_xr.from_table([[9, 1], [2, 8]]).tmi.fit(); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "tmi_xr._fit.fit" in modules
    assert "tmi_xr._cpu.jit" not in modules


def test_every_real_file_is_fitted_with_no_warning_of_the_fit(shared_data):
    for name, facts in json.loads((shared_data / "formats" / "expected.json").read_text()).items():
        if facts["samples"] * facts["states"] < 30_000:  # the benchmark `plain` has the others
            with warnings.catch_warnings(action="ignore"):
                data = tmi_xr.read(shared_data / "formats" / name, **facts["options"])
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".* empty sample")
                assert data.tmi.fit().converged, name
