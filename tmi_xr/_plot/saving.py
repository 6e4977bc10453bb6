"""Plots in files that need no network."""

from collections.abc import Callable
from importlib.util import find_spec
from io import BytesIO
from pathlib import PurePosixPath

import holoviews as hv
from bokeh.embed import components
from bokeh.model import Model
from bokeh.models import Toolbar
from bokeh.resources import Resources

from tmi_xr._errors import InputError
from tmi_xr._plot import style
from tmi_xr._store import Location
from tmi_xr._store.outputs import write_file

_PRINTED, _DOTS_AN_INCH = (".pdf", ".svg", ".png"), 300  # as journals ask


def _offline_page(figure: Model) -> str:
    for toolbar in figure.select({"type": Toolbar}):  # its logo is a link
        toolbar.update(logo=None, active_scroll=None)
    script, place = components(figure)
    # Bokeh's own pages also load Panel's extension, which asks for a file.
    library = Resources("inline", components=["bokeh", "bokeh-gl"]).js_raw
    head = '<!DOCTYPE html><meta charset="utf-8"><link rel="icon" href="data:,">'
    return head + "".join(f"<script>{code}</script>" for code in library) + place + script


def save_plot(draw: Callable[[], style.Plot], target: Location, overwrite: bool) -> None:
    """Call `draw` once the back end that the file's suffix needs is loaded."""
    if (suffix := PurePosixPath(target.address).suffix.lower()) not in (*_PRINTED, ".html"):
        raise InputError(f"A plot's file must end in .pdf, .svg, .png or .html, unlike {target}.")
    if suffix == ".html":
        content = _offline_page(hv.render(draw(), backend="bokeh")).encode()
    else:
        if find_spec("matplotlib") is None:
            raise InputError(f"A {suffix} file needs Matplotlib. Run: pip install matplotlib")
        style.ready("matplotlib")
        drawn = BytesIO()
        hv.save(draw(), drawn, fmt=suffix[1:], backend="matplotlib", dpi=_DOTS_AN_INCH)
        content = drawn.getvalue()
    write_file(target, content, overwrite)
