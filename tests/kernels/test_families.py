"""A likelihood is one file: this one adds a family, and fits it."""

import ast
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, log_expit, xlogy

import tmi_xr
from tmi_xr._model import FAMILIES, Family, Tile


class Presence(Family):
    """Each state is there or not, with probability q = 1/(1 + exp(λY)): logistic PCA."""

    name, normalised = "presence", False

    def log_values(self, energy):
        return log_expit(-energy)

    def tile(self, energy, weight):
        free_energy = -weight * log_expit(energy).sum(axis=1, dtype=float)
        sums = expit(-energy, out=energy).sum(axis=1, dtype=float)
        return Tile(energy, weight.copy(), weight * sums, free_energy, np.log(sums))

    def data_terms(self, x):
        return xlogy(x, x) + xlogy(1 - x, 1 - x)


def test_a_new_family_is_fitted_stored_and_used(monkeypatch, tmp_path):
    monkeypatch.setitem(FAMILIES, "presence", Presence())
    rng = np.random.default_rng(0)
    table = rng.random((30, 20)) < expit(2 * rng.normal(size=(30, 2)) @ rng.normal(size=(2, 20)))
    data = tmi_xr.from_table(table)
    data.tmi.fit(2, family="presence", ridge=1, tol=1e-12).tmi.save(tmp_path / "model.zarr")
    model = tmi_xr.read(tmp_path / "model.zarr")

    def losses(q):
        return -np.log(np.where(table, q, 1 - q)).sum(axis=1)

    def objective(flat):
        q = expit(-flat[:60].reshape(30, 2) @ flat[60:].reshape(2, 20))
        return losses(q).sum() + flat @ flat / 2

    assert_allclose(model["loss"][-1], minimize(objective, rng.normal(size=100)).fun, rtol=1e-6)
    assert_allclose(model["kl"], losses(model.tmi.reconstruct().values), rtol=1e-8)
    assert_allclose(model.tmi.score(data)["kl"], model["kl"], rtol=1e-8)
    assert_allclose(model.tmi.transform(data)["intensive"], model["intensive"], atol=1e-5)


def test_no_other_file_branches_on_a_name():
    files = [
        path
        for path in Path(tmi_xr.__file__).parent.rglob("*.py")
        if path.parent.name != "families"
    ]
    assert len(files) > 100
    for path in files:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Compare | ast.Dict | ast.MatchValue):
                named = {leaf.value for leaf in ast.walk(node) if isinstance(leaf, ast.Constant)}
                assert not named & set(FAMILIES), f"{path}:{node.lineno}"
