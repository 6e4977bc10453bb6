"""The stiff and sloppy directions of a least-squares model."""

from collections.abc import Hashable

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tmi_xr._arrays import fixed_signs
from tmi_xr._errors import InputError, name_some
from tmi_xr._schema.factors import as_factor
from tmi_xr._schema.names import coords_over


def sloppy_spectrum(jacobian: ArrayLike) -> xr.Dataset:
    """Decompose a Jacobian, J = UΣVᵀ, into directions from the stiffest to the sloppiest.

    J is ∂prediction/∂parameter, of shape (predictions, parameters). A DataArray keeps its dims and
    labels; its parameters lie along `parameter` or `component`, or else along its last dim.

    Each `mode` has a `singular_value`; its square, the `eigenvalue` of the metric JᵀJ; and its
    `parameter_direction` and `prediction_direction`, the columns of V and U. With fewer predictions
    than parameters, the directions that change no prediction at all are left out.

    Examples
    --------
    >>> import tmi_xr
    >>> tmi_xr.sloppy_spectrum([[3.0, 0.0], [0.0, 0.01], [4.0, 0.0]])["singular_value"].values
    array([5.  , 0.01])
    """
    dims: list[Hashable] = ["prediction", "parameter"]
    if isinstance(jacobian, xr.DataArray) and jacobian.ndim == 2:
        dims = sorted(jacobian.dims, key=lambda dim: (dim == "parameter", dim == "component"))
    predictions, parameters = dims
    jacobian = as_factor(jacobian, "The Jacobian", (predictions, parameters))
    values = jacobian.values
    if (bad := ~np.isfinite(values).all(axis=0)).any():
        raise InputError(
            f"The Jacobian has NaN or infinite values for the parameters "
            f"{name_some(jacobian[parameters].values[bad])}. Check their derivatives."
        )
    u, singular, vt = np.linalg.svd(values, full_matrices=False)
    signs = fixed_signs(vt.T)[:, None]
    return xr.Dataset(
        {
            "singular_value": ("mode", singular, {"long_name": "σ"}),
            "eigenvalue": ("mode", singular**2, {"long_name": "eigenvalue of JᵀJ"}),
            "parameter_direction": (("mode", parameters), signs * vt, {"long_name": "V"}),
            "prediction_direction": (("mode", predictions), signs * u.T, {"long_name": "U"}),
        },
        {"mode": np.arange(len(singular)), **coords_over(jacobian, predictions, parameters)},
    )
