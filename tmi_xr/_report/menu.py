"""The colourings that a report offers: the classes of each one's legend, and its test."""

import re
import warnings
from contextlib import suppress
from itertools import cycle, islice, pairwise
from typing import Literal, NamedTuple

import colorcet
import numpy as np
import pandas as pd
import xarray as xr
from bokeh.colors import RGB
from bokeh.palettes import Viridis256

from tmi_xr._arrays import Array
from tmi_xr._compare.comparison import Question
from tmi_xr._compare.permanova import Settings, permanova
from tmi_xr._errors import InputError
from tmi_xr._plot.text import MISSING, as_text, natural_order
from tmi_xr._report.explore import drawn_at_random
from tmi_xr._schema.coords import storable
from tmi_xr._schema.design import as_term, levels_of

_MOST_STEPS, _N_RANGES = 12, 8  # along a scale, which the eye can tell apart
_LIGHTEST = 235  # of Viridis's 256 colours, past which yellow is lost on white
_PALE = 0.55  # the luminance from which a colour looks like a dimmed point
_SORTED_BY_NAME = 24  # categories; in a longer legend the largest come first
_YEARS = (1500, 2200)  # between which a few integers are years, and not numbered classes
_EXACT_IN_FLOAT = 2**53  # larger integers are identifiers
_MOST_TESTED, _MOST_PAIRED = 10_000, 1000  # samples of a model and of a table, which take seconds
_FEWEST_UNIQUE = 30  # whole numbers; so many ages or years would hardly be all different
_GAP_COLOR = "#8c8c8c"
_PERIODS = {"s": "%Y-%m-%d %H:%M:%S", "min": "%Y-%m-%d %H:%M", "h": "%Y-%m-%d %H:00"}
_PERIODS |= {"D": "%d %b %Y", "W": "week to %d %b %Y", "M": "%b %Y", "Q": "%Y Q%q", "Y": "%Y"}
_IDENTIFIER = re.compile(
    r"(^|.*[\W_])(id|no|nr|num|number|code|barcode|mrn|zip|index|record|accession|subject|patient"
    r"|participant|donor|person|individual|host|animal|mouse|user|author|sample|cage|plate|batch"
    r"|run|site|plot)|.*(?-i:[a-z](Id|ID))|(subject|patient|sample|user|host)id",
    re.IGNORECASE,
)


class Coloring(NamedTuple):
    name: str
    kind: Literal["category", "number", "date", "identifier"]
    texts: Array  # each sample's value, as it is shown
    classes: Array  # each sample's place in the legend
    legend: list[str]  # which ends with MISSING, if there are gaps
    term: xr.DataArray  # as it is tested

    @property
    def payload(self) -> dict[str, object]:
        n = len(self.legend) - (gaps := self.legend[-1] == MISSING)
        scale = [Viridis256[round(at)] for at in np.linspace(0, _LIGHTEST, n)]
        colors = scale if self.kind in ("number", "date") else distinct_colors(n)
        codes, values = pd.factorize(self.texts)
        return {
            "name": self.name,
            "kind": self.kind,
            "values": values,
            "codes": codes,
            "classOfValue": self.classes[np.unique(codes, return_index=True)[1]],
            "legend": np.array(self.legend, object),
            "colors": np.array(colors + [_GAP_COLOR] * gaps),
        }


def distinct_colors(n: int) -> list[str]:
    shades = colorcet.b_glasbey_category10
    return list(islice(cycle(s for s in shades if RGB.from_hex_string(s).luminance < _PALE), n))


def coloring(coord: xr.DataArray, is_groups: bool = False) -> Coloring:
    """Read a coord as a test would. Whole numbers that name things are not put on a scale."""
    name = f"{coord.name}{' (days)' * (coord.dtype.kind == 'm')}"
    if coord.dtype.kind in "iu" and np.abs(coord.values).max() > _EXACT_IN_FLOAT:
        coord = coord.astype(str)
    term = as_term(coord)
    if (dates := _dates(coord, term)) is not None:
        texts, tested = as_text(dates), xr.DataArray(dates.to_numpy(), dims="sample", name=name)
        return Coloring(name, "date", texts, *_with_gaps(*_periods(dates)), tested)
    is_whole = term.dtype != "category" and (term.dropna() % 1 == 0).all()
    are_classes = coord.dtype.kind in "iu" and is_whole and term.nunique() <= _MOST_STEPS
    if (are_classes and not term.between(*_YEARS).all()) or (
        is_whole and (is_groups or _IDENTIFIER.fullmatch(name))
    ):
        term = term.astype("category")
    if not len(levels := levels_of(term)):
        return scale_of(name, term.to_numpy(float))._replace(term=coord)
    counts = term.value_counts()
    if len(levels) > _SORTED_BY_NAME:
        levels = counts.sort_index().sort_values(ascending=False, kind="stable").index
    elif "categories" not in coord.attrs and coord.dtype != "category":
        levels = pd.Index(sorted(levels, key=lambda level: natural_order(str(level))))
    names = as_text(levels.to_numpy()).tolist()
    classes, legend = _with_gaps(pd.Index(levels.to_numpy()).get_indexer(term), names)
    texts = np.array(legend, object)[classes]
    tested = xr.DataArray(np.where(term.isna(), "", texts), dims="sample", name=name)
    tested.attrs["categories"] = []  # or numbers as text would be read as a trend again
    names_each = 2 * len(levels) > counts.sum() > _MOST_STEPS
    found = Coloring(name, "category", texts, classes, legend, tested)
    return found._replace(kind="identifier") if names_each else found


