"""The plots under `.tmi.plot`. Each method imports HoloViews when it is called."""

from tmi_xr._accessor.analysis import AnalysisPlots
from tmi_xr._accessor.comparing import ComparingPlots
from tmi_xr._accessor.geometry import GeometryPlots
from tmi_xr._accessor.interpreting import InterpretingPlots
from tmi_xr._accessor.presenting import PresentingPlots


class PlotMethods(AnalysisPlots, ComparingPlots, InterpretingPlots, PresentingPlots, GeometryPlots):
    """Plots, as HoloViews objects."""
