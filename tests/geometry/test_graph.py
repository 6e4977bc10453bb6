import gzip
import itertools
import zipfile

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree, shortest_path
from scipy.spatial.distance import cdist

import tmi_xr
from tests.geometry.models import grid_weights, random_model
from tmi_xr import InputError, state_graph
from tmi_xr._schema.graph import as_graph


def taxa(*labels):
    return xr.Dataset(coords={"state": list(labels)})


def matrix(graph):
    return as_graph(graph, graph.indexes["state"]).toarray()


def distances(graph):
    pairs = zip(graph["state_i"].values, graph["state_j"].values, strict=True)
    return dict(zip(pairs, graph["distance"].values, strict=True))


def nearest(lengths, count):
    lengths = lengths + np.diag(np.full(len(lengths), np.inf))
    near = lengths <= np.sort(lengths, axis=1)[:, [count - 1]]
    return near | near.T


def test_pixels_join_their_four_neighbours():
    model = random_model(shape=(4, 5)).isel(state=np.random.default_rng(0).permutation(20)[:17])
    spaced = model.assign_coords(row=0.1 * model["row"], col=7 - 2 * model["col"])
    for graph in (state_graph(model), state_graph(spaced, coords=["row", "col"])):
        np.testing.assert_array_equal(matrix(graph), grid_weights(model))


def test_a_stacked_image_is_a_grid():
    images = xr.DataArray(np.ones((2, 3, 4)), dims=("sample", "y", "x")).stack(state=["y", "x"])
    np.testing.assert_array_equal(matrix(state_graph(images)), grid_weights(random_model()))


def test_kernel_is_cut_to_the_nearest():
    x = np.random.default_rng(0).normal(size=(2, 30))
    ds = xr.Dataset(coords={"u": ("state", x[0]), "v": ("state", x[1])})
    lengths = cdist(x.T, x.T)
    graph = state_graph(ds, coords=["u", "v"], epsilon=0.5, neighbors=3)
    np.testing.assert_allclose(matrix(graph), nearest(lengths, 3) * np.exp(-(lengths**2) / 0.5))


def test_default_epsilon_keeps_an_outlier_and_copies_attached():
    ds = xr.Dataset(coords={"x": ("state", [0, 0, 0, 0, 1, 2, 3, 1e4])})
    weights = matrix(state_graph(ds, coords="x", neighbors=2))
    assert weights.max(axis=1).min() == pytest.approx(np.exp(-10))


@given(seed=st.integers(0, 1000), count=st.integers(1, 5))
def test_tree_graph_against_all_pairs(seed, count):
    rng, branches = np.random.default_rng(seed), np.zeros((80, 80))
    clades, node = {i: f"t{i}" for i in range(40)}, 40
    while len(clades) > 1:
        children = rng.choice(list(clades), min(len(clades), rng.integers(2, 4)), replace=False)
        branches[node, children] = rng.exponential(size=len(children))
        parts = (f"{clades.pop(child)}:{branches[node, child]}" for child in children)
        clades[node] = f"({','.join(parts)})"
        node += 1
    tips = rng.permutation(40)[:25]
    lengths = shortest_path(branches, directed=False)[np.ix_(tips, tips)]
    spanning = minimum_spanning_tree(lengths).toarray() > 0
    expected = (nearest(lengths, count) | spanning | spanning.T) * np.exp(-(lengths**2) / 9)
    graph = state_graph(
        taxa(*(f"t{i}" for i in tips)), tree=clades[node - 1] + ";", neighbors=count, epsilon=9
    )
    np.testing.assert_allclose(matrix(graph), expected)


def test_newick_labels(tmp_path):
    text = "[&R] (('it''s (a): b':1,under_score:2)'k; p':0.5,\r\n Homo_sapiens:4e0[x], 17:8);\n"
    (tmp_path / "t[1].nwk.gz").write_bytes(gzip.compress(text.encode()))
    with zipfile.ZipFile(tmp_path / "t.qza", "w") as archive:
        archive.writestr("uuid/data/tree.nwk", text)
    for tree in (text, tmp_path / "t[1].nwk.gz", str(tmp_path / "t.qza")):
        graph = state_graph(taxa("it's (a): b", "under_score", "Homo sapiens"), tree=tree)
        assert list(distances(graph).values()) == [3, 5.5, 6.5]
    assert distances(state_graph(taxa(17, 3), tree="(3:1,17:2);")) == {(17, 3): 3}


