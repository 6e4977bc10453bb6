"""Every kind of table in memory gives the same Dataset."""

import copy
import datetime
from types import MappingProxyType, SimpleNamespace

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tests.store.tables import counts, dense, view_of
from tmi_xr import InputError, from_table
from tmi_xr._schema.coords import storable

VALUES = counts(4, 6)


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"])
def test_sparse_formats(layout, kind):
    ds = from_table(getattr(sparse, f"{layout}_{kind}")(VALUES))
    np.testing.assert_array_equal(view_of(ds).read().toarray(), VALUES)
    assert ds["state"].values.tolist() == list(range(6))


@pytest.mark.parametrize(
    "matrix",
    [
        sparse.coo_array((np.uint8([200, 0, 200]), ([0, 0, 0], [2, 0, 2])), shape=(1, 3)),
        sparse.csr_array((np.uint8([200, 0, 200]), [2, 0, 2], [0, 3]), shape=(1, 3)),
    ],
)
def test_repeats_are_added_and_the_matrix_is_left_alone(matrix):
    before = copy.deepcopy(matrix)
    ds = from_table(matrix)
    assert matrix.data.tolist() == before.data.tolist()
    matrix.data[:] = 1
    assert dense(ds).tolist() == [[0, 0, 400]]


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.astype("Int32"),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype({"a": "Float64", "b": "uint8"}),
        lambda frame: frame.astype(pd.SparseDtype(int, 0)),
        lambda frame: frame.astype({"a": pd.SparseDtype(int, 0), "b": pd.SparseDtype(int, 4)}),
        lambda frame: frame.where(frame > 0).astype(pd.SparseDtype(float)),
    ],
)
def test_frames(convert):
    frame = convert(pd.DataFrame(VALUES, ["001", "01", "NA", "é"], list("abcdef")))
    ds = from_table(frame)
    np.testing.assert_array_equal(dense(ds), VALUES)
    assert ds["sample"].values.tolist() == ["001", "01", "NA", "é"]
    assert (view_of(ds) is not None) == isinstance(frame["a"].dtype, pd.SparseDtype)


def test_a_gap_in_a_nullable_frame_is_not_a_zero():
    assert np.isnan(dense(from_table(pd.DataFrame({"a": [1, None]}, dtype="Int64")))[1, 0])


@pytest.mark.parametrize("chunk", [np.asarray, sparse.csr_array])
def test_dask_arrays_stay_lazy(chunk):
    ds = from_table(da.from_array(VALUES, chunks=(3, 4)).map_blocks(chunk))
    assert ds["observed"].chunks == ((3, 1), (4, 2))
    np.testing.assert_array_equal(dense(ds), VALUES)


def anndata(x, obs=None, var=None, raw=None, **layers):
    """What `from_table` asks of an AnnData, which is no dependency."""
    obs = pd.DataFrame(index=list("stuv")) if obs is None else obs
    var = pd.DataFrame(index=list("abcdef")) if var is None else var
    names = {"obs_names": obs.index, "var_names": var.index}
    return SimpleNamespace(X=x, obs=obs, var=var, raw=raw, layers=layers, **names)


def test_annotations_become_coords():
    obs = pd.DataFrame({"sample": ["x", "x"], "n": pd.Categorical(["u", "v"])}, ["c1", "c2"])
    var = pd.DataFrame({"n": [7]}, ["gene"])
    coords = from_table(anndata(sparse.csr_matrix([[1], [2]]), obs, var)).coords
    assert {name: coord.values.tolist() for name, coord in coords.items()} == {
        "sample": ["c1", "c2"],
        "state": ["gene"],
        "sample_sample": ["x", "x"],
        "n": ["u", "v"],
        "state_n": [7],
    }


def out_of_range(layout):
    matrix = sparse.eye_array(2, format=layout)
    (matrix.coords[1] if layout == "coo" else matrix.indices)[1] = 9
    return matrix


