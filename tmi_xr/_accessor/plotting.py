"""The plots under `.tmi.plot`. Each method imports HoloViews when it is called."""

from tmi_xr._accessor.analysis import AnalysisPlots
from tmi_xr._accessor.embedding import EmbeddingPlots
from tmi_xr._accessor.geometry import GeometryPlots


class PlotMethods(AnalysisPlots, EmbeddingPlots, GeometryPlots):
    """Plots, as HoloViews objects."""
