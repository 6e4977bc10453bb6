"""How data or a model is read for an embedding: its values, and the parts that its dims play."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._arrays.reading import Reader, Reading
from tmi_xr._blocks.table import Table
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._samples.samples import Samples, check_table
from tmi_xr._schema.arguments import non_negative
from tmi_xr._schema.data import as_data, check_values, expand_sample, values_of, with_labels
from tmi_xr._schema.model import Model, as_model
from tmi_xr._schema.names import check_format, coords_over, kind_of, refuse_raw_view

DEPTH = "tmi_depth"  # each sample's number of counts, by which a test may refuse
_LARGEST_LOG_RATE = 150.0  # beyond this, ‖W‖² overflows
_ROWS_TRIED = 4  # logs that sum to 1 in so many rows are no accident
_IF_LOGITS = (
    "If they are logits or log-probabilities, pass log=True. An embedding that was made without it "
    "takes only counts or probabilities in project. For other real values, use pca."
)


@dataclass(frozen=True)
class Options:
    """The arguments that all embeddings share. The dims have the user's own names."""

    pseudocount: float = 0.0
    sample: tuple[str, ...] = ("sample",)
    state: str = "state"
    independent: str | None = None
    log: bool = False
    quiet: bool = False  # whether the user has had the warnings, or they do not apply

    @classmethod
    def of(
        cls,
        pseudocount: float = 0,
        sample: str | Sequence[str] | None = None,
        state: str | None = None,
        independent: str | None = None,
        log: bool = False,
    ) -> "Options":
        if not isinstance(log, bool | np.bool_):
            raise InputError(f"log must be True or False, not {log!r}.")
        if (pseudocount := non_negative("pseudocount", pseudocount)) and log:
            raise InputError("A pseudocount cannot be added to logs. Leave out one of the two.")
        sample, state = "sample" if sample is None else sample, "state" if state is None else state
        several = tuple(sample) if isinstance(sample, list | tuple) else (sample,)
        options = cls(pseudocount, several, state, independent, bool(log))
        names = [name for name in options.dims if isinstance(name, str)]
        if not several or len(set(names)) < len(options.dims):
            raise InputError(
                "independent must name one dim, state another, and sample one or more others, "
                f"but they are {independent!r}, {state!r} and {sample!r}. Join several into one "
                "with .stack(factor=[...])."
            )
        return options

    @classmethod
    def recorded(cls, attrs: Mapping[Hashable, Any], obj: xr.Dataset | xr.DataArray) -> "Options":
        """Return an embedding's options for other data, which may lack some dims of the samples."""
        dims, coords = getattr(obj, "dims", ()), getattr(obj, "coords", ())
        sample = [str(n) for n in np.ravel(attrs.get("sample_dims", ())) if n in (*dims, *coords)]
        state, independent = attrs.get("state_dim"), attrs.get("independent")
        if "sample" in dims and "sample" not in (*sample, state, independent):
            sample = []  # they are joined already
        own = sample or None, state if state in dims else None, independent
        return cls.of(attrs.get("pseudocount", 0), *own, bool(attrs.get("log")))

    @property
    def dims(self) -> tuple[str, ...]:
        factors = () if self.independent is None else (self.independent,)
        return (*self.sample, *factors, self.state)

    @property
    def attrs(self) -> dict[str, object]:
        """What an embedding of data records, so that `project` reads new samples alike."""
        own: dict[str, object] = {"pseudocount": self.pseudocount, "log": int(self.log)}
        own |= {"sample_dims": list(self.sample)} if self.sample != ("sample",) else {}
        named = {"state_dim": self.state, "independent": self.independent}
        return own | {key: name for key, name in named.items() if name not in (None, "state")}

    def arranged(self, obj: xr.Dataset | xr.DataArray) -> xr.DataArray:
        """Return the table over `sample`, any dim of factors, and `state`."""
        data = self._checked(obj)
        # A dim or coord that has one of the two names, and another role, is renamed.
        usual = {"sample": self.sample == ("sample",), "state": self.state == "state"}
        renamed = {n: f"{n}_" for n in usual if not usual[n] and n in (*data.dims, *data.coords)}
        *dims, state = (renamed.get(name, name) for name in self.dims)
        data = data.rename(renamed) if renamed else data
        data = data if data.dims == (*dims, state) else data.transpose(*dims, state)
        data = data if usual["state"] else data.rename({state: "state"})
        data = data if usual["sample"] else _joined(data, dims[: len(self.sample)])
        return _without_gaps(data, self.quiet) if len(self.sample) > 1 else data

    def _checked(self, obj: xr.Dataset | xr.DataArray) -> xr.DataArray:
        if isinstance(obj, xr.Dataset):
            check_format(obj.attrs, "table")
            refuse_raw_view(obj)
            tables = [n for n, values in obj.items() if self.state in values.dims] or list(obj)
            most = max((obj[name].ndim for name in tables), default=0)
            if len(tables := [name for name in tables if obj[name].ndim == most]) != 1:
                raise InputError(
                    f"One variable must hold the table, and {len(tables)} could: "
                    f"{name_some(tables)}. Choose one, as in ds[name].tmi."
                )
            obj = obj[tables[0]]
        elif not isinstance(obj, xr.DataArray):
            return as_data(obj)  # which refuses it
        if selected := [n for n in self.sample if n in obj.coords and not obj[n].ndim]:
            obj = expand_sample(obj) if selected == ["sample"] else obj.expand_dims(selected)
        if set(obj.dims) != set(self.dims):
            raise InputError(
                f"The table must have the dims {self.dims}, but it has {obj.dims}. Give each a "
                "part: sample= names those that tell samples apart, state= the one along which a "
                "distribution lies, and independent= one along which a sample has several. For "
                "example: inpca(sample=('run', 'epoch'), state='class', independent='example')."
            )
        return obj


USUAL = Options()


def _joined(data: xr.DataArray, dims: list[str]) -> xr.DataArray:
    """Make `sample` of the leading dims, which stay as coords. `stack` would copy the table."""
    for dim in dims:
        data = with_labels(data, dim)
    if len(dims) == 1:
        labels = ("sample", data[dims[0]].values, data[dims[0]].attrs)
        return data.rename({dims[0]: "sample"}).assign_coords({dims[0]: labels})
    shape, rest = data.shape[: len(dims)], data.dims[len(dims) :]
    points = xr.DataArray(np.zeros(shape), coords_over(data, *dims), dims).stack(sample=dims)
    coords = coords_over(with_labels(points, "sample"), "sample") | coords_over(data, *rest)
    values = values_of(data).reshape(points.size, *data.shape[len(dims) :])
    return xr.DataArray(values, coords, ("sample", *rest), attrs=data.attrs)


def _without_gaps(data: xr.DataArray, quiet: bool) -> xr.DataArray:
    """Leave out the samples that only pad a grid, as after runs of different lengths."""
    if not data.size:
        return data
    suspects = data[data.isel(dict.fromkeys(data.dims[1:], 0)).isnull().values]
    if not len(gaps := suspects.indexes["sample"][suspects.isnull().all(data.dims[1:]).values]):
        return data
    if not quiet:
        warn(f"{len(gaps):,} sample(s) that hold only NaN are left out: {name_some(gaps)}.")
    return data.drop_sel(sample=gaps)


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
