"""The sparse rows are found after any selection or change that keeps the zeros, and only then."""

import pickle

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import tmi_xr
from tests.store.tables import SPARSE_FORMS, counts, dense, held_as, view_of
from tmi_xr._blocks import sparse_view

VALUES = counts()
MOVES = ("slice", "mask", "list", "sel", "drop", "sortby", "T", "chunk", "copy", "pickle", "concat")


@pytest.fixture(scope="module", params=SPARSE_FORMS)
def table(request, tmp_path_factory):
    held = held_as(request.param, VALUES, tmp_path_factory.mktemp("table"))
    pickled = pickle.dumps(held)
    return lambda: pickle.loads(pickled)["observed"]  # a fresh one, as tests assign to it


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


def doubled(array):
    chunks = array.chunk().data.map_blocks(lambda x: x * 2, dtype=array.dtype)
    return array.copy(data=chunks)


def normalised(a):
    return (a / a.sum("state")).fillna(0)


def weights(a, dim):
    return xr.DataArray(1.5 + np.arange(a.sizes[dim]), dims=dim)


def shifted(a, dim):
    return a.assign_coords({dim: a[dim] + 4})


KEEP_ZEROS = {
    "times": lambda a: 2.5 * a // 2,
    "sum": lambda a: a + a.chunk(sample=5),
    "two tables": lambda a: a - a[::-1].assign_coords(sample=a["sample"]),
    "astype": lambda a: a.astype(bool),
    "wraps": lambda a: a.astype("uint8") * 100,
    "functions": lambda a: np.log1p(np.sqrt(a)).round(1).clip(max=1.2),
    "there and back": lambda a: (a + 1) - 1,
    "fillna": lambda a: a.astype(float).fillna(0),
    "where": lambda a: a.where(a > 5, 0),
    "where, drop": lambda a: a.where(a["sample"] % 3 < 2, drop=True),
    "where, fillna": lambda a: a.where(a["state"] != 2).fillna(0),
    "shares": normalised,
    "by the states' totals": lambda a: a / (1 + a.sum("sample")),
    "tf-idf": lambda a: normalised(a * 1.0) * weights(a, "state") / weights(a, "sample"),
    "reindex": lambda a: a.reindex(state=[5, 50, 1, 0], fill_value=0),
    "reindex, fillna": lambda a: a.reindex(sample=[5, 50, 1, 0, 7]).fillna(0),
    "reindex both": lambda a: a.reindex(state=[50, 2, 1], sample=[3, 2, 50, 9], fill_value=0),
    "concat": lambda a: xr.concat([a, shifted(a, "sample")[8:] * 0.5], "sample"),
    "concat states": lambda a: xr.concat([a, shifted(a, "state")[:, 3:] * 2], "state"),
    "concat, outer": lambda a: xr.concat([a, shifted(a, "state")], "sample", join="outer").fillna(
        0
    ),
    "compared": lambda a: (a > 0) & ~(a >= 7),
    "reflected": lambda a: 1 - 2.0**-a,
    "by the grand total": lambda a: a / a.sum(),
    "lazy weights": lambda a: a * weights(a, "state").chunk(),
    "empty rows, weighted": lambda a: (a / (a["sample"] % 2) * weights(a, "state")).where(
        a["sample"] % 2 > 0, 0
    ),
    "unit length": lambda a: (b := normalised(a)) / (1 + np.sqrt((b**2).sum("state"))),
    "transposed": lambda a: (a.T * weights(a, "state") + a).T,
}
FILL_ZEROS = {
    "plus": lambda a: a + 1,
    "exp": np.exp,
    "where": lambda a: a.where(a > 5),
    "one row": lambda a: a + (a["sample"] == 3),
    "reindex": lambda a: a.reindex(state=[0, 1, 50], fill_value=3),
    "dense operand": lambda a: a * (1 + VALUES[::-1]),
    "scattered mask": lambda a: a.where(VALUES[::-1] > 0),
    "a user's function": doubled,
    "cumsum": lambda a: a.cumsum("state"),
    "assign": lambda a: assign(a.chunk()),
}
CHAINED = {
    "gap rows": lambda a: a.where(a["sample"] % 3 > 0),
    "gap columns": lambda a: a.reindex(state=[*a["state"].values[:0:-1], a["state"].max() + 1]),
    "fillna": lambda a: a.fillna(0),
    "plus": lambda a: a + weights(a, "sample"),
    "minus": lambda a: a - weights(a, "sample"),
    "mirror": lambda a: a - 2 * a[::-1].data,
    "fewer": lambda a: a.isel(sample=np.arange(a.sizes["sample"]) % 3 > 0),
    "joined": lambda a: xr.concat(
        [a, a[:, 1:].assign_coords(sample=a["sample"] + a["sample"].max() + 1)],
        "sample",
        join="outer",
    ),
}


