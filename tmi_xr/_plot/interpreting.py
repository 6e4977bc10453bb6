"""What components and topics mean: their leading states, and their course over time."""

import textwrap
from collections.abc import Sequence

import holoviews as hv
import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError
from tmi_xr._interpret.prevalence import as_topics, prevalence
from tmi_xr._interpret.states import loadings
from tmi_xr._plot import style
from tmi_xr._plot.axes import Axis, axis_options, curve, named_axis, paths, visible_spans
from tmi_xr._plot.cloud import Cloud, colors_of
from tmi_xr._plot.points import is_raster, named_scatter, scatter
from tmi_xr._plot.samples import Labels, places_of, points_of, rows_by_value
from tmi_xr._plot.style import MOST_PANELS, Drawn, Plot
from tmi_xr._plot.text import as_text, shortened, state_names, topic_name
from tmi_xr._schema.arguments import Coord, Coords, whole_number
from tmi_xr._schema.coords import storable
from tmi_xr._schema.model import as_model

_MOST_TOPICS = 24  # by default: six rows of four
_MOST_GROUPS = 30  # bars in a panel, which is then as tall as a page allows
_TITLE_LETTERS = 30  # which fit above a panel
_TICK_LETTER = 5.8  # pixels that a letter of a tick's label takes
_BIPLOT = (520, 460)  # pixels that the points may take, before the names widen the plot
_SHARE = "mean share (%)"


def top_states(
    obj: xr.Dataset | xr.DataArray, n: int, components: Labels, label: str | None
) -> hv.Layout:
    n, model = whole_number("n", n), as_model(obj)
    places = places_of("components", components, model.extensive.indexes["component"], MOST_PANELS)
    panels = []
    for score in model.extensive.copy(data=loadings(model).score)[places]:
        order = np.argsort(-score.values, kind="stable")
        falling = score.values[order]
        ends = score[np.r_[order[falling > 0][:n], order[falling < 0][-n:]]]
        names, title = state_names(ends, label), f"λ {score['component'].item()}: red rises with it"
        panels.append(_bars(names, ends.values, "slope × √mean", title, style.RED))
    return _bar_layout(panels, 3)


def topic_bars(
    obj: xr.Dataset | xr.DataArray, n: int, topics: Labels, label: str | None
) -> hv.Layout:
    n, panels = whole_number("n", n), []
    for one in _each_topic(as_topics(obj), topics):
        score = one["score"].assign_coords(state=one["state"]).swap_dims(rank="state")[:n]
        score = score[score.values > 0]
        name = topic_name(one) or f"Topic {one['topic'].item()}"
        title = f"{name}: {float(one['prevalence']):.1%}"
        panels.append(_bars(state_names(score, label), score.values, "score", title))
    return _bar_layout(panels, 4)


def _each_topic(found: xr.Dataset, topics: Labels) -> list[xr.Dataset]:
    places = places_of("topics", topics, found.indexes["topic"], _MOST_TOPICS)
    return [found.isel(topic=place) for place in places]


def _bars(
    names: Array, score: Array, measure: str, title: str, positive: str = style.BLUE
) -> hv.Rectangles:
    """Return one panel of named bars, from the top down."""
    x, y = Axis("left", measure, score), named_axis("bottom", "bottom", names[::-1])
    at = y.values[::-1]
    corners = np.minimum(score, 0), at - 0.38, np.maximum(score, 0), at + 0.38
    columns = {"name": names, "score": score, "shade": np.where(score > 0, positive, style.BLUE)}
    return style.styled(
        hv.Rectangles((*corners, *columns.values()), [x.dim, y.dim, "right", "top"], [*columns]),
        frame=(190, style.LINE * max(4, len(names))),
        title=title,
        fill_color="shade",
        line_alpha=0,
        ylabel="",
        xticks=4,
        padding=0.05,
        shared_axes=False,
        axiswise=True,
        tools=[style.hover_tool({"name": "state", "score": "score"})],
        **axis_options([x, y]),
    )


