"""A network's predictions, with their own dims."""

import numpy as np
import pytest
import xarray as xr
from scipy.special import softmax

import tmi_xr
from _tmi_cli import main
from tests.reference.embeddings import distributions, intervals, squared_distances
from tmi_xr import InputError

ROLES = {"sample": ("run", "epoch"), "state": "class", "independent": "example", "log": True}
LOGITS = xr.DataArray(
    np.random.default_rng(0).normal(size=(3, 4, 5, 6)),
    {"run": ["a", "b", "c"], "width": ("run", [8, 8, 16]), "class": list("uvwxyz")},
    ("run", "epoch", "example", "class"),
).assign_coords(loss=(("epoch", "run"), np.arange(12).reshape(4, 3)))
SHARES = LOGITS.copy(data=softmax(LOGITS.values, axis=-1))
FORMS = {
    "plain": lambda array: array,
    "turned": lambda array: array.transpose("class", "epoch", "example", "run"),
    "lazy": lambda array: array.chunk(epoch=3, example=2),
    "dataset": lambda array: array.to_dataset(name="logits").reset_coords("loss"),
}


@pytest.mark.parametrize("form", FORMS)
def test_divergences_are_those_of_each_run_and_epoch(form):
    p = SHARES.values.reshape(12, 1, 5, 6)
    q = p.swapaxes(0, 1)
    found = FORMS[form](LOGITS).tmi.divergence("skl", **ROLES)
    np.testing.assert_allclose(found, ((p - q) * np.log(p / q)).sum(axis=(2, 3)), atol=1e-10)
    assert found["sample_i"].values[5] == "b,1"


@pytest.mark.parametrize(
    "embed",
    [
        lambda table, **roles: table.tmi.inpca(**roles),
        lambda table, **roles: table.tmi.iskl(3, **roles),
        lambda table, **roles: table.tmi.mds(divergence="hellinger", **roles),
    ],
)
def test_an_embedding_keeps_the_dims_as_coords_and_projects_alike(embed, tmp_path):
    by_hand = xr.DataArray(LOGITS.values.reshape(12, 5, 6), dims=("sample", "example", "state"))
    found = embed(LOGITS, **ROLES)
    expected = embed(by_hand, independent="example", log=True)["embedding"]
    np.testing.assert_allclose(found["embedding"], expected)
    one = found.sel(sample="c,1")
    assert [one[name].item() for name in ("run", "epoch", "width", "loss")] == ["c", 1, 16, 5]
    found.tmi.save(tmp_path / "found.zarr")
    stored, last = tmi_xr.read(tmp_path / "found.zarr"), LOGITS.sel(run="c")
    joined = last.rename({"epoch": "sample", "class": "state"})
    for new in joined, last.drop_vars("run"), last:
        placed = stored.tmi.project(new, LOGITS)
        np.testing.assert_allclose(placed["embedding"], expected[8:], atol=1e-9)
    assert placed["sample"].values[0] == "c,0"
    with pytest.warns(UserWarning, match=r"look like probabilities.*numpy\.log"):
        stored.tmi.project(SHARES, LOGITS)


def test_a_dim_called_sample_may_play_another_part():
    expected = LOGITS.tmi.inpca(**ROLES)["embedding"].values
    for name, roles in [
        ("example", {"independent": "sample"}),
        ("run", {"sample": ["sample", "epoch"]}),
    ]:
        renamed = LOGITS.rename({name: "sample"})
        found = renamed.tmi.inpca(**ROLES | roles)
        np.testing.assert_allclose(found["embedding"], expected)
        np.testing.assert_allclose(found.tmi.project(renamed, renamed)["embedding"], expected)


def test_one_dim_of_samples_gives_its_labels():
    table = LOGITS.isel(epoch=0, example=0)
    found = table.tmi.pca(2, sample="run", state="class")
    assert found["sample"].values.tolist() == found["run"].values.tolist() == ["a", "b", "c"]
    np.testing.assert_allclose(found.tmi.project(table)["embedding"], found["embedding"])


def test_a_shorter_run_is_not_padded():
    with pytest.warns(UserWarning, match="only NaN are left out: 'c,2', 'c,3'"):
        found = LOGITS.where((LOGITS["run"] != "c") | (LOGITS["epoch"] < 2)).tmi.inpca(**ROLES)
    assert found.sizes["sample"] == 10
    with pytest.raises(InputError, match="NaN value"):
        LOGITS.where(LOGITS["example"] > 0).tmi.inpca(**ROLES)


def test_mix_ups_are_named():
    with pytest.warns(UserWarning, match="look like probabilities.*log=True"):
        SHARES.astype("float32").tmi.iskl(2, **ROLES)
    plain = ROLES | {"log": False}
    extra = LOGITS.rename({"run": "sample", "class": "state"})
    for call, message in [
        (lambda: LOGITS.tmi.inpca(**plain), "negative.*log=True"),
        (lambda: SHARES.tmi.inpca(**plain).tmi.project(LOGITS, SHARES), "only counts or prob"),
        (lambda: LOGITS.tmi.inpca(), "sample= names"),
        (lambda: extra.to_dataset(name="x").tmi.inpca(independent="example"), "sample= names"),
        (lambda: LOGITS.tmi.inpca(**ROLES | {"state": "klass"}), "'klass'.*but it has"),
        (lambda: LOGITS.tmi.inpca(**ROLES | {"state": "run"}), "state another"),
        (lambda: xr.Dataset({"a": LOGITS, "b": LOGITS}).tmi.inpca(**ROLES), "2 could: 'a', 'b'"),
        (lambda: tmi_xr.make_model([[0], [1]], [[0, 1]]).tmi.inpca(state="x"), "its own dims"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_the_command_takes_the_dims_and_checks_labels_first(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    LOGITS.to_dataset(name="logits").tmi.save("good.zarr")
    LOGITS.assign_coords(run=["a", "b\tb", "c"]).to_dataset(name="logits").tmi.save("bad.zarr")
    tmi_xr.from_table([[1, 2], [2, 1]], sample=["a ", "b"]).tmi.save("table.zarr")
    flags = "--sample run epoch --state class --independent example --log"
    assert main(f"embed good.zarr {flags} -o found.zarr".split()) == 0
    expected = LOGITS.tmi.inpca(**ROLES)["embedding"]
    np.testing.assert_allclose(tmi_xr.read("found.zarr")["embedding"], expected)
    for source in f"bad.zarr {flags}", "table.zarr":
        assert main(f"embed {source} -o none.zarr --ordination none.txt".split())
        assert "cannot hold labels" in capsys.readouterr().err
        assert not list(tmp_path.glob("none*"))


@pytest.mark.parametrize("kind", ["skl", "euclidean"])
def test_rows_so_long_that_they_are_summed_in_pieces(kind):
    values = np.random.default_rng(0).gamma(2, size=(5, 40_000))
    found = xr.DataArray(values, dims=("sample", "state")).tmi.mds(4, divergence=kind)
    expected = squared_distances(distributions(values) if kind == "skl" else values, kind)
    np.testing.assert_allclose(intervals(found), expected, rtol=1e-9, atol=1e-9)
