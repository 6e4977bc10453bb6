"""One HTML page about a model, which needs no data and no network."""

import os
import uuid
from importlib import resources
from pathlib import Path
from typing import Any

import holoviews as hv
import jinja2
import xarray as xr
from bokeh.embed import components
from bokeh.models import Toolbar
from bokeh.resources import Resources

from tmi_xr._errors import InputError
from tmi_xr._plot.colors import values_along
from tmi_xr._plot.diagnostics import loss
from tmi_xr._plot.embedding import embedding, spectrum
from tmi_xr._plot.report import findings
from tmi_xr._plot.states import state_names
from tmi_xr._schema.model import as_model

_MARK = b'<meta name="generator" content="tmi_xr'


def report(
    obj: xr.Dataset | xr.DataArray,
    path: Any,
    *,
    color: Any,
    label: str | None,
    title: str | None,
    overwrite: bool,
) -> None:
    model = as_model(obj).with_one_sample_dim()
    if model.intensive.dims != ("sample", "component") or not model.intensive.size:
        raise InputError(
            f"A report describes samples, and this model's λ lie over {dict(model.intensive.sizes)}"
            ". Pass a model from fit or transform; draw a path with plot.embedding()."
        )
    # A model may have been merged with its data, which stay where they are.
    tables = [name for name, v in model.dataset.items() if {"sample", "state"} <= set(v.dims)]
    ds = model.dataset.drop_vars(tables).assign_coords(sample=model.intensive["sample"].values)
    model = as_model(ds.compute())
    target = _checked(path, overwrite)
    state_names(model, [0], label)
    given = None if color is None else values_along(model.dataset, color, "sample", "color")

    plots: dict[str, Any] = {}
    page: dict[str, Any] = {
        "heading": title or "TMI model report",
        "cards": findings.headline(model),
        "settings": findings.settings(model),
        "stopped": not model.dataset.attrs.get("converged", 1),
        "components": findings.components(model, label),
        "n_components": model.extensive.sizes["component"],
    }
    if "loss" in model.dataset:
        plots["loss"] = loss(model.dataset)
    if model.intensive.sizes["sample"] > 1:
        modes, page["method"] = findings.embedded(model)
        if given is None and (name := findings.telling_coord(model, modes)) is not None:
            given, page["chosen_color"] = model.dataset[name], name
        plots["embedding"] = embedding(modes, None, color=given, hover=None, trajectory=None)
        plots["spectrum"] = spectrum(modes.isel(mode=slice(10)), log=True)
        page["depth"], plots["depth"] = findings.depth_check(model, modes)
    page["worst"] = findings.worst_fitted(model, given)
    _write(target, _html(page, {name: plot for name, plot in plots.items() if plot is not None}))


def _html(page: dict[str, Any], plots: dict[str, Any]) -> str:
    figures = {name: hv.render(plot, backend="bokeh") for name, plot in plots.items()}
    if figures:
        for part in (part for figure in figures.values() for part in figure.references()):
            if isinstance(part, Toolbar):  # its logo is a link, and the wheel should scroll
                part.update(logo=None, active_scroll=None)
        script, places = components(figures)
        # Bokeh's own pages also load Panel's extension, which asks for a file.
        library = Resources("inline", components=["bokeh", "bokeh-gl"]).js_raw
        page = page | {"library": library, "script": script, "plots": places}
    source = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(source).render(page)


def _checked(path: Any, overwrite: bool) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A report is written to a path, such as 'report.html', not {path!r}.")
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is not a file. Name one, such as 'report.html'.")
    if target.exists() and not overwrite:
        with target.open("rb") as file:
            start = file.read(300)
        if start and _MARK not in start:
            raise InputError(
                f"{path} exists and is not a report. Choose another path, or replace it with "
                "overwrite=True."
            )
    folder = next(up for up in target.parents if up.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"{folder} is not a folder that you can write in. Choose another path.")
    return target


def _write(target: Path, text: str) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".tmi-{uuid.uuid4().hex}.html")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
