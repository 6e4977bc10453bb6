"""What was stored by one release opens, whole, in every later one."""

import json
import shutil

import numpy as np
import pytest
import xarray as xr
from scipy.special import rel_entr
from scipy.stats import dirichlet_multinomial

import tmi_xr
from tests.promises.freeze import (
    CHECKPOINTED,
    CHECKPOINTED_SINCE_2,
    COORDS,
    COUNTS,
    FOLDER,
    SAMPLES,
    STATES,
    table,
)
from tmi_xr._schema.names import NEWEST_FORMAT

NUMBERS = range(1, NEWEST_FORMAT + 1)
OPTIONS = CHECKPOINTED | CHECKPOINTED_SINCE_2


@pytest.fixture(params=NUMBERS)
def stored(request, tmp_path):
    shutil.unpack_archive(FOLDER / f"format-{request.param}.zip", tmp_path)
    return lambda kind: tmi_xr.read(tmp_path / f"{kind}.zarr")


@pytest.mark.parametrize("kind", ["data", "dense"])
def test_a_table_keeps_its_counts_labels_and_metadata(stored, kind):
    coords = {"sample": SAMPLES, "state": STATES, **COORDS}
    expected = xr.DataArray(COUNTS, coords, ("sample", "state"))
    xr.testing.assert_equal(stored(kind)["observed"], expected)


def test_a_model_gives_the_q_that_it_recorded_and_places_its_samples(stored):
    model = stored("model")
    shares = COUNTS / COUNTS.sum(axis=1, keepdims=True)
    kl = rel_entr(shares, model.tmi.reconstruct().values).sum(axis=1)
    np.testing.assert_allclose(kl, model["kl"], atol=1e-9)
    placed = model.tmi.transform(table())
    xr.testing.assert_allclose(placed["intensive"], model["intensive"], atol=1e-6)
    assert set(COORDS) <= set(model.coords)
    assert (model.attrs["converged"], model.attrs["n_iter"]) == (1, model["loss"].size)


def test_an_embedding_keeps_its_distances_and_places_its_samples(stored):
    model, embedding = stored("model"), stored("embedding")
    points = embedding["embedding"].values
    found = (points[:, None] - points) ** 2 @ embedding["signature"].values
    roots = np.sqrt(model.tmi.reconstruct(at=model["intensive"]).values)
    np.testing.assert_allclose(found, -2 * np.log(roots @ roots.T), atol=1e-8)
    placed = embedding.tmi.project(model, model)
    np.testing.assert_allclose(placed["embedding"], points, atol=1e-7)


def test_a_path_joins_its_ends(stored):
    model, path = stored("model"), stored("path")
    ends = model.tmi.reconstruct(at=model["intensive"].sel(sample=["001", "a/b"]))
    np.testing.assert_allclose(path.tmi.reconstruct()[[0, -1]], ends, atol=1e-12)
    length = model.tmi.geodesic_distance("001", "a/b").item()
    assert path["arc_length"][-1].item() == pytest.approx(length, rel=2e-3)


@pytest.mark.parametrize("number", NUMBERS[1:])
def test_a_model_keeps_its_dispersion(number, tmp_path):
    shutil.unpack_archive(FOLDER / f"format-{number}.zip", tmp_path)
    model = tmi_xr.read(tmp_path / "dispersed.zarr")
    expected = dirichlet_multinomial.logpmf(
        COUNTS, model.tmi.reconstruct().values / 0.05, COUNTS.sum(axis=1)
    )
    np.testing.assert_allclose(model.tmi.score(table())["log_likelihood"], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("number", "name"),
    [(n, name) for n in NUMBERS for name in (OPTIONS if n > 1 else CHECKPOINTED)],
)
def test_a_checkpoint_resumes(number, name, tmp_path):
    shutil.unpack_archive(FOLDER / f"checkpoints-{number}.zip", tmp_path)
    path, options = tmp_path / f"{name}.zarr", OPTIONS[name] | {"tol": 1e-10}
    before = (stored := tmi_xr.read(path))["losses"].values
    loss = table().tmi.fit(**options, checkpoint=path)["loss"].values
    # A checkpoint counts in a unit of its own.
    np.testing.assert_allclose(loss[: len(before)] / loss[0], before / before[0], rtol=1e-12)
    # Formats 1 and 2 had other defaults, under which their checkpoints go on.
    ridge = float(json.loads(stored.attrs["tmi_checkpoint"])["ridge"]) if number < 3 else None
    begun = {"baseline": False, "dispersion": 0, "ridge": ridge} if number < 3 else {}
    fresh = table().tmi.fit(**begun | options)
    noise = 1e-4 if fresh.method == "sampled" else 1e-5
    assert loss[-1] == pytest.approx(fresh["loss"].values[-1], rel=noise)
