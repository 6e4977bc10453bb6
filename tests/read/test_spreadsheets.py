"""Overrides, what spreadsheets leave in a table, Excel, Parquet and long tables."""

import datetime
import re
from itertools import pairwise

import numpy as np
import openpyxl
import pandas as pd
import pytest

import tmi_xr
from tests.read.files import assert_table, text_file, workbook
from tmi_xr import InputError

TREES = [[1, 0], [2, 30]], ["s1", "s2"], ["oak", "ash"]
LONG = ("plot", "tree", "n")


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("id,é\nü,1\n".encode("cp1252"), {"encoding": "cp1252"}, ([[1]], "ü", "é")),
        ("id\té\r\nü\t1\r\n".encode("utf-16"), {"encoding": "utf-16"}, ([[1]], "ü", "é")),
        ("id:oak:ash\ns1:1:0\ns2:2:30\n", {"delimiter": ":"}, TREES),
        ("id;a\ns;1.200\n", {"decimal": "."}, ([[1.2]], "s", "a")),
        ("id;a\ns;1.200\n", {"decimal": ","}, ([[1200]], "s", "a")),
        ("id;a;b\ns;1.200.000,5;1 200\n", {"decimal": ","}, ([[1200000.5, 1200]], "s", "ab")),
        ('id,a,b\ns,"1,200",0.5\n', {"decimal": "."}, ([[1200, 0.5]], "s", "ab")),
        ("# a,b\ns,1\nt,3\n", {"header": 1}, ([[1], [3]], "st", "b")),
        ("Trees, 2024\nid,1,2\nx,3,4\n", {"header": 2}, ([[3, 4]], "x", "12")),
        ("s1,1,2\ns2,3,4\n", {"header": False}, ([[1, 2], [3, 4]], ["s1", "s2"], "23")),
        ("1,2\n3,4\n", {"header": False}, ([[1, 2], [3, 4]], [1, 2], "12")),
    ],
)
def test_an_error_names_the_override_that_settles_it(tmp_path, text, options, expected):
    path = text_file(tmp_path, text)
    with pytest.raises(InputError, match=f"{next(iter(options))}="):
        tmi_xr.read(path, samples="rows")
    assert_table(tmi_xr.read(path, samples="rows", **options), *expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"decimal": ","}, r"'1\.5', which is not a number.*decimal='\.'"),
        ({"header": 0}, "from 1.*header=False"),
        ({"header": 9}, "line 9: this line is empty"),
        ({"encoding": "ansi-ish"}, "a name that Python knows"),
        ({"encoding": "utf-16"}, "not utf-16 text"),
        ({"delimiter": ";;"}, "one character"),
        ({"sheet": "a"}, "sheet= does not apply"),
        ({"header": {"samples": 2}}, "'table', 'metadata', 'taxonomy'"),
        ({"columns": LONG}, "leave samples= out"),
    ],
)
def test_wrong_overrides(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        tmi_xr.read(text_file(tmp_path, "id;a\ns;1.5\n"), samples="rows", **options)


def saved(folder, text, kind):
    if kind == "csv":
        return text_file(folder, text)
    rows = [line.split(",") for line in text.splitlines()]
    cells = [[int(cell) if cell.isdecimal() else cell or None for cell in row] for row in rows]
    return workbook(folder / "t.xlsx", counts=cells)


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("text", "warning", "coords"),
    [
        (",id,oak,ash\n,s1,1,0\n,s2,2,30\n", None, {}),
        ("Trees,,,,\n,,,oak,ash\n,,s1,1,0\n,,s2,2,30\n", None, {}),
        ("id,oak,,ash\ns1,1,,0\ns2,2,,30\n", None, {}),
        ("id,oak,ash,note\ns1,1,0,\ns2,2,30,wet\n", "coords: 'note'", {"note": ["", "wet"]}),
        ("id,oak,soil,ash\ns1,1,a,0\ns2,2,b,30\n", "coords: 'soil'", {"soil": ["a", "b"]}),
        ("id,oak,ash,Notes\ns1,1,0,7\ns2,2,30,x\n", "'Notes'", {"Notes": ["7", "x"]}),
        ("id,oak,ash,elm\ns1,1,0,\ns2,2,30,\n", "empty and are left out: 'elm'", {}),
        ("plot,oak,ash,\ns1,1,0,dry\ns2,2,30,wet\n", "column 4, with 'dry'", {}),
        ("oak,ash,site\n1,0,s1\n2,30,s2\n", "labels are taken from 'site'", {}),
        ("No.,code,oak,ash\n1,s1,1,0\n2,s2,2,30\n", "from 'code'", {"No.": [1, 2]}),
        (",sample,oak,ash\n0,s1,1,0\n1,s2,2,30\n", "from 'sample'", {}),
        ("wood,code,oak,ash\nw,s1,1,0\nw,s2,2,30\n", "from 'code'", {"wood": ["w", "w"]}),
        ("id,oak,ash\ns1,1,0\ns2,2,30\n,,\nTotal,3,30\n", "left out: 'Total'", {}),
        ("id,oak,ash,Sum\ns1,1,0,1\ns2,2,30,32\nSum,3,30,33\n", "left out: 'Sum', 'Sum'", {}),
        ("id,oak,ash\ns1,1,0\ns2,2,30\n,,\nSource: us,,\n", "'Source: us'", {}),
    ],
)
def test_leftovers(tmp_path, recwarn, tiny_pieces, kind, text, warning, coords):
    ds = tmi_xr.read(saved(tmp_path, text, kind), samples="rows")
    assert_table(ds, *TREES)
    others = set(ds.coords) - {"sample", "state"}
    assert {name: ds[name].to_series().fillna("").tolist() for name in others} == coords
    messages = [str(each.message) for each in recwarn if each.category is UserWarning]
    assert bool(messages) == bool(warning)
    assert re.search(warning or "", " ".join(messages))