def test_labels_as_scikit_bio_writes_them():
    from skbio import TreeNode

    names = ["size=12", "a\\b", "{x}", 'say "so"', "it's", "'tis", "x=(1, 2)"]
    tree = TreeNode("p=1", children=[TreeNode(name, at + 1) for at, name in enumerate(names)])
    found = distances(state_graph(taxa(*names), tree=str(tree)))
    assert set(found) == set(itertools.combinations(names, 2))
    assert all(far == names.index(a) + names.index(b) + 2 for (a, b), far in found.items())


def test_odd_trees():
    abc = taxa(*"abc")
    assert list(distances(state_graph(abc, tree="((a,b),c);")).values()) == [2, 3, 3]
    assert (matrix(state_graph(abc, tree="((a:0,b:0):0,c:0);")) == 1 - np.eye(3)).all()
    ladder = "(" * 3000 + "a:1" + "".join(f",t{i}:1):1" for i in range(3000)) + ";"
    assert distances(state_graph(taxa("a", "t2999"), tree=ladder)) == {("a", "t2999"): 3001}


def test_greengenes_gives_friction_on_hmp(shared_data):
    table = tmi_xr.read(shared_data / "corpora" / "hmp.biom")
    graph = state_graph(table, tree=shared_data / "corpora" / "greengenes97.nwk.gz")
    assert connected_components(as_graph(graph, table.indexes["state"]))[0] == 1
    model = random_model(shape=(1, 5830), scale=5).assign_coords(state=table["state"].values)
    assert np.isfinite(model.tmi.log_volume_element(dynamics=tmi_xr.Dynamics(graph=graph))).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "coords=.*tree="),
        ({"coords": "name"}, "numeric.*'x'"),
        ({"coords": "gap"}, "NaN.*'b'"),
        ({"coords": "x", "epsilon": 0}, "epsilon"),
        ({"coords": "x", "neighbors": 0}, "neighbors"),
        ({"coords": "x", "tree": "(a,b,c);"}, "not both"),
        ({"tree": "(a,b);"}, "not tips.*'c'"),
        ({"tree": "(a,b,c,(a,d));"}, "one tip.*'a'"),
        ({"tree": "((a,b,c);"}, "not valid Newick"),
        ({"tree": "(a,b,c);(a,c,b);"}, "found 2"),
        ({"tree": "no such file.nwk"}, "no such file"),
        ({"tree": 3}, "path"),
    ],
)
def test_bad_requests(arguments, message):
    ds = taxa(*"abc").assign_coords(x=("state", [0, 1, 5]), gap=("state", [0, np.nan, 1]))
    with pytest.raises(InputError, match=message):
        state_graph(ds, **arguments)


def test_every_form_of_graph_is_matched_by_label(tmp_path):
    model = random_model()
    weights, states = grid_weights(model), model.indexes["state"]
    state_graph(model).to_zarr(tmp_path / "g", consolidated=False)
    frame, some = pd.DataFrame(weights, states, states), [7, 2, 3, 6]
    stored = xr.open_zarr(tmp_path / "g", consolidated=False)
    for graph in (stored, frame.iloc[::-1], xr.DataArray(frame, dims=("state_i", "state_j"))):
        found = as_graph(graph, states[some]).toarray()
        np.testing.assert_array_equal(found, weights[np.ix_(some, some)])
    np.testing.assert_array_equal(as_graph(weights + np.eye(12), states).toarray(), weights)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ([[0, 1], [2, 0]], "not symmetric.*'a' to 'b'"),
        ([[1, -1], [-1, 1]], "negative"),
        ([[0, np.nan], [np.nan, 0]], "NaN"),
        (np.ones((3, 3)), "2 states"),
        ("tree.nwk", "state_graph"),
        (xr.Dataset(), "not a graph"),
        (state_graph(taxa("a", "z"), tree="(a,z);"), "lacks.*'b'"),
        (state_graph(taxa("a", "b"), tree="(a,b);").isel(edge=[0, 0]), "twice"),
    ],
)
def test_bad_graphs(graph, message):
    with pytest.raises(InputError, match=message):
        as_graph(graph, pd.Index(["a", "b"]))
