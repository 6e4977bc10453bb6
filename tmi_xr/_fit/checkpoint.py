"""Saving a fit's progress, so that the same call can take it up again."""

import hashlib
import json
import time
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError
from tmi_xr._fit.learning import Learner
from tmi_xr._fit.problem import Problem
from tmi_xr._fit.settings import Settings
from tmi_xr._model import with_dispersion
from tmi_xr._model.prior import Penalty
from tmi_xr._passes.counts import Counts
from tmi_xr._passes.ranks import mixed, row_digests
from tmi_xr._samples.samples import Samples
from tmi_xr._schema.model import as_model
from tmi_xr._schema.names import NEWEST_FORMAT, check_format
from tmi_xr._solvers.alternating import Descent, Outcome
from tmi_xr._store import Location, check_writable, is_store, location_of, open_store, save

_OF_SOLVER = ("double", "streak", "step_length", "falls", "stage", "slack", "settled")
_OF_LEARNER = ("learning", "sizes", "n_fitted", "any_supported", "dispersed")
_OF_PRIOR = ("known_ridge", "count_weight", "constant")
_WORK_PER_WRITE = 5  # so that writing takes a sixth of the time at most


def _fingerprint(problem: Problem, settings: Settings, samples: Samples) -> dict[str, str]:
    """Describe all that decides a fit's path. `tol` and `max_iter` only say where it ends.

    A key that a checkpoint lacks counts as "", so a new option must give "" where it is not used.
    """
    graph, unit, labels = problem.prior.laplacian, problem.unit, (samples.labels, samples.states)
    init = None if settings.init is None else as_model(settings.init).extensive.values
    table, method = np.concatenate(problem.sweep.gather(_row_digests)), problem.plan.method
    return {
        "data": _digest(table, *(pd.util.hash_array(index.to_numpy(object)) for index in labels)),
        "n_components": str(settings.n_components),
        "family": problem.family.name,
        "pseudocount": repr(settings.pseudocount),
        # In float32, since the last bits of a sum depend on how the table is cut.
        "weights": _digest(problem.weight.astype(np.float32), np.float32(np.log(unit))),
        "ridge": settings.ridge if isinstance(settings.ridge, str) else f"{settings.ridge:.6g}",
        "baseline or covariates": _digest(problem.known.astype(np.float32)),
        "smoothness": repr(settings.smoothness),
        "graph": "" if graph is None else _digest(graph.indices, graph.data.astype(np.float32)),
        "init": "" if init is None else _digest(init),
        "rng": str(problem.seed),
        "method": "" if method == "exact" else method,
        "dispersion": str(settings.dispersion or ""),
        "missing": _digest_of_gaps(problem),
    }


def _row_digests(counts: Counts) -> Array:
    return row_digests(counts.rows)


def _digest_of_gaps(problem: Problem) -> str:
    if not problem.missing:
        return ""
    n_samples, n_states, _ = problem.shape
    keys = mixed(np.arange(1, 1 + max(n_samples, n_states), dtype=np.uint64))
    return str(problem.missing.times(keys[:n_states]) @ keys[:n_samples] or "")


def _digest(*arrays: Array | np.float32) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def as_begun(settings: Settings) -> Settings:
    """Keep what the defaults chose when a checkpoint was begun, where they might now differ."""
    path = _path(settings)
    attrs = open_store(path).attrs if is_store(path) else {}
    if "tmi_checkpoint" not in attrs:
        return settings
    theirs = json.loads(attrs["tmi_checkpoint"])
    begun: dict[str, Any] = {"method": theirs.get("method") or "exact"}
    if "tmi_learned" not in attrs:  # formats 1 and 2, whose defaults learned nothing
        begun |= {"ridge": float(theirs["ridge"])} | (
            {} if theirs.get("dispersion") else {"dispersion": 0}
        )
        if theirs["baseline or covariates"] == _digest():
            settings = replace(settings, baseline=False)
    return replace(settings, **{k: v for k, v in begun.items() if getattr(settings, k) == "auto"})


def _path(settings: Settings) -> Location:
    assert settings.checkpoint is not None
    return location_of(settings.checkpoint, settings.storage_options)


