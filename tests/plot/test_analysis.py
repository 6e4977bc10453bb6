import io

import holoviews as hv
import numpy as np
import pandas as pd
import plotly.io
import pytest
from matplotlib.text import Text

import tmi_xr
from tests.assess.planted import planted
from tmi_xr import InputError


@pytest.fixture(scope="module")
def study():
    table = planted()[0].assign_coords(
        day=("sample", pd.date_range("2020-01-01", periods=60)[::-1]),
        subject=("sample", np.arange(60) % 2),
        site=("sample", ["gut", "skin", "nose"] * 20),
        genus=("state", ["Blautia"] * 29 + [""]),
    )
    return table, table.tmi.fit(2, baseline=True, dispersion=0, ridge=3)


def parts(plot, kind):
    """Draw the plot, and return its elements of exactly this kind."""
    hv.render(plot, backend="bokeh")
    return [part for part in plot.traverse(specs=[kind]) if type(part) is kind]


def test_loss(study):
    table, model = study
    (curve,) = parts(model.tmi.plot.loss(), hv.Curve)
    np.testing.assert_array_equal(curve["loss"], model["loss"])
    with pytest.raises(InputError, match="no 'loss'"):
        model.tmi.transform(table).tmi.plot.loss()


def test_the_k_curve_marks_the_best(study):
    result = study[0].tmi.select([1, 2, 3], holdout="counts", baseline=True, dispersion=0, ridge=3)
    plot = result.tmi.plot.perplexity()
    (dots,), (best,) = parts(plot, hv.Points), parts(plot, hv.Scatter)
    np.testing.assert_array_equal(dots["perplexity"], result["perplexity"])
    assert best["n_components"].tolist() == [2]
    with pytest.raises(InputError, match="select"):
        study[1].tmi.plot.perplexity()


def test_bars_are_the_top_states(study):
    model = study[1]
    (bars,) = parts(model.tmi.plot.top_states(3, components=[1], label="state"), hv.Rectangles)
    high, low = model.tmi.top_states(3)["state"].sel(component=1).values
    assert bars["name"].tolist() == [*high, *low[::-1]]
    named = parts(model.tmi.plot.top_states(30), hv.Rectangles)[0]["name"]
    assert {"Blautia · t0", "t29"} <= set(named)
    with pytest.raises(InputError, match="components must be"):
        model.tmi.plot.top_states(components=[7])
    with pytest.raises(InputError, match=r"label=.*'genus'"):
        model.tmi.plot.top_states(label="gens")


def test_biplot_arrows_point_to_where_a_state_is_commoner(study):
    table, model = study
    plot = model.tmi.plot.biplot(1, color="site", label="state")
    (state,) = parts(plot, hv.Labels)[0]["text"]
    start, tip = parts(plot, hv.Path)[0].split(datatype="array")[0]
    along = model["intensive"].values @ (tip - start)
    assert np.corrcoef(along, table["observed"].sel(state=state))[0, 1] > 0.6
    with pytest.raises(InputError, match="two components"):
        model.isel(component=[0]).tmi.plot.biplot()


@pytest.mark.parametrize("label", ["s3", "new"])
def test_observed_against_fitted(study, label):
    table, model = study
    data = table.isel(sample=[3], state=slice(None, None, -1)).assign_coords(sample=[label])
    (points,) = parts(model.tmi.plot.observed_vs_fitted(data, label), hv.Points)
    counts = table["observed"].values[3]
    np.testing.assert_allclose(10 ** points["fitted"], 2000 * model.tmi.reconstruct()[3], rtol=1e-4)
    np.testing.assert_allclose(10 ** points["observed"][counts > 0], counts[counts > 0])
    with pytest.raises(InputError, match="'absent'"):
        model.tmi.plot.observed_vs_fitted(data, "absent")


