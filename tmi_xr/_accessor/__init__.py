"""The `.tmi` accessor: signatures, user docstrings and forwarding."""

import xarray as xr

from tmi_xr._accessor.analysis import AnalysisMethods, AnalysisPlots
from tmi_xr._accessor.comparing import ComparingMethods, ComparingPlots
from tmi_xr._accessor.embedding import EmbeddingMethods
from tmi_xr._accessor.fitting import FittingMethods
from tmi_xr._accessor.geometry import GeometryMethods, GeometryPlots
from tmi_xr._accessor.interpreting import InterpretingMethods, InterpretingPlots
from tmi_xr._accessor.presenting import PresentingMethods, PresentingPlots
from tmi_xr._accessor.tables import TableMethods


class PlotMethods(AnalysisPlots, ComparingPlots, InterpretingPlots, PresentingPlots, GeometryPlots):
    """Plots, as HoloViews objects. Each method imports HoloViews when it is called."""


class _Accessor(
    TableMethods,
    FittingMethods,
    AnalysisMethods,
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
