"""One HTML page about a model, which needs no network."""

import base64
import gzip
import hashlib
import json
import re
from collections.abc import Sequence
from importlib.resources import files
from typing import NamedTuple

import jinja2
import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._assess.overdispersion import caution
from tmi_xr._blocks.progress import progress_bar
from tmi_xr._errors import InputError, name_some
from tmi_xr._interpret.states import loadings
from tmi_xr._plot.text import MISSING, as_text, state_names
from tmi_xr._report import explore, technical, topics
from tmi_xr._report.menu import coloring, difference, scale_of
from tmi_xr._report.settings import REPORT, number, settings
from tmi_xr._schema.arguments import values_along
from tmi_xr._schema.data import as_data
from tmi_xr._schema.model import Model, as_model
from tmi_xr._schema.names import RANKS
from tmi_xr._store import Location
from tmi_xr._store.outputs import check_file, write_file
from tmi_xr._words.record import Counting

_SCRIPTS = ("data", "dom", "picture", "search", "legend", "details", "report")  # imports first
_MOST_SAMPLES, _MOST_STATES = 100_000, 50_000  # which a browser draws and searches at once
_MOST_BYTES, _NAMES_BYTES = 9.3e6, 4e6  # of the data, and of labels and titles, in a page of 10 MB
_TITLE_LENGTHS = (300, 120, 80, 65, 55, 45, 30)  # letters, tried in turn until the titles fit
_SHORT = 10  # counts, below which a sample's place owes more to the prior than to them


class Contents(NamedTuple):
    """What `report` was asked to show."""

    color: str | xr.DataArray | None
    menu: Sequence[str] | None
    groups: str | xr.DataArray | None
    label: str | None
    sample_label: str | xr.DataArray | None
    title: str | None
    topics: int | xr.Dataset | None
    data: xr.Dataset | xr.DataArray | None


class _Nouns(NamedTuple):
    """What the page calls things, for a reader who does not know our terms."""

    sample: str = "sample"  # its plural adds an s, as that of `topic` does
    state: str = "feature"
    states: str = "features"
    topic: str = "type"
    depth: str = "total count"
    depth_is: str = "the sum of the counts"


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
    state_names(whole.extensive[:, :1], asked.label)  # so that a wrong name is refused at once
    ds = whole.dataset.assign_coords(sample=whole.intensive["sample"].values)
    rows = explore.drawn_at_random(ds.sizes["sample"], _MOST_SAMPLES)
    if isinstance(asked.topics, xr.Dataset):
        rows = np.union1d(rows, topics.checked_examples(whole, asked.topics))

    def named(what: str | xr.DataArray, argument: str) -> xr.DataArray:
        array = values_along(ds, what, "sample", argument)[rows].compute()
        return xr.DataArray(array.variable, name=array.name or argument)

    menu = [] if asked.color is None else [named(asked.color, "color")]
    menu += [] if asked.menu is None else [named(n, "menu") for n in np.ravel(asked.menu).tolist()]
    coords = {coord.name: coord for coord in menu}
    groups = None if asked.groups is None else named(asked.groups, "groups")
    titles = None if asked.sample_label is None else named(asked.sample_label, "sample_label")
    model = _without_metadata(ds, rows)
    table = None if asked.data is None else _table_of(model, asked.data)

    # The templates get `page`, and the script gets `data`.
    nouns = _nouns_of(model)
    page = _facts(model) | {"heading": asked.title, "noun": nouns, "n_samples": ds.sizes["sample"]}
    page["held"] = [*coords] if titles is None else [titles.name, *coords]
    page["groups"] = None if groups is None else groups.name
    data: dict[str, object] = {"nouns": nouns._asdict(), "startsWithCoord": asked.color is not None}
    with progress_bar(progress, total=3, desc="report", unit=" steps") as bar:
        colorings = [coloring(coord, name == page["groups"]) for name, coord in coords.items()]
        page["tests"] = [difference(model.dataset, table, by, groups) for by in colorings]
        bar.update()
        if found := topics.topics_of(model, asked.topics):
            found = found if table is None else topics.only_states_held(found, table)
            page["topics"] = cards = topics.cards(found, model, asked.label, colorings)
            page["movers"] = [topics.movers(found, by) for by in colorings]
            page["clear"] = float((found["share"].max("topic") > 0.5).mean())
            data["topics"] = [{key: card[key] for key in ("name", "color")} for card in cards]
            data["shares"] = topics.leading_shares(found)
        bar.update()
        if model.depths is not None:
            colorings.append(scale_of(nouns.depth, _rounded(model.depths, 4)))
        if "kl" in ds:
            colorings.append(scale_of("misfit", _rounded(model.dataset["kl"].values, 2)))
        data["colorings"] = [each.payload for each in colorings]
        page["names"] = data["labels"] = labels = as_text(model.intensive["sample"].values)
        if titles is not None:
            page["names"] = data["titles"] = _titles(titles.values, labels)
        _add_picture(page, data, model, table, asked.label)
        bar.update()
    write_file(target, _html(page, data).encode(errors="replace"), overwrite, REPORT)


