"""What the plots show, read back from the figures of each back end."""

import json
import re
import subprocess
import sys

import holoviews as hv
import numpy as np
import pandas as pd
import pytest
from bokeh.models import ColorBar, GlyphRenderer, HoverTool, ImageRGBA, Line, Scatter
from scipy import stats

from tests.embed.tables import model, positive
from tmi_xr import InputError

ODD = ["<b>bold</b>", "$$x^2$$", "{a} @b", None, "&amp;"]
ODD_NAME = "a/b {c} <i>"


@pytest.fixture(scope="module")
def embedding():
    dates = pd.date_range("2020-01-01", periods=25).where(np.arange(25) != 3)
    coords = {
        ODD_NAME: np.array(ODD * 5, dtype=object),
        "body-site": np.array(["day 10", "day 2", "", "day 2", "day 10"] * 5, dtype=object),
        "depth": np.where(np.arange(25) == 1, np.nan, np.arange(25.0)),
        "date": dates,
    }
    return model().assign_coords({k: ("sample", v) for k, v in coords.items()}).tmi.iskl()


def render(plot):
    return hv.render(plot, backend="bokeh")


def drawn(figure, glyph):
    renderers = figure.select({"type": GlyphRenderer})
    return [r.data_source.data for r in renderers if isinstance(r.glyph, glyph)]


def legend_of(figure):
    return [item.label.value.replace("\u2060", "") for item in figure.legend[0].items]


def test_points_at_equal_aspect_with_time_like_axes_marked(embedding):
    time_like = int(embedding["signature"].argmin("mode"))
    figure = render(embedding.tmi.plot.embedding(modes=(0, time_like), hover="group"))
    [points] = drawn(figure, Scatter)
    np.testing.assert_array_equal(points["mode_0"], embedding["embedding"][:, 0])
    np.testing.assert_array_equal(points["hover_0"], embedding["sample"])
    assert [label for label, _ in figure.select_one(HoverTool).tooltips] == ["sample", "group"]
    values = embedding["eigenvalue"].values
    shares = abs(values) / values[values > 0].sum()
    assert figure.xaxis.axis_label == f"mode 0 ({shares[0]:.1%} of fitted)"
    share = f"−{shares[time_like]:.1%} of fitted"
    assert figure.yaxis.axis_label == f"mode {time_like} (time-like, {share})"
    across = (figure.x_range.end - figure.x_range.start) / figure.frame_width
    up = (figure.y_range.end - figure.y_range.start) / figure.frame_height
    assert across == pytest.approx(up, rel=0.01)


@pytest.mark.parametrize("trajectory", [None, "group"])
def test_categories_with_gaps(embedding, trajectory):
    figure = render(embedding.tmi.plot.embedding(color="body-site", trajectory=trajectory))
    assert legend_of(figure) == ["day 2", "day 10", "(missing)"]


def test_numbers_and_dates_get_a_colour_bar(embedding):
    numbers = render(embedding.tmi.plot.embedding(color="depth")).select_one(ColorBar)
    assert (numbers.title, numbers.color_mapper.high) == ("depth", 24)
    dates = render(embedding.tmi.plot.embedding(color="date")).select_one(ColorBar)
    assert {"2020-01-01", "2020-01-25"} <= set(dates.major_label_overrides.values())


def test_a_dataarray_of_colours_is_matched_by_label(embedding):
    [points] = drawn(render(embedding.tmi.plot.embedding(color=embedding["depth"][::-1])), Scatter)
    np.testing.assert_array_equal(points["color"], embedding["depth"])


def test_close_numbers_are_not_merged_into_one_shape(embedding):
    days = embedding.assign_coords(day=("sample", 20110101.0 + np.arange(25) % 2))
    assert legend_of(render(days.tmi.plot.embedding(marker="day"))) == ["20110101", "20110102"]


def test_a_value_that_names_a_colour_and_a_shape_gets_both_entries(embedding):
    halves = embedding.assign_coords(half=("sample", np.arange(25) % 2))
    figure = render(halves.tmi.plot.embedding(color="group", marker="half", ellipses=True))
    assert legend_of(figure) == ["0", "1", "2", " ", "half", "0", "1"]


