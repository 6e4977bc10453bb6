"""The report as a reader uses it, in Chromium."""

import base64
import io
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageColor

import tmi_xr
from _tmi_cli import main
from tests.interpret.corpus import planted_texts
from tests.report.browser import chromium
from tests.report.test_contents import read_page

MARKUP = '</script><blink id="mine">{{7*7}} "<!-- &amp;'
READY = "document.querySelector('#legend li')"
N, PHONE = 120, 390
both_widths = pytest.mark.parametrize("width", [1300, PHONE])


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    names = ("chromium", "chromium-browser", "google-chrome")
    if (program := next(filter(None, map(shutil.which, names)), None)) is None:
        (pytest.fail if os.environ.get("TMI_REQUIRE_DATA") else pytest.skip)("no Chromium on PATH")
    with chromium(program, tmp_path_factory.mktemp("profile")) as opened:
        yield opened


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A model of texts, of which one alone has "comet", its topics, and their report."""
    texts = planted_texts(N, n_topics=6)
    texts[17] += " comet comet"
    corpus = tmi_xr.from_texts(texts, stop_words="english").assign_coords(
        title=("sample", [f"Story {i} {MARKUP}" for i in range(N)]),
        date=("sample", pd.date_range("2020-01-01", periods=N)),
        author=("sample", [f"<blink>writer {i % 40}" for i in range(N)]),
    )
    model = corpus.tmi.fit(5, baseline=True, dispersion=0, tol=1e-3)
    found = model.tmi.topics(6).assign_coords(name=("topic", [f"<blink>{i}" for i in range(6)]))
    path = tmp_path_factory.mktemp("page") / "report.html"
    options = {"menu": ["date", "author"], "sample_label": "title", "title": MARKUP}
    model.tmi.report(path, topics=found, data=corpus, **options)
    return model, found, path


@pytest.fixture
def page(tab, study, request):
    width = request.getfixturevalue("width") if "width" in request.fixturenames else 1300
    tab.open(study[2], READY, width)
    yield tab
    assert tab.each("blink") == []
    assert tab.errors() == []
    assert tab.requests() == [study[2].as_uri()]


def picture(tab):
    return image_of(tab.each("canvas", "toDataURL()")[0])


def image_of(url):
    image = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))
    return np.asarray(image.convert("RGB"), int)


def where(image, color):
    """Return the rows and columns of the pixels of a colour, through which white may show."""
    shade = np.array(ImageColor.getrgb(color))
    opacities = (0.8, 0.96, 1)
    near = [np.abs(image - (255 + each * (shade - 255))).max(axis=2) < 4 for each in opacities]
    return np.argwhere(np.any(near, axis=0))


def colors_in(image, path):
    return [len(where(image, topic["color"])) > 9 for topic in read_page(path)[1]["topics"]]


def listed(tab, selector="#details .samples"):
    return [int(row) for row in tab.each(f"{selector} [data-sample]", "dataset.sample")]


def search(tab, words):
    tab.value("document.getElementById('search').select()")
    tab.call("Input.insertText", text=words)
    tab.wait(f"document.querySelector('#details h3')?.textContent == '“{words}”'")


@both_widths
def test_a_topic_shows_its_place_words_and_typical_documents(page, study, width):
    model, found, path = study
    page.value("document.querySelectorAll('details').forEach(part => part.open = true)")
    assert page.value("document.documentElement.scrollWidth") == width
    assert page.value("document.title") == MARKUP
    assert colors_in(picture(page), path) == [True] * 6

    page.click("#legend [data-class='2']")
    assert colors_in(picture(page), path) == [False, False, True, False, False, False]
    assert page.each("#details .chips button")[:5] == found["state"].values[2, :5].tolist()
    typical = model["title"].sel(sample=found["example"].values[2, :4]).values.tolist()
    assert page.each("#details .examples button") == typical
    assert set(found["share"].values[listed(page)].argmax(axis=1)) == {2}
    page.click("#legend [data-class='2']")
    assert colors_in(picture(page), path) == [True] * 6


@both_widths
def test_a_point_shows_its_topics_and_neighbours(page, study, width):
    model, found, path = study
    page.click("#legend [data-class='1']")
    y, x = where(picture(page), read_page(path)[1]["topics"][1]["color"])[0].tolist()
    page.click("canvas", (x, y), touch=width == PHONE)
    page.wait("document.querySelector('#details dl')")
    row = model["title"].values.tolist().index(page.each("#details h3")[0])
    assert page.each("#details .rows span")[0] == "<blink>1"
    assert page.each("#details .rows small")[0] == f"{found['share'].values[row, 1]:.0%}"
    assert page.each("#details dd")[1] == str(model["date"].values[row])[:10]
    assert "length is the number of words in it. Misfit is how" in page.each("#details")[0]
    nearest = model.tmi.nearest(model["sample"].values[row], N // 6)["neighbor"].values[0]
    assert len(listed(page)) == 8
    assert set(model["sample"].values[listed(page)]) <= set(nearest)
    page.click("#back")
    assert page.each("#details h3") == ["<blink>1"]


def test_a_phone_shows_the_whole_name_of_the_picture(tab, study):
    widths = []
    for width in (1300, 320):
        tab.open(study[2], READY, width)
        widths += tab.each("#view", "offsetWidth")
    assert widths[0] == widths[1]


def test_search_finds_titles_rare_words_subjects_and_authors(page, study):
    found = study[1]
    search(page, "story 103")
    assert listed(page)[0] == 103
    search(page, "the Comets")
    assert (listed(page)[0], page.each("#details h4")[0]) == (17, "Found in 1 document")
    search(page, " ".join(found["state"].values[3, :2]))
    assert set(found["share"].values[listed(page)[:5]].argmax(axis=1)) == {3}
    search(page, "zzz")
    assert "Nothing matches" in page.each("#details")[0]
    search(page, "writer 37")
    page.click("#details [data-class]")
    assert (page.each("#menu", "value"), listed(page)) == (["author"], [37, 77, 117])
    assert len(page.each("#legend button")) == 40


def test_the_keyboard_is_enough(page):
    page.value("document.getElementById('menu').focus()")
    for key in ("ArrowDown", "Tab", "Enter"):
        page.press(key)
    assert page.each("#details h3") == ["date: Jan 2020"]
    assert page.each("#legend [aria-pressed=true] small") == ["31"]
    page.press("Escape")
    page.value("document.querySelector('canvas').focus()")
    seen, before = [], picture(page)
    for key in ("ArrowRight", "ArrowRight", "ArrowDown"):
        page.press(key)
        seen += page.each("#status")
    assert len({title for title in seen if title.startswith("Story")}) > 1
    for key in ("Escape", "+"):
        page.press(key)
    assert not np.array_equal(picture(page), before)
    page.press("-")
    np.testing.assert_array_equal(picture(page), before)


def test_a_saved_or_printed_picture_keeps_its_legend(page, study):
    page.value("HTMLAnchorElement.prototype.click = function () { window.saved = this.href }")
    page.click("#save")
    beside = image_of(page.value("saved"))[:, 2 * picture(page).shape[1] :]
    assert colors_in(beside, study[2]) == [True] * 6
    page.call("Emulation.setEmulatedMedia", media="print")
    shown = page.each("canvas, #legend, #search, #topics", "checkVisibility()")
    page.call("Emulation.setEmulatedMedia", media="")
    assert shown == [True, True, False, True]


def test_a_bare_model_and_the_page_of_tmi_plot_draw_offline(tab, tmp_path):
    model = tmi_xr.make_model([[0.0], [1.0], [3.0]], [[-1.0, 0.0, 1.0]])
    model.tmi.report(tmp_path / "bare.html")
    tab.open(tmp_path / "bare.html", READY)
    tab.click("#legend button")
    tab.click("#details [data-sample]")
    assert (listed(tab), tab.errors()) == ([1, 2], [])

    model.tmi.save(tmp_path / "model.zarr")
    assert not main(["plot", str(tmp_path / "model.zarr"), "-o", str(tmp_path / "plot.html")])
    tab.open(tmp_path / "plot.html", "window.Bokeh?.documents?.[0]?.is_idle")
    assert (tab.errors(), tab.requests()) == ([], [(tmp_path / "plot.html").as_uri()])


def test_the_browser_would_notice_a_request_and_an_error(tab, tmp_path):
    (tmp_path / "bad.html").write_text('<script src="absent.js"></script>')
    tab.open(tmp_path / "bad.html", "false")
    assert tab.errors()
    assert (tmp_path / "absent.js").as_uri() in tab.requests()
