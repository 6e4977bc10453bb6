import holoviews as hv
import numpy as np
import pytest
from bokeh.models import Scatter, Text

from tests.assess.planted import with_batches
from tests.plot.test_embeddings import drawn, legend_of, render
from tmi_xr import InputError


@pytest.fixture(scope="module")
def changes():
    table = with_batches()[0]
    return table.assign_coords(genus=("state", [f"g{a}" for a in range(30)])).tmi.differential(
        "batch"
    )


def test_each_state_is_a_point_and_the_surest_are_named(changes):
    one, figure = changes.sel(level="c"), render(changes.tmi.plot.differential(3, level="c"))
    [points] = [data for data in drawn(figure, Scatter) if "color" in data]
    np.testing.assert_array_equal(points["change_0"], one["log_fold_change"])
    np.testing.assert_allclose(10 ** -points["height_0"], one["p_value"])
    found = one["log_fold_change"].values[one["q_value"] < 0.05]
    assert legend_of(figure)[:2] == [f"higher ({sum(found > 0)})", f"lower ({sum(found < 0)})"]
    named = {text for data in drawn(figure, Text) for text in data["text"]}
    assert named == {f"g{a} · t{a}" for a in np.argsort(one["p_value"].values)[:3]}
    assert figure.title.text == "batch: c against a"


def test_levels_get_panels_and_mistakes_get_advice(changes):
    assert len(changes.tmi.plot.differential().traverse(specs=[hv.Points])) == 2
    with pytest.raises(InputError, match="level must be one of 'b', 'c'"):
        changes.tmi.plot.differential(level="a")
    with pytest.raises(InputError, match=r"tmi\.differential\(by\)"):
        with_batches()[0].tmi.plot.differential()