@pytest.mark.parametrize("table", ["sparse", "engine-transposed"], indirect=True)
@pytest.mark.parametrize("name", [*KEEP_ZEROS, *(f"fills: {name}" for name in FILL_ZEROS)])
def test_a_change_is_followed_on_the_sparse_rows_if_it_keeps_the_zeros(table, name):
    change = KEEP_ZEROS.get(name) or FILL_ZEROS[name.removeprefix("fills: ")]
    plain = tmi_xr.from_table(VALUES.copy())["observed"]
    changed, expected = (
        change(each.transpose("sample", "state")).isel(sample=[3, 0, -1, 2]).drop_vars("sample")
        for each in (table(), plain)
    )
    view = view_of(changed)
    assert (view is not None) == (name in KEEP_ZEROS)
    found = dense(changed) if view is None else view.read().toarray()
    np.testing.assert_allclose(found, dense(expected), rtol=1e-14, strict=True)


@given(names=st.lists(st.sampled_from(sorted(CHAINED)), min_size=2, max_size=4))
def test_any_chain_of_changes_matches_numpy(names):
    lazy, plain = (tmi_xr.from_table(t(VALUES)).observed for t in (sparse.csr_array, np.array))
    for name in names:
        lazy, plain = CHAINED[name](lazy), CHAINED[name](plain)
    view = view_of(lazy)
    np.testing.assert_allclose(dense(lazy) if view is None else view.read().toarray(), dense(plain))


def test_joined_stores_are_fitted_and_saved_sparse(tmp_path):
    parts = [
        held_as("store", counts(seed=s) + np.eye(12, 7, dtype=int), tmp_path / str(s))
        for s in (0, 1)
    ]
    parts[1] = shifted(parts[1], "state").assign_coords(sample=np.arange(12, 24))
    joined = xr.concat(parts, "sample", join="outer", fill_value=0)
    joined.tmi.save(tmp_path / "joined.zarr")
    assert view_of(tmi_xr.read(tmp_path / "joined.zarr")) is not None
    xr.testing.assert_equal(tmi_xr.read(tmp_path / "joined.zarr"), joined.compute())
    settings = {"baseline": False, "dispersion": 0, "ridge": 3}
    fits = [table.tmi.fit(2, **settings)["intensive"] for table in (joined, joined.compute())]
    xr.testing.assert_allclose(*fits, atol=1e-6)


@pytest.mark.parametrize("step", [lambda x: x + x, lambda x: x.fillna(0) + x[::-1].data])
def test_work_grows_with_the_number_of_steps_and_no_faster(step):
    lazy, plain = (tmi_xr.from_table(t(VALUES / 2)).observed for t in (sparse.csr_array, np.array))
    for _ in range(15):
        lazy, plain = step(lazy), step(plain)
    assert len(view_of(lazy).block(np.arange(12)).dask) < 15 * 12
    xr.testing.assert_equal(lazy.tmi.summary(), plain.tmi.summary())


