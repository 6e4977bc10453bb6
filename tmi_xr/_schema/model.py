"""A checked model, and what it knows of itself."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._model import FAMILIES, Family, Manifold, with_dispersion
from tmi_xr._model.prior import Prior
from tmi_xr._schema.arguments import one_of
from tmi_xr._schema.data import expand_sample, with_labels
from tmi_xr._schema.migration import migrated
from tmi_xr._schema.names import LONG_NAMES, check_format, kind_of
from tmi_xr._schema.prior import stored_prior

# What says which manifold a model is, whatever points lie on it.
_PRIOR = ("ridge_factor", "prior_factor")
_PROFILE_CELLS, _FEWEST_POINTS = 2**22, 256  # which give the mean q well enough to compare with
_MANIFOLD = (
    "extensive",
    *_PRIOR,
    "fit_information",
    "fit_profile",
    "known_extensive",
    "known_mean",
    "known_shift",
)


@dataclass(frozen=True)
class Model:
    """A checked model, whose family makes q of the energies λY + offset."""

    dataset: xr.Dataset
    intensive: xr.DataArray  # (..., component): over sample, step or nothing else; may be lazy
    extensive: xr.DataArray  # (component, state), float64, in memory
    offset: Array  # (state,): the energy of the known components at their mean
    family: Family

    @property
    def manifold(self) -> Manifold:
        return Manifold(self.extensive.values, self.offset, self.family)

    @property
    def prior(self) -> Prior:
        """The penalty on λ and Y, in the model's present gauge."""
        return stored_prior(self.dataset, len(self.extensive))

    @property
    def has_learned_prior(self) -> bool:
        return "prior_factor" in self.dataset

    @property
    def states(self) -> pd.Index:
        return self.extensive.indexes["state"]

    @property
    def pseudocount(self) -> float:
        return float(self.extensive.attrs.get("tmi_pseudocount", 0))

    @property
    def likelihood(self) -> Family:
        """The family with its dispersion. `family` is enough for all that speaks of q alone."""
        return with_dispersion(self.family, float(self.extensive.attrs.get("tmi_dispersion", 0)))

    @property
    def had_missing_cells(self) -> bool:
        return bool(self.extensive.attrs.get("tmi_missing"))

    @property
    def method(self) -> str:
        return self.extensive.attrs.get("tmi_method", "exact")

    @property
    def whole_weight(self) -> float:
        """The weight of all samples that shaped Y, of which the model may list only some."""
        return float(self.extensive.attrs["tmi_fit_weight"])

    @property
    def depths(self) -> Array | None:
        """Each sample's total without the pseudocount, if the model records it."""
        if "fit_total" not in self.dataset:
            return None
        totals = self.dataset["fit_total"].values
        return np.maximum(totals - self.pseudocount * len(self.states), 1e-15 * totals)

    @property
    def holds_counts(self) -> bool:
        """Whether nearly all depths are exactly whole, which those of percentages are not."""
        if (depths := self.depths) is None:
            return False
        whole = np.abs(depths - np.rint(depths)) <= 1e-9 * self.pseudocount * len(self.states)
        return bool(whole.sum() >= 0.9 * whole.size and not (depths.size and (depths < 1.5).all()))

    @property
    def known_extensive(self) -> Array:
        return self.dataset["known_extensive"].transpose("known", ...).values

    @property
    def mean_profile(self) -> Array:
        """The mean q of the fit's samples, or else of an even spread of the model's points."""
        if "fit_profile" in self.dataset:
            total = self.dataset["fit_profile"].values
        else:
            points, manifold = self.own_factors()
            listed = points.values.reshape(-1, size := points.shape[-1])
            most = max(_FEWEST_POINTS, _PROFILE_CELLS // len(self.states))
            total = manifold.mean(listed if len(listed) else np.zeros((1, size)), most)
        return np.maximum(total / total.sum(), 1e-300)

    def own_factors(self) -> tuple[xr.Variable, Manifold]:
        """Return points and a manifold on which each sample has its own covariates."""
        ds, points = self.dataset, self.intensive.variable
        if "known_extensive" not in ds:
            return points, self.manifold
        # The points of a path lie at the mean covariates.
        known = (ds.get("known_intensive", ds["known_mean"]) - ds["known_mean"]).variable
        known = known.set_dims(
            {**dict(list(points.sizes.items())[:-1]), "known": known.sizes["known"]}
        )
        joined = xr.Variable.concat([points, xr.Variable(points.dims, known.data)], "component")
        extensive = np.vstack([self.extensive.values, self.known_extensive])
        return joined, Manifold(extensive, self.offset, self.family)

    def with_one_sample_dim(self) -> "Model":
        """Undo the selection of one sample."""
        ds = self.dataset
        if self.intensive.ndim == 1:
            own = [name for name, v in ds.variables.items() if not v.ndim and name != "component"]
            own += [name for name in ("intensive", "known_intensive") if name in ds]
            widened = {name: ds[name].variable.set_dims(["sample", *ds[name].dims]) for name in own}
            coords = {name: widened.pop(name) for name in own if name in ds.coords}
            return as_model(ds.drop_vars(own).assign(widened).assign_coords(coords))
        return self

    def listed_points(self) -> xr.DataArray:
        """Return λ over one labelled dim and `component`."""
        points = self.intensive
        if points.ndim == 1:
            points = expand_sample(points)
        if points.ndim > 2:
            raise InputError(
                f"The model's points lie over {points.dims[:-1]}, and an embedding needs one dim. "
                f"Choose some with .isel, or join the dims with .stack(point={points.dims[:-1]})."
            )
        if not len(points):
            raise InputError("The model has no samples. Check the selection before this.")
        return with_labels(points, str(points.dims[0]))

    def regauged(self, change: Array, components: ArrayLike | None = None) -> xr.Dataset:
        """Return it with Y → change·Y and λ → λ·change⁻¹, which leaves q and `transform` alone.

        `components` are new labels; by default 0, 1, ….
        """
        ds = self.dataset
        labels = np.arange(len(change)) if components is None else np.asarray(components)
        moved = self.intensive.data @ np.linalg.inv(change)
        changed = {
            "intensive": self.intensive.variable.copy(data=moved),
            "extensive": self.extensive.variable.copy(data=change @ self.extensive.values),
        }
        if "known_shift" in ds:
            shift = ds["known_shift"].variable
            changed["known_shift"] = shift.copy(data=shift.values @ np.linalg.inv(change))
        for name in set(_PRIOR) & set(ds):
            factor = ds[name].variable.transpose(..., "component", "ridge_axis")
            changed[name] = factor.copy(data=change @ factor.values)
        result = ds.drop_dims("component").assign(changed).assign_coords(component=labels)
        return result[[name for name in ds.data_vars if name in result]]

    def points(self, at: xr.DataArray | None = None) -> xr.DataArray:
        """Return `at`, or else the model's own λ, with `component` last and in Y's order."""
        if at is None:
            return self.intensive
        if not isinstance(at, xr.DataArray) or "component" not in at.dims:
            raise InputError(
                "Points must be a DataArray with a 'component' dim, such as "
                "xr.DataArray([0.5, 1.0], dims='component')."
            )
        components = self.extensive.indexes["component"]
        if at.sizes["component"] != len(components):
            raise InputError(
                f"The points have {at.sizes['component']} components, and the model has "
                f"{len(components)}. Give one value for each."
            )
        if "component" in at.indexes:
            if set(at.indexes["component"]) != set(components):
                raise InputError(
                    f"The points' components are {name_some(at.indexes['component'])}, and the "
                    f"model's are {name_some(components)}. Use the same labels, or none."
                )
            at = at.sel(component=components.values)
        at = at.assign_coords(component=components.values).transpose(..., "component")
        return finite(at.astype(np.float64), "The points hold")

    def at(self, intensive: xr.DataArray) -> xr.Dataset:
        """Return a model Dataset with other points on the same manifold."""
        result = self.dataset[[name for name in _MANIFOLD if name in self.dataset]]
        # Scalar coords are what is left of one selected sample.
        result = result.drop_vars([name for name, c in result.coords.items() if not c.ndim])
        result["intensive"] = intensive.assign_attrs(long_name="λ")
        result.attrs = {}
        return result[["intensive", *(name for name in _MANIFOLD if name in result)]]


def as_model(obj: xr.Dataset | xr.DataArray) -> Model:
    """Check that `obj` is a model, and return its parts."""
    if "tmi_extensive" in getattr(obj, "data_vars", ()):
        raise InputError(
            "This needs the model, and not its topics. To keep topics through an update, call "
            "model.tmi.update(data).tmi.topics(like=topics)."
        )
    if not isinstance(obj, xr.Dataset) or kind_of(obj) != "model":
        raise InputError(
            "This needs a model, with the variables 'intensive' and 'extensive'. "
            "Call fit first: model = data.tmi.fit()."
        )
    for name in ("intensive", "extensive"):
        if name not in obj:
            raise InputError(f"The model lacks {name!r}. Keep all of the variables that fit gave.")
    if "component" in obj.coords and obj["component"].ndim == 0:
        widened = [
            name for name in ("intensive", "extensive", "known_shift", *_PRIOR) if name in obj
        ]
        obj = obj.drop_vars([*widened, "component"]).assign(
            {name: obj[name].expand_dims("component") for name in widened}
        )
    obj = migrated(obj)
    extensive, intensive = obj["extensive"], obj["intensive"]
    check_format(extensive.attrs, "model")
    if set(extensive.dims) != {"component", "state"} or "state" in intensive.dims:
        raise InputError(
            f"'extensive' must lie over (component, state) alone and 'intensive' must not lie over "
            f"state, but they have {extensive.dims} and {intensive.dims}. .where and xr.concat "
            "broadcast them: select with model.sel(sample=mask), and join with "
            "xr.concat(models, 'sample', data_vars='minimal')."
        )
    if "component" not in intensive.dims:
        raise InputError(f"'intensive' needs a 'component' dim, but it has {intensive.dims}.")
    if "tmi_family" not in extensive.attrs:
        raise InputError(
            "'extensive' has lost its attrs, so the model's family is unknown. Rebuild it with "
            "tmi_xr.make_model(intensive, extensive, family=...)."
        )
    family = one_of("The model's tmi_family", extensive.attrs["tmi_family"], FAMILIES)
    extensive = extensive.transpose("component", "state").compute().astype(np.float64)
    extensive = with_labels(with_labels(extensive, "component"), "state")
    intensive = with_labels(intensive.transpose(..., "component"), "component")
    if "sample" in intensive.dims:
        intensive = with_labels(intensive, "sample")
    offset = np.zeros(extensive.sizes["state"])
    if "known_extensive" in obj:
        offset = obj["known_mean"].values @ obj["known_extensive"].transpose("known", ...).values
    return Model(
        obj,
        finite(intensive.astype(np.float64, copy=False), "'intensive' holds"),
        finite(extensive, "'extensive' holds"),
        offset,
        FAMILIES[family],
    )


def finite(array: xr.DataArray, subject: str) -> xr.DataArray:
    good = np.isfinite(array.values).all(axis=array.get_axis_num("component"))
    if not good.all():
        dims = [dim for dim in array.dims if dim != "component"]
        where = f" at {dims[0]} {name_some(array[dims[0]].values[~good])}" if len(dims) == 1 else ""
        raise InputError(
            f"{subject} NaN or infinite values{where}. Leave those out; if they come from a merge "
            "with data that has more labels, merge with join='inner'."
        )
    return array


def check_coord_names(data: xr.DataArray) -> None:
    """Refuse metadata whose name a model needs for itself."""
    own = {*LONG_NAMES, "component", "iteration", "ridge_axis", "prior_term", "known"}
    own |= {"known_covariate", "known_level"}
    if taken := [name for name, coord in data.coords.items() if coord.ndim and name in own]:
        raise InputError(
            f"A model uses these names itself, and the data have them as coords: "
            f"{name_some(taken)}. Rename them, as in .rename({taken[0]}='{taken[0]}_')."
        )