def _without_metadata(ds: xr.Dataset, rows: Array) -> Model:
    """Load these samples of a model. A page made from that cannot hold their metadata."""
    metadata = [name for name, coord in ds.coords.items() if coord.dims == ("sample",)]
    tables = [name for name, values in ds.items() if {"sample", "state"} <= set(values.dims)]
    return as_model(ds.drop_vars({*metadata, *tables} - {"sample"}).isel(sample=rows).compute())


def _table_of(model: Model, data: xr.Dataset | xr.DataArray) -> xr.DataArray:
    """Return the rows of `data` that are the model's samples, in its order."""
    table, labels = as_data(data), model.intensive.indexes["sample"]
    for dim, wanted in ("sample", labels), ("state", model.states):
        if len(lacking := wanted[~wanted.isin(table.indexes[dim])]):
            raise InputError(
                f"data= lacks the model's {dim}s {name_some(lacking)}. Pass the table that was "
                "fitted, or leave it out."
            )
    return table.sel(sample=labels, state=model.states)


def _nouns_of(model: Model) -> _Nouns:
    if Counting.of(model.extensive):
        return _Nouns("document", "word", "words", "topic", "length", "the number of words")
    if any(rank in model.extensive.coords for rank in RANKS):
        return _Nouns("sample", "taxon", "taxa", "community type", "depth")
    return _Nouns()


def _facts(model: Model) -> dict[str, object]:
    """Return what the page says of the fit."""
    ds, depths = model.dataset, model.depths
    return {
        "n_shown": len(model.intensive),
        "n_states": len(model.states),
        "n_components": model.extensive.sizes["component"],
        "settings": settings(ds),
        "stopped": not ds.attrs.get("converged", 1),
        "caution": caution(ds),
        "short": np.mean(depths < _SHORT) if model.holds_counts and depths is not None else 0,
        "short_below": _SHORT,
        "loss": technical.loss_curve(ds),
        "worst": technical.worst_fitted(model),
        "depths": depths,
        "kl": ds["kl"].values if "kl" in ds else None,
    }


def _add_picture(
    page: dict[str, object],
    data: dict[str, object],
    model: Model,
    table: xr.DataArray | None,
    label: str | None,
) -> None:
    """Add the components, the samples' places, and as much of a search index as has room."""
    found = loadings(model)
    page["components"] = technical.components(model, found, label)
    if len(model.intensive) == 1:
        return
    modes, page["method"] = explore.quick_embedding(model)
    page |= {"spectrum": technical.spectrum(modes), "depth": technical.depth_check(model, modes)}
    samples, states = explore.directions(model)
    data["views"] = page["views"] = explore.views(modes, samples)
    common = np.argsort(-found.mean, kind="stable")[:_MOST_STATES]
    data["states"] = names = state_names(model.extensive[:, common], label)
    page["states"] = names.tolist()
    data["stopWords"] = sorted((Counting.of(model.extensive) or Counting()).left_out)
    table = None if table is None else table.isel(state=common)
    room = _MOST_BYTES - _n_bytes(data)
    data |= explore.search_index(samples, states[common], found.mean[common], table, room)


def _titles(values: Array, labels: Array) -> Array:
    """Return the titles on one line, as long as there is room for. A gap gets the label."""
    texts = [" ".join(text.split()) for text in as_text(values)]
    room = _NAMES_BYTES - _n_bytes(labels)
    for most in _TITLE_LENGTHS:
        cut = np.array([t if len(t) <= most else f"{t[: most - 1]}…" for t in texts], object)
        if _n_bytes(cut) <= room:
            break
    return np.where((cut == MISSING) | (cut == ""), labels, cut)


def _rounded(values: Array, digits: int) -> Array:
    """Round to so many significant digits, but never a whole number's."""
    return np.array([float(f"{v:.{digits}g}") if v < 10**digits else np.rint(v) for v in values])


def _packed(values: Array) -> dict[str, str]:
    """Compress texts, or whole numbers in the narrowest type, for `unpack` in assets/data.js."""
    if values.dtype.kind in "iu":
        low, high = values.min(initial=0), values.max(initial=0)
        dtype = np.min_scalar_type(min(low, -high - 1) if low < 0 else high)
        kind, content = dtype.name, values.astype(dtype.newbyteorder("<")).tobytes()
    else:
        text = json.dumps(values.tolist(), ensure_ascii=False, separators=(",", ":"))
        kind, content = "json", text.encode(errors="replace")
    return {"type": kind, "gzip": base64.b64encode(gzip.compress(content, 6, mtime=0)).decode()}


def _n_bytes(data: object) -> int:
    return len(json.dumps(data, default=_packed))


def _html(page: dict[str, object], data: dict[str, object]) -> str:
    loader = jinja2.PackageLoader(__package__, "assets")
    templates = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters |= {"number": number, "count": "{:,}".format, "percent": _percent}
    templates.policies["json.dumps_kwargs"] = {"default": _packed}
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