def test_lambda_over_time_has_a_sorted_line_for_each_subject(study):
    model = study[1]
    lines = parts(model.tmi.plot.over_time("day", by="subject", components=[1]), hv.Curve)
    for subject, line in enumerate(lines):
        expected = model["intensive"].values[subject::2, 1][::-1]
        np.testing.assert_array_equal(line["lambda_1"], expected)
    assert len(lines) == 2
    zoned = model.assign_coords(day=("sample", pd.date_range("2020", periods=60, tz="CET")))
    assert len(parts(zoned.tmi.plot.over_time("day"), hv.Curve)) == 2
    with pytest.raises(InputError, match="numbers or dates"):
        model.tmi.plot.over_time("site")


def test_very_many_points_become_images():
    rng, many = np.random.default_rng(0), 60_000
    long = tmi_xr.make_model(rng.normal(size=(many, 2)), rng.normal(size=(2, 5)))
    long = long.assign_coords(day=("sample", pd.date_range("2020", periods=many, freq="h")))
    wide = tmi_xr.make_model([[1.0]], rng.normal(size=(1, many)))
    table = tmi_xr.from_table(rng.poisson(many * wide.tmi.reconstruct().values))
    assert len(parts(long.tmi.plot.biplot(), hv.Image)) == 1
    assert len(parts(long.tmi.plot.over_time("day"), hv.Image)) == 2
    assert len(parts(wide.tmi.plot.observed_vs_fitted(table, 0), hv.RGB)) == 1


def in_matplotlib(make):
    """Draw a plot as for a paper, and return the figure's texts."""
    hv.extension("bokeh", "matplotlib")
    figure = hv.render(make(), backend="matplotlib")
    figure.savefig(io.BytesIO(), format="pdf")
    return {text.get_text() for text in figure.findobj(Text)}


def test_figures_for_a_paper_keep_their_labels(study):
    table, model = study
    odd = [rf"$\nothing{{{i}$" for i in range(30)]  # TeX would fail on these
    table, plot = table.assign_coords(state=odd), model.assign_coords(state=odd).tmi.plot
    texts = in_matplotlib(lambda: plot.top_states(3, components=[1], label="state"))
    leaders = model.assign_coords(state=odd).tmi.top_states(3)["state"].sel(component=1)
    assert {*leaders.values.ravel(), "λ 1: red rises with it"} <= texts
    texts = in_matplotlib(lambda: plot.biplot(4, color="site", label="state"))
    assert len(texts & set(odd)) == 4
    assert "gut" in texts
    sample = table["sample"].values[0]
    assert {str(sample), "10"} <= in_matplotlib(lambda: plot.observed_vs_fitted(table, sample))
    assert "λ 1" in in_matplotlib(lambda: plot.over_time("day", by="subject"))
    assert "objective" in in_matplotlib(plot.loss)
    chosen = table.tmi.select([2, 5], holdout="cells", baseline=True, dispersion=0, tol=1e-3)
    assert "best K" in in_matplotlib(chosen.tmi.plot.perplexity)


def test_plotly_reads_no_name_as_tex(study):
    hv.extension("bokeh", "plotly")
    table, model = (each.assign_coords(state=[f"${i} or $9" for i in range(30)]) for each in study)
    for plot in (
        model.tmi.plot.biplot(2, label="state"),
        model.tmi.plot.top_states(2, label="state"),
        table.tmi.plot.abundance("$1 or $9", "site", label="state"),
        table.rename(site="$1 or $9").tmi.plot.abundance("$1 or $9", "$1 or $9"),
    ):
        figure = plotly.io.to_json(hv.render(plot, backend="plotly"))
        assert "or &#36;9" in figure
        assert "$" not in figure


@pytest.mark.parametrize(("color", "shown"), [("site", "gut"), ("kl", "kl"), (None, "λ 0")])
def test_a_raster_for_a_paper_keeps_its_key(study, monkeypatch, color, shown):
    monkeypatch.setattr("tmi_xr._plot.points.RASTERISE_ABOVE", 10)
    plot = study[1].tmi.plot
    assert shown in in_matplotlib(lambda: plot.biplot(color=color))
    assert shown in in_matplotlib(lambda: plot.embedding(color=color))
