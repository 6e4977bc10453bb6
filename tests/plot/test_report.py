import json
import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import tmi_xr
from tests.assess.planted import labelled, planted
from tests.plot.browser import EVERY_ELEMENT, chromium
from tmi_xr import ConvergenceWarning, InputError

MARKUP = '</script><blink id="mine">{{7*7}} $$x$$ <!-- &amp; {y}'
COLOURED_PIXELS = f"""{EVERY_ELEMENT}.filter(e => e.tagName == 'CANVAS').map(canvas => {{
    const bytes = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data
    return bytes.filter((red, i) => i % 4 == 0 && Math.abs(red - bytes[i + 2]) > 60).length
}}).filter(count => count > 20).length"""


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    names = ("chromium", "chromium-browser", "google-chrome")
    if (program := next(filter(None, map(shutil.which, names)), None)) is None:
        (pytest.fail if os.environ.get("TMI_REQUIRE_DATA") else pytest.skip)("no Chromium on PATH")
    with chromium(program, tmp_path_factory.mktemp("profile")) as opened:
        yield opened


@pytest.fixture(scope="module")
def model():
    table, lam, *_ = planted(depth=np.arange(60) * 50 + 500)
    side = np.where(lam[:, 0] > 0, "left", "right")
    table = table.assign_coords(shelf=("sample", [*"xy"] * 30), side=("sample", side))
    return table.tmi.fit(2, baseline=True, dispersion=0)


def page_of(model, folder, **options):
    model.tmi.report(folder / "report.html", **options)
    page = (folder / "report.html").read_text(encoding="utf-8")
    return page[page.rindex("<main>") : page.rindex("</main>")]


def assert_clean(tab, path):
    tab.open(path)
    assert tab.errors() == []
    assert tab.requests() == [path.as_uri()]


def test_a_stored_model_draws_offline_and_its_labels_stay_text(model, tab, tmp_path):
    marked = model.assign_coords(
        sample=[f"{MARKUP}{i}" for i in range(60)],
        state=[f"<blink>{a}" for a in range(30)],
        side=("sample", [f"{MARKUP}{side}" for side in model["side"].values]),
    ).rename(side="<blink>side")
    marked.tmi.save(tmp_path / "model.zarr")
    tmi_xr.read(tmp_path / "model.zarr").tmi.report(
        tmp_path / "report.html", title=MARKUP, color="<blink>side"
    )
    assert_clean(tab, tmp_path / "report.html")
    assert tab.value(COLOURED_PIXELS) >= 5
    assert tab.value(f"{EVERY_ELEMENT}.filter(e => e.tagName == 'BLINK').length") == 0
    assert tab.value("document.title") == MARKUP
    text = tab.value("document.body.innerText")
    assert str(marked["kl"].idxmax().item()) in text
    assert marked.tmi.top_states(1)["state"].values[0, 0, 0] in text
    assert "their values of <blink>side, and nothing else" in text


def test_the_menu_recolours_the_points_and_shows_each_test(model, tab, tmp_path):
    ages = np.where(np.arange(60) == 4, np.nan, np.arange(60.0) % 7)
    model = model.assign_coords(age=("sample", ages), secret=("sample", ["hush", "hush2"] * 30))
    page = page_of(model, tmp_path, color="side", menu=["shelf", "age"])
    assert "hush" not in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.index("<section") == page.index('<section id="embedding">')
    assert_clean(tab, tmp_path / "report.html")
    offered = tab.value("[...menu.options].map(option => option.text)")
    assert offered == ["side", "shelf", "age", "leading topic"]
    for place, name in enumerate(offered[:2]):
        tab.value(f"menu.selectedIndex = {place}; menu.dispatchEvent(new Event('change'))")
        shades = tab.value("Bokeh.documents[0].get_model_by_name('points').data_source.data.shade")
        assert len(set(zip(shades, model[name].values, strict=True))) == len(set(shades)) == 2
        said, test = (
            tab.value("document.querySelector('aside').innerText"),
            model.tmi.permanova(name),
        )
        assert f"R²\n{float(test['r_squared']):.3f}\n" in said
        assert f"p\n{float(test['p_value']):.3f}\n" in said
    assert "have no value for &#39;age&#39;" in page
    topics = model.tmi.topics(3)["state"].values[:, 0]
    assert tab.value("[...document.querySelectorAll('.topic')].map(t => t.children[0].title)") == [
        *topics
    ]
    assert tab.errors() == []


