import holoviews as hv
import numpy as np
import pytest
from bokeh.models import MultiLine, Scatter, Text
from scipy import stats

import tmi_xr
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


@pytest.mark.parametrize("column", ["gene_symbols", "feature_name"])
def test_genes_are_named_by_their_symbols(changes, column):
    figure = render(changes.rename(genus=column).tmi.plot.differential(1, level="c"))
    [name] = (text for data in drawn(figure, Text) for text in data["text"])
    assert name.startswith(
        changes["genus"][changes["p_value"].sel(level="c").argmin("state")].item()
    )


def test_effects_are_the_surest_changes_with_students_intervals():
    changes = with_batches()[0].tmi.differential("batch + age")
    assert len(changes.tmi.plot.effects().traverse(specs=[hv.Points])) == 3
    figure = render(changes.tmi.plot.effects(4, level="batch[c]"))
    one = changes.sel(term="batch[c]").to_dataframe().nsmallest(4, "p_value")
    one = one.sort_values("log_fold_change")
    ends = stats.t.interval(0.95, one.degrees_of_freedom, one.log_fold_change, one.standard_error)
    [lines] = drawn(figure, MultiLine)
    np.testing.assert_allclose(lines["xs"][:4], np.transpose(ends))
    assert list(figure.yaxis[0].major_label_overrides.values()) == list(one.index)
    assert figure.title.text == "batch: c against a"


def test_abundance_shows_each_share_in_its_group_and_zeros_apart():
    table = tmi_xr.from_table([[1, 9], [0, 5], [1, 99], [5, 5]], state=["rare", "common"])
    table = table.assign_coords(arm=("sample", ["CD", "control", "control", "NA"]))
    figure = render(table.tmi.plot.abundance("rare", "arm")[0])
    [points] = [data for data in drawn(figure, Scatter) if "share" in data]
    groups, shares = (axis[0].major_label_overrides for axis in (figure.xaxis, figure.yaxis))
    assert [groups[round(x)] for x in points["group"]] == ["CD", "control", "control"]
    assert [shares[y] for y in points["share"]] == ["10%", "0", "1%"]
    assert groups[0] == "control"
    with pytest.raises(InputError, match=r"unlike 'Blautia'.*collapse"):
        table.tmi.plot.abundance(["rare", "Blautia"], "arm")
