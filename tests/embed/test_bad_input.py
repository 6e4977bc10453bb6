"""Zeros, depth, and what cannot be embedded."""

import numpy as np
import pytest
import xarray as xr

import tmi_xr
from tests.embed.tables import labelled, model, positive
from tmi_xr import InputError

DISJOINT = labelled(np.array([[1, 1, 1], [0, 2, 1], [4, 0, 0], [1, 2, 0.5]]))


def square(values):
    return xr.DataArray(values, dims=("sample_i", "sample_j"))


@pytest.mark.parametrize(
    ("call", "pair"),
    [
        (lambda: DISJOINT.tmi.inpca(), "'s1' and 's2'"),
        (lambda: DISJOINT.tmi.inpca(1, landmarks=["s0", "s1"]), "'s1' and 's2'"),
        (lambda: DISJOINT.tmi.divergence("bhattacharyya").compute(), "'s1' and 's2'"),
        (lambda: DISJOINT[:2].tmi.inpca().tmi.project(DISJOINT[2:], DISJOINT), "'s1' and 's2'"),
        (lambda: DISJOINT.tmi.iskl(), "'s0' and 's1'"),
        (lambda: DISJOINT.tmi.divergence("skl"), "'s0' and 's1'"),
    ],
)
def test_an_infinite_distance_names_a_pair_and_both_fixes(call, pair):
    with pytest.raises(InputError, match=f"{pair}.*infinite.*fitted model.*pseudocount="):
        call()


def test_hellinger_is_finite_between_disjoint_samples():
    assert float(DISJOINT.tmi.divergence("hellinger")[1, 2]) == 2


def test_empty_samples_are_left_out():
    values = positive().values
    values[[2, 7]] = 0
    data = xr.DataArray(values, dims=("sample", "state"))
    with pytest.warns(UserWarning, match="2 empty sample.*2, 7"):
        found = data.tmi.inpca(pseudocount=1)
    kept = np.delete(np.arange(14), [2, 7])
    xr.testing.assert_allclose(
        found, data.assign_coords(sample=range(14))[kept].tmi.inpca(pseudocount=1)
    )


def test_a_mode_that_tracks_depth_is_reported():
    rng = np.random.default_rng(0)
    composition = rng.dirichlet(np.full(400, 0.3))
    depths = np.geomspace(300, 50_000, 100).astype(int)
    with pytest.warns(UserWarning, match="Mode 0 mostly tracks sample depth"):
        labelled(rng.multinomial(depths, composition)).tmi.inpca()
    # Real structure at uneven depths raises no alarm.
    profiles = model(100, 3, 12).tmi.reconstruct().values
    assert labelled(rng.multinomial(depths, profiles)).tmi.inpca().sizes["mode"] == 3


def test_metadata_with_one_of_our_names_is_kept():
    data = positive().rename(group="mode")
    with pytest.warns(UserWarning, match="now 'sample_mode'"):
        np.testing.assert_array_equal(data.tmi.inpca()["sample_mode"], data["mode"])


def test_distances_are_matched_by_label():
    distances = positive().tmi.divergence("skl").compute()
    xr.testing.assert_allclose(
        distances[:, ::-1].T.tmi.mds().sortby("sample").embedding,
        distances.tmi.mds().sortby("sample").embedding,
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: (positive() - 1).tmi.inpca(), "negative.*sample 's0'"),
        (lambda: positive().where(lambda x: x.sample != "s3").tmi.pca(), "NaN.*'s3'"),
        (lambda: labelled(np.array([[0, np.inf], [0, 0]])).tmi.inpca(log=True), "infinite.*otu1"),
        (lambda: labelled(np.array([[0, np.nan], [0, 0]])).tmi.inpca(log=True), "NaN.*otu1"),
        (lambda: positive(1).tmi.inpca(), "2 samples or more"),
        (lambda: model().isel(sample=0).tmi.iskl(), "2 samples or more"),
        (lambda: positive().tmi.inpca(0), "n_modes"),
        (lambda: positive().tmi.iskl(0), "n_modes"),
        (lambda: positive().tmi.inpca(replicas=-1), "replicas"),
        (lambda: positive().tmi.inpca(landmarks=3), "cannot span"),
        (lambda: positive().tmi.inpca(landmarks=["s1", "x"]), "'x'"),
        (lambda: positive().tmi.inpca(log=True, pseudocount=1), "logs"),
        (lambda: positive().tmi.inpca(independent="image"), "dims"),
        (lambda: positive().tmi.iskl(axes="components"), "fit first"),
        (lambda: positive().tmi.divergence("bray"), "one of"),
        (lambda: positive().tmi.mds(pseudocount=1), "Euclidean"),
        (lambda: positive().tmi.inpca().tmi.inpca(), "embedding already"),
        (lambda: model().tmi.inpca(pseudocount=1), "Leave out pseudocount="),
        (lambda: tmi_xr.make_model([[0], [-900]], [[1, 2]], family="poisson").tmi.iskl(), "large"),
        (lambda: square([[0, 1], [2, 0]]).tmi.mds(), "not symmetric"),
        (lambda: square([[1, 0.5], [0.5, 1]]).tmi.mds(), "similarities"),
        (lambda: square([[0, np.inf], [np.inf, 0]]).tmi.mds(), "between 0 and 1 is inf"),
        (lambda: square(np.zeros((2, 3))).tmi.mds(), "square"),
        (lambda: square(np.broadcast_to(0.0, (10**6, 10**6))).tmi.mds(), "GB"),
        (lambda: tmi_xr.iskl_from_moments(np.ones((3, 2)), np.ones((2, 3))), "transposed"),
        (lambda: tmi_xr.iskl_from_moments([[1], [2]], [[1], [np.nan]]), "mean_extensive.*NaN"),
        (lambda: tmi_xr.sloppy_spectrum([1, 2]), "2-D"),
        (lambda: tmi_xr.sloppy_spectrum([[1, np.nan]]), "parameters 1"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_an_empty_factor_is_refused():
    values = np.ones((3, 2, 4))
    values[1, 0] = 0
    with pytest.raises(InputError, match=r"samples 1 some factor along 'image'"):
        xr.DataArray(values, dims=("sample", "image", "state")).tmi.inpca(independent="image")


def test_a_newer_format_is_refused():
    embedding = positive().tmi.inpca()
    embedding["embedding"].attrs["tmi_format"] = 99
    with pytest.raises(InputError, match="upgrade"):
        embedding.tmi.project(positive(), positive())
