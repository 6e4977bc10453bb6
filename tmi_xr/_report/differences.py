"""Whether the samples differ by a colouring."""

import warnings

import xarray as xr

from tmi_xr._compare.comparison import Question
from tmi_xr._compare.permanova import Settings, permanova
from tmi_xr._errors import InputError
from tmi_xr._report.menu import Coloring
from tmi_xr._report.views import drawn_at_random

_MOST_TESTED, _MOST_PAIRED = 10_000, 1000  # samples of a model and of a table, which take seconds
_FEWEST_UNIQUE = 30  # whole numbers; so many ages or years would hardly be all different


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
