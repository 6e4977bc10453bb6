"""Taking a problem from its start to a model."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._blocks.progress import progress_bar
from tmi_xr._errors import ConvergenceWarning, warn
from tmi_xr._fit.checkpoint import Checkpoint
from tmi_xr._fit.dispersion import descend_with_dispersion
from tmi_xr._fit.known import Column, column_coords
from tmi_xr._fit.problem import Placed, Problem
from tmi_xr._fit.settings import Settings
from tmi_xr._fit.start import Start
from tmi_xr._model import Family
from tmi_xr._model.gauge import move_to_convention
from tmi_xr._schema.names import FORMAT, NEWEST_FORMAT, variable
from tmi_xr._solvers.alternating import Descent, descend

_DOUBLE_BELOW_CELLS = 2**16  # so small that float64 costs nothing
_SURE_FALL = 0.05  # from an estimated first loss, past which the start is surely worse
_ADVICE = {
    "max_iter": "Raise max_iter or tol, or go on from here with init=model.",
    "stalled": "No step lowers the objective. Raise ridge or tol, or use fewer components.",
}


class Solution(NamedTuple):
    placed: Placed
    extensive: Array
    kl: Array
    family: Family  # with its φ
    losses: list[float]
    reason: str
    tol: float


def solve(
    problem: Problem,
    start: Callable[[], Start],
    settings: Settings,
    checkpoint: Checkpoint | None = None,
) -> Solution:
    tol, first = settings.tolerance(problem.cells), None
    with progress_bar(settings.progress, desc="fit", unit="pass") as bar:
        state = checkpoint and checkpoint.load()
        if not state:
            first = start()
            state = Descent(
                *first, double=problem.has_double and problem.cells < _DOUBLE_BELOW_CELLS
            )
            first = first if problem.stages[0].share < 1 else None

        def after_pass(state: Descent) -> None:
            bar.set_postfix(objective=f"{state.losses[-1] * problem.unit:.6g}", refresh=False)
            bar.update(len(state.losses) - bar.n)
            if checkpoint:
                checkpoint.save_if_due(state)

        limits = tol, settings.max_iter - 1, after_pass  # and a last pass
        if settings.dispersion == "auto":
            problem, reason = descend_with_dispersion(problem, state, *limits)
        else:
            reason = descend(problem, state, *limits)
        if checkpoint:
            checkpoint.save(state)
        best = state.best or state
        found = _last_pass(problem, Start(best.intensive, best.extensive), state.double)
        if (
            problem.stages[0].share < 1
            and state.losses
            and found[0] > (1 - _SURE_FALL) * state.losses[0]
        ):
            # From a good start, noisy steps can lose more than they gain.
            found = min(
                found, _last_pass(problem, first or start(), False), key=lambda each: each[0]
            )
        state.record(found[0], problem.sample_mass.sum())
        bar.update(len(state.losses) - bar.n)
    if reason != "tol":
        warn(
            f"The fit stopped ({reason}) after {len(state.losses)} passes, before its objective "
            f"fell by less than tol={tol:.3g} a pass. {_ADVICE[reason]}",
            ConvergenceWarning,
        )
    kl = problem.kl(*found[1:], double=state.double)
    return Solution(*found[1:], kl, problem.family, state.losses, reason, tol)


def _last_pass(problem: Problem, factors: Start, double: bool) -> tuple[float, Placed, Array]:
    """Bring every λ to its minimum, which is where `transform` will put it."""
    settled = problem.settle(*factors, double=double, gain=1e-16 if double else 1e-8, max_steps=100)
    return problem.objective(settled, factors.extensive), settled, factors.extensive


def as_dataset(
    problem: Problem,
    found: Solution,
    recipe: dict[str, Any],
    columns: Sequence[Column],
    known: Array,
    basis: Array,
) -> xr.Dataset:
    """Return a model without labels, in the conventional gauge. `basis` is `standard_basis`'s."""
    n_free, unit = problem.n_free, problem.unit
    intensive = problem.values(found.placed.intensive, found.extensive, n_free)
    back = np.linalg.inv(move_to_convention(intensive, found.extensive[:n_free]))
    extensive, prior = back @ found.extensive[:n_free], problem.prior.times(unit)
    attrs = {
        **recipe,
        "tmi_format": FORMAT,
        "tmi_family": problem.family.name,
        "tmi_method": problem.method,
    }
    if found.family.dispersion:
        attrs |= {"tmi_format": NEWEST_FORMAT, "tmi_dispersion": found.family.dispersion}
    if problem.missing:
        attrs["tmi_missing"] = 1
    parts = {
        "intensive": (("sample", "component"), intensive),
        "extensive": (("component", "state"), extensive),
        "kl": (("sample",), found.kl),
        "loss": (("iteration",), unit * np.array(found.losses)),
        "fit_weight": (("sample",), unit * problem.weight),
        "fit_total": (("sample",), problem.totals),
        "ridge_factor": (("component", "ridge_axis"), prior.in_gauge(back).root),
    }
    coords: dict[str, Any] = {"iteration": np.arange(1, len(found.losses) + 1)}
    if columns:
        coords |= column_coords(columns)
        parts["known_intensive"] = ("sample", "known"), known
        parts["known_extensive"] = ("known", "state"), basis @ found.extensive[n_free:]
        parts["known_mean"] = ("known",), known.mean(axis=0)
    model = xr.Dataset({name: variable(name, *part) for name, part in parts.items()}, coords)
    model["extensive"].attrs.update(attrs)
    return model.assign_coords(component=np.arange(n_free)).assign_attrs(
        n_iter=len(found.losses),
        ridge=float(f"{prior.ridge:.15g}"),
        dispersion=float(found.family.dispersion),
        method=problem.method,
        converged=int(found.reason == "tol"),
        stop_reason=found.reason,
        tol=found.tol,
    )
