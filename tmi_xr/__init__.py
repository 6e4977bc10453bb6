"""Thermodynamic Manifold Inference and intensive embeddings, as a `.tmi` accessor on xarray."""

from tmi_xr._accessor import DataArrayAccessor, DatasetAccessor
from tmi_xr._errors import ConvergenceWarning, InputError
from tmi_xr._schema.model import make_model

__version__ = "0.1.0"

__all__ = [
    "ConvergenceWarning",
    "DataArrayAccessor",
    "DatasetAccessor",
    "InputError",
    "__version__",
    "make_model",
]
