"""Carrying a plot's Bokeh options over to Matplotlib, which draws figures for print."""

from typing import Any

import holoviews as hv

from tmi_xr._plot import style

_PIXELS_PER_INCH = 80
_SAME = "title ylabel xticks yticks xlim ylim logy padding show_grid show_legend axiswise cmap"
_RENAMED = {name: name for name in _SAME.split()} | {
    "color": "color",
    "text_color": "color",
    "text_align": "horizontalalignment",
    "line_width": "linewidth",
    "line_dash": "linestyle",
    "fill_color": "facecolor",
}


def printable(plot: Any, **layout: Any) -> Any:
    """Style every part for Matplotlib too, if it is loaded. `layout` spaces a Layout's panels."""
    if "matplotlib" not in hv.Store.renderers:
        return plot
    for part in plot.traverse(specs=[hv.Element, hv.Overlay]):
        options = _translated(part) | _options(part, "matplotlib")
        if isinstance(plot, hv.Layout):  # a panel would size the whole figure
            options.pop("fig_inches", None)
        style.styled(part, "matplotlib", **options)
        style.add_hook(part, "matplotlib", style.no_tex_in_matplotlib)
        if isinstance(part, hv.Labels):
            style.add_hook(part, "matplotlib", _back_labels)
    if isinstance(plot, hv.Layout):
        style.styled(plot, "matplotlib", sublabel_format="", **layout)
    return plot


def _back_labels(plot: Any, element: Any) -> None:
    for text in plot.handles["artist"]:
        text.set(size=8, bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0})


def _options(part: Any, backend: str) -> dict[str, Any]:
    return part.opts.get(backend=backend, defaults=False).kwargs


def _translated(part: Any) -> dict[str, Any]:
    given = _options(part, "bokeh")
    options = {_RENAMED[name]: value for name, value in given.items() if name in _RENAMED}
    if "frame_width" in given and "frame_height" in given:
        width, height = given["frame_width"], given["frame_height"]
        options |= {"aspect": width / height, "fig_inches": width / _PIXELS_PER_INCH}
    if given.get("line_alpha") == 0:
        options["linewidth"] = 0
    if "size" in given:
        options["s"] = given["size"] ** 2 / 2
    if "fill_alpha" in given:
        options["alpha"] = given["fill_alpha"] or 0.3  # Matplotlib has one alpha for rim and fill
    groups = hv.Store.options("matplotlib")[type(part).__name__].groups.values()
    known = {name for group in groups for name in group.allowed_keywords.values}
    return {name: value for name, value in options.items() if name in known}
