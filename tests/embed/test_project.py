"""Placing new samples, and writing embeddings out."""

import dask
import numpy as np
import pytest
import xarray as xr
from skbio import OrdinationResults

import tmi_xr
from tests.embed.tables import labelled, model, positive, sparse_counts
from tests.reference.embeddings import distributions, intervals, model_values, squared_distances
from tmi_xr import InputError

FACTORS = positive().expand_dims(image=["a", "b"]) ** xr.DataArray([1, 2], dims="image")
CASES = {
    "inpca": (positive(), lambda x: x.tmi.inpca(6)),
    "replicas": (positive(), lambda x: x.tmi.inpca(4, replicas=2)),
    "pseudocount": (sparse_counts(), lambda x: x.tmi.inpca(6, pseudocount=0.5)),
    "log": (np.log(positive()), lambda x: x.tmi.inpca(6, log=True)),
    "independent": (FACTORS, lambda x: x.tmi.inpca(6, independent="image")),
    "landmarks": (model(), lambda x: x.tmi.inpca(4, landmarks=12)),
    "iskl": (positive(), lambda x: x.tmi.iskl()),
    "iskl, independent": (FACTORS, lambda x: x.tmi.iskl(6, independent="image")),
    "iskl, wide": (sparse_counts(d=300), lambda x: x.tmi.iskl(6, pseudocount=1)),
    "iskl, model": (model(), lambda x: x.tmi.iskl()),
    "components": (model(), lambda x: x.tmi.iskl(axes="components")),
    "poisson": (model(family="poisson"), lambda x: x.tmi.inpca(4)),
    "pca": (positive() - 1, lambda x: x.tmi.pca(4)),
}


def assert_same_place(found, expected):
    xr.testing.assert_allclose(found["embedding"], expected["embedding"], atol=1e-8)


@pytest.mark.parametrize("case", CASES)
def test_training_samples_come_back(case):
    source, embed = CASES[case]
    embedding = embed(source)
    backwards = source.isel(
        dict.fromkeys({"state", "image"} & {*source.dims}, slice(None, None, -1))
    )
    reference = backwards.isel(sample=slice(None, None, -1))
    with dask.config.set({"tmi.block-cells": 10 * source.sizes["state"]}):
        assert_same_place(embedding.tmi.project(backwards, reference), embedding)
    assert_same_place(
        embedding.tmi.project(source.isel(sample=2), source), embedding.isel(sample=[2])
    )

    masked = embedding.where(embedding["group"] == 1, drop=True)
    assert_same_place(masked.tmi.project(source, source), embedding)


@pytest.mark.parametrize("case", ["independent", "iskl, independent", "components", "pca"])
def test_a_stored_embedding_places_samples(case, tmp_path):
    source, embed = CASES[case]
    embedding = embed(source)
    embedding.to_zarr(tmp_path / "plain.zarr", consolidated=False)
    embedding.tmi.save(tmp_path / "ours.zarr")
    embedding.to_netcdf(tmp_path / "plain.nc")
    for stored in (
        xr.open_zarr(tmp_path / "plain.zarr", consolidated=False),
        tmi_xr.read(tmp_path / "ours.zarr"),
        xr.load_dataset(tmp_path / "plain.nc"),
    ):
        part = stored.sel(sample=["s3", "s1"], mode=[3, 0])
        assert_same_place(part.tmi.project(source, source), embedding.sel(mode=[3, 0]))


@pytest.mark.parametrize("kind", ["data", "model", "distances"])
def test_new_points_keep_their_distances_with_time_like_modes(kind):
    """isKL has finite rank, so a point that was left out still fits exactly."""
    made = model(30, 2, 4)
    p = model_values(made["intensive"].values, made["extensive"].values)
    expected = squared_distances(p, "skl")
    if kind == "distances":
        square = xr.DataArray(expected, dims=("sample_i", "sample_j"))
        embedding = square[:20, :20].tmi.mds(4)
        placed = embedding.tmi.project(square[20:, :20])
    else:
        source = made if kind == "model" else labelled(p)
        old, new = source.isel(sample=slice(20)), source.isel(sample=slice(20, None))
        embedding = old.tmi.iskl()
        placed = embedding.tmi.project(new, old)
    assert (embedding["signature"] < 0).any()
    np.testing.assert_allclose(intervals(placed, embedding), expected[20:, :20], atol=1e-8)


