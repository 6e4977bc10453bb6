"""Thermodynamic Manifold Inference and intensive embeddings, as a `.tmi` accessor on xarray."""

from typing import TYPE_CHECKING

from tmi_xr._accessor import DataArrayAccessor, DatasetAccessor
from tmi_xr._embed.moments import iskl_from_moments
from tmi_xr._embed.sloppy import sloppy_spectrum
from tmi_xr._errors import ConvergenceWarning, InputError
from tmi_xr._geometry.dynamics import Dynamics
from tmi_xr._geometry.graph import state_graph
from tmi_xr._read.read import ingest, read
from tmi_xr._schema.factors import make_model
from tmi_xr._tables.from_table import from_table
from tmi_xr._words.texts import from_texts

if TYPE_CHECKING:
    from tmi_xr._estimator import TMI

__version__ = "0.2.0"

__all__ = [
    "TMI",
    "ConvergenceWarning",
    "DataArrayAccessor",
    "DatasetAccessor",
    "Dynamics",
    "InputError",
    "__version__",
    "from_table",
    "from_texts",
    "ingest",
    "iskl_from_moments",
    "make_model",
    "read",
    "sloppy_spectrum",
    "state_graph",
]


def __getattr__(name: str) -> type:
    """Load `TMI` on first use, since scikit-learn is slow to import."""
    if name != "TMI":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tmi_xr._estimator import TMI

    return TMI


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