@pytest.mark.parametrize(
    ("table", "labels", "message"),
    [
        *((out_of_range(layout), {}, "malformed") for layout in ("csr", "csc", "coo")),
        ([1, 2], {}, "2-D"),
        ([[1, 2], [3]], {}, "differ in length"),
        ("table.biom", {}, "tmi_xr.read"),
        ([["a"]], {}, "real numbers"),
        (np.zeros((0, 2)), {}, "no samples"),
        (np.ma.masked_equal([[1, 2]], 1), {}, "masked"),
        (pd.DataFrame({"id": ["a"], "n": [1]}), {}, "'id'.*set_index"),
        ([[1, 2]], {"sample": ["a", "b"]}, "2 sample labels for 1 rows"),
        ([[1, 2]], {"state": ["a", "a"]}, "repeated: 'a'"),
        ([[1, 2]], {"state": ["a", None]}, "missing"),
        ([[1, 2]], {"state": "ab"}, "list of labels"),
    ],
)
def test_bad_input(table, labels, message):
    with pytest.raises(InputError, match=message):
        from_table(table, **labels)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.Categorical(["a", None]), np.array(["a", np.nan], dtype=object)),
        (pd.Categorical([3, 4]), np.array([3, 4])),
        (pd.array([1, None], "Int64"), np.array([1, np.nan])),
        (pd.array([2**60 + 1, None], "Int64"), np.array([str(2**60 + 1), np.nan], dtype=object)),
        (pd.array([True, False], "boolean"), np.array([True, False])),
        (pd.array([True, None], "boolean"), np.array([1, np.nan])),
        (pd.array(["001", None], "string"), np.array(["001", np.nan], dtype=object)),
        (["a", 1, b"b"], np.array(["a", "1", "b"], dtype=object)),
        (pd.to_datetime(["2020-01-01 12:00+02:00"]), np.array(["2020-01-01T10"], "M8[us]")),
        ([datetime.date(2020, 1, 2), None], np.array(["2020-01-02", "NaT"], "M8[us]")),
    ],
)
def test_storable(column, expected):
    found = storable(pd.Series(column))
    assert found.dtype.kind == expected.dtype.kind
    assert pd.Series(found.astype(expected.dtype)).equals(pd.Series(expected))


def test_long_form():
    frame = pd.DataFrame(
        {
            "n": np.uint8([200, 9, 2, 200]),
            "plot": [7, 7, 3, 7],
            "tree": pd.Categorical(["oak", "ash", "oak", "oak"], ["ash", "elm", "oak"]),
            "ph": [6.5, 6.5, None, 6.5],
            "genus": ["Q", "F", "Q", "Q"],
            "by": ["a", "b", "c", "d"],
        }
    )
    for given in frame, frame.set_index(["plot", "tree"]):
        ds = from_table(given, columns=("plot", "tree", "n"))
        assert view_of(ds).read().toarray().tolist() == [[400, 9], [2, 0]]
        assert (ds["sample"].values.tolist(), ds["state"].values.tolist()) == (
            [7, 3],
            ["oak", "ash"],
        )
        np.testing.assert_array_equal(ds["ph"], [6.5, np.nan])
        assert (ds["genus"].dims, "by" in ds.coords) == (("state",), False)
    for columns, message in (
        (("plot", "tree"), "three different"),
        (("plot", "kind", "n"), "names 'kind'"),
        (("plot", "n", "tree"), "holds no numbers"),
        (("ph", "tree", "n"), "'ph' is empty in these rows: 2"),
    ):
        with pytest.raises(InputError, match=message):
            from_table(frame, columns=columns)


@pytest.mark.parametrize("make", [list, np.array, pd.Series, pd.DataFrame, " ".join, iter])
def test_strings_are_sent_to_from_texts(make):
    with pytest.raises(InputError, match=r"tmi_xr\.from_texts"):
        from_table(make(["the cat sat", "a dog"]))