def test_ranks_before_the_labels(tmp_path):
    text = "Family,Species,s1,s2\nF,oak,1,2\nF,ash,0,30\n"
    with pytest.warns(UserWarning, match="labels are taken from 'Species'"):
        assert_table(tmi_xr.read(text_file(tmp_path, text), samples="columns"), *TREES)


def test_a_remark_may_run_over_lines(tmp_path):
    text = 'id,oak,ash,note\ns1,1,0,"wet, and\n\n3,4"\ns2,2,30,\n'
    with pytest.warns(UserWarning, match="'note'"):
        ds = tmi_xr.read(text_file(tmp_path, text), samples="rows")
    assert_table(ds, *TREES)
    assert ds["note"].values[0] == "wet, and\n\n3,4"


def test_what_the_first_rows_suggest_is_checked_below(tmp_path, tiny_pieces):
    rows = "".join(f"s{at},1,2,\n" for at in range(150))
    with pytest.raises(InputError, match=r"line 152.*'elm'"):
        tmi_xr.read(text_file(tmp_path, f"id,oak,ash,elm\n{rows}z,1,2,9\n"), samples="rows")


COUNTED = [["id", "oak", "ash"], ["s1", 1, 0], ["s2", 2, 30]]


def test_a_workbook_with_its_metadata_and_taxonomy(tmp_path):
    day = datetime.date(2024, 5, 1)
    path = workbook(
        tmp_path / "t.xlsx",
        about=[["Counted in May"]],
        counts=[["Trees"], [], *COUNTED],
        plots=[["id", "day", "ph", "code", "note"], ["s2", day, 6.125, "007", 'a "b"\tc'], ["s1"]],
        taxa=[["id", "taxonomy"], ["oak", "g__Quercus"], ["ash", "g__Fraxinus"]],
    )
    with pytest.raises(InputError, match=r"several sheets.*'counts', 'plots'.*sheet='counts'"):
        tmi_xr.read(path, samples="rows")
    with pytest.raises(InputError, match=r"no sheet 'Counts'"):
        tmi_xr.read(path, samples="rows", sheet="Counts")
    with pytest.raises(InputError, match=r"sheet=\{'metadata': 'plots'\}"):
        tmi_xr.read(path, samples="rows", sheet="counts", metadata=path)
    sheet = {"table": "counts", "metadata": "plots"}
    ds = tmi_xr.read(path, samples="rows", sheet=sheet, header=3, metadata=path, taxonomy=path)
    assert_table(ds, *TREES)
    assert ds["genus"].values.tolist() == ["Quercus", "Fraxinus"]
    second = [ds[name].values[1] for name in ("day", "ph", "code", "note")]
    assert second == [np.datetime64(day), 6.125, "007", 'a "b" c']


