"""Choosing between exact curvature and curvature from drawn cells."""

from typing import Any, NamedTuple

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._model import Family

# Exact curvature costs K(K + 1)/2 multiplications a cell in BLAS. A drawn cell costs about six
# times as much, and drawing is worth about as much as the curvature of 13 components.
_MOST_EXACT_COMPONENTS = 13
_COST_OF_A_DRAW = 6
_CHEAP_PRODUCTS = 2**31  # a table this small always gets exact curvature
_MOST_EXACT_ENTRIES = 2**25  # of the d·K(K + 1)/2 that exact curvature holds
_DRAWS_PER_SAMPLE, _DRAWS_PER_STATE = 16, 10  # for each component
_MOST_DRAWS, _FEWEST_DRAWS = 2**26, 3  # for all states together, unless a component gets too few


class Plan(NamedTuple):
    """How a pass is computed. The objective and its gradients are exact under every plan."""

    family: Family
    n_free: int  # components whose λ is fitted; the known ones follow them
    dtype: Any
    draws_per_sample: int  # cells from which a λ's curvature is estimated; 0 for all
    draws_per_state: int  # the same for a state's Y
    seed: int
    state_ranks: Array  # see `ranks`


def choose_plan(
    family: Family,
    n_samples: int,
    state_ranks: Array,
    n_free: int,
    n_known: int,
    double: bool,
    seed: int,
) -> Plan:
    n_states = len(state_ranks)

    def draws(size: int, per_component: int, out_of: int) -> int:
        pairs, wanted = size * (size + 1) // 2, per_component * size
        pays = (
            size > _MOST_EXACT_COMPONENTS
            and wanted * _COST_OF_A_DRAW < out_of
            and n_samples * n_states * pairs > _CHEAP_PRODUCTS
        )
        return wanted if pays or n_states * pairs > _MOST_EXACT_ENTRIES else 0

    size = n_free + n_known
    per_state = min(_DRAWS_PER_STATE, max(_FEWEST_DRAWS, _MOST_DRAWS // (n_states * size)))
    return Plan(
        family,
        n_free,
        np.float64 if double else np.float32,
        draws(n_free, _DRAWS_PER_SAMPLE, n_states),
        draws(size, per_state, n_samples),
        seed,
        state_ranks,
    )
