"""What an embedding can be made of: data, or a model."""

from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._arrays.reading import Reader, Reading
from tmi_xr._blocks.table import Table
from tmi_xr._embed.options import USUAL, Options
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._samples.samples import Samples, check_table
from tmi_xr._schema.data import as_data, check_values, with_labels
from tmi_xr._schema.model import Model, as_model
from tmi_xr._schema.names import coords_over, kind_of

DEPTH = "tmi_depth"  # each sample's number of counts, by which a test may refuse
_LARGEST_LOG_RATE = 150.0  # beyond this, ‖W‖² overflows
_ROWS_TRIED = 4  # logs that sum to 1 in so many rows are no accident
_IF_LOGITS = (
    "If they are logits or log-probabilities, pass log=True. An embedding that was made without it "
    "takes only counts or probabilities in project. For other real values, use pca."
)


def as_samples(obj: xr.Dataset | xr.DataArray, options: Options, *, real: bool = False) -> Samples:
    """Check data or a model. With `real`, rows are any real vectors, and none counts as empty."""
    names = ("pseudocount", "independent", "log")
    given = " and ".join(f"{name}=" for name in names if getattr(options, name))
    if kind_of(obj) == "embedding":
        raise InputError("This is an embedding already. Call this on the data or the model.")
    if kind_of(obj) == "model":
        if given:
            raise InputError(f"Leave out {given}: a model has no zeros, logs or factors to treat.")
        if options.dims != USUAL.dims:
            raise InputError("Leave out sample= and state=: a model knows its own dims.")
        model = as_model(obj)
        return _with_depths(_from_model(model), model.depths)
    if real and given:
        raise InputError(f"Leave out {given}: Euclidean distances take the values as they are.")
    data = options.arranged(obj)
    factors = tuple(map(str, data.dims[1:-1]))
    data = as_data(data, extra_dims=factors)
    for dim in factors:
        data = with_labels(data, dim)
        if not data.sizes[dim]:
            raise InputError(f"The dim {dim!r} is empty. Check the selection before this.")
    samples = check_table(data, options.pseudocount, log=options.log, allow_negative=True)
    if not real:
        check_values(data, samples.survey, fixes={"negative": _IF_LOGITS})
        if options.log and not options.quiet:
            _warn_of_probabilities(data)
        samples = as_distributions(samples, quiet=options.quiet)
    counted = not options.log and not factors and (samples.survey.whole or not real)
    return _with_depths(samples, samples.survey.totals if counted else None)


def _with_depths(samples: Samples, depths: Array | None) -> Samples:
    if depths is None or depths.size != len(samples) or depths.min() <= 0 or depths.max() < 2:
        return samples  # these are no counts
    coord = samples.dim, depths.ravel(), {"long_name": "total of the sample"}
    return replace(samples, points=samples.points.assign_coords({DEPTH: coord}))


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