def _bar_layout(panels: list[hv.Rectangles], columns: int) -> hv.Layout:
    longest = max((len(shortened(name)) for each in panels for name in each["name"]), default=0)
    # If Bokeh lines the frames up itself, it cuts off those with shorter names.
    margin = {"plot.frame_align": False, "plot.min_border_left": round(20 + _TICK_LETTER * longest)}
    panels = [style.styled_for("bokeh", panel, backend_opts=margin) for panel in panels]
    # In Matplotlib the names stand in the gaps, which take their room from the panels.
    gap, columns = 0.15 + longest / 28, min(columns if longest <= 20 else 3, len(panels))
    inches = 3.2 * (1 + gap - gap / columns)
    layout = style.layout(panels, columns, fig_inches=inches, hspace=gap, vspace=0.4)
    return style.styled_for("bokeh", layout, shared_axes=False)


def prevalence_panels(
    obj: xr.Dataset | xr.DataArray, by: Coord, period: str | float | None, topics: Labels
) -> hv.Layout:
    found, panels = as_topics(obj), []
    table = prevalence(found, by, period)
    [dim] = table["n_samples"].dims
    if of_groups := "categories" in table[dim].attrs:
        table = table.isel({dim: np.sort(np.argsort(-table["n_samples"].values)[:_MOST_GROUPS])})
    for one in _each_topic(found, topics):
        own = table.sel(topic=(number := one["topic"].item()))
        title = topic_name(one) or f"{number}: {', '.join(map(str, one['state'].values[:3]))}"
        title = textwrap.shorten(title, _TITLE_LETTERS, placeholder="…").replace(",…", "")
        share, error = 100 * own["prevalence"].values, 100 * own["standard_error"].values
        if of_groups:
            panels.append(_bars(as_text(own[dim].values), share, _SHARE, title))
        else:
            axes = Axis("time", str(dim), own[dim].values), Axis("share", _SHARE, share)
            panels.append(_trend(axes, 1.96 * np.nan_to_num(error), title))
    if of_groups:
        return _bar_layout(panels, 4)
    layout = style.layout(panels, min(4, len(panels)), fig_inches=3, hspace=0.45, vspace=0.55)
    return style.styled_for("bokeh", layout, shared_axes=False)


def _trend(axes: Sequence[Axis], margin: Array, title: str) -> Plot:
    x, y = axes
    low, high = np.clip([y.values - margin, y.values + margin], 0, 100)
    band = hv.Area((x.values, low, high), x.dim, [y.dim, "upper"])
    style.styled(band, color=style.BLUE, fill_alpha=0.2, line_alpha=0)
    look = {"frame": (220, 140), "ylim": (0, 1.05 * high.max() or 1), "xticks": 3, "axiswise": True}
    line = curve(axes, color=style.BLUE, tools=["hover"])
    return _with_short_dates(style.overlay([band, line], title=title, **look), x)


def _with_short_dates(panel: Plot, x: Axis) -> Plot:
    """Matplotlib would write each date in full, at even steps."""

    def shorten(plot: Drawn, element: Plot) -> None:
        from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

        ticks = AutoDateLocator(minticks=2, maxticks=5)
        plot.handles["axis"].xaxis.set(
            major_locator=ticks, major_formatter=ConciseDateFormatter(ticks)
        )

    return style.styled_for("matplotlib", panel, hooks=[shorten] * (x.values.dtype.kind == "M"))


