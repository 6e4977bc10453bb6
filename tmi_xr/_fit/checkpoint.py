"""Saving a fit's progress, so that the same call can take it up again."""

import hashlib
import json
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError
from tmi_xr._fit.descent import Descent, Outcome
from tmi_xr._fit.intensive import Intensive
from tmi_xr._fit.learning import Learner
from tmi_xr._fit.problem import Problem
from tmi_xr._fit.settings import Settings
from tmi_xr._model import with_dispersion
from tmi_xr._model.prior import Penalty
from tmi_xr._passes.counts import Counts
from tmi_xr._passes.ranks import mixed, row_digests
from tmi_xr._samples.samples import Samples
from tmi_xr._schema.migration import migrated
from tmi_xr._schema.model import as_model
from tmi_xr._schema.names import NEWEST_FORMAT
from tmi_xr._store import Location, check_writable, is_store, location_of, open_store, save

_OF_SOLVER = ("streak", "step_length", "falls", "stage", "slack", "settled")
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
    if settings.checkpoint is None or (stored := _opened(settings)) is None:
        return settings
    begun = json.loads(stored.attrs.get("tmi_defaults", "{}"))
    begun["method"] = json.loads(stored.attrs["tmi_checkpoint"]).get("method") or "exact"
    unset = {k: v for k, v in begun.items() if getattr(settings, k) == getattr(Settings, k)}
    return replace(settings, **unset)


def _path(settings: Settings) -> Location:
    assert settings.checkpoint is not None
    return location_of(settings.checkpoint, settings.storage_options)


def _opened(settings: Settings) -> xr.Dataset | None:
    if not is_store(path := _path(settings)):
        return None
    if "tmi_checkpoint" not in (stored := open_store(path)).attrs:
        raise InputError(
            f"{path} holds something other than a checkpoint, and was left alone. "
            "Give checkpoint= a path of its own."
        )
    return migrated(stored)


class Checkpoint:
    def __init__(self, learner: Learner, settings: Settings, samples: Samples) -> None:
        self._path, self._learner, self._problem = _path(settings), learner, learner.problem
        self._settings = settings
        self._fingerprint = _fingerprint(learner.problem, settings, samples)
        check_writable(self._path, overwrite=True)
        self._due = 0.0
        self._passes_saved = 0

    def load(self) -> Descent | None:
        """Put what was learned back into the problem, and return the solver's state."""
        stored, problem = _opened(self._settings), self._problem
        if stored is None:
            return None
        self._check_same_fit(json.loads(stored.attrs["tmi_checkpoint"]))
        losses, solver = stored["losses"].values.tolist(), json.loads(stored.attrs["tmi_solver"])
        self._passes_saved = len(losses)
        solver["stage"] = min(solver.get("stage", 0), len(problem.plan.stages) - 1)
        problem.plan = problem.plan._replace(double=solver.pop("double"))
        if learned := json.loads(stored.attrs.get("tmi_learned", "{}")):
            vars(self._learner).update({name: learned[name] for name in _OF_LEARNER})
            problem.family = with_dispersion(problem.family, learned["dispersion"])
            problem.state_information, parts = stored["information"].values, stored["prior"].values
            problem.prior = replace(
                problem.prior,
                on_samples=Penalty(*parts[:2]),
                on_free_states=Penalty(*parts[2:]),
                **{name: learned[name] for name in _OF_PRIOR},
            )

        def of_states(name: str) -> Array:
            return np.ascontiguousarray(stored[name].values.T, problem.plan.dtype)

        best, trial = (
            problem.point(stored[f"{which}_intensive"].values, of_states(f"{which}_extensive"))
            for which in ("best", "next")
        )
        outcome = Outcome(losses[-1], *best, of_states("best_step"))
        return Descent(trial, outcome, losses=losses, **solver)

    def _check_same_fit(self, theirs: dict[str, str]) -> None:
        ours = self._fingerprint
        if not ours["init"]:  # a start no longer matters
            theirs["init"] = ""
        if differing := [k for k in ours | theirs if theirs.get(k, "") != ours.get(k, "")]:
            raise InputError(
                f"The checkpoint {self._path} belongs to another fit, with different "
                f"{'data' if 'data' in differing else ', '.join(differing)}. "
                "Repeat that call, delete the checkpoint, or choose another path."
            )

    def save_if_due(self, state: Descent) -> None:
        if time.monotonic() >= self._due:
            self.save(state)

    def save(self, state: Descent) -> None:
        if state.best is None or len(state.losses) == self._passes_saved:
            return
        began, problem, prior = time.monotonic(), self._problem, self._problem.prior
        rows, columns = ("row", "factor"), ("factor", "column")
        penalties = prior.on_samples + prior.on_free_states
        variables: dict[str, tuple] = {
            "next_intensive": (rows, self._values(state.trial.intensive)),
            "next_extensive": (columns, state.trial.extensive.T),
            "best_intensive": (rows, self._values(state.best.intensive)),
            "best_extensive": (columns, state.best.extensive.T),
            "best_step": (columns, state.best.step.T),
            "losses": ("iteration", np.array(state.losses)),
            "information": ("column", problem.state_information),
            "prior": (("term", "free", "other_free"), np.stack(penalties)),
        }
        learned = _fields(self._learner, _OF_LEARNER) | _fields(prior, _OF_PRIOR)
        attrs = {
            "tmi_format": NEWEST_FORMAT,
            "tmi_checkpoint": json.dumps(self._fingerprint),
            "tmi_solver": json.dumps(_fields(state, _OF_SOLVER) | {"double": problem.plan.double}),
            "tmi_learned": json.dumps(learned | _fields(problem.family, ("dispersion",))),
        }
        save(xr.Dataset(variables, attrs=attrs), self._path, overwrite=True)
        self._passes_saved = len(state.losses)
        self._due = time.monotonic() + _WORK_PER_WRITE * (time.monotonic() - began)

    def _values(self, intensive: Intensive) -> ArrayLike:
        """Workers write to a URL themselves. They may not see a folder of the client's."""
        values, size = intensive.computed(self._problem.sweep), intensive.change.shape[1]
        return values.lazy(size) if self._path.is_url else values.values(size)


def _fields(owner: object, names: tuple[str, ...]) -> dict[str, object]:
    return {name: np.asarray(getattr(owner, name)).tolist() for name in names}