def test_users_text_is_inert(embedding):
    figure = render(embedding.tmi.plot.embedding(color=ODD_NAME))
    assert set(legend_of(figure)) == {*filter(None, ODD), "(missing)"}
    assert all(
        re.fullmatch(r"@\{\w+\}", field) for _, field in figure.select_one(HoverTool).tooltips
    )
    assert not any("$$" in item.label.value for item in figure.legend[0].items)

    scene = hv.render(
        embedding.tmi.plot.embedding(color=ODD_NAME, modes=(0, 1, 2)), backend="plotly"
    )
    texts = [
        text for trace in scene["data"] for text in (trace["name"], *trace["hovertext"]) if text
    ]
    texts.append(scene["layout"]["legend"]["title"]["text"])
    assert len(texts) == 2 * 5 + 25 + 1
    assert not re.search(r"</?[bi]>|\$|&amp;", " ".join(texts))


def test_trajectories_join_each_group_in_order(embedding):
    lines = drawn(render(embedding.tmi.plot.embedding(color="group", trajectory="group")), Line)
    expected = {tuple(embedding["embedding"].values[first::3, 0]) for first in range(3)}
    assert {tuple(line["mode_0"]) for line in lines} == expected


def test_markers_and_ellipses(embedding):
    hv.extension("bokeh", "matplotlib", "plotly")
    plot = embedding.tmi.plot.embedding(color="group", marker="body-site", ellipses=True)
    figure, sites = render(plot), ["day 2", "day 10", "(missing)"]
    assert legend_of(figure) == ["0", "1", "2", " ", "body-site", *sites]
    [points] = [data for data in drawn(figure, Scatter) if "symbol" in data]
    assert list(points["symbol"][:3]) == ["triangle", "circle", "square"]
    rings = [np.column_stack([line["mode_0"], line["mode_1"]]) for line in drawn(figure, Line)]
    assert len(rings) == 3
    own = embedding["embedding"].values[::3, :2]
    inverse = np.linalg.inv(np.cov(own.T))
    squares = [np.sum((r - own.mean(0)) @ inverse * (r - own.mean(0)), axis=1) for r in rings]
    assert any(np.allclose(each, stats.chi2.ppf(0.95, 2)) for each in squares)
    assert figure.x_range.start < np.vstack(rings)[:, 0].min()

    axes = hv.render(plot, backend="matplotlib").axes[0]
    corners = [len(path.vertices) for path in axes.collections[0].get_paths()]
    assert (corners[0], corners[2]) == (4, 5)  # a closed triangle, and a closed square
    traces = hv.render(plot, backend="plotly")["data"]
    assert [trace["name"] for trace in traces if trace.get("showlegend")][-3:] == sites


@pytest.mark.parametrize("as_image", [False, True])
def test_new_points_share_one_legend_and_take_no_old_colour(as_image, monkeypatch):
    monkeypatch.setattr("tmi_xr._plot.points.RASTERISE_ABOVE", 10 if as_image else 100)
    whole = model().assign_coords(site=("sample", [*"bc"] * 10 + [*"aaaac"]))
    old, new = whole.isel(sample=slice(20)), whole.isel(sample=slice(20, None))
    modes = old.tmi.iskl()
    placed = modes.tmi.project(new, old)
    figure = render(modes.tmi.plot.embedding(color="site", new=placed))
    [legend] = figure.legend
    shades = [item.renderers[0].glyph.fill_color for item in legend.items]
    assert legend_of(figure) == ["b", "c", "a", "new points"]
    alone = render(modes.tmi.plot.embedding(color="site")).legend[0]
    assert shades[:2] == [item.renderers[0].glyph.fill_color for item in alone.items]
    assert len(set(shades)) == 4
    [points] = [data for data in drawn(figure, Scatter) if "rim" in data]
    np.testing.assert_array_equal(points["mode_1"][points["rim"] > 0], placed["embedding"][:, 1])
    bare = modes.tmi.plot.embedding(color="group", new=placed.drop_vars("group"))
    assert legend_of(render(bare)) == ["0", "1", "2", "new points"]
    assert legend_of(render(old.tmi.plot.embedding(new=new))) == ["old points", "new points"]


def test_three_modes(embedding):
    plot = embedding.tmi.plot.embedding(modes=(0, 1, 3), color="depth", trajectory=True)
    figure = hv.render(plot, backend="plotly")
    assert [trace["mode"] for trace in figure["data"]] == ["markers", "lines"]
    np.testing.assert_array_equal(plot.dimension_values(2), embedding["embedding"][:, 3])
    scene = figure["layout"]["scene"]
    scales = [np.ptp(scene[f"{n}axis"]["range"]) / scene["aspectratio"][n] for n in "xyz"]
    np.testing.assert_allclose(scales, scales[0])
    assert [len(d["across"]) for d in drawn(render(plot), Scatter) if "across" in d] == [25]


