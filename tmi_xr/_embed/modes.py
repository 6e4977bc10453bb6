"""An embedding as a Dataset."""

import numpy as np
import xarray as xr

from tmi_xr._arrays import Array, fixed_signs
from tmi_xr._embed.inputs import DEPTH
from tmi_xr._embed.scaling import KEPT_UP_TO, Bands, Modes
from tmi_xr._errors import InputError, warn
from tmi_xr._model import FAMILIES
from tmi_xr._schema.arguments import whole_number
from tmi_xr._schema.names import FORMAT, check_format

DISTANCES = "tmi_distances"  # D, for tests, where the modes do not hold all of it
OF_THE_MODES = ("eigenvalue", "signature", "explained_stress", "projection_shift")
OF_PCA = ("axes", "state_mean")
_TAKEN = (*OF_THE_MODES, *OF_PCA, "embedding", "mode", "projection", "anchor", "feature")


def capped(n_modes: int, n_points: int, rank: int | None = None) -> int:
    """Check `n_modes`, and cap it at what there is to find."""
    n_modes = whole_number("n_modes", n_modes)
    if n_points < 2:
        raise InputError(
            f"An embedding needs 2 samples or more, and there is {n_points}. To place one sample "
            "among others, use embedding.tmi.project(sample, reference)."
        )
    return min(n_modes, n_points - 1, rank or n_modes)


def as_dataset(modes: Modes, points: xr.Dataset, dim: str, **attrs: object) -> xr.Dataset:
    """Label the modes, and fix their signs. `points` holds the coords along `dim`."""
    values, _, rest, inertia = modes.spectrum
    left = np.sqrt(np.cumsum(np.append(values**2, rest)[::-1])[::-1])  # ‖W − W_k‖ for k = 0, 1, …
    stress = 1 - left[1:] / left[0] if left[0] else np.ones(len(values))
    if attrs.get("axes") != "components":
        signs = fixed_signs(modes.points)
        for array in (modes.points, modes.projection, modes.shift):
            array *= signs
    over_modes = {
        "eigenvalue": (values, "eigenvalue of W = −½·JDJ"),
        "signature": (np.where(values < 0, -1, 1), "+1 space-like, −1 time-like"),
        "explained_stress": (stress, "explained stress, cumulative"),
        "projection_shift": (modes.shift, "constant term of the projection"),
    }
    inputs, labels = "feature" if modes.anchors is None else "anchor", points[dim].values
    # As a coord, `projection` is not broadcast over the samples by `where` and `concat`.
    projection = (inputs, "mode"), modes.projection, {"long_name": "weights for project"}
    sums = {"norm": float(left[0]), "inertia": float(inertia)}
    frame = xr.Dataset(
        {name: ("mode", v, {"long_name": text}) for name, (v, text) in over_modes.items()},
        {"mode": np.arange(len(values)), "projection": projection},
        {"tmi_format": FORMAT, "method": "exact", **sums, **attrs, **modes.attrs},
    )
    if modes.anchors is not None:
        frame.coords["anchor"] = labels[modes.anchors]
    result = with_points(frame, modes.points, points, dim)
    if modes.distances is None or is_whole(result):
        return result
    other = "tmi_other" if modes.anchors is None else "anchor"
    distances = (dim, other), modes.distances, {"long_name": "squared distance"}
    return result.assign({DISTANCES: distances}).assign_coords({other: labels})


def with_points(frame: xr.Dataset, values: Array, points: xr.Dataset, dim: str) -> xr.Dataset:
    """Put points into a Dataset that describes the modes."""
    for name in _TAKEN:
        if name in points.coords:
            warn(f"An embedding has its own {name!r}, so that coord is now '{dim}_{name}'.")
            points = points.rename({name: f"{dim}_{name}"})
    # The variable has the attrs too, because there they survive a merge.
    embedding = xr.Variable((dim, "mode"), values, {"long_name": "coordinate", **frame.attrs})
    variables = {"embedding": embedding, **{name: frame[name].variable for name in frame}}
    result = xr.Dataset(variables, {**frame.coords, **points.coords}, dict(frame.attrs))
    return result.reset_coords({DEPTH} & {*result.coords})  # `concat` can fill a variable's gaps


def as_embedding(obj: xr.Dataset | xr.DataArray) -> tuple[xr.Dataset, str]:
    """Check an embedding. Return it in memory over (dim, mode), and the name of that dim."""
    needed = {"embedding", *OF_THE_MODES[:3]}
    if not isinstance(obj, xr.Dataset) or not needed <= set(obj.variables):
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
        obj["embedding"] = obj["embedding"].expand_dims("step" if "step" in obj else "sample")
    dims = [str(dim) for dim in obj["embedding"].dims if dim != "mode"]
    spread = [n for n in (*OF_THE_MODES, *OF_PCA) if n in obj and dims[0] in obj[n].dims]
    # `where` and `concat` repeat these for every sample.
    if len(dims) > 1 or any((obj[n].max(dims[0]) != obj[n].min(dims[0])).any() for n in spread):
        raise InputError(
            "These points come from different embeddings, whose modes do not match. Place new "
            "samples with embedding.tmi.project(new, reference), and then join them."
        )
    obj = obj.assign({name: obj[name].max(dims[0], keep_attrs=True) for name in spread})
    return obj.assign(embedding=obj["embedding"].transpose(dims[0], "mode").compute()), dims[0]


def is_whole(embedding: xr.Dataset) -> bool:
    """Tell whether the modes that it holds give back every distance."""
    if "norm" not in embedding.attrs:
        return bool(np.isclose(embedding["explained_stress"].max(), 1))
    return bool(np.linalg.norm(embedding["eigenvalue"]) >= (1 - 1e-12) * embedding.attrs["norm"])


def is_fitted(embedding: xr.Dataset) -> bool:
    """Tell whether it is of a model, so that its shares are of the fitted variation alone."""
    return embedding.attrs.get("source") in FAMILIES


def with_all_modes(obj: xr.Dataset | xr.DataArray) -> xr.Dataset:
    """Return an embedding's points and coords, with the modes that were left out."""
    embedding, dim = as_embedding(obj)
    if not np.isfinite(embedding["embedding"]).all():
        raise InputError("The embedding holds NaN. Select samples with .sel, not with .where.")
    if is_whole(embedding):
        return embedding
    if DISTANCES in embedding:
        kept = embedding[DISTANCES].transpose(dim, ...)
        square = kept.reindex({kept.dims[1]: embedding[dim].values}).values
        if np.isfinite(square).all() and not square.diagonal().any():
            modes = Bands([square.copy()]).modes(len(square))
            points, signs = ((dim, "mode"), modes.points), ("mode", np.sign(modes.spectrum.values))
            return embedding.drop_dims("mode").assign(embedding=points, signature=signs)
    raise InputError(
        "This embedding holds only some modes, and a test needs the distances whole. It keeps them "
        f"for up to {KEPT_UP_TO:,} samples that were embedded together, under their own labels. "
        "Call permanova on what was embedded: the table, the model or the squared distances."
    )
