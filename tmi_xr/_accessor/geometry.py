"""The geometry of a model."""

from typing import Any

import xarray as xr

from tmi_xr._accessor.base import Methods
from tmi_xr._geometry import metric
from tmi_xr._schema.model import as_model


class GeometryMethods(Methods):
    def metric(self, *, at: xr.DataArray | None = None, dynamics: Any = None) -> xr.DataArray:
        """Return the metric tensor g at each sample, or at other points."""
        return metric.metric(as_model(self._obj), at, dynamics)

    def log_volume_element(
        self, *, at: xr.DataArray | None = None, dynamics: Any = None
    ) -> xr.DataArray:
        """Return ½·ln det g at each sample, or at other points."""
        return metric.log_volume_element(as_model(self._obj), at, dynamics)


class GeometryPlots(Methods):
    pass
