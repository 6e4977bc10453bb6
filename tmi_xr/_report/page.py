"""One HTML page about a model, which needs no network."""

import base64
import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

import jinja2
import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._assess.overdispersion import caution
from tmi_xr._blocks.progress import progress_bar
from tmi_xr._errors import InputError
from tmi_xr._interpret.states import loadings
from tmi_xr._plot.colors import Coord
from tmi_xr._plot.states import state_names
from tmi_xr._plot.text import MISSING, as_text
from tmi_xr._report import search, technical, topics, views
from tmi_xr._report.differences import difference
from tmi_xr._report.menu import coloring, scale_of
from tmi_xr._report.nouns import Nouns, nouns_of
from tmi_xr._report.packing import packed
from tmi_xr._report.settings import REPORT, number, settings
from tmi_xr._schema.arguments import values_along
from tmi_xr._schema.model import Model, as_model
from tmi_xr._store import Location
from tmi_xr._store.outputs import check_file, write_file
from tmi_xr._words.record import Counting

_SCRIPTS = ("data", "dom", "picture", "search", "legend", "details", "report")  # imports first
_MOST_SAMPLES, _MOST_STATES = 100_000, 50_000  # which a browser draws and searches at once
_MOST_BYTES, _NAMES_BYTES = 9.3e6, 4e6  # of the data, and of labels and titles, in a page of 10 MB
_TITLE_LENGTHS = (300, 120, 80, 65, 55, 45, 30)  # letters, tried in turn until the titles fit
_SHORT = 10  # counts, below which a sample's place owes more to the prior than to them


@dataclass(frozen=True)
class Contents:
    """What `report` was asked to show."""

    color: Coord | None
    menu: Sequence[str] | None
    groups: Coord | None
    label: str | None
    sample_label: Coord | None
    title: str | None
    topics: int | xr.Dataset | None
    data: xr.Dataset | xr.DataArray | None


@dataclass(frozen=True)
class _Shown:
    """The samples that the page holds, with those of their metadata that were named."""

    model: Model
    colorings: list[xr.DataArray]
    groups: xr.DataArray | None
    titles: xr.DataArray | None
    table: xr.DataArray | None


def report(
    obj: xr.Dataset | xr.DataArray,
    asked: Contents,
    target: Location,
    overwrite: bool,
    progress: bool | None,
) -> None:
    whole = as_model(obj).with_one_sample_dim()
    if whole.intensive.dims != ("sample", "component") or not whole.intensive.size:
        raise InputError(
            f"A report describes samples, and this model's λ lie over {dict(whole.intensive.sizes)}"
            ". Pass a model from fit or transform; draw a path with plot.embedding()."
        )
    check_file(target, overwrite, REPORT)
    state_names(whole, [0], asked.label)  # so that a wrong name is refused before any work
    shown, nouns = _shown(whole, asked), nouns_of(whole)
    page = _facts(shown, asked, nouns) | {"n_samples": len(whole.intensive)}
    with progress_bar(progress, total=3, desc="report", unit=" steps") as bar:
        colorings = [coloring(c, c.name == page["groups"]) for c in shown.colorings]
        model, ds = shown.model, shown.model.dataset
        page["tests"] = [difference(ds, shown.table, by, shown.groups) for by in colorings]
        bar.update()
        data: dict[str, object] = {"nouns": nouns._asdict(), "topics": [], "shares": None}
        if found := topics.topics_of(model, asked.topics):
            found = found if shown.table is None else topics.only_states_held(found, shown.table)
            page["topics"] = cards = topics.cards(found, model, asked.label, colorings)
            page["movers"] = [topics.movers(found, by) for by in colorings]
            page["clear"] = float((found["share"].max("topic") > 0.5).mean())
            data["topics"] = [{key: card[key] for key in ("name", "color")} for card in cards]
            data["shares"] = topics.leading_shares(found)
        bar.update()
        if (depths := model.depths) is not None:
            colorings.append(scale_of(nouns.depth, _rounded(depths, 4)))
        if "kl" in ds:
            colorings.append(scale_of("misfit", _rounded(ds["kl"].values, 2)))
        data["colorings"] = [each.payload for each in colorings]
        data["startsWithCoord"] = asked.color is not None
        _add_picture(page, data, shown, asked.label)
        bar.update()
    write_file(target, _html(page, data).encode(errors="replace"), overwrite, REPORT)


