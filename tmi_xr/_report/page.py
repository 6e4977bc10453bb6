"""One HTML page about a model, which needs no data and no network."""

from importlib import resources
from typing import Any

import holoviews as hv
import jinja2
import numpy as np
import xarray as xr
from bokeh.models import HoverTool
from bokeh.models.renderers.glyph_renderer import GlyphRenderer

from tmi_xr._assess.overdispersion import caution
from tmi_xr._blocks.progress import progress_bar
from tmi_xr._errors import InputError
from tmi_xr._plot.colors import colors_of
from tmi_xr._plot.diagnostics import loss
from tmi_xr._plot.embedding import embedding, spectrum
from tmi_xr._plot.saving import embedded
from tmi_xr._plot.states import state_names
from tmi_xr._report import findings
from tmi_xr._report.menu import MOST_TESTED, Menu, ranked_coords
from tmi_xr._report.target import checked_target, write_page
from tmi_xr._schema.along import values_along
from tmi_xr._schema.model import as_model
from tmi_xr._store import StorageOptions

_FRAME = (740, 540)  # pixels
_MOST_DRAWN = 20_000


def report(
    obj: xr.Dataset | xr.DataArray,
    path: Any,
    *,
    color: Any,
    menu: Any,
    groups: Any,
    label: str | None,
    title: str | None,
    overwrite: bool,
    storage_options: StorageOptions,
    progress: bool | None,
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
    target = checked_target(path, overwrite, storage_options)
    state_names(model, [0], label)
    given, repeated = (
        None if what is None else values_along(model.dataset, what, "sample", argument)
        for argument, what in (("color", color), ("groups", groups))
    )
    if menu is not None:
        names = [menu] if isinstance(menu, str) else menu
        menu = [values_along(model.dataset, what, "sample", "menu") for what in names]

    plots: dict[str, Any] = {}
    page: dict[str, Any] = {
        "heading": title or "TMI model report",
        "cards": findings.headline(model),
        "settings": findings.settings(model),
        "stopped": not model.dataset.attrs.get("converged", 1),
        "caution": caution(model.dataset),
        "components": findings.components(model, label),
        "n_components": model.extensive.sizes["component"],
    }
    if "loss" in model.dataset:
        plots["loss"] = loss(model.dataset)
    if model.intensive.sizes["sample"] > 1:
        with progress_bar(progress, total=4, desc="report", unit=" steps") as bar:
            modes, page["method"] = findings.embedded(model)
            bar.update()
            drawn = _drawn(modes)
            rows = findings.rows_of(model, drawn)
            topics = findings.topics_of(as_model(model.dataset.isel(sample=rows)))
            bar.update()
            if menu is None:
                names, telling = ranked_coords(model, drawn["embedding"].values[:, :2], rows)
                menu = [model.dataset[name] for name in names]
                if given is None and telling:
                    given, page["chosen_color"] = menu[0], names[0]
            page["options"] = _colorings(Menu(model, rows, repeated), given, menu, topics)
            bar.update()
            page["topics"] = topics and findings.topic_cards(topics, model, label)
            page["n_drawn"] = len(rows) * (len(rows) < modes.sizes["sample"])
            page["n_tested"] = MOST_TESTED * (len(model.intensive) > MOST_TESTED)
            page["groups"] = None if repeated is None else repeated.name or "groups"
            plots["embedding"] = embedding(drawn, None, frame=_FRAME)
            plots["spectrum"] = spectrum(modes.isel(mode=slice(10)), log=True)
            page["depth"], plots["depth"] = findings.depth_check(model, modes)
            bar.update()
    page["worst"] = findings.worst_fitted(model, given)
    write_page(
        target, _html(page, {name: plot for name, plot in plots.items() if plot is not None})
    )


def _drawn(modes: xr.Dataset) -> xr.Dataset:
    """Return as many points as can each be recoloured, and labelled."""
    order = np.random.default_rng(0).permutation(modes.sizes["sample"])
    return modes.isel(sample=np.sort(order[:_MOST_DRAWN]))


def _colorings(menu: Menu, first: Any, others: list[Any], topics: xr.Dataset | None) -> list[Any]:
    if first is not None:
        others = [first, *(other for other in others if other.name != first.name)]
    for array in others:
        menu.offer(array)
    if topics is not None:
        leading = topics["share"].values.argmax(axis=1).astype(str)
        note = "Topics are found from these points, so there is no test of them."
        menu.add(colors_of("leading topic", leading), notes=[note])
    return menu.options


def _html(page: dict[str, Any], plots: dict[str, Any]) -> str:
    figures = {name: hv.render(plot, backend="bokeh") for name, plot in plots.items()}
    if page.get("options"):  # the page's script finds the points by name, and colours them
        figures["embedding"].select_one(GlyphRenderer).name = "points"
        figures["embedding"].select_one(HoverTool).tooltips += [("colour", "@text")]
    if figures:
        page = page | embedded(figures)
    source = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(source).render(page)
