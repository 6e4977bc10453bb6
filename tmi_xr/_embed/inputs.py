"""What an embedding can be made of: data, or a model."""

from functools import partial

import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._arrays.reading import Reader, Reading
from tmi_xr._blocks.table import Table
from tmi_xr._embed.roles import USUAL, Roles
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._samples.samples import Samples, check_table
from tmi_xr._schema.arguments import non_negative
from tmi_xr._schema.data import as_data, check_values, with_labels
from tmi_xr._schema.model import Model, as_model
from tmi_xr._schema.names import coords_over, kind_of

_LARGEST_LOG_RATE = 150.0  # beyond this, ‖W‖² overflows
_ROWS_TRIED = 4  # to tell probabilities from logs
_IF_LOGITS = (
    "If they are logits or log-probabilities, pass log=True. An embedding that was made without it "
    "takes only counts or probabilities in project. For other real values, use pca."
)


def as_samples(
    obj: xr.Dataset | xr.DataArray,
    *,
    pseudocount: float = 0,
    roles: Roles = USUAL,
    log: bool = False,
    real: bool = False,
    quiet: bool = False,
) -> Samples:
    """Check data or a model.

    With `real`, rows are any real vectors, and none counts as empty. With `quiet`, empty samples
    are left out without a warning, because the user has had it.
    """
    pseudocount = non_negative("pseudocount", pseudocount)
    if not isinstance(log, bool | np.bool_):
        raise InputError(f"log must be True or False, not {log!r}.")
    options = {"pseudocount": pseudocount, "independent": roles.independent, "log": log}
    given = " and ".join(f"{name}=" for name, value in options.items() if value)
    if kind_of(obj) == "embedding":
        raise InputError("This is an embedding already. Call this on the data or the model.")
    if kind_of(obj) == "model":
        if given:
            raise InputError(f"Leave out {given}: a model has no zeros, logs or factors to treat.")
        if roles != USUAL:
            raise InputError("Leave out sample= and state=: a model knows its own dims.")
        return _from_model(as_model(obj))
    if real and given:
        raise InputError(f"Leave out {given}: Euclidean distances take the values as they are.")
    if log and pseudocount:
        raise InputError("A pseudocount cannot be added to logs. Leave out one of the two.")
    data, factors = roles.arranged(obj, quiet=quiet)
    data = as_data(data, extra_dims=factors)
    for dim in factors:
        data = with_labels(data, dim)
        if not data.sizes[dim]:
            raise InputError(f"The dim {dim!r} is empty. Check the selection before this.")
    samples = check_table(data, pseudocount, log=bool(log), allow_negative=True)
    if real:
        return samples
    check_values(data, samples.survey, fixes={"negative": _IF_LOGITS})
    if log and not quiet:
        _warn_of_probabilities(data)
    return as_distributions(samples, quiet=quiet)


def _warn_of_probabilities(logs: xr.DataArray) -> None:
    tried = logs[np.linspace(0, len(logs) - 1, _ROWS_TRIED).astype(int)].values
    if tried.min() >= 0 and np.allclose(tried.sum(axis=-1, dtype=float), 1, atol=0.02):
        warn(
            "These values look like probabilities, since none is negative and they sum to 1, but "
            "they are read as logs. Leave out log=True or, to project them onto an embedding that "
            "was made with it, pass numpy.log(probabilities)."
        )


def _from_model(model: Model) -> Samples:
    points, extensive = model.listed_points(), model.extensive.values
    dim = str(points.dims[0])
    logits = partial(model.manifold.energy, sign=-1.0)
    samples = Samples(
        Table(points.values),
        np.arange(len(points)),
        xr.Dataset(coords=coords_over(points, dim)),
        xr.Dataset(coords=coords_over(model.extensive, "state")),
        Reader(Reading("logits" if model.family.normalised else "log_rates"), logits),
        dim,
        model=model,
    )
    if not model.family.normalised:
        bounds = np.abs(samples.table.array) @ np.abs(extensive).max(axis=1) - model.offset.min()
        if bounds.max() > _LARGEST_LOG_RATE and (huge := samples.map(_overflows)).any():
            raise InputError(
                f"The model's rates exp(−λY) are too large to work with at {dim} "
                f"{name_some(samples.labels[huge])}. Leave those out, or check the scale of λ."
            )
    return samples


def _overflows(log_rates: Array, reading: Reading) -> Array:
    return log_rates.max(axis=1) > _LARGEST_LOG_RATE


def as_distributions(samples: Samples, *, quiet: bool = False) -> Samples:
    """Leave out empty samples, and refuse those with an empty factor."""
    samples = samples.filled(quiet=quiet)
    if samples.survey and not samples.reading.pseudocount and samples.survey.has_empty_factor.any():
        raise InputError(
            f"In the samples {name_some(samples.labels[samples.survey.has_empty_factor])} some "
            f"factor along {samples.independent!r} is all zero, so it is no distribution. Leave it "
            "out, or pass pseudocount=."
        )
    return samples