class Checkpoint:
    def __init__(self, learner: Learner, settings: Settings, samples: Samples) -> None:
        self._path, self._learner, self._problem = _path(settings), learner, learner.problem
        self._fingerprint = _fingerprint(learner.problem, settings, samples)
        check_writable(self._path, overwrite=True)
        self._due = 0.0
        self._passes_saved = 0

    def load(self) -> Descent | None:
        """Put what was learned back into the problem, and return the solver's state."""
        if not is_store(self._path):
            return None
        stored, problem = self._checked(open_store(self._path)), self._problem
        losses, solver = stored["losses"].values.tolist(), json.loads(stored.attrs["tmi_solver"])
        self._passes_saved = len(losses)
        solver["stage"] = min(solver.get("stage", 0), len(problem.plan.stages) - 1)
        if "tmi_learned" in stored.attrs:
            learned = json.loads(stored.attrs["tmi_learned"])
            vars(self._learner).update({name: learned[name] for name in _OF_LEARNER})
            problem.family = with_dispersion(problem.family, learned["dispersion"])
            problem.state_information, parts = stored["information"].values, stored["prior"].values
            problem.prior = replace(
                problem.prior,
                on_samples=Penalty(*parts[:2]),
                on_free_states=Penalty(*parts[2:]),
                **{name: learned[name] for name in _OF_PRIOR},
            )
        else:  # formats 1 and 2 did not keep the φ under which the objective was measured
            solver |= {"slack": np.inf, "falls": []}
        best, following = (problem.keep(stored[f"{k}_intensive"].values) for k in ("best", "next"))
        of_states = ("best_extensive", "best_step", "next_extensive")
        *of_best, extensive = (
            stored[n].values.T.astype(problem.dtype(solver["double"])) for n in of_states
        )
        return Descent(
            following, extensive, best=Outcome(losses[-1], best, *of_best), losses=losses, **solver
        )

    def _checked(self, stored: xr.Dataset) -> xr.Dataset:
        if "tmi_checkpoint" not in stored.attrs:
            raise InputError(
                f"{self._path} holds something other than a checkpoint, and was left alone. "
                "Give checkpoint= a path of its own."
            )
        check_format(stored.attrs, "checkpoint")
        ours, theirs = self._fingerprint, json.loads(stored.attrs["tmi_checkpoint"])
        if not ours["init"]:  # a start no longer matters
            theirs["init"] = ""
        if differing := [k for k in ours | theirs if theirs.get(k, "") != ours.get(k, "")]:
            raise InputError(
                f"The checkpoint {self._path} belongs to another fit, with different "
                f"{'data' if 'data' in differing else ', '.join(differing)}. "
                "Repeat that call, delete the checkpoint, or choose another path."
            )
        return stored

    def save_if_due(self, state: Descent) -> None:
        if time.monotonic() >= self._due:
            self.save(state)

    def save(self, state: Descent) -> None:
        if state.best is None or len(state.losses) == self._passes_saved:
            return
        began, problem, prior = time.monotonic(), self._problem, self._problem.prior
        rows, columns = ("row", "factor"), ("factor", "column")
        variables = {
            "next_intensive": (rows, self._intensive_of(state)),
            "next_extensive": (columns, state.extensive.T),
            "best_intensive": (rows, self._intensive_of(state.best)),
            "best_extensive": (columns, state.best.extensive.T),
            "best_step": (columns, state.best.step.T),
            "losses": ("iteration", np.array(state.losses)),
            "information": ("column", problem.state_information),
            "prior": (
                ("term", "free", "other_free"),
                np.stack(prior.on_samples + prior.on_free_states),
            ),
        }
        learned = _fields(self._learner, _OF_LEARNER) | _fields(prior, _OF_PRIOR)
        attrs = {
            "tmi_format": NEWEST_FORMAT,
            "tmi_checkpoint": json.dumps(self._fingerprint),
            "tmi_solver": json.dumps(_fields(state, _OF_SOLVER)),
            "tmi_learned": json.dumps(learned | _fields(problem.family, ("dispersion",))),
        }
        save(xr.Dataset(variables, attrs=attrs), self._path, overwrite=True)
        self._passes_saved = len(state.losses)
        self._due = time.monotonic() + _WORK_PER_WRITE * (time.monotonic() - began)

    def _intensive_of(self, point: Descent | Outcome) -> Array:
        """Workers write to a URL themselves. They may not see a folder of the client's."""
        values, size = point.intensive.computed(self._problem.sweep), point.extensive.shape[1]
        return values.lazy(size) if self._path.is_url else values.values(size)


def _fields(owner: object, names: tuple[str, ...]) -> dict[str, object]:
    return {name: np.asarray(getattr(owner, name)).tolist() for name in names}
