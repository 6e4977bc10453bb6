"""One HTML page about a model, which needs no data and no network."""

from collections.abc import Sequence

import holoviews as hv
import jinja2
import xarray as xr
from bokeh.models import HoverTool
from bokeh.models.renderers.glyph_renderer import GlyphRenderer

from tmi_xr._assess.overdispersion import caution
from tmi_xr._blocks.progress import progress_bar
from tmi_xr._errors import InputError
from tmi_xr._plot.colors import Coord, colors_of
from tmi_xr._plot.diagnostics import loss
from tmi_xr._plot.embedding import embedding, spectrum
from tmi_xr._plot.saving import embedded
from tmi_xr._plot.states import state_names
from tmi_xr._plot.style import Plot
from tmi_xr._report import findings
from tmi_xr._report.menu import MOST_TESTED, option, tested_option
from tmi_xr._report.settings import settings
from tmi_xr._schema.along import values_along
from tmi_xr._schema.model import Model, as_model
from tmi_xr._store import Location
from tmi_xr._store.outputs import Kind, check_file, write_file

_REPORT = Kind("a report", b'<meta name="generator" content="tmi_xr')


def report(
    obj: xr.Dataset | xr.DataArray,
    target: Location,
    overwrite: bool,
    color: Coord | None,
    menu: Sequence[str] | None,
    groups: Coord | None,
    label: str | None,
    title: str | None,
    progress: bool | None,
) -> None:
    model = as_model(obj).with_one_sample_dim()
    if model.intensive.dims != ("sample", "component") or not model.intensive.size:
        raise InputError(
            f"A report describes samples, and this model's λ lie over {dict(model.intensive.sizes)}"
            ". Pass a model from fit or transform; draw a path with plot.embedding()."
        )
    check_file(target, overwrite, _REPORT)
    state_names(model, [0], label)
    ds = model.dataset.assign_coords(sample=model.intensive["sample"].values)

    def named(what: Coord, argument: str) -> xr.DataArray:
        array = values_along(ds, what, "sample", argument).compute()
        return xr.DataArray(array.variable, name=array.name or argument)

    colorings = {} if color is None else {(first := named(color, "color")).name: first}
    for name in [menu] if isinstance(menu, str) else () if menu is None else menu:
        colorings.setdefault((other := named(name, "menu")).name, other)
    repeated = None if groups is None else named(groups, "groups")
    # The page is made without the other metadata, so it cannot hold them. Nor is a table loaded.
    metadata = [name for name, coord in ds.coords.items() if coord.dims == ("sample",)]
    tables = [name for name, values in ds.items() if {"sample", "state"} <= set(values.dims)]
    model = as_model(ds.drop_vars({*metadata, *tables} - {"sample"}).compute())

    page: dict[str, object] = {
        "heading": title or "TMI model report",
        "held": list(colorings),
        "cards": findings.headline(model),
        "settings": settings(model.dataset),
        "stopped": not model.dataset.attrs.get("converged", 1),
        "caution": caution(model.dataset),
        "components": findings.components(model, label),
        "n_components": model.extensive.sizes["component"],
        "worst": findings.worst_fitted(model, next(iter(colorings.values()), None)),
    }
    plots = {"loss": loss(model.dataset)} if "loss" in model.dataset else {}
    if len(model.intensive) > 1:
        _add_embedding(page, plots, model, list(colorings.values()), repeated, label, progress)
    write_file(target, _html(page, plots).encode(), overwrite, _REPORT)


def _add_embedding(
    page: dict[str, object],
    plots: dict[str, Plot],
    model: Model,
    colorings: list[xr.DataArray],
    groups: xr.DataArray | None,
    label: str | None,
    progress: bool | None,
) -> None:
    """Add the sections that take several samples."""
    with progress_bar(progress, total=3, desc="report", unit=" steps") as bar:
        modes, rows, page["method"] = findings.quick_embedding(model)
        drawn = findings.drawn_at_random(len(rows), findings.MOST_DRAWN)
        bar.update()
        options = [tested_option(model.dataset, by, groups, rows[drawn]) for by in colorings]
        bar.update()
        if topics := findings.topics_of(model.dataset.isel(sample=rows[drawn])):
            page["topics"] = findings.topic_cards(topics, model, label)
            leading = topics["share"].values.argmax(axis=1).astype(str)
            note = "Topics are found from these points, so there is no test of them."
            options.append(option(colors_of("leading topic", leading)) | {"notes": [note]})
        bar.update()
    page["options"] = options
    page["n_drawn"] = len(drawn) * (len(drawn) < len(rows))
    page["n_tested"] = MOST_TESTED * (len(model.intensive) > MOST_TESTED)
    page["groups"] = None if groups is None else groups.name
    page["depth"], plots["depth"] = findings.depth_check(model, modes, rows)
    plots["embedding"] = embedding(modes.isel(sample=drawn))
    plots["spectrum"] = spectrum(modes, log=True)


def _html(page: dict[str, object], plots: dict[str, Plot]) -> str:
    figures = {n: hv.render(plot, backend="bokeh") for n, plot in plots.items() if plot is not None}
    if page.get("options"):  # the page's script finds the points by name, and colours them
        figures["embedding"].select_one(GlyphRenderer).name = "points"
        figures["embedding"].select_one(HoverTool).tooltips += [("colour", "@text")]
    loader = jinja2.PackageLoader(__package__, ".")
    templates = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    return templates.get_template("report.html").render(
        page, **embedded(figures) if figures else {}
    )
