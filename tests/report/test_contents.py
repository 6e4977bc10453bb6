"""What a report says and holds, read from its file."""

import base64
import gzip
import html
import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import tmi_xr
from tests.assess.planted import labelled, planted
from tmi_xr import ConvergenceWarning, InputError


@pytest.fixture(scope="module")
def model():
    table, lam, *_ = planted(depth=np.arange(60) * 50 + 500)
    side = np.where(lam[:, 0] > 0, "left", "right")
    table = table.assign_coords(shelf=("sample", [*"xy"] * 30), side=("sample", side))
    return table.tmi.fit(2, baseline=True, dispersion=0)


@pytest.fixture
def report(tmp_path):
    """Return a report's words, and the data of its script."""

    def made(model, **options):
        model.tmi.report(tmp_path / "report.html", **options)
        return read_page(tmp_path / "report.html")

    return made


def read_page(path):
    def unpacked(part):
        if "gzip" not in part:
            return part
        content = gzip.decompress(base64.b64decode(part["gzip"]))
        is_text = part["type"] == "json"
        return json.loads(content) if is_text else np.frombuffer(content, part["type"]).tolist()

    page = path.read_text(encoding="utf-8")
    main = re.sub(r"<[^>]*>", "", page[page.index("<main>") : page.index("</main>")])
    data = re.search('id="data">(.*?)</script>', page)
    return " ".join(html.unescape(main).split()), data and json.loads(data[1], object_hook=unpacked)


def legends(data):
    """Return each colouring's legend entry of each sample."""
    return {
        each["name"]: [each["legend"][each["classOfValue"][code]] for code in each["codes"]]
        for each in data["colorings"]
    }


def test_findings_come_first_with_each_test(model, report):
    gap = model["shelf"].where(model["sample"] != "s0", "").variable
    text, _ = report(model.assign_coords(gap=gap), color="side", menu=["shelf", "gap"])
    assert "have no value for 'gap'" in text
    assert text.index("What was found") < text.index("How far to trust") < text.index("λ")
    side, shelf = (model.tmi.permanova(name) for name in ("side", "shelf"))
    found = "differ by side, by more than chance would give (p ≤ 0.001). It accounts for"
    assert f"{found} {float(side['r_squared']):.0%}" in text
    assert f"no clear difference by shelf (p = {float(shelf['p_value']):.3f})" in text


def test_the_page_holds_only_the_coords_that_the_call_names(model, report, tmp_path):
    private = model.assign_coords(
        title=("sample", [f"hush {i}" for i in range(60)]),
        subject=("sample", [f"hush-{i // 2}" for i in range(60)]),
        born=("sample", pd.date_range("1961-03-01", periods=60)),
    )
    for options, said in [
        ({"topics": private.tmi.topics(3)}, "label, and nothing else"),
        ({"color": "side", "groups": "subject"}, "label, its side, and nothing else"),
    ]:
        text, data = report(private, **options)
        assert said in text
        whole = (tmp_path / "report.html").read_text(encoding="utf-8")
        assert not re.search(
            "hush[ -]|1961-0|shelf", re.sub('"gzip": "[^"]*"', "", whole) + str(data)
        )


def test_numbers_dates_and_many_categories_get_a_legend(model, report):
    at = np.arange(60)
    coords = {
        "year": 2011.0 + at % 9,
        "stamp": 20110101.0 + at % 9,
        "dose": np.where(at == 4, np.nan, 10 ** (at / 6 - 0.5)),
        "day": pd.date_range("2020-01-15", periods=60, freq="2D"),
        "written": [f"{1960 + i}-06-01" for i in at],
        "town": [f"town {i % 30}" for i in at],
        "zoned": pd.date_range("2020-01-01 12:00", periods=60, tz="CET"),
        "blank": [""] * 60,
        "mostly_none": np.where(at < 40, 0, at / 2),
        "record": 10**17 + at,
        "digit": at % 3,
    }
    named = model.assign_coords({name: ("sample", values) for name, values in coords.items()})
    _, data = report(named, menu=list(coords))
    found = legends(data)
    assert list(found) == [*coords, "total count", "misfit"]
    for name in ("year", "stamp"):
        assert found[name] == [f"{value:.0f}" for value in coords[name]]
    assert [len(set(each["colors"])) for each in data["colorings"][:2]] == [9, 9]
    # Ten decades share the colours evenly, and each dose lies in the range that its colour names.
    assert found["dose"][4] == "(missing)"
    assert pd.Series(found["dose"]).value_counts().max() <= 9
    ends = np.array([entry.split(" to ") for entry in np.delete(found["dose"], 4)], float)
    doses = np.delete(coords["dose"], 4)
    assert np.all((ends[:, 0] <= 1.0001 * doses) & (doses <= 1.0001 * ends[:, 1]))
    assert found["day"] == coords["day"].strftime("%b %Y").tolist()
    assert found["written"][0] == "1960 to 1966"
    assert found["town"] == coords["town"]
    assert (found["blank"][0], found["mostly_none"][0]) == ("(missing)", "0")
    assert found["record"] == [str(number) for number in coords["record"]]
    kinds = {each["name"]: each["kind"] for each in data["colorings"]}
    assert (kinds["zoned"], kinds["digit"]) == ("date", "category")


