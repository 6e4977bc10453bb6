"""The stiff and sloppy directions of a least-squares model."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tmi_xr._arrays import fixed_signs
from tmi_xr._errors import InputError, name_some
from tmi_xr._schema.names import coords_over


def sloppy_spectrum(jacobian: ArrayLike) -> xr.Dataset:
    """Decompose a Jacobian, J = UΣVᵀ, into directions from the stiffest to the sloppiest.

    Parameters
    ----------
    jacobian
        ∂prediction/∂parameter, of shape (predictions, parameters). A DataArray keeps its dims and
        labels; its parameters lie along `parameter` or `component`, or else along its last dim.

    Returns
    -------
    xarray.Dataset
        `singular_value(mode)`, falling; `eigenvalue(mode)`, their squares, which are those of the
        metric JᵀJ; `parameter_direction(mode, parameter)`, the columns of V; and
        `prediction_direction(mode, prediction)`, the columns of U. With fewer predictions than
        parameters, the directions that change no prediction at all are left out.

    Examples
    --------
    >>> import tmi_xr
    >>> tmi_xr.sloppy_spectrum([[3.0, 0.0], [0.0, 0.01], [4.0, 0.0]])["singular_value"].values
    array([5.  , 0.01])
    """
    if np.ndim(jacobian) != 2 or not np.size(jacobian):
        raise InputError(
            "The Jacobian must be 2-D, over (predictions, parameters), but its shape is "
            f"{np.shape(jacobian)}. Use .reshape."
        )
    if not isinstance(jacobian, xr.DataArray):
        jacobian = xr.DataArray(jacobian, dims=("prediction", "parameter"))
    for name in ("component", "parameter"):
        if name in jacobian.dims:
            jacobian = jacobian.transpose(..., name)
    predictions, parameters = jacobian.dims
    if jacobian.dtype.kind not in "biuf":
        raise InputError(f"The Jacobian must hold real numbers, not {jacobian.dtype}.")
    values = jacobian.values.astype(np.float64)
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