def test_the_page_holds_only_the_coords_that_the_call_names(model, tmp_path):
    private = {
        "ward": ("sample", ["hush-a", "hush-b"] * 30),
        "subject": ("sample", [f"hush-{i // 2}" for i in range(60)]),
        "born": ("sample", pd.date_range("1961-03-01", periods=60)),
    }
    for options, said in [
        ({}, "their labels and nothing else"),
        ({"color": "side", "groups": "subject"}, "values of <b>side</b>, and nothing else"),
    ]:
        page = page_of(model.assign_coords(private), tmp_path, **options)
        assert said in " ".join(page.split())
        whole = (tmp_path / "report.html").read_text(encoding="utf-8")
        assert not re.search("hush-|1961-03|>shelf<", whole)


@pytest.mark.parametrize("first", [2011, 20110101])
def test_close_numbers_keep_their_own_texts_and_colours(model, first, tmp_path):
    years = first + np.arange(60.0) % 9
    page = page_of(model.assign_coords(year=("sample", years)), tmp_path, color="year")
    whole = (tmp_path / "report.html").read_text(encoding="utf-8")
    paint = json.loads(re.search('id="paints">(.*?)</script>', whole)[1])[0]
    assert [paint["texts"][code] for code in paint["codes"]] == [f"{y:.0f}" for y in years]
    assert len(set(paint["shades"])) == 9
    assert f"<span>{first}</span><span>{first + 8}</span>" in page


def test_repeated_measures_and_dispersion_are_told(model, tmp_path):
    page = page_of(
        model.assign_attrs(dispersion=0.0125), tmp_path, groups="shelf", menu=["shelf", "side"]
    )
    assert "repeated measures of <b>shelf</b>" in page
    assert "There is no test. &#39;shelf&#39; cannot be tested" in page
    assert "<th>Dispersion</th><td>0.0125</td>" in page
    assert "overdispersed" not in page_of(model, tmp_path)
    noisy = model.assign(kl=5 * model["kl"])
    assert "the counts are overdispersed" in page_of(noisy, tmp_path)


def test_the_browser_would_notice_a_request_and_an_error(tab, tmp_path):
    (tmp_path / "bad.html").write_text('<script src="absent.js"></script>')
    tab.open(tmp_path / "bad.html")
    assert tab.errors()
    assert (tmp_path / "absent.js").as_uri() in tab.requests()


def test_very_many_samples_make_a_small_page(tab, tmp_path):
    rng, n = np.random.default_rng(0), 10**5
    model = tmi_xr.make_model(rng.normal(size=(n, 2)), rng.normal(size=(2, 8)))
    model = model.assign(kl=("sample", rng.random(n)), fit_total=("sample", rng.uniform(9, 99, n)))
    assert "100,000" in page_of(model, tmp_path)
    assert (tmp_path / "report.html").stat().st_size < 4e6
    assert_clean(tab, tmp_path / "report.html")
    assert tab.value(COLOURED_PIXELS) >= 4


def test_the_depth_check_tells_a_confounded_study_from_a_sound_one(model, tmp_path):
    assert "No leading mode clearly tracks depth" in page_of(model, tmp_path)
    rng, lam = np.random.default_rng(0), np.linspace(-1, 1, 40)
    q = softmax(np.outer(lam, rng.normal(size=20)), axis=1)
    confounded = labelled(rng.multinomial((2000 * np.exp(lam)).astype(int), q))
    assert "Mode 0 tracks depth" in page_of(confounded.tmi.fit(1, baseline=True), tmp_path)


def test_unusual_models_get_what_applies(model, tmp_path):
    table = planted()[0]
    with pytest.warns(ConvergenceWarning):
        early = table.tmi.fit(1, family="poisson", max_iter=2)
    assert "stopped before it converged" in page_of(early.merge(table), tmp_path)
    one = page_of(model.sel(sample="s3"), tmp_path)
    assert "<td>s3</td>" in one
    assert "Spectrum" not in one
    assert "Top states" in page_of(tmi_xr.make_model([[0.0]], [[-1.0, 1.0]]), tmp_path)
    assert "Spectrum" in page_of(tmi_xr.make_model([[0.0], [0.0]], [[-1.0, 1.0]]), tmp_path)


def test_only_a_report_is_replaced_unasked(model, tmp_path):
    path = tmp_path / "report.html"
    path.write_text("my notes")
    with pytest.raises(InputError, match="not a report"):
        model.tmi.report(path)
    with pytest.raises(InputError, match=r"color=.*'side'"):
        model.tmi.report(path, color="sid", overwrite=True)
    with pytest.raises(InputError, match="not a file"):
        model.tmi.report(tmp_path)
    assert path.read_text() == "my notes"
    assert "First" in page_of(model, tmp_path, title="First", overwrite=True)
    assert "Second" in page_of(model, tmp_path, title="Second")
    assert list(tmp_path.iterdir()) == [path]