def test_a_model_shows_its_lambda():
    figure = render(model().tmi.plot.embedding(color="group", modes=(2, 0)))
    [points] = [data for data in drawn(figure, Scatter) if "color" in data]
    np.testing.assert_array_equal(points["lambda_2"], model().intensive[:, 2])
    assert figure.xaxis.axis_label == "λ 2"
    for few in (model(k=1), model().isel(sample=0)):
        assert drawn(render(few.tmi.plot.embedding(color="group")), Scatter)
    assert drawn(render(model().tmi.geodesic("s0", "s1").tmi.plot.embedding()), Line)


def test_stacked_points_are_coloured_by_a_level():
    stacked = model().drop_vars("sample").assign_coords(day=("sample", np.arange(25) // 3))
    stacked = stacked.set_index(sample=["day", "group"])
    assert legend_of(render(stacked.tmi.plot.embedding(color="group"))) == ["0", "1", "2"]


def test_pairs_and_spectrum(embedding):
    assert len(drawn(render(embedding.tmi.plot.pairs(4, color="depth")), Scatter)) == 6
    shown = drawn(render(embedding.tmi.plot.spectrum()), Scatter)
    stress, sizes = sorted([d for d in shown if "mode" in d], key=lambda d: "size" in d)
    np.testing.assert_array_equal(sizes["size"], abs(embedding["eigenvalue"]))
    assert ["time" in kind for kind in sizes["color"]] == (embedding.signature < 0).values.tolist()
    np.testing.assert_array_equal(stress["stress"], embedding["explained_stress"])


def test_many_points_are_rasterised(embedding, monkeypatch):
    monkeypatch.setattr("tmi_xr._plot.points.RASTERISE_ABOVE", 20)
    figure = render(embedding.tmi.plot.embedding(color="body-site"))
    [image] = drawn(figure, ImageRGBA)
    assert np.count_nonzero(image["image"][0]) == 25
    assert legend_of(figure) == ["day 2", "day 10", "(missing)"]
    assert np.nansum(embedding.tmi.plot.embedding().dimension_values(2)) == 25
    assert np.nanmax(embedding.tmi.plot.embedding(color="depth").dimension_values(2)) == 24
    assert len(drawn(render(embedding.tmi.plot.pairs(3, color="group")), ImageRGBA)) == 3
    for color in (None, "depth"):
        assert (
            len(list(render(embedding.tmi.plot.pairs(3, color=color)).select({"type": ColorBar})))
            == 1
        )


def test_refusals(embedding):
    for call, message in [
        (lambda: embedding.tmi.plot.embedding(color="site"), "'site'.*'body-site'"),
        (lambda: embedding.tmi.plot.embedding(modes=(0, 9)), "modes must be"),
        (lambda: embedding.tmi.plot.embedding(marker="depth"), "8 shapes"),
        (lambda: embedding.tmi.plot.embedding(color="depth", ellipses=True), "by a category"),
        (lambda: embedding.tmi.plot.embedding(modes=(0, 1, 2), ellipses=True), "in a plane"),
        (lambda: embedding.tmi.plot.embedding(new=model(seed=1).tmi.iskl()), "same modes"),
        (lambda: embedding.tmi.plot.embedding(new=model()), "tmi.project"),
        (lambda: model().tmi.plot.embedding(new=model(seed=1)), "tmi.transform"),
        (lambda: positive().tmi.plot.embedding(), "Call inpca"),
        (lambda: model().tmi.plot.spectrum(), "Call inpca"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


NOTEBOOK = """
import json
from IPython import InteractiveShell
shell = InteractiveShell.instance()
from tests.embed.tables import model
with shell.builtin_trap:  # as inside a cell
    plots = [model().tmi.plot.embedding(modes=modes) for modes in [(0, 1), (0, 1, 2)]]
    pages = [shell.display_formatter.format(plot)[0].get("text/html", "") for plot in plots]
import holoviews as hv
default = hv.Store.current_backend
hv.extension("matplotlib")
model().tmi.plot.embedding(modes=(0, 1, 2))
print()
shown = [[bool(page), "panel.models.plotly.PlotlyPlot" in page] for page in pages]
print(json.dumps(shown + [default, hv.Store.current_backend]))
"""


def test_a_notebook_needs_no_set_up_and_keeps_the_users_back_end(pytestconfig):
    command = [sys.executable, "-c", NOTEBOOK]
    done = subprocess.run(command, capture_output=True, text=True, cwd=pytestconfig.rootpath)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout.splitlines()[-1])
    assert found == [[True, False], [True, True], "bokeh", "matplotlib"]
