"""Fitting a table, and using the model."""

from tmi_xr._accessor.base import Methods


class FittingMethods(Methods):
    pass
