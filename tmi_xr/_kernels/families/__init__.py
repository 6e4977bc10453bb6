"""The likelihoods. Nothing outside this folder knows one from another by name."""

from tmi_xr._kernels.families.base import Family, Tile
from tmi_xr._kernels.families.gibbs import GIBBS
from tmi_xr._kernels.families.manifold import Manifold
from tmi_xr._kernels.families.poisson import POISSON

__all__ = ["FAMILIES", "GIBBS", "Family", "Manifold", "Tile"]

FAMILIES: dict[str, Family] = {family.name: family for family in (GIBBS, POISSON)}