def scale_of(name: str, numbers: Array) -> Coloring:
    """Give few values a colour each, and put many in ranges with about as many samples in each."""
    series = pd.Series(numbers, dtype=float)
    classes, ends = _ranges(series)
    names = as_text(np.ravel(ends)).reshape(-1, 2)
    legend = [low if low == high else f"{low} to {high}" for low, high in names]
    term = xr.DataArray(numbers, dims="sample", name=name)
    return Coloring(name, "number", as_text(series), *_with_gaps(classes, legend), term)


def _ranges(series: pd.Series) -> tuple[Array, list[tuple[float, float]]]:
    """Return each number's range, or −1 for a gap, and the least and the greatest in each."""
    values = series.dropna()
    starts = np.unique(values)
    if len(starts) > _MOST_STEPS:
        second = starts[1]
        starts = np.quantile(values, np.arange(_N_RANGES) / _N_RANGES, method="lower")
        # A least value that many samples have, such as 0, gets a colour of its own.
        starts = np.union1d(starts, [second] * int(starts[0] == starts[1]))
    classes = np.where(series.isna(), -1, np.searchsorted(starts, series, side="right") - 1)
    return classes, [(a, values[values < b].max()) for a, b in pairwise([*starts, np.inf])]


def _dates(coord: xr.DataArray, term: pd.Series) -> pd.Series | None:
    """Return dates, which may be written as text in the ISO order."""
    dates, levels = None, levels_of(term).astype(str)
    if coord.dtype.kind == "M":
        dates = pd.Series(storable(pd.Series(coord.values)))  # which drops a zone
    elif len(levels) and levels.str.match(r"\d{4}-\d\d").all() and "categories" not in coord.attrs:
        with suppress(ValueError):  # as for 2020-21
            dates = pd.to_datetime(term.astype(object), format="ISO8601", utc=True)
            dates = dates.dt.tz_convert(None)
    return dates if dates is not None and dates.notna().any() else None


def _periods(dates: pd.Series) -> tuple[Array, list[str]]:
    """Return the shortest periods of the calendar that make a short legend, or ranges of years."""
    days_only = (dates.dropna() == dates.dropna().dt.normalize()).all()
    for unit, form in list(_PERIODS.items())[3 * days_only :]:
        classes, periods = pd.factorize(dates.dt.to_period(unit), sort=True)
        if len(periods) <= _MOST_STEPS:
            return classes, periods.strftime(form).tolist()
    classes, ends = _ranges(dates.dt.year.astype(float))
    return classes, [f"{a:.0f}" if a == b else f"{a:.0f} to {b:.0f}" for a, b in ends]


def _with_gaps(classes: Array, legend: list[str]) -> tuple[Array, list[str]]:
    gaps = classes < 0
    return np.where(gaps, len(legend), classes), legend + [MISSING] * bool(gaps.any())


def difference(
    model: xr.Dataset, table: xr.DataArray | None, by: Coloring, groups: xr.DataArray | None
) -> dict[str, object]:
    """Return the `permanova` of a colouring, with its warnings, or the reason that it has none."""
    found: dict[str, object] = {"name": by.name, "kind": by.kind}
    if by.kind == "identifier" or (by.kind == "number" and _may_identify(by)):
        return found | {"kind": "identifier"}
    # A model's test is refused where depth goes with `by`, but a table's depths can be made alike.
    sources: list[tuple[xr.Dataset | xr.DataArray, int, str]] = [(model, _MOST_TESTED, "model")]
    sources += [] if table is None else [(table.reset_coords(drop=True), _MOST_PAIRED, "hellinger")]
    for source, most, divergence in sources:
        rows = {"sample": drawn_at_random(source.sizes["sample"], most)}
        term, own = by.term.isel(rows), None if groups is None else groups.isel(rows)
        settings = Settings(divergence=divergence, progress=False)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                test = permanova(source.isel(rows), Question(term, groups=own), settings)
            except InputError as error:
                found["notes"] = [str(error)]
                continue
        facts = {str(name): float(value) for name, value in test.items()} | test.attrs
        return found | facts | {"notes": [str(each.message) for each in caught]}
    return found


def _may_identify(by: Coloring) -> bool:
    """Tell whether each sample has a whole number of its own, as with a record number."""
    values = by.term.to_series().dropna()
    is_whole = values.dtype.kind in "iuf" and (values % 1 == 0).all()
    return bool(is_whole and len(values) >= _FEWEST_UNIQUE and values.is_unique)
