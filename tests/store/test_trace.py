"""The sparse rows are found after any selection, and never after a change of values."""

import pickle

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import tmi_xr
from tests.store.tables import SPARSE_FORMS, counts, dense, held_as, view_of
from tmi_xr._blocks.trace import sparse_beneath
from tmi_xr._schema.values import values_of

VALUES = counts()
MOVES = ("slice", "mask", "list", "sel", "drop", "sortby", "T", "chunk", "copy", "pickle", "concat")


@pytest.fixture(scope="module", params=SPARSE_FORMS)
def table(request, tmp_path_factory):
    held = held_as(request.param, VALUES, tmp_path_factory.mktemp("trace"))
    pickled = pickle.dumps(held)
    return lambda: pickle.loads(pickled)["observed"]  # a fresh one, as xarray caches what it loads


def draw_move(draw, sizes, labels):
    kind, dim = draw(st.sampled_from(MOVES)), draw(st.sampled_from(["sample", "state"]))
    n = sizes[dim]
    some = draw(st.lists(st.integers(0, n - 1), min_size=1, unique=True))
    step, shuffled = draw(st.sampled_from([1, 2, -1, -3])), draw(st.permutations(range(n)))
    return {
        "slice": lambda a: a.isel({dim: slice(some[0], None, step)}),
        "mask": lambda a: a.isel({dim: np.isin(np.arange(n), some)}),
        "list": lambda a: a.isel({dim: [i - n for i in some]}),
        "sel": lambda a: a.sel({dim: labels[dim][some]}),
        "drop": lambda a: a.drop_sel({dim: labels[dim][some[1:]]}),
        "sortby": lambda a: a.sortby(xr.DataArray(list(shuffled), dims=dim)),
        "T": lambda a: a.transpose(),
        "chunk": lambda a: a.chunk({dim: some[0] + 1}),
        "copy": lambda a: a.copy(deep=True),
        "pickle": lambda a: pickle.loads(pickle.dumps(a)),
        "concat": lambda a: xr.concat(
            [(b := a.chunk()).isel({dim: slice(some[0], None)}), b.isel({dim: slice(some[0])})]
            if some[0]
            else [a.chunk()],
            dim,
        ),
    }[kind]


@settings(max_examples=25)
@given(data=st.data())
def test_selections_match_numpy(table, data):
    lazy, expected = table(), tmi_xr.from_table(VALUES)["observed"]
    for _ in range(data.draw(st.integers(0, 5))):
        labels = {dim: expected[dim].values for dim in expected.dims}
        move = draw_move(data.draw, expected.sizes, labels)
        lazy, expected = move(lazy), move(expected).compute()
    np.testing.assert_array_equal(view_of(lazy).read().toarray(), dense(expected))
    np.testing.assert_array_equal(dense(lazy), dense(expected))


def assign(array):
    array[0, 0] = 99
    return array


def named_like_a_move(array):
    chunks = array.chunk().data.map_blocks(lambda x: x * 2, name="getitem-0", dtype=array.dtype)
    return array.copy(data=chunks)


CHANGES = {
    "times": lambda a: a * 2,
    "sum": lambda a: a + a.chunk(sample=5),
    "astype": lambda a: a.astype(bool),
    "where": lambda a: a.where(a > 5, 0),
    "shift": lambda a: a.shift(sample=1, fill_value=0),
    "reindex": lambda a: a.reindex(state=[0, 1, 50], fill_value=3),
    "cumsum": lambda a: a.cumsum("state"),
    "assign": assign,
    "disguised": named_like_a_move,
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_changed_values_hide_the_rows(table, change):
    lazy = table().transpose("sample", "state")
    changed = change(lazy.chunk() if change is assign else lazy).isel(sample=[3, 0, 1])
    assert view_of(changed) is None
    expected = change(tmi_xr.from_table(VALUES.copy())["observed"]).isel(sample=[3, 0, 1])
    np.testing.assert_array_equal(dense(changed), dense(expected))


def test_assignment_to_an_unchunked_store_hides_the_rows(tmp_path):
    changed = assign(held_as("engine", VALUES, tmp_path)["observed"])
    assert view_of(changed) is None
    assert changed[0, 0] == 99


def test_scattered_cells_are_not_taken_for_rows_and_columns(table):
    rows = xr.DataArray([[0, 1], [2, 3]], dims=["a", "b"])
    picked = table().isel(sample=rows, state=3 - rows)
    assert sparse_beneath(values_of(picked)) is None
    np.testing.assert_array_equal(picked.transpose("a", "b"), VALUES[rows, 3 - rows])


def test_rows_joined_from_other_columns_or_tables_are_not_one_view():
    first, second = (tmi_xr.from_table(sparse.csr_array(counts(seed=s))).observed for s in (0, 1))
    assert sparse_beneath(da.concatenate([first.data, second.data])) is None
    assert sparse_beneath(da.concatenate([first.data[:, :2], first.data[:, 2:4]])) is None


def test_swapped_dims_give_the_transposed_matrix():
    square = counts(6, 6)
    ds = tmi_xr.from_table(sparse.csr_array(square)).rename(sample="state", state="sample")
    np.testing.assert_array_equal(view_of(ds).read().toarray(), square.T)


def test_a_table_too_large_to_be_dense_is_shuffled_and_traced():
    matrix = sparse.eye_array(300_000, 50_000, format="csr")
    order = np.random.default_rng(0).permutation(300_000)
    view = view_of(tmi_xr.from_table(matrix).isel(sample=order).transpose())
    assert (view.read() != matrix[order]).nnz == 0


def test_xarray_computes_on_it(table):
    expected = tmi_xr.from_table(VALUES)["observed"].transpose(*table().dims)
    for operation in (
        lambda a: a / (1 + a.sum("state")),
        lambda a: (a + 1) - a,
        lambda a: np.maximum(a * 0 + 3, a),
        lambda a: a.groupby(a["sample"] % 3).mean(),
        lambda a: a.isel(sample=2, state=[3, 1]),
        lambda a: a.isel(sample=-1, state=-2),
        lambda a: a.isel(sample=[]),
        lambda a: a.dot(a.rename(sample="other")),
    ):
        xr.testing.assert_allclose(operation(table()).compute(), operation(expected))
