"""What every group of accessor methods stands on."""

import xarray as xr

from tmi_xr._schema.names import refuse_raw_view


class Methods:
    def __init__(self, obj: xr.Dataset | xr.DataArray) -> None:
        self._unchecked = obj

    @property
    def _obj(self) -> xr.Dataset | xr.DataArray:
        refuse_raw_view(self._unchecked)
        return self._unchecked
