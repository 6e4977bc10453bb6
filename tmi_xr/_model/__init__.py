"""The likelihoods. Nothing outside this folder knows one from another by name."""

from tmi_xr._model.family import EXCLUDED, Family, Tile
from tmi_xr._model.gibbs import GIBBS
from tmi_xr._model.manifold import Manifold
from tmi_xr._model.poisson import POISSON

__all__ = ["EXCLUDED", "FAMILIES", "GIBBS", "Family", "Manifold", "Tile", "with_dispersion"]

FAMILIES: dict[str, Family] = {family.name: family for family in (GIBBS, POISSON)}


def with_dispersion(family: Family, dispersion: float | None) -> Family:
    """Return the family that has the same q and this φ; for None, a φ that is usual for it."""
    if dispersion == 0:
        return family.plain
    from tmi_xr._model.dirichlet import DirichletMultinomial  # these load Numba
    from tmi_xr._model.negative_binomial import NegativeBinomial

    kind = {GIBBS.name: DirichletMultinomial, POISSON.name: NegativeBinomial}[family.name]
    return kind(kind.usual_dispersion if dispersion is None else dispersion)
