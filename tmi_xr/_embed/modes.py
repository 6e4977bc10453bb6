"""What every route to an embedding ends in, and the Dataset made of it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from tmi_xr._arrays import Array, fixed_signs
from tmi_xr._embed.spectrum import explained_stress, signature
from tmi_xr._errors import InputError, warn
from tmi_xr._schema.arguments import whole_number
from tmi_xr._schema.names import FORMAT, check_format

_OVER_MODES = ("eigenvalue", "signature", "explained_stress", "projection_shift")
_TAKEN = (
    *_OVER_MODES,
    "embedding",
    "mode",
    "projection",
    "anchor",
    "feature",
    "axes",
    "state_mean",
)


@dataclass(frozen=True)
class Modes:
    """Coordinates, with the affine map that places a new point: inputs·projection + shift.

    The inputs are its squared distances to the `anchors` or, if there are none, its features.
    """

    points: Array
    values: Array
    rest: float  # Σe² over the modes left out
    inertia: float  # Σe over all the space-like modes, kept or not
    projection: Array
    shift: Array
    anchors: Array | None = None  # positions in the source
    attrs: dict[str, Any] = field(default_factory=dict)

    def with_fixed_signs(self) -> "Modes":
        signs = fixed_signs(self.points)
        for array in (self.points, self.projection, self.shift):
            array *= signs
        return self


def capped(n_modes: Any, n_points: int, rank: int | None = None) -> int:
    """Check `n_modes`, and cap it at what there is to find."""
    n_modes = whole_number("n_modes", n_modes)
    if n_points < 2:
        raise InputError(
            f"An embedding needs 2 samples or more, and there is {n_points}. To place one sample "
            "among others, use embedding.tmi.project(sample, reference)."
        )
    return min(n_modes, n_points - 1, rank or n_modes)


def as_dataset(modes: Modes, points: xr.Dataset, dim: str, **attrs: Any) -> xr.Dataset:
    """Label the modes. `points` holds the coords along `dim`."""
    stress = explained_stress(modes.values, modes.rest)
    norm = float(np.sqrt(np.sum(modes.values**2) + modes.rest))  # of W
    sums = {"norm": norm, "inertia": float(modes.inertia)}
    over_modes = {
        "eigenvalue": (modes.values, "eigenvalue of W = −½·JDJ"),
        "signature": (signature(modes.values), "+1 space-like, −1 time-like"),
        "explained_stress": (stress, "explained stress, cumulative"),
        "projection_shift": (modes.shift, "constant term of the projection"),
    }
    inputs = "feature" if modes.anchors is None else "anchor"
    # As a coord, `projection` is not broadcast over the samples by `where` and `concat`.
    coords: dict[str, Any] = {
        "mode": np.arange(len(modes.values)),
        "projection": ((inputs, "mode"), modes.projection, {"long_name": "weights for project"}),
    }
    if modes.anchors is not None:
        coords["anchor"] = points[dim].values[modes.anchors]
    frame = xr.Dataset(
        {name: ("mode", v, {"long_name": text}) for name, (v, text) in over_modes.items()},
        coords,
        {"tmi_format": FORMAT, "method": "exact", **sums, **attrs, **modes.attrs},
    )
    return with_points(frame, modes.points, points, dim)


def with_points(frame: xr.Dataset, values: Array, points: xr.Dataset, dim: str) -> xr.Dataset:
    """Put points into a Dataset that describes the modes."""
    for name in _TAKEN:
        if name in points.coords:
            warn(f"An embedding has its own {name!r}, so that coord is now '{dim}_{name}'.")
            points = points.rename({name: f"{dim}_{name}"})
    # The variable has the attrs too, because there they survive a merge.
    embedding = xr.Variable((dim, "mode"), values, {"long_name": "coordinate", **frame.attrs})
    variables = {"embedding": embedding, **{name: frame[name].variable for name in frame}}
    return xr.Dataset(variables, {**frame.coords, **points.coords}, dict(frame.attrs))


def as_embedding(obj: xr.Dataset | xr.DataArray) -> tuple[xr.Dataset, str]:
    """Check an embedding. Return it in memory over (dim, mode), and the name of that dim."""
    if not isinstance(obj, xr.Dataset) or not {"embedding", *_OVER_MODES[:3]} <= set(obj.variables):
        raise InputError(
            "This needs an embedding: the whole Dataset, with all of its variables. "
            "Call inpca or iskl first, as in model.tmi.inpca(3)."
        )
    attrs = {**obj.attrs, **obj["embedding"].attrs}
    attrs.pop("long_name", None)
    check_format(attrs, "embedding")
    if "mode" not in obj.dims:
        raise InputError("This embedding has lost its 'mode' dim. Select with .sel(mode=[0]).")
    obj = obj.assign_attrs(attrs)
    if obj["embedding"].ndim == 1:
        obj = obj.assign(embedding=_one_point(obj["embedding"]))
    dims = [str(dim) for dim in obj["embedding"].dims if dim != "mode"]
    spread = [
        n for n in (*_OVER_MODES, "axes", "state_mean") if n in obj and dims[0] in obj[n].dims
    ]
    # `where` and `concat` repeat these for every sample.
    if len(dims) > 1 or any((obj[n].max(dims[0]) != obj[n].min(dims[0])).any() for n in spread):
        raise InputError(
            "These points come from different embeddings, whose modes do not match. Place new "
            "samples with embedding.tmi.project(new, reference), and then join them."
        )
    obj = obj.assign({name: obj[name].max(dims[0], keep_attrs=True) for name in spread})
    return obj.assign(embedding=obj["embedding"].transpose(dims[0], "mode").compute()), dims[0]


def _one_point(embedding: xr.DataArray) -> xr.DataArray:
    return embedding.expand_dims("step" if "step" in embedding.coords else "sample")
