"""Full-rank coordinates and `divergence` against literal distances and closed forms."""

import dask
import numpy as np
import pytest
import xarray as xr
from scipy import sparse, stats

import tmi_xr
from tests.embed.tables import labelled, model, positive, sparse_counts
from tests.reference.embeddings import distributions, intervals, model_values, squared_distances

KINDS = ["bhattacharyya", "hellinger", "skl", "euclidean"]


def close(found, expected, rtol=0):
    np.testing.assert_allclose(found, expected, rtol=rtol, atol=1e-8)


@pytest.fixture(params=[None, 40], ids=["one block", "many blocks"])
def blocks(request):
    with dask.config.set({"tmi.block-cells": request.param}):
        yield


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize("kind", KINDS)
def test_data_at_full_rank(kind):
    data = positive()
    expected = squared_distances(data.values if kind == "euclidean" else distributions(data), kind)
    close(intervals(data.tmi.mds(99, divergence=kind)), expected)
    lazy = data.tmi.divergence(kind)
    assert lazy.chunks
    close(lazy, expected)
    assert (lazy.values == lazy.values.T).all()
    again = lazy.tmi.mds(99)
    close(intervals(again), expected)
    xr.testing.assert_equal(again["group"], data["group"])


@pytest.mark.parametrize("kind", KINDS)
def test_model_with_known_components(kind):
    rng = np.random.default_rng(1)
    known = model().assign(
        known_extensive=(("known", "state"), rng.normal(size=(2, 12))),
        known_mean=("known", [1, 0.3]),
    )
    offset = known["known_mean"].values @ known["known_extensive"].values
    expected = squared_distances(
        model_values(known.intensive, known.extensive.values, offset), kind
    )
    close(intervals(known.tmi.mds(99, divergence=kind)), expected)
    close(known.tmi.divergence(kind), expected)


@pytest.mark.parametrize("kind", ["bhattacharyya", "hellinger", "skl"])
def test_poisson_model_is_a_product_of_poisson_distributions(kind):
    rates = model(n=6, k=2, d=2, family="poisson")
    mu = model_values(rates.intensive.values, rates.extensive.values, family="poisson")
    each = stats.poisson.pmf(np.arange(60), mu[:, :, None])
    joint = (each[:, 0, :, None] * each[:, 1, None, :]).reshape(6, -1)
    expected = squared_distances(np.maximum(joint, 1e-300), kind)
    close(intervals(rates.tmi.mds(99, divergence=kind)), expected)
    close(rates.tmi.divergence(kind), expected)


@pytest.mark.parametrize("replicas", [1e-3, 1, 2.5, 4096])
def test_replicas(replicas):
    data = positive()
    expected = squared_distances(distributions(data), "bhattacharyya", replicas=replicas)
    close(intervals(data.tmi.inpca(99, replicas=replicas)), expected)


def test_hellinger_has_no_time_like_mode():
    assert (positive().tmi.inpca(99, replicas=1)["signature"] == 1).all()


@pytest.mark.parametrize("kind", KINDS[:3])
@pytest.mark.parametrize("n", [14, 150])
def test_pseudocount_on_sparse_and_dense_rows_alike(kind, n):
    counts = sparse_counts(n).values
    counts[:2] += 1
    expected = squared_distances(distributions(counts, 0.5), kind)
    tables = [tmi_xr.from_table(sparse.csr_array(counts)), labelled(counts)]
    with dask.config.set({"tmi.block-cells": 20 * n}):
        for table in tables:
            close(intervals(table.tmi.mds(999, divergence=kind, pseudocount=0.5)), expected)
            close(table.tmi.divergence(kind, pseudocount=0.5), expected)


@pytest.mark.parametrize("kind", KINDS[:3])
def test_states_that_are_zero_everywhere_change_nothing(kind):
    data = positive()
    expected = squared_distances(distributions(data), kind)
    for extra in (2, 90):
        padded = labelled(np.pad(data.values, ((0, 0), (extra, 0))))
        close(intervals(padded.tmi.mds(99, divergence=kind)), expected)
        with np.errstate(divide="ignore"):
            logs = np.log(padded)
        close(intervals(logs.tmi.mds(99, divergence=kind, log=True)), expected)


@pytest.mark.usefixtures("blocks")
def test_logs_reach_beyond_underflow():
    mu, x = np.array([0, 0.5, 40, 100, 300]), np.arange(-15, 315, 0.25)
    logs = labelled(-((x - mu[:, None]) ** 2) / 2)
    gaps = (mu[:, None] - mu) ** 2
    close(logs.tmi.divergence("bhattacharyya", log=True), gaps / 4)
    close(logs.tmi.divergence("skl", log=True), gaps)
    gaussians = tmi_xr.make_model(np.column_stack([-mu, np.ones(5)]), [x, x**2 / 2])
    close(gaussians.tmi.inpca(1)["embedding"][:, 0], (mu - mu.mean()) / 2)


@pytest.mark.parametrize("kind", KINDS[:3])
@pytest.mark.parametrize("pseudocount", [0, 0.3])
def test_independent_factors_equal_their_joint_distribution(kind, pseudocount):
    values = np.random.default_rng(0).gamma(1, size=(8, 3, 4))
    p = distributions(values, pseudocount)
    joint = np.einsum("ia,ib,ic->iabc", *p.transpose(1, 0, 2)).reshape(8, -1)
    data = xr.DataArray(values, dims=("sample", "image", "state")).transpose("state", ...)
    for table in (data, data.chunk(3)):
        found = table.tmi.mds(99, divergence=kind, independent="image", pseudocount=pseudocount)
        close(intervals(found), squared_distances(joint, kind))


@pytest.mark.parametrize("kind", ["bhattacharyya", "skl"])
def test_50_000_factors_do_not_underflow(kind):
    p = distributions(positive(5, 3))
    logs = xr.DataArray(np.log(p), dims=("sample", "state")).expand_dims(image=50_000)
    found = logs.tmi.mds(4, divergence=kind, independent="image", log=True)
    close(intervals(found), 50_000 * squared_distances(p, kind), rtol=1e-9)


@pytest.mark.parametrize(("kind", "share"), [("bhattacharyya", 0.25), ("skl", 1)])
@pytest.mark.parametrize("family", ["gibbs", "poisson"])
def test_nearby_points_are_apart_by_the_fisher_metric(kind, share, family):
    step = np.array([1e-3, -2e-3])
    pair = tmi_xr.make_model([0.2 - step / 2, 0.2 + step / 2], model(k=2).extensive, family=family)
    fisher = step @ pair.tmi.metric().mean("sample").values @ step
    assert float(pair.tmi.divergence(kind)[0, 1]) == pytest.approx(share * fisher, rel=1e-4)
