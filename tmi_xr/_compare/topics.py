"""Which topics are commoner in some samples than in others."""

import warnings

import numpy as np
import xarray as xr
from scipy.stats import false_discovery_control

from tmi_xr._arrays import Array
from tmi_xr._compare.comparison import Comparison, Question, attrs_of
from tmi_xr._compare.depth import thinned_table
from tmi_xr._compare.pseudo_f import Permuted, p_value, pseudo_f
from tmi_xr._compare.series import FEWEST_SERIES, refuse_series
from tmi_xr._errors import InputError
from tmi_xr._schema.arguments import seed_of, whole_number
from tmi_xr._schema.data import as_data
from tmi_xr._schema.design import levels_of
from tmi_xr._words.record import check_counted_alike

_LONG_NAMES = {
    "r_squared": "share of the topic's variation",
    "p_value": "p-value",
    "q_value": "false discovery rate, by Benjamini and Hochberg",
    "change": "change in the topic's share",
}


def compare(
    topics: xr.Dataset | xr.DataArray,
    data: xr.Dataset | xr.DataArray,
    question: Question,
    permutations: int,
    rng: int | np.random.Generator | None,
    progress: bool | None,
) -> xr.Dataset:
    permutations, seed = whole_number("permutations", permutations), seed_of(rng)
    if "tmi_state" not in topics.coords or "topic" not in topics.dims:
        raise InputError(
            "compare needs the whole result of topics, as in model.tmi.topics().tmi.compare(by, "
            "data). To test the states of a table, use differential."
        )
    table, known = as_data(data), topics["tmi_state"].rename(tmi_state="state")
    check_counted_alike(table, known, "model")
    if (kept := table.indexes["state"].isin(known.values)).any():  # only these make a depth
        table = table.isel(state=np.flatnonzero(kept))
    samples, (comparison, *others) = question.of_table(table)
    if others:
        raise InputError("compare tests one coord at a time. Pass the others as covariates=.")
    comparison.checked_parts()
    samples = samples.take(comparison.rows)
    thinned, counts_kept = thinned_table(samples, [comparison], seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The model explains .* worse than its mean profile")
        share = topics.tmi.transform(thinned.assign_coords(samples.points.coords))["share"].values

    found = _tested(share, comparison, permutations, seed, progress)
    variables = {n: ("topic", values, {"long_name": _LONG_NAMES[n]}) for n, values in found.items()}
    attrs = {"test": "compare", **attrs_of([comparison]), "counts_kept": counts_kept}
    if len(levels := levels_of(comparison.by)):
        attrs["reference"] = str(levels[0])
    return xr.Dataset(variables, topics["topic"].coords, attrs | {"permutations": permutations})


def _tested(
    share: Array, comparison: Comparison, permutations: int, seed: int, progress: bool | None
) -> dict[str, Array]:
    is_trend, design = levels_of(comparison.by).empty, comparison.of_samples()
    many = comparison.group_codes.max() + 1 >= FEWEST_SERIES
    designs = [(part, many and part.compares == "inside groups") for part in comparison.parts()]
    # In a test of time itself, a drift is the finding.
    of_time = any(comparison.by.name == time.name for time in comparison.times)
    for part, flips in designs:
        if not flips and not of_time:
            refuse_series(comparison, part, share)
    r_squared, p_values, one = np.zeros(share.shape[1]), np.ones(share.shape[1]), np.ones(1)
    for topic in np.flatnonzero(np.ptp(share, axis=0)):
        _, explained, total = pseudo_f(own := share[:, [topic]], one, design)
        parts = [Permuted(own, one, part, flips) for part, flips in designs]
        r_squared[topic] = explained / total
        p_values[topic] = p_value(parts, permutations, seed, progress)
    found = {"r_squared": r_squared, "p_value": p_values}
    found["q_value"] = false_discovery_control(p_values)
    if design.n_tested == 1:
        found["change"] = design.contrast() @ share / (comparison.by.std(ddof=0) if is_trend else 1)
    return found
