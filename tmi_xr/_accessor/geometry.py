"""The geometry of a model."""

from tmi_xr._accessor.base import Methods


class GeometryMethods(Methods):
    pass


class GeometryPlots(Methods):
    pass