def test_a_workbook_reads_as_its_text_does(tmp_path):
    path = workbook(tmp_path / "t.xlsx", a=[["notes"]], b=[[], ["#OTU ID", 7], [1, 1.234]])
    for options in {}, {"format": "xlsx"}, {"format": "biom_tsv", "decimal": ","}:
        assert_table(tmi_xr.read(path, **options), [[1.234]], "7", "1")
    workbook(path, a=[[], [], *([None, *row] for row in [*COUNTED, ["s3", "=1/0", 1]])])
    with pytest.raises(InputError, match=r"sheet 'a'\), line 6: row 's3', column 'oak' is empty"):
        tmi_xr.read(path, samples="rows")


def test_limits_of_workbooks_and_parquet(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "id", 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match=r"limit.*stray cell"):
        tmi_xr.read(tmp_path / "far.xlsx", samples="rows")
    monkeypatch.setattr("tmi_xr._read.formats.workbook.MAX_BYTES", 1000)
    monkeypatch.setattr("tmi_xr._read.formats.parquet.MAX_CELLS", 3)
    pd.DataFrame(*TREES).to_parquet(tmp_path / "t.parquet")
    for path in workbook(tmp_path / "t.xlsx", a=COUNTED), tmp_path / "t.parquet":
        with pytest.raises(InputError, match="the limit"):
            tmi_xr.read(path, samples="rows")


def test_parquet_without_an_index(tmp_path):
    path, frame = (
        tmp_path / "t.parquet",
        pd.DataFrame(np.float32([[1.5, 0], [2, 30]]), None, TREES[2]),
    )
    frame.assign(soil=["wet", "dry"], sample_id=TREES[1]).to_parquet(path)
    with pytest.raises(InputError, match="samples='rows' if they are 's1', 's2'"):
        tmi_xr.read(path)
    with pytest.warns(UserWarning, match="as coords: 'soil'"):
        ds = tmi_xr.read(path, samples="rows", metadata=path)
    assert_table(ds, frame, *TREES[1:])
    assert (ds["observed"].dtype, ds["soil"].values.tolist()) == (np.float32, ["wet", "dry"])
    frame.to_parquet(path)
    assert_table(tmi_xr.read(path, samples="rows"), frame, [1, 2], TREES[2])
    frame.where(frame > 0).to_parquet(path)
    with pytest.raises(InputError, match=r"'ash' holds nan.*with 0"):
        tmi_xr.read(path, samples="rows")


ROWS = "s1,oak,1\ns2,oak,2\ns2,ash,10\ns2,ash,20\n"


@pytest.mark.parametrize(
    "text",
    [
        "plot,tree,n\n" + ROWS,
        "Trees, 2024\n\nplot,tree,n,,\n# by me\n" + ROWS.replace("\n", ",\r\n,,\r\n"),
        "plot;tree;n\n" + ROWS.replace(",", " ; ").replace("\n", ",0\n"),
        "plot tree n\n" + ROWS.replace(",", "   "),
        '"plot"\t"tree"\t"n"\n"1"\t"s1"\t"oak"\t1\n"2"\t"s2"\t"oak"\t2\n"3"\ts2\tash\t30\n',
        'plot,tree,n,note\ns1,oak,1,"a\nb"\ns2,oak,2\ns2,ash,30,"c, d"\n',
    ],
)
def test_long_tables_as_people_save_them(tmp_path, text, tiny_pieces):
    assert_table(tmi_xr.read(text_file(tmp_path, text), columns=LONG), *TREES)


