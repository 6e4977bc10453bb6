"""Which taxa are close on a Newick tree."""

import os
import re
import sys
from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some

if TYPE_CHECKING:
    import dendropy

# A quoted label, a comment, or a bare label with a character that is special only in NEXUS.
_TOKEN = re.compile(
    r"""'(?:[^']|'')*+'(?![^\s(),:;\[]) | \[[^\]]*+\]
    | (?<![^\s(),\]]) (?P<bare> [^\s(),:;\[\]=\\{}"']*+ [=\\{}"'] [^\s(),:;\[\]]*+ )""",
    re.VERBOSE,
)


class Tree(NamedTuple):
    """Nodes are numbered from the root, 0, so that a parent comes before its children."""

    parents: list[int]
    lengths: Array  # of the branch above each node
    tips: Array  # the node of each state


def tree_of_states(source: object, states: pd.Index) -> Tree:
    """Read a Newick tree, from text or a file, and find the states among its tips."""
    nodes = list(_parse(_text(source)).preorder_node_iter())
    numbers = {id(node): number for number, node in enumerate(nodes)}
    tips = defaultdict(list)
    for number, node in enumerate(nodes):
        if node.is_leaf():
            tips[node.label or ""].append(number)
    lengths = np.array([node.edge.length for node in nodes], dtype=np.float64)
    # A tree with no lengths counts branches. Neighbour joining can give lengths a little under 0.
    lengths = np.nan_to_num(lengths, nan=float(np.isnan(lengths[1:]).all())).clip(0, 1e100)
    parents = [numbers.get(id(node.parent_node), 0) for node in nodes]
    return Tree(parents, lengths, _matched(tips, states))


def tree_edges(tree: Tree, count: int) -> tuple[Array, Array]:
    """Return edges and lengths: to each state's `count` nearest, and a minimum spanning tree."""
    found = _nearest_tips(tree, count), _spanning_links(tree)
    first, second, distance = map(np.concatenate, zip(*found, strict=True))
    return np.sort([first, second], axis=0), distance


def _text(source: object) -> str:
    import fsspec

    if isinstance(source, str) and source.rstrip().endswith(";"):
        return source
    advice = "tree= takes the path of a Newick file, or Newick text, which ends in ';'."
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"{advice} It is {type(source).__name__}.")
    path = os.fspath(source)
    if path.endswith(".qza"):
        # A QIIME 2 artifact is a zip archive.
        path = f"zip://*/data/tree.nwk::{path}"
    try:
        with fsspec.open(
            path, "rt", compression="infer", encoding="utf-8-sig", expand=path.startswith("zip:")
        ) as file:
            return file.read()
    except Exception as error:  # each archive and compression has errors of its own
        raise InputError(
            f"No tree can be read from {name_some([os.fspath(source)])} "
            f"({type(error).__name__}). {advice}"
        ) from error


def _with_quotes(text: str) -> str:
    """Quote the labels that Newick allows bare and DendroPy does not, as scikit-bio writes them."""

    def quoted(token: re.Match[str]) -> str:
        return "'{}'".format(re.sub("''?", "''", token["bare"])) if token["bare"] else token[0]

    return _TOKEN.sub(quoted, text)


def _parse(text: str) -> "dendropy.Tree":
    import dendropy

    # DendroPy recurses once for each level, and trees of sequences can be thousands deep.
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + text.count("("))
    try:
        trees = dendropy.TreeList.get(
            data=_with_quotes(text),
            schema="newick",
            preserve_underscores=True,
            suppress_leaf_node_taxa=True,
            extract_comment_metadata=False,
        )
    except dendropy.utility.error.DataParseError as error:
        raise InputError(f"The tree is not valid Newick. {str(error)[:300]}") from error
    finally:
        sys.setrecursionlimit(limit)
    if len(trees) != 1:
        raise InputError(f"Expected one Newick tree, and found {len(trees):,}. Pass just one.")
    return trees[0]


def _matched(tips: dict[str, list[int]], states: pd.Index) -> Array:
    """Return each state's node. In Newick, an underscore may stand for a space."""
    spaced: dict[str, list[int]] = defaultdict(list)
    for label, nodes in tips.items():
        spaced[label.replace("_", " ")] += nodes
    found = [tips.get(name) or spaced[name.replace("_", " ")] for name in map(str, states)]
    counts = np.array([len(nodes) for nodes in found])
    if not counts.all():
        raise InputError(
            f"{(counts == 0).sum():,} state(s) are not tips of the tree: "
            f"{name_some(states[counts == 0])}. Its tips are {name_some(tips)}. Use the tree "
            "of this table, or leave those states out with .drop_sel(state=[...])."
        )
    own = np.array([nodes[0] for nodes in found])
    if (unclear := (counts > 1) | pd.Index(own).duplicated(keep=False)).any():
        raise InputError(
            f"These states do not each match one tip of their own: {name_some(states[unclear])}. "
            "Make the labels of the tree's tips unique."
        )
    return own


def _nearest_tips(tree: Tree, count: int) -> tuple[Array, Array, Array]:
    """Return each state, its nearest states and their distances, in time linear in the tree."""
    nearest: dict[int, list[tuple[float, int]]] = defaultdict(list)
    nearest.update({node: [(0.0, state)] for state, node in enumerate(tree.tips.tolist())})
    lengths = tree.lengths.tolist()

    def offer(giver: int, taker: int, length: float) -> None:
        own = nearest[taker]
        known = {state for _, state in own}
        own += [(far + length, state) for far, state in nearest[giver] if state not in known]
        own.sort()
        del own[count + 1 :]

    # Up the tree a node learns the nearest tips below it, and on the way down the others.
    for node in range(len(lengths) - 1, 0, -1):
        if node in nearest:
            offer(node, tree.parents[node], lengths[node])
    for node in sorted(nearest)[1:]:
        offer(tree.parents[node], node, lengths[node])
    others = [
        [pair for pair in nearest[node] if pair[1] != state][:count]
        for state, node in enumerate(tree.tips.tolist())
    ]
    distance, second = np.array(others).reshape(-1, 2).T
    return np.repeat(np.arange(tree.tips.size), count), second.astype(np.int64), distance


def _spanning_links(tree: Tree) -> tuple[Array, Array, Array]:
    """Return a minimum spanning tree of the states.

    Give every node to its nearest state: the branches between two such regions are its edges.
    """
    size = len(tree.parents)
    child, parent, lengths = np.arange(1, size), np.array(tree.parents[1:]), tree.lengths[1:]
    branches = sparse.csr_array((np.maximum(lengths, 1e-300), (child, parent)), shape=(size, size))
    far, _, owner = dijkstra(
        branches, directed=False, indices=tree.tips, min_only=True, return_predecessors=True
    )
    state_at = np.empty(size, np.int64)
    state_at[tree.tips] = np.arange(tree.tips.size)
    border = owner[child] != owner[parent]
    distance = far[child] + lengths + far[parent]
    return state_at[owner[child[border]]], state_at[owner[parent[border]]], distance[border]