def over_time(
    obj: xr.Dataset | xr.DataArray, time: Coord, by: Coord | None, components: Labels
) -> hv.Layout:
    points = points_of(as_model(obj))
    name, given = points.column(time, "time")
    times = storable(pd.Series(given))  # which drops a zone
    if times.dtype.kind not in "iufmM" or pd.isna(times).all():
        raise InputError(
            f"time= must hold numbers or dates, and {name!r} holds {times.dtype} or nothing. "
            "Convert it with .astype(float) or pandas.to_datetime."
        )
    rows = pd.Series(times).dropna().sort_values(kind="stable").index
    times, many = times[rows], is_raster(len(rows))
    if times.dtype.kind == "m":
        name, times = f"{name} (days)", times / np.timedelta64(1, "D")
    elif many and times.dtype.kind == "M":  # an image has no axis of dates
        name = f"{name} (days from {np.datetime_as_string(times[0], 's')})"
        times = (times - times[0]) / np.timedelta64(1, "D")
    hover = {points.dim: points.ds[points.dim].values[rows]}
    color, lines = None, [np.arange(len(rows))]
    if by is not None:
        heading, groups = points.column(by, "by")
        hover[heading] = groups = as_text(groups[rows])  # a number names a group here
        color, lines = colors_of(heading, groups), rows_by_value(groups)
    # Lines of more colours than a legend can name would hide the points.
    joined = Cloud({}, color if color and color.has_legend else None, lines=[] if many else lines)

    panels: list[Plot] = []
    size = 4 if len(rows) < 3000 else 2
    for place in places_of("components", components, points.labels, MOST_PANELS):
        y = points.axes[place]
        axes = Axis("time", name, times), y._replace(values=y.values[rows])
        strokes = joined.strokes(axes, plain=style.GREY if color else style.BLUE)
        under = [curve(axes, line, color=shade, line_width=1) for shade, line in strokes]
        cloud = Cloud(hover, color, has_key=not panels)
        frame = 640, max(130, style.LINE * (len(cloud.legend()[1]) + 3))
        strip = scatter(axes, cloud, under, frame=frame, padding=(0.02, 0.1), size=size)
        panels.append(_with_short_dates(strip, axes[0]))
    return style.layout(panels, 1, fig_inches=8, aspect_weight=1, vspace=0.5)


def biplot(
    obj: xr.Dataset | xr.DataArray,
    n: int,
    components: Labels,
    color: Coord | None,
    hover: Coords | None,
    label: str | None,
) -> hv.Overlay:
    n, model = whole_number("n", n), as_model(obj)
    points, score = points_of(model), loadings(model).score
    places = places_of("components", components, points.labels)
    if components is None:
        # Without a baseline the first component is mostly the mean profile, which all share.
        spread = [axis.values.var() for axis in points.axes] * (score**2).sum(axis=1)
        places = np.sort(np.argsort(-spread, kind="stable")[:2])
    if len(places) != 2:
        raise InputError(
            f"A biplot needs two components, and has {len(places)}. Pass components=(0, 1), or "
            "for a model of one component use plot.top_states()."
        )
    axes, lengths = [points.axes[place] for place in places], np.hypot(*score[places])
    states = np.argsort(-lengths, kind="stable")[:n]
    samples = np.column_stack([axis.values for axis in axes])
    centre = samples.mean(axis=0)
    reach = np.quantile(np.hypot(*(samples - centre).T), 0.99) or 1.0
    tips = centre + score[places].T[states] * reach / (lengths.max() or 1.0)

    covered = [a._replace(values=np.r_[a.values, tips[:, i]]) for i, a in enumerate(axes)]
    unit = np.max(visible_spans(covered) / _BIPLOT)  # of λ in a pixel
    frame = max(style.FRAME, round(covered[0].span / unit)), _BIPLOT[1]
    axes = [a._replace(limits=covered[i].centred(frame[i] * unit)) for i, a in enumerate(axes)]
    named = pd.DataFrame(tips, columns=["x", "y"])
    named["start"] = named["x"] + np.where(named["x"] < centre[0], -9, 9) * unit
    named["text"] = [shortened(name, 32) for name in state_names(model.extensive[:, states], label)]
    arrows = paths(axes, _arrows(centre, tips, unit), color=style.INK)
    return named_scatter(axes, points.cloud(color, hover), named, frame, [arrows])


def _arrows(centre: Array, tips: Array, unit: float) -> list[Array]:
    """Return the shafts and then the heads. `unit` is the size of a pixel."""
    along = tips - centre
    along /= np.maximum(np.hypot(*along.T), 1e-300)[:, None]
    back, side = tips - 7 * unit * along, 2.5 * unit * along[:, ::-1] * (1, -1)
    heads = np.stack([back + side, tips, back - side], axis=1)
    return [*(np.array([centre, tip]) for tip in tips), *heads]
