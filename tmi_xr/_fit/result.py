"""A solution as a model: in the conventional gauge, with its prior and its record."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._fit.known import Column, column_coords
from tmi_xr._fit.problem import Problem
from tmi_xr._fit.solve import Solution
from tmi_xr._model import Overdispersed
from tmi_xr._model.gauge import move_to_convention
from tmi_xr._schema.model import as_model
from tmi_xr._schema.names import FORMAT, NEWEST_FORMAT, variable
from tmi_xr._schema.prior import prior_variables


def as_dataset(
    problem: Problem,
    found: Solution,
    recipe: Mapping[str, object],
    columns: Sequence[Column],
    known: Array,
    basis: Array,
) -> xr.Dataset:
    """Return a model without labels. `basis` is `standard_basis`'s."""
    n_free, unit, family = problem.prior.n_free, problem.unit, problem.family
    point, prior = found.placed.point, problem.prior.times(unit)
    intensive = point.intensive.latest.values(n_free)
    extensive = family.centred(point.extensive.astype(np.float64).T)
    change = move_to_convention(intensive, extensive[:n_free])
    back = np.linalg.inv(change)
    attrs = {
        **recipe,
        "tmi_format": FORMAT,
        "tmi_family": family.name,
        "tmi_method": problem.plan.method,
        "tmi_count_weight": prior.count_weight,
        "tmi_fit_weight": unit * problem.weight.sum(),
    }
    if family is not family.plain:
        attrs |= {"tmi_format": 2, "tmi_dispersion": family.dispersion}
    if problem.missing:
        attrs["tmi_missing"] = 1
    parts = {
        "intensive": (("sample", "component"), intensive),
        "extensive": (("component", "state"), back @ extensive[:n_free]),
        "kl": (("sample",), found.kl),
        "loss": (("iteration",), unit * np.array(found.losses)),
        "fit_weight": (("sample",), unit * problem.weight),
        "fit_total": (("sample",), problem.totals),
        "fit_information": (("state",), unit * problem.state_information),
        **prior_variables(prior, change, back),
    }
    if "prior_factor" in parts:
        attrs["tmi_format"] = NEWEST_FORMAT
    coords = {"iteration": xr.Variable("iteration", np.arange(1, len(found.losses) + 1))}
    if columns:
        coords |= column_coords(columns)
        parts["known_intensive"] = ("sample", "known"), known
        parts["known_extensive"] = ("known", "state"), basis @ extensive[n_free:]
        parts["known_mean"] = ("known",), known.mean(axis=0)
    model = xr.Dataset({name: variable(name, *part) for name, part in parts.items()}, coords)
    model["extensive"].attrs.update(attrs)
    model["fit_profile"] = variable("fit_profile", ("state",), as_model(model).mean_profile)
    return model.assign_coords(component=np.arange(n_free)).assign_attrs(
        n_components=n_free,
        n_supported=found.n_supported,
        prior="learned" if "prior_factor" in parts else "ridge",
        ridge=float(f"{prior.strength:.12g}"),
        dispersion=float(family.dispersion),
        method=problem.plan.method,
        n_iter=len(found.losses),
        converged=int(found.reason == "tol"),
        stop_reason=found.reason,
        tol=found.tol,
    )


def in_words(problem: Problem, found: Solution, *, chose_size: bool) -> dict[str, str]:
    """Say what a fit chose and how well it did, as briefly as a model's display needs."""
    size, family = problem.prior.n_free, problem.family
    words = {"about_components": f"{size}, as asked for"}
    if not found.n_supported:
        words["about_components"] = f"{size}, but the samples hardly differ beyond noise"
    elif chose_size:
        words["about_components"] = f"{size}, chosen from the data"
    elif found.n_supported < size:
        words["about_components"] = f"{size}, of which the data support {found.n_supported}"
    if isinstance(family, Overdispersed):
        excess = family.usual_count(problem.totals, problem.shape.n_entries) * family.dispersion
        words["about_noise"] = f"counts vary {1 + excess:,.2f} times as much as by chance"

    null = problem.null_kl(np.maximum(problem.state_mass / problem.state_mass.sum(), 1e-300))
    if (differ := null > 1e-9).any():
        share = np.median(1 - found.kl[differ] / null[differ])
        words["about_fit"] = f"explains {max(share, 0):.0%} of a typical sample's deviance"
    return words