def _shown(whole: Model, asked: Contents) -> _Shown:
    ds = whole.dataset.assign_coords(sample=whole.intensive["sample"].values)
    rows = views.drawn_at_random(ds.sizes["sample"], _MOST_SAMPLES)
    if isinstance(asked.topics, xr.Dataset):
        topics.check_topics(whole, asked.topics)
        examples = ds.indexes["sample"].get_indexer(asked.topics["example"].values.ravel())
        rows = np.union1d(rows, examples[examples >= 0])

    def named(what: Coord, argument: str) -> xr.DataArray:
        array = values_along(ds, what, "sample", argument)[rows].compute()
        return xr.DataArray(array.variable, name=array.name or argument)

    menu = [asked.menu] if isinstance(asked.menu, str) else () if asked.menu is None else asked.menu
    colorings = [] if asked.color is None else [named(asked.color, "color")]
    colorings += [named(name, "menu") for name in menu]
    groups = None if asked.groups is None else named(asked.groups, "groups")
    titles = None if asked.sample_label is None else named(asked.sample_label, "sample_label")
    # The page is made without the other metadata, so it cannot hold them. Nor is a table loaded.
    metadata = [name for name, coord in ds.coords.items() if coord.dims == ("sample",)]
    tables = [name for name, values in ds.items() if {"sample", "state"} <= set(values.dims)]
    model = as_model(ds.drop_vars({*metadata, *tables} - {"sample"}).isel(sample=rows).compute())
    table = None if asked.data is None else search.table_of(model, asked.data)
    return _Shown(model, list({c.name: c for c in colorings}.values()), groups, titles, table)


def _facts(shown: _Shown, asked: Contents, nouns: Nouns) -> dict[str, object]:
    """Return what the page says of the fit."""
    model, ds, depths = shown.model, shown.model.dataset, shown.model.depths
    return {
        "heading": asked.title,
        "noun": nouns,
        "n_shown": len(model.intensive),
        "n_states": len(model.states),
        "n_components": model.extensive.sizes["component"],
        "held": [each.name for each in (shown.titles, *shown.colorings) if each is not None],
        "titled": shown.titles is not None,
        "groups": None if shown.groups is None else shown.groups.name,
        "settings": settings(ds),
        "stopped": not ds.attrs.get("converged", 1),
        "caution": caution(ds),
        "short": float(np.mean(depths < _SHORT))
        if model.holds_counts and depths is not None
        else 0,
        "short_below": _SHORT,
        "loss": technical.loss_curve(ds),
        "worst": technical.worst_fitted(model),
        "depths": depths,
        "kl": ds["kl"].values if "kl" in ds else None,
    }


def _add_picture(
    page: dict[str, object], data: dict[str, object], shown: _Shown, label: str | None
) -> None:
    """Add the samples' names and places, and as much of a search index as there is room for."""
    model, found = shown.model, loadings(shown.model)
    page["components"] = technical.components(model, found, label)
    page["names"] = labels = as_text(model.intensive["sample"].values)
    data |= {"labels": packed(labels), "titles": None}
    if shown.titles is not None:
        page["names"] = titles = _titles(shown.titles.values, labels)
        data["titles"] = packed(titles)
    if len(labels) == 1:
        return
    modes, page["method"] = views.quick_embedding(model)
    page |= {"spectrum": technical.spectrum(modes), "depth": technical.depth_check(model, modes)}
    samples, states = views.directions(model)
    data["views"] = page["views"] = views.views(modes, samples)
    common = np.argsort(-found.mean, kind="stable")[:_MOST_STATES]
    page["states"] = state_names(model, common, label).tolist()
    data["states"] = packed(np.array(page["states"], object))
    counting = Counting.of(model.extensive) or Counting()
    data["stopWords"] = packed(np.array(sorted(counting.left_out), object))
    table = None if shown.table is None else shown.table.isel(state=common)
    room = _MOST_BYTES - len(json.dumps(data))
    data |= search.index(samples, states[common], found.mean[common], table, room)
    page["n_keywords"] = data["nKeywords"]


def _titles(values: Array, labels: Array) -> Array:
    """Return the titles on one line, as long as there is room for. A gap gets the label."""
    texts = [" ".join(text.split()) for text in as_text(values)]
    room = _NAMES_BYTES - len(packed(labels)["gzip"])
    for most in _TITLE_LENGTHS:
        cut = np.array([t if len(t) <= most else f"{t[: most - 1]}…" for t in texts], object)
        if len(packed(cut)["gzip"]) <= room:
            break
    return np.where((cut == MISSING) | (cut == ""), labels, cut)


def _rounded(values: Array, digits: int) -> Array:
    """Round to so many significant digits, but never a whole number's."""
    return np.array([float(f"{v:.{digits}g}") if v < 10**digits else np.rint(v) for v in values])


def _html(page: dict[str, object], data: dict[str, object]) -> str:
    loader = jinja2.PackageLoader(__package__, "assets")
    templates = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters |= {"number": number, "count": "{:,}".format, "percent": _percent}
    # The modules become one, so their imports of each other are left out.
    assets = files(__package__) / "assets"
    sources = ((assets / f"{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS)
    script = re.sub(r"^import [^;]*;\n", "", "\n".join(sources), flags=re.MULTILINE)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return templates.get_template("report.html").render(
        page, data=data, script=script, script_hash=digest
    )


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < abs(share) < 0.01 else f"{share:.0%}"
