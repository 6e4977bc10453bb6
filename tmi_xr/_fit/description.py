"""What a fit chose and how well it did, in the few words that a model's display has room for."""

import numpy as np

from tmi_xr._fit.problem import Problem
from tmi_xr._fit.solve import Solution
from tmi_xr._model import Overdispersed


def in_words(problem: Problem, found: Solution, *, chose_size: bool) -> dict[str, str]:
    size, family = problem.prior.n_free, problem.family
    words = {"about_components": f"{size}, as asked for"}
    if not found.n_supported:
        words["about_components"] = f"{size}, but the samples hardly differ beyond noise"
    elif chose_size:
        words["about_components"] = f"{size}, chosen from the data"
    elif found.n_supported < size:
        words["about_components"] = f"{size}, of which the data support {found.n_supported}"
    if isinstance(family, Overdispersed):
        excess = family.usual_count(problem.totals, problem.shape.n_entries) * family.dispersion
        words["about_noise"] = f"counts vary {1 + excess:,.2f} times as much as by chance"

    null = problem.null_kl(np.maximum(problem.state_mass / problem.state_mass.sum(), 1e-300))
    if (differ := null > 1e-9).any():
        share = np.median(1 - found.kl[differ] / null[differ])
        words["about_fit"] = f"explains {max(share, 0):.0%} of a typical sample's deviance"
    return words