def test_a_very_long_chain_of_steps_still_computes():
    table = tmi_xr.from_table(sparse.csr_array(VALUES))["observed"]
    total = pickle.loads(pickle.dumps(sum([table] * 90)))
    assert view_of(total) is not None
    np.testing.assert_array_equal(sum([table] * 300).tmi.summary()["depth"], 300 * VALUES.sum(1))


def test_steps_compute_nothing(table):
    def refuse(*args, **options):
        raise AssertionError("computed")

    with dask.config.set(scheduler=refuse):
        shares = normalised(table()).reindex(state=[50, 2, 1], fill_value=0)
        assert "dask.array" in repr(shares.isel(sample=[3, 1]).to_dataset())


def test_it_computes_beside_other_lazy_variables(table, tmp_path):
    ds = table().to_dataset().assign(depth=table().sum("state"))
    ds = ds.assign_coords(age=("sample", da.arange(12)))
    ds.to_zarr(tmp_path / "dense", consolidated=False)
    for found in (ds.compute(), ds.persist(), xr.open_zarr(tmp_path / "dense", consolidated=False)):
        np.testing.assert_array_equal(dense(found), VALUES)
        np.testing.assert_array_equal(found["depth"], VALUES.sum(1))
    assert type(ds.load()["observed"].data) is np.ndarray


DENSE_ROUTES = {
    "filled": lambda ds: ds + 1,
    "unknown function": lambda ds: ds.cumsum("sample"),
    "SciPy's chunks": lambda ds: tmi_xr.from_table(
        da.from_array(VALUES, 5).map_blocks(sparse.csr_matrix)
    ),
}


@pytest.mark.parametrize("route", DENSE_ROUTES.values(), ids=DENSE_ROUTES)
def test_a_large_table_never_goes_dense_in_silence(route, monkeypatch):
    changed = route(tmi_xr.from_table(sparse.csr_array(VALUES)))
    expected = changed.tmi.summary()  # a small one needs no warning
    monkeypatch.setattr(sparse_view, "LARGE_CELLS", VALUES.size)
    with pytest.warns(UserWarning, match="12 × 7 is read as a dense"):
        xr.testing.assert_equal(changed.tmi.summary(), expected)
    (tmi_xr.from_table(VALUES).chunk() + 1).tmi.summary()  # nor one that never was sparse


def test_assignment_to_an_unchunked_store_hides_the_rows(tmp_path):
    changed = assign(held_as("engine", VALUES, tmp_path)["observed"])
    assert view_of(changed) is None
    assert changed[0, 0] == 99


def test_scattered_cells_are_not_taken_for_rows_and_columns(table):
    rows = xr.DataArray([[0, 1], [2, 3]], dims=["a", "b"])
    picked = table().isel(sample=rows, state=3 - rows)
    np.testing.assert_array_equal(picked.transpose("a", "b"), VALUES[rows, 3 - rows])


def test_rows_joined_from_other_columns_or_tables_keep_their_own_values():
    first, second = (tmi_xr.from_table(sparse.csr_array(counts(seed=s))).observed for s in (0, 1))
    for parts in (first.data, second.data), (first.data[:, :2], first.data[:, 2:4]):
        joined = tmi_xr.from_table(np.concatenate(parts))
        np.testing.assert_array_equal(view_of(joined).read().toarray(), dense(joined))


def test_swapped_dims_give_the_transposed_matrix():
    square = counts(6, 6)
    ds = tmi_xr.from_table(sparse.csr_array(square)).rename(sample="state", state="sample")
    np.testing.assert_array_equal(view_of(ds).read().toarray(), square.T)


def test_a_table_too_large_to_be_dense_is_shuffled():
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
        lambda a: a.isel(sample=slice(2, 9), state=-3),
        lambda a: a.chunk(state=2).diff("state").rolling(state=2).sum(),
        lambda a: a.sum("sample") + a.astype(bool).sum("state") + (a / 2).sum(),
        lambda a: a.dot(a.rename(sample="other")),
    ):
        xr.testing.assert_allclose(operation(table()).compute(), operation(expected))
