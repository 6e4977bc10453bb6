"""Saving a fit's progress, so that the same call can take it up again."""

import hashlib
import json
import time
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._errors import InputError
from tmi_xr._fit.problem import Problem
from tmi_xr._fit.settings import Settings
from tmi_xr._fit.weights import usual_depth
from tmi_xr._passes.ranks import mixed, row_digests
from tmi_xr._samples.samples import Samples
from tmi_xr._schema.model import as_model
from tmi_xr._schema.names import FORMAT, check_format
from tmi_xr._solvers.alternating import Descent, Outcome
from tmi_xr._store import check_writable, is_store, location_of, open_store, save

_SOLVER_FIELDS = ("double", "streak", "step_length", "falls", "stage")
_WORK_PER_WRITE = 5  # so that writing takes a sixth of the time at most


def _fingerprint(problem: Problem, settings: Settings, samples: Samples) -> dict[str, str]:
    """Describe all that decides a fit's path. `tol` and `max_iter` only say where it ends.

    A key that a checkpoint lacks counts as "", so a new option must give "" where it is not used.
    """
    graph, unit, labels = problem.prior.laplacian, problem.unit, (samples.labels, samples.states)
    init = None if settings.init is None else as_model(settings.init).extensive.values
    table = np.concatenate(problem.sweep.gather(row_digests))
    return {
        "data": _digest(table, *(pd.util.hash_array(index.to_numpy(object)) for index in labels)),
        "n_components": str(problem.n_free),
        "family": problem.family.name,
        "pseudocount": repr(settings.pseudocount),
        # In float32, since the last bits of a sum depend on how the table is cut.
        "weights": _digest(problem.weight.astype(np.float32), np.float32(np.log(unit))),
        "ridge": f"{problem.prior.ridge * unit:.6g}",
        "baseline or covariates": _digest(problem.known.astype(np.float32)),
        "smoothness": repr(settings.smoothness),
        "graph": "" if graph is None else _digest(graph.indices, graph.data.astype(np.float32)),
        "init": "" if init is None else _digest(init),
        "rng": str(problem.seed),
        "method": "" if problem.method == "exact" else problem.method,
        "dispersion": str(settings.dispersion or ""),
        "missing": _digest_of_gaps(problem),
    }


def _digest_of_gaps(problem: Problem) -> str:
    if not problem.missing:
        return ""
    keys = mixed(np.arange(1, 1 + max(len(problem.ranks), problem.n_states), dtype=np.uint64))
    return str(problem.missing.times(keys[: problem.n_states]) @ keys[: len(problem.ranks)] or "")


def as_begun(settings: Settings, samples: Samples) -> Settings:
    """Keep what "auto" chose when a checkpoint was begun, where it might now choose otherwise."""
    path = location_of(settings.checkpoint, settings.storage_options)
    if not is_store(path) or not (described := open_store(path).attrs.get("tmi_checkpoint")):
        return settings
    theirs = json.loads(described)
    if settings.method == "auto":
        settings = replace(settings, method=theirs.get("method") or "exact")
    # Releases that record no method had a ridge that did not grow with K.
    grown = isinstance(settings.ridge, str) and settings.n_components > usual_depth(samples)
    if grown and "method" not in theirs:
        settings = replace(settings, ridge=float(theirs["ridge"]))
    return settings


def _digest(*arrays: Any) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


class Checkpoint:
    def __init__(self, problem: Problem, settings: Settings, samples: Samples) -> None:
        self._path = location_of(settings.checkpoint, settings.storage_options)
        self._problem, self._fingerprint = problem, _fingerprint(problem, settings, samples)
        check_writable(self._path, overwrite=True)
        self._due = 0.0
        self._passes_saved = 0

    def load(self) -> Descent | None:
        if not is_store(self._path):
            return None
        stored = open_store(self._path)
        if "tmi_checkpoint" not in stored.attrs:
            raise InputError(
                f"{self._path} holds something other than a checkpoint, and was left alone. "
                "Give checkpoint= a path of its own."
            )
        check_format(stored.attrs, "checkpoint")
        theirs = json.loads(stored.attrs["tmi_checkpoint"])
        ours = self._fingerprint
        if not ours["init"]:  # older releases began each fit of a `select` at the one before
            theirs["init"] = ""
        if differing := [k for k in ours | theirs if theirs.get(k, "") != ours.get(k, "")]:
            raise InputError(
                f"The checkpoint {self._path} belongs to another fit, with different "
                f"{'data' if 'data' in differing else ', '.join(differing)}. "
                "Repeat that call, delete the checkpoint, or choose another path."
            )
        losses = stored["losses"].values.tolist()
        self._passes_saved = len(losses)
        best = self._problem.keep(stored["best_intensive"].values)
        return Descent(
            replace(self._problem.keep(stored["next_intensive"].values), root=best.root),
            stored["next_extensive"].values,
            best=Outcome(
                losses[-1], best, stored["best_extensive"].values, stored["best_step"].values
            ),
            losses=losses,
            **json.loads(stored.attrs["tmi_solver"]),
        )

    def save_if_due(self, state: Descent) -> None:
        if time.monotonic() >= self._due:
            self.save(state)

    def save(self, state: Descent) -> None:
        if state.best is None or len(state.losses) == self._passes_saved:
            return
        began = time.monotonic()
        rows, columns = ("row", "factor"), ("factor", "column")
        solver = {key: getattr(state, key) for key in _SOLVER_FIELDS}
        variables = {
            "next_intensive": (rows, self._intensive_of(state)),
            "next_extensive": (columns, state.extensive),
            "best_intensive": (rows, self._intensive_of(state.best)),
            "best_extensive": (columns, state.best.extensive),
            "best_step": (columns, state.best.step),
            "losses": ("iteration", np.array(state.losses)),
        }
        attrs = {
            "tmi_format": FORMAT,
            "tmi_checkpoint": json.dumps(self._fingerprint),
            "tmi_solver": json.dumps(solver),
        }
        save(xr.Dataset(variables, attrs=attrs), self._path, overwrite=True)
        self._passes_saved = len(state.losses)
        self._due = time.monotonic() + _WORK_PER_WRITE * (time.monotonic() - began)

    def _intensive_of(self, point: Descent | Outcome) -> Any:
        """Workers write to a URL themselves. They may not see a folder of the client's."""
        size, lazy = len(point.extensive), self._path.is_url
        return self._problem.values(point.intensive, point.extensive, size, lazy)
