import holoviews as hv
import numpy as np
import pytest

import tmi_xr
from tests.geometry.models import points, random_model, regauged

MODEL = random_model()


def layers(plot, kind):
    return plot.traverse(lambda element: element, [kind])


def test_manifold_shows_the_volume_the_samples_and_the_paths():
    plot = MODEL.tmi.plot.manifold(color="site", geodesics=("s0", "s1"), components=[2, 0])
    (image,), (cloud,) = layers(plot, hv.Image), layers(plot, hv.Points)
    intensive = MODEL["intensive"].values
    np.testing.assert_allclose(cloud.array([0, 1]), intensive[:, [2, 0]])
    x, y, shade = image.array()[1234]
    at = points([y, intensive[:, 1].mean(), x])
    assert shade == pytest.approx(MODEL.tmi.log_volume_element(at=at).item())
    line, curve = (path.array() for path in layers(plot, hv.Path))
    np.testing.assert_allclose(line, intensive[:2, [2, 0]])
    expected = MODEL.tmi.geodesic("s0", "s1", n_steps=len(curve))["intensive"]
    np.testing.assert_allclose(curve, expected[:, [2, 0]])
    legend = hv.render(plot, backend="bokeh").legend[0]
    assert {item.label.value for item in legend.items} == {
        "gut",
        "skin",
        "straight line",
        "geodesic",
    }


def test_manifold_of_one_component_one_sample_a_path_and_a_crowd():
    path = MODEL.tmi.geodesic("s0", "s1")
    for plot, kind in (
        (random_model(k=1).tmi.plot.manifold(geodesics=[("s0", "s1")]), hv.Curve),
        (MODEL.isel(sample=0).tmi.plot.manifold(geodesics=path), hv.Path),
        (path.chunk().tmi.plot.manifold(color="arc_length"), hv.Points),
        (random_model(n=50_001).tmi.plot.manifold(color="site"), hv.RGB),
    ):
        assert layers(plot, kind)
        assert hv.render(plot, backend="bokeh").renderers


def test_components_are_images_with_gaps_where_pixels_are_missing():
    shuffled = MODEL.isel(state=[7, 1, 2, 3, 4, 11, 6, 0, 8, 9, 10])
    plot = shuffled.tmi.plot.components()
    expected = MODEL["extensive"].values.reshape(3, 3, 4).copy()
    expected[:, 1, 1] = np.nan
    found = [image.dimension_values(2, flat=False) for image in layers(plot, hv.Image)]
    np.testing.assert_array_equal(found, expected)


def test_components_without_a_grid_are_points_and_labels_stay_text():
    model = MODEL.drop_vars("row").assign_coords(component=["{a}", "<b>x</b>", "$$c$$"])
    plot = model.tmi.plot.components(components=["<b>x</b>", "{a}"])
    found = [cloud.dimension_values(1) for cloud in layers(plot, hv.Points)]
    np.testing.assert_array_equal(found, MODEL["extensive"][[1, 0]])
    titles = [hv.render(panel, backend="bokeh").title.text for panel in plot]
    assert "<b>" not in titles[0]
    assert titles[1] == "Y {a}"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda plot: plot.manifold(components=[0]), "two"),
        (lambda plot: plot.manifold(components=[0, 7]), "7"),
        (lambda plot: plot.manifold(geodesics="s0"), "pairs"),
        (lambda plot: plot.manifold(geodesics=regauged(MODEL).tmi.geodesic("s0", "s1")), "align"),
        (lambda plot: plot.components(coords=["row", "row"]), "image"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(tmi_xr.InputError, match=message):
        call(MODEL.tmi.plot)
