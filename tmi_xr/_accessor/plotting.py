"""The plots under `.tmi.plot`. Each method imports HoloViews when it is called."""

from tmi_xr._accessor.base import Methods


class PlotMethods(Methods):
    """Plots, as HoloViews objects."""
