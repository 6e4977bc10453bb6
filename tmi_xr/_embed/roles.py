"""Which of an array's dims play the parts of `sample` and `state`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._schema.data import expand_sample, with_labels
from tmi_xr._schema.names import check_format, coords_over, refuse_raw_view
from tmi_xr._schema.values import values_of

_PARTS = ("sample", "state")


@dataclass(frozen=True)
class Roles:
    """The user's own names."""

    sample: tuple[str, ...] = ("sample",)
    state: str = "state"
    independent: str | None = None

    @classmethod
    def of(cls, sample: Any = None, state: Any = None, independent: Any = None) -> "Roles":
        sample = "sample" if sample is None else sample
        several = tuple(sample) if isinstance(sample, list | tuple) else (sample,)
        roles = cls(several, "state" if state is None else state, independent)
        names = roles.names
        if (
            not several
            or not all(isinstance(n, str) for n in names)
            or len(set(names)) < len(names)
        ):
            raise InputError(
                "independent must name one dim, state another, and sample one or more others, "
                f"but they are {independent!r}, {roles.state!r} and {sample!r}. Join several into "
                "one with .stack(factor=[...])."
            )
        return roles

    @classmethod
    def recorded(cls, attrs: Mapping[Any, Any], obj: Any) -> "Roles":
        """Return an embedding's roles for other data, which may lack some dims of the samples."""
        dims, coords = getattr(obj, "dims", ()), getattr(obj, "coords", ())
        sample = [n for n in np.ravel(attrs.get("sample_dims", ())) if n in dims or n in coords]
        state, independent = attrs.get("state_dim"), attrs.get("independent")
        if "sample" in dims and "sample" not in (*sample, state, independent):
            sample = []  # they are joined already
        return cls.of(
            [str(n) for n in sample] or None, state if state in dims else None, independent
        )

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.sample, *self._factors, self.state)

    @property
    def _factors(self) -> tuple[str, ...]:
        return () if self.independent is None else (self.independent,)

    @property
    def attrs(self) -> dict[str, Any]:
        """What an embedding records, so that `project` reads new samples alike."""
        own = {"sample_dims": list(self.sample)} if self.sample != ("sample",) else {}
        named = {"state_dim": self.state, "independent": self.independent}
        return own | {key: name for key, name in named.items() if name not in (None, "state")}

    def arranged(self, obj: Any, *, quiet: bool = False) -> tuple[Any, tuple[str, ...]]:
        """Return the table over `sample` and `state`, and the name of any dim of factors."""
        if not isinstance(obj, xr.Dataset | xr.DataArray):
            return obj, self._factors
        data = self._checked(obj)
        # A name that is needed for another part steps aside.
        playing = {"sample": self.sample == ("sample",), "state": self.state == "state"}
        aside = {n: f"{n}_" for n in _PARTS if not playing[n] and n in (*data.dims, *data.coords)}
        *dims, state = (aside.get(name, name) for name in self.names)
        data = data.rename(aside) if aside else data
        data = data if data.dims == (*dims, state) else data.transpose(*dims, state)
        data = data if playing["state"] else data.rename({state: "state"})
        sample, factors = dims[: len(self.sample)], tuple(dims[len(self.sample) :])
        data = data if playing["sample"] else _joined(data, sample)
        return (_without_gaps(data, quiet) if len(sample) > 1 else data), factors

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
        if selected := [n for n in self.sample if n in obj.coords and not obj[n].ndim]:
            obj = expand_sample(obj) if selected == ["sample"] else obj.expand_dims(selected)
        if set(obj.dims) != set(self.names):
            raise InputError(
                f"The table must have the dims {self.names}, but it has {obj.dims}. Give each a "
                "part: sample= names those that tell samples apart, state= the one along which a "
                "distribution lies, and independent= one along which a sample has several. For "
                "example: inpca(sample=('run', 'epoch'), state='class', independent='example')."
            )
        return obj


USUAL = Roles()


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
