"""Arguments that name a coord, or are one."""

import xarray as xr

from tmi_xr._errors import InputError, name_some


def values_along(
    obj: xr.Dataset | xr.DataArray, what: object, dim: str, argument: str
) -> xr.DataArray:
    """Return the DataArray along `dim` that an argument names or is, matched by label."""
    if isinstance(what, xr.DataArray):
        if what.dims != (dim,):
            raise InputError(f"{argument}= must lie along {dim!r} alone, not {what.dims}.")
        if dim in what.indexes and dim in obj.indexes:
            if len(lacking := obj.indexes[dim].difference(what.indexes[dim], sort=False)):
                raise InputError(f"{argument}= has no value for {name_some(lacking)}. Add them.")
            return what.sel({dim: obj.indexes[dim]})
        if what.size != obj.sizes[dim]:
            raise InputError(f"{argument}= has {what.size} values, and needs {obj.sizes[dim]}.")
        return what
    variables = obj.variables if isinstance(obj, xr.Dataset) else obj.coords
    choices = [name for name in variables if obj[name].dims == (dim,)]
    if not isinstance(what, str) or what not in [*choices, dim]:
        raise InputError(
            f"{argument}= must name a coord along {dim!r}, or be a DataArray, but it is "
            f"{name_some([what])}. The choices are {name_some(choices, 30)}."
        )
    return obj[what]