def test_labels_that_were_typed_two_ways(tmp_path):
    with pytest.warns(UserWarning, match=r"'tree'.*kept apart, such as 'oak', 'Oak'"):
        ds = tmi_xr.read(text_file(tmp_path, f"plot,tree,n\n{ROWS}s3,Oak,1\n"), columns=LONG)
    assert ds["state"].values.tolist() == ["oak", "ash", "Oak"]


def test_a_long_table_brings_its_metadata(tmp_path, tiny_pieces):
    text = "plot,tree,n,ph,genus,by\ns1,oak,1,6.5,Q,a\ns2,oak,2,7,Q,a\ns1,ash,0,6.5,F,a\n"
    ds = tmi_xr.read(text_file(tmp_path, text + "s2,ash,30,7,F,b\n"), columns=LONG)
    assert (ds["ph"].dims, ds["ph"].values.tolist()) == (("sample",), [6.5, 7])
    assert (ds["genus"].dims, ds["genus"].values.tolist()) == (("state",), ["Q", "F"])
    assert "by" not in ds.coords


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("plot,species,n\n" + ROWS, "names 'tree'.*'plot', 'species', 'n'"),
        ("plot,tree,n\n" + ROWS + "s3,oak,\n", "line 6.*'n' is empty"),
        ("plot,tree,n\n" + ROWS + ",oak,1\n", "line 6.*lacks its 'plot'"),
        ("plot,tree,n\n" + ROWS + "s3,oak,1,5\n", "line 6.*has 4 cells"),
        ("plot;tree;n\ns1;oak;1.200\n", "decimal="),
    ],
)
def test_broken_long_tables(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        tmi_xr.read(text_file(tmp_path, text), columns=LONG)


@pytest.mark.parametrize("index", [pd.RangeIndex(101, 103), pd.RangeIndex(2, name="day")])
def test_parquet_keeps_a_range_of_labels(tmp_path, index):
    pd.DataFrame(TREES[0], index, TREES[2]).to_parquet(tmp_path / "t.parquet")
    ds = tmi_xr.read(tmp_path / "t.parquet", samples="rows")
    assert_table(ds, TREES[0], map(str, index), TREES[2])
    assert not ds["sample"].attrs


@pytest.mark.parametrize("kind", ["parquet", "csv"])
@pytest.mark.parametrize("index", [pd.RangeIndex(4), pd.RangeIndex(101, 105), list("wxyz")])
@pytest.mark.parametrize("cuts", [(0, 3, 4), (0, 1, 2, 3, 4)])
def test_parts_of_one_row_keep_their_labels(tmp_path, kind, index, cuts):
    frame = pd.DataFrame(TREES[0] * 2, index, TREES[2])
    for start, stop in pairwise(cuts):
        getattr(frame[start:stop], f"to_{kind}")(tmp_path / f"part-{start}.{kind}")
    ds = tmi_xr.read(tmp_path.glob("part-*"), samples="rows")
    assert_table(ds, frame, map(str, index), TREES[2])


def test_mothur_in_a_workbook(tmp_path):
    rows = [["label", "Group", "numOtus", "a", "b", "c"], ["unique", "A", 3, 1, 2, 0]]
    path = workbook(tmp_path / "t.xlsx", shared=rows)
    assert_table(tmi_xr.read(path), [[1, 2, 0]], "A", "abc")
    workbook(path, shared=[*rows, [0.10, "A", 2, 1, 2]])
    with pytest.raises(InputError, match=r"level= one of 'unique', '0\.1'"):
        tmi_xr.read(path)
    for level in "0.1", "0.10", 0.1:
        assert_table(tmi_xr.read(path, level=level), [[1, 2]], "A", "ab")
