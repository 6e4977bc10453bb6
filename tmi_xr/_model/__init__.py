"""The mathematics of a model: its likelihood, its prior and its gauge."""

from tmi_xr._arrays import Array
from tmi_xr._model.family import GIBBS, POISSON, Family
from tmi_xr._model.manifold import Manifold
from tmi_xr._model.overdispersed import DirichletMultinomial, NegativeBinomial, Overdispersed

__all__ = [
    "FAMILIES",
    "GIBBS",
    "Family",
    "Manifold",
    "Overdispersed",
    "first_dispersion",
    "with_dispersion",
]

FAMILIES: dict[str, Family] = {family.name: family for family in (GIBBS, POISSON)}


def with_dispersion(family: Family, dispersion: float) -> Family:
    """Return the family that has the same q and this φ."""
    if not dispersion:
        return family.plain
    return (DirichletMultinomial if family.normalised else NegativeBinomial)(dispersion)


def first_dispersion(family: Family, totals: Array, n_entries: int) -> float:
    """Return a φ to begin an estimate at: a mild one, but for counts too deep to be so exact."""
    kind = DirichletMultinomial if family.normalised else NegativeBinomial
    return max(0.3 / kind.usual_count(totals, n_entries), 1e-4)
