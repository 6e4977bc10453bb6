"""The mathematics of a model: its likelihood, its prior and its gauge."""

from tmi_xr._model.family import GIBBS, POISSON, Family
from tmi_xr._model.learned_prior import PRIORS
from tmi_xr._model.manifold import Manifold
from tmi_xr._model.overdispersed import Overdispersed, with_dispersion

__all__ = ["FAMILIES", "GIBBS", "PRIORS", "Family", "Manifold", "Overdispersed", "with_dispersion"]

FAMILIES: dict[str, Family] = {family.name: family for family in (GIBBS, POISSON)}
