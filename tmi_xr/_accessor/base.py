"""What every group of accessor methods stands on."""

import xarray as xr


class Methods:
    def __init__(self, obj: xr.Dataset | xr.DataArray) -> None:
        self._obj = obj