def test_an_identifier_is_never_tested_as_a_trend(model, report):
    rank = np.argsort(np.argsort(model["intensive"].values[:, 0]))
    coords = {"chart": 70_000 + 13 * rank, "patient_id": rank // 3, "who": rank // 2}
    coords |= {"serial": [f"n{i}" for i in rank], "age": 20 + rank // 3}
    named = model.assign_coords({name: ("sample", values) for name, values in coords.items()})
    text, data = report(named, menu=["chart", "patient_id", "serial", "age"])
    assert "chart seems to name single samples, so it was not tested" in text
    assert "serial seems to name single samples" in text
    assert "differ by patient_id" in text
    assert "change with age" in text
    assert legends(data)["patient_id"] == [str(number) for number in coords["patient_id"]]
    text, data = report(named, color="who", groups="who")
    assert data["colorings"][0]["kind"] == "category"
    assert "Whether the samples differ by who could not be tested" in text


def test_where_depth_goes_with_a_coord_the_table_is_tested(report):
    rng, lam = np.random.default_rng(0), np.linspace(-1, 1, 40)
    q = softmax(np.outer(lam, rng.normal(size=20)), axis=1)
    table = labelled(rng.multinomial((2000 * np.exp(lam)).astype(int), q))
    model = table.assign_coords(late=("sample", lam > 0)).tmi.fit(1, baseline=True, dispersion=0)
    text, _ = report(model, color="late")
    assert "Part of the picture follows total count" in text
    assert "could not be tested fairly" in text
    assert "differ by late, by more than chance" in report(model, color="late", data=table)[0]


def test_cautions_come_only_where_they_apply(model, report):
    sound, _ = report(model)
    assert "The main differences do not follow total count" in sound
    with pytest.warns(ConvergenceWarning):
        early = planted()[0].tmi.fit(1, family="poisson", dispersion=0, max_iter=2)
    for other, caution in [
        (model.assign(kl=5 * model["kl"]), "vary more than the method allowed for"),
        (model.assign(fit_total=model["fit_total"] // 200), "give little to go on"),
        (early.merge(planted()[0]), "stopped before it converged"),
    ]:
        assert caution not in sound
        assert caution in report(other)[0]


def test_planted_topics_come_out_again_and_those_of_noise_do_not(report):
    rng = np.random.default_rng(0)
    noise, extensive = rng.normal(size=(96, 12)), 0.1 * rng.normal(size=(12, 60))
    centres = 6 * np.eye(12)[np.arange(96) % 4]
    text, _ = report(tmi_xr.make_model(centres + noise / 2, extensive), topics=4)
    assert "4 of the 4 types came out again" in text
    assert "less certain" not in text
    text, _ = report(tmi_xr.make_model(noise, extensive), topics=4)
    assert "None of the 4 types came out" in text
    assert text.partition("How far to trust it")[0].count("less certain") == 4


def test_given_topics_keep_their_numbers_and_names(model, report):
    found = model.tmi.topics(3).assign_coords(topic=[7, 8, 9], name=("topic", ["Ash", "", "Elm"]))
    text, data = report(model.isel(sample=slice(None, None, -1)), topics=found)
    assert [topic["name"] for topic in data["topics"]][::2] == ["Ash", "Elm"]
    assert "Elm Type 9 leads" in text
    leading = data["shares"]["places"][::3][::-1]
    assert leading == found["share"].values.argmax(axis=1).tolist()
    with pytest.raises(InputError, match=r"no shares for the samples 's0'.*transform"):
        report(model, topics=found.isel(sample=slice(1, None)))
    with pytest.raises(InputError, match="data= lacks the model's samples 's0'"):
        report(model, data=planted()[0].isel(sample=slice(1, None)))


def test_a_topic_lists_no_state_that_its_samples_lack(model, report):
    found, table = model.tmi.topics(3), planted()[0]
    first = found["state"].values[0, 0]
    table["observed"].loc[{"state": first, "sample": found["share"].argmax("topic") == 0}] = 0
    for data, is_listed in [(None, True), (table, False)]:
        name = report(model, topics=found, data=data)[1]["topics"][0]["name"]
        assert (first in name.split(", ")) == is_listed


def test_the_smallest_models_get_what_applies(model, report):
    text, data = report(model.sel(sample="s3"))
    assert ("s3" in text, "Explore" in text, data) == (True, False, None)
    assert "Top states" in report(tmi_xr.make_model([[0.0]], [[-1.0, 1.0]]))[0]
    assert "Spectrum" in report(tmi_xr.make_model([[0.0], [0.0]], [[-1.0, 1.0]]))[0]


def test_more_samples_than_the_page_holds_are_drawn_and_fit_its_size(model, report, monkeypatch):
    monkeypatch.setattr("tmi_xr._report.page._MOST_SAMPLES", 40)
    monkeypatch.setattr("tmi_xr._report.page._MOST_BYTES", 0)
    text, data = report(model, color="side", data=planted()[0])
    assert "This page shows 40 of the samples" in text
    assert "up to 3 of its features" in text
    assert legends(data)["side"] == model["side"].sel(sample=data["labels"]).values.tolist()


def test_only_a_report_is_replaced_unasked(model, report, tmp_path):
    path, one = tmp_path / "report.html", model.isel(sample=[0])
    path.write_text("my notes")
    with pytest.raises(InputError, match="not a report"):
        one.tmi.report(path)
    with pytest.raises(InputError, match=r"color=.*'side'"):
        one.tmi.report(path, color="sid", overwrite=True)
    with pytest.raises(InputError, match="not a file"):
        one.tmi.report(tmp_path)
    assert path.read_text() == "my notes"
    assert "First" in report(one, title="First", overwrite=True)[0]
    assert "Second" in report(one, title="Second")[0]
    assert list(tmp_path.iterdir()) == [path]
