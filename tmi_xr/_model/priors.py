"""The priors that `ridge=` can name. A number gives a `Ridge`."""

from tmi_xr._model.learned_prior import LearnedPrior
from tmi_xr._model.prior import Prior

PRIORS: dict[str, type[Prior]] = {"auto": LearnedPrior}
