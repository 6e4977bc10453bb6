"""The `.tmi` accessor: signatures, user docstrings and forwarding."""

import xarray as xr

from tmi_xr._accessor.comparing import ComparingMethods
from tmi_xr._accessor.embedding import EmbeddingMethods
from tmi_xr._accessor.fitting import FittingMethods
from tmi_xr._accessor.geometry import GeometryMethods
from tmi_xr._accessor.interpreting import InterpretingMethods
from tmi_xr._accessor.plots import PlotMethods
from tmi_xr._accessor.presenting import PresentingMethods
from tmi_xr._accessor.tables import TableMethods


class _Accessor(
    TableMethods,
    FittingMethods,
    ComparingMethods,
    InterpretingMethods,
    PresentingMethods,
    GeometryMethods,
    EmbeddingMethods,
):
    @property
    def plot(self) -> PlotMethods:
        """Plots, as HoloViews objects."""
        return PlotMethods(self._unchecked)


@xr.register_dataset_accessor("tmi")
class DatasetAccessor(_Accessor):
    """`.tmi` on a Dataset: a table of data, a model, a path or an embedding."""


@xr.register_dataarray_accessor("tmi")
class DataArrayAccessor(_Accessor):
    """`.tmi` on a DataArray: a table of data, or squared distances."""