DEEP = np.array([[900, 0, 1, 1, 7, 30]]) * np.arange(1, 5)[:, None] + np.eye(4, 6, dtype=int)
SHARES = DEEP / DEEP.sum(1, keepdims=True)
NOT_COUNTS = {
    "logged": np.log1p(1e4 * SHARES),
    "log2 of the counts": np.log2(1 + DEEP),
    "scaled": (DEEP - DEEP.mean(0)) / DEEP.std(0),
}


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, da.from_array])
@pytest.mark.parametrize("x", NOT_COUNTS.values(), ids=NOT_COUNTS)
def test_an_anndata_gives_its_counts(x, convert):
    x, raw = convert(x), SimpleNamespace(X=DEEP[:, :2], var=pd.DataFrame({"n": 7}, ["y", "z"]))
    with pytest.warns(UserWarning, match="taken from 'counts'"):
        ds = from_table(anndata(x, raw=raw, logcounts=x, counts=convert(DEEP.astype("f4"))))
    np.testing.assert_array_equal(dense(ds), DEEP)
    with pytest.warns(UserWarning, match="taken from 'raw'"):
        ds = from_table(anndata(x, raw=raw))
    np.testing.assert_array_equal(dense(ds), DEEP[:, :2])
    assert ds["n"].to_series().to_dict() == {"y": 7, "z": 7}
    with pytest.raises(InputError, match=r"logged or scaled.*'X', 'raw', 'spliced'"):
        from_table(anndata(x, raw=anndata(x), spliced=DEEP))
    assert from_table(anndata(x, counts=DEEP), layer="X")["observed"].max() < 30


@pytest.mark.parametrize("x", [DEEP, SHARES, 1e6 * SHARES, DEEP + 0.5 * np.eye(4, 6)])
def test_counts_shares_and_estimates_in_x_are_taken(x):
    np.testing.assert_array_equal(dense(from_table(anndata(x))), x)


def test_counts_come_before_normalised_values():
    with pytest.warns(UserWarning, match="taken from 'raw_counts'"):
        np.testing.assert_array_equal(dense(from_table(anndata(SHARES, raw_counts=DEEP))), DEEP)
    with pytest.raises(InputError, match="no layer 'count'"):
        from_table(anndata(DEEP), layer="count")
    with pytest.raises(InputError, match="applies to an AnnData"):
        from_table(DEEP, layer="counts")


def test_repeated_genes_of_an_anndata_are_kept_apart():
    with pytest.warns(UserWarning, match="repeated: 'a'"):
        ds = from_table(anndata(DEEP, var=pd.DataFrame(index=["a", "a", "a-1", "b", "a", "c"])))
    assert ds["state"].values.tolist() == ["a", "a-2", "a-1", "b", "a-3", "c"]


@pytest.mark.parametrize("kind", [dict, MappingProxyType])  # gensim's is a Mapping and no dict
def test_a_mapping_of_positions_and_words(kind):
    for words in {2: "oak", 0: "elm", 1: "ash"}, {"oak": 2, "elm": 0, "ash": 1}:
        ds = from_table([[1, 2, 3]], state=kind(words))
        assert ds["state"].values.tolist() == ["elm", "ash", "oak"]
    with pytest.raises(InputError, match="positions, from 0"):
        from_table([[1, 2]], state=kind({1: "elm", 2: "ash"}))


def test_a_category_keeps_its_order():
    dose = pd.Categorical(["low", "high"] * 2, ["low", "high"])
    frame = pd.DataFrame({"s": list("abab"), "w": list("xxyy"), "n": 1, "dose": dose})
    for ds in (
        from_table(frame, columns=("s", "w", "n")),
        from_table(anndata(DEEP, frame[["dose"]])),
    ):
        assert ds["dose"].attrs["categories"] == ["low", "high"]


def test_a_lineage_in_var_is_split_into_ranks():
    var = pd.DataFrame({"taxonomy": pd.Categorical(["k__B; g__G", "k__B; g__H"] * 3)}, [*"abcdef"])
    genera = from_table(anndata(DEEP, var=var)).tmi.collapse("genus")
    assert genera["state"].values.tolist() == ["G", "H"]
    np.testing.assert_array_equal(dense(genera), DEEP.reshape(4, 3, 2).sum(axis=1))
