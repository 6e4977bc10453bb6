"""Preparing and saving."""

from tmi_xr._accessor.base import Methods


class TableMethods(Methods):
    pass