def test_new_points_land_by_the_formula():
    old, new = positive(), positive(4, seed=1)
    embedding = old.tmi.inpca(6)
    among = squared_distances(distributions(old), "bhattacharyya")
    to_old = squared_distances(distributions(new), "bhattacharyya", distributions(old))
    b = -(to_old - to_old.mean(1, keepdims=True) - among.mean(0) + among.mean()) / 2
    expected = b @ (embedding["embedding"] / embedding["eigenvalue"]).values
    np.testing.assert_allclose(embedding.tmi.project(new, old)["embedding"], expected, atol=1e-10)


def test_data_go_through_the_reference_model():
    data = sparse_counts(20)
    fitted = data.tmi.fit(2, baseline=False, dispersion=0, ridge=3)
    embedding = fitted.tmi.iskl()
    expected = embedding.tmi.project(fitted.tmi.transform(data[:4]), fitted)
    assert_same_place(embedding.tmi.project(data[:4], fitted), expected)


def test_a_geodesic_lands_between_its_ends():
    made = model()
    path = made.tmi.geodesic("s0", "s1")
    for embedding in (made.tmi.inpca(), made.tmi.iskl()):
        placed = embedding.tmi.project(path, made)["embedding"]
        assert placed.dims == ("step", "mode")
        np.testing.assert_allclose(placed[[0, -1]], embedding["embedding"][:2], atol=1e-8)


def test_other_states_are_dropped_and_missing_ones_are_zero():
    old = sparse_counts()
    embedding, new = old.tmi.inpca(pseudocount=1), old[:3].copy()
    new[:, 5] = 0
    extra = new[:, :1].assign_coords(state=["novel"]).copy(data=new.values.sum(1, keepdims=True))
    other = xr.concat([extra, new.drop_sel(state="otu5")], "state")
    with pytest.warns(UserWarning, match="50.0% of the counts: 'novel'"):
        assert_same_place(embedding.tmi.project(other, old), embedding.tmi.project(new, old))
    with pytest.raises(InputError, match=r"share no state.*none of 'novel'"):
        embedding.tmi.project(extra, old)


def test_a_wrong_reference_is_refused():
    data, made = positive(), model()
    for embedding, new, reference, message in [
        (data.tmi.inpca(), data, positive(seed=1), "other values"),
        (data.tmi.inpca(), data, data[1:], "lacks the samples 's0'"),
        (data.tmi.inpca(), data, None, "made from data"),
        (data.tmi.inpca(), data, made, "made from data"),
        (made.tmi.iskl(), model(seed=1), model(seed=1), "other values"),
        (made.tmi.iskl(), model(seed=1), made, "another Y"),
        (made.tmi.inpca(), model(family="poisson"), made, "Poisson"),
        (data.tmi.iskl(), data.where(data.state != "otu1", 0), data, "infinite"),
        (data.tmi.inpca().drop_vars("projection"), data, data, "lost"),
        (data, data, data, "Call inpca"),
    ]:
        with pytest.raises(InputError, match=message):
            embedding.tmi.project(new, reference)


def test_scikit_bio_reads_the_ordination(tmp_path):
    labels = ["007", "1e5", "NA", "a b", "é#", '"q"', *(f"s{i}" for i in range(19))]
    embedding = model().assign_coords(sample=labels).tmi.iskl()
    with pytest.warns(UserWarning, match="cannot mark time-like"):
        embedding.tmi.to_ordination(tmp_path / "all.txt")
    found = OrdinationResults.read(str(tmp_path / "all.txt"))
    assert list(found.samples.index) == labels
    np.testing.assert_array_equal(found.samples, embedding["embedding"])
    np.testing.assert_array_equal(found.eigvals, embedding["eigenvalue"])
    assert found.proportion_explained.sum() == pytest.approx(1)
    values = embedding["eigenvalue"].values.clip(0)
    np.testing.assert_allclose(found.proportion_explained, values / values.sum())
    space = embedding.sel(mode=embedding.signature > 0).drop_attrs()
    with pytest.warns(UserWarning, match="does not record the sum"):
        space.tmi.to_ordination(tmp_path / "space.txt")
    assert OrdinationResults.read(str(tmp_path / "space.txt")).samples.shape == (25, 3)


@pytest.mark.parametrize("label", ["a\tb", "a\nb", " a", ""])
def test_labels_that_the_ordination_would_change_are_refused(label, tmp_path):
    embedding = positive(3).assign_coords(sample=[label, "x", "y"]).tmi.pca()
    with pytest.raises(InputError, match="cannot hold labels"):
        embedding.tmi.to_ordination(tmp_path / "out.txt")
    assert not list(tmp_path.iterdir())
