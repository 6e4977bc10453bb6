"""The distances of community ecology."""

import os
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from scipy.spatial.distance import pdist, squareform

from tmi_xr._arrays import Array, dense
from tmi_xr._blocks.scheduler import compute, task
from tmi_xr._embed import distances
from tmi_xr._embed.inputs import Options, as_samples
from tmi_xr._errors import InputError
from tmi_xr._geometry.tree import tree_of_states
from tmi_xr._schema.arguments import need_memory, one_of
from tmi_xr._schema.names import kind_of

Tree: TypeAlias = str | os.PathLike[str] | None
_UNIFRACS = ("unifrac", "weighted_unifrac")
KINDS = ("bray_curtis", "jaccard", "aitchison", *_UNIFRACS)
ALL_KINDS = (*distances.KINDS, *KINDS)
MOST_PAIRED = 10_000  # samples, whose N×N distances take minutes to decompose


def check_tree(kind: str | None, tree: Tree) -> None:
    if kind in _UNIFRACS and tree is None:
        raise InputError(f"{kind} needs tree=, a Newick file whose tips are the states.")
    if kind not in _UNIFRACS and tree is not None:
        raise InputError("Only 'unifrac' and 'weighted_unifrac' use a tree. Leave out tree=.")


def check_pairs(n_points: int) -> None:
    if n_points > MOST_PAIRED:
        raise InputError(
            f"This takes the distances of all pairs, for up to {MOST_PAIRED:,} samples, and there "
            f"are {n_points:,}. Select some, or use a model's own distance."
        )


def divergence(
    obj: xr.Dataset | xr.DataArray, kind: str, options: Options, tree: Tree
) -> xr.DataArray:
    """Return squared distances of any kind."""
    check_tree(one_of("kind", kind, ALL_KINDS), tree)
    if kind not in KINDS:
        return distances.divergence(obj, kind, options)
    if kind_of(obj) != "data" or options.log or options.independent:
        raise InputError(f"{kind} is a distance between counts or shares. Call this on the table.")
    if options.pseudocount and kind != "aitchison":
        raise InputError(f"{kind} takes zeros as they are. Leave out pseudocount=.")
    samples = as_samples(obj, replace(options, pseudocount=0))
    check_pairs(len(samples))
    what = f"{kind} of {len(samples):,} × {samples.width:,} cells"
    need_memory(3 * len(samples) * samples.width, what, "Filter rare states first.")
    values = np.concatenate(compute(task(dense, b.data) for b in samples.blocks())).astype(float)
    shares = values / values.sum(axis=1, keepdims=True)
    if kind == "aitchison":
        found = pdist(_centred_logs(values, options.pseudocount, samples.survey.whole))
    elif kind == "bray_curtis":
        found = pdist(shares, "braycurtis")
    elif kind == "jaccard":
        found = pdist(values > 0, "jaccard")
    else:
        found = _unifrac(shares, samples.states, tree, weighted=kind == "weighted_unifrac")
    return distances.labelled_square(squareform(found**2), samples, kind)


def mds(
    obj: xr.Dataset | xr.DataArray, n_modes: int, kind: str | None, options: Options, tree: Tree
) -> xr.Dataset:
    """Embed by distances of any kind."""
    check_tree(None if kind is None else one_of("divergence", kind, ALL_KINDS), tree)
    if kind in KINDS and not distances.square_dim(obj):
        obj, kind, options = divergence(obj, str(kind), options, tree), None, Options()
    return distances.mds(obj, n_modes, kind, options)


def _centred_logs(values: Array, pseudocount: float, counted: bool) -> Array:
    if not pseudocount and not values.all():
        if not counted:
            raise InputError(
                "Aitchison's distance takes logs, and this table has zeros. Pass pseudocount=, "
                "such as half of its smallest value above zero."
            )
        pseudocount = 1  # as in QIIME 2
    logs = np.log(values + pseudocount)
    return logs - logs.mean(axis=1, keepdims=True)


def _unifrac(shares: Array, states: pd.Index, tree: Tree, weighted: bool) -> Array:
    """UniFrac is Jaccard's distance over branches, or Manhattan's, weighted by their lengths."""
    parents, lengths, tips = tree_of_states(tree, states)
    # Only the branches above the states count, and a reference tree may have far more.
    below = dict(zip(tips, shares.T, strict=True))
    for node in range(len(parents) - 1, 0, -1):  # children come after their parents
        if node in below:
            below[parents[node]] = below.get(parents[node], 0) + below[node]
    branches = np.column_stack(list(below.values()))
    weights = [lengths[node] if node else 0 for node in below]  # the root is no branch
    if weighted:
        return pdist(branches * weights, "cityblock")
    return pdist(branches > 0, "jaccard", w=weights)
