"""metadata= and taxonomy=."""

import unicodedata
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import tmi_xr
from tests.read.files import COUNTS, SAMPLES, STATES, WRITERS, artifact, text_file
from tests.read.test_round_trips import damaged
from tmi_xr import InputError

QIIME = (
    "# a comment\r\n"
    "sample-id\tbody-site\ta/b\tyear\tcode\tdate\tnote\tstate\r\n"
    "#q2:types\tcategorical\tnumeric\tcategorical\r\n"
    'NA\tgut\t1.5\t2008\t007\t2020-01-31\t"two\r\n\r\nlines"\tNY\r\n'
    "1e5\tskin\t\t2009\t7\t\r\n"
    "100000\textra\t1\t2009\t7\tnever\r\n"
    "# another\r\n"
    "1.10\tgut\t3\t2009\t8\t2021-02-01\tNA\r\n"
    " 01 \tskin\t4\t2010\t9\t2021-02-02\r\n"
    "001\tgut\t5\t2010\t9\t2021-02-03\r\n"
)


@pytest.fixture
def table(tmp_path):
    return WRITERS["biom_json"](tmp_path, COUNTS, SAMPLES, STATES)[0]


def test_a_qiime_file(table, tmp_path):
    ds = tmi_xr.read(table, metadata=text_file(tmp_path, QIIME))
    assert ds["body-site"].values.tolist() == ["gut", "skin", "gut", "skin", "gut"]
    np.testing.assert_array_equal(ds["a/b"], [5, 4, 3, np.nan, 1.5])
    assert ds["year"].values.tolist() == ["2010", "2010", "2009", "2009", "2008"]
    assert ds["code"].values.tolist() == ["9", "9", "8", "7", "007"]
    np.testing.assert_array_equal(ds["date"].dt.day, [3, 2, 1, np.nan, 31])
    assert ds["note"].fillna("-").values.tolist() == ["-", "-", "NA", "-", "two\n\nlines"]
    assert ds["sample_state"].sel(sample="NA") == "NY"
    ds.tmi.save(tmp_path / "t.zarr")
    xr.testing.assert_equal(tmi_xr.read(tmp_path / "t.zarr"), ds)


def rows(pattern, header):
    return header + "".join(pattern.format(s, at) for at, s in list(enumerate(SAMPLES))[::-1])


@pytest.mark.parametrize(
    "text",
    [
        rows("{},x,{}.5\n", "#SampleID,site,ph\n"),
        rows("{},x,{}.5\n", "#key,site,ph\n"),
        rows("{},x,{}.5\n", "Trees,,\nmade today\n\nkey,site,ph\n"),
        rows("{},x,{}.5\n", "Trees, 2024\nSample ID,site,ph\n"),
        rows('"{}"\t"x"\t{}.5\n', '"site"\t"ph"\n'),
        rows('"{1}","{0}","x",{1}.5\n', '"","SampleID","site","ph"\n'),
        rows("{};x;{},5\n", "\ufeffid;site;ph\n"),
    ],
)
def test_files_as_people_save_them(table, tmp_path, text):
    ds = tmi_xr.read(table, metadata=text_file(tmp_path, text))
    assert set(ds.coords) == {"sample", "state", "site", "ph"}
    assert ds["ph"].values.tolist() == [0.5, 1.5, 2.5, 3.5, 4.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,x\n001,a\n001,b\n", "several rows: '001'"),
        ("id,x,x\n001,a,b\n", "repeated: 'x'"),
        ("id,x\n001,a\n01,b,c\n", "line 3: '01' has 3 cells"),
        ('id,x\n001,"a\n01,b\n', "line 2.*never closed"),
        ("id,x\n#q2:types,numeric\n001,1\n01,b\n", "line 4.*'x' numeric, but it holds 'b'"),
        ("id,x\n#q2:types,number\n001,1\n", "'categorical' or 'numeric'"),
        ("id,x\nnull,a\n", "match the states, so the table is transposed"),
        ("id,x\n1,a\n", r"none of its ids \('1'\).*transposed"),
    ],
)
def test_broken_metadata(table, tmp_path, text, message):
    with pytest.raises(InputError, match=f"table.txt.*{message}"):
        tmi_xr.read(table, metadata=text_file(tmp_path, text))


def test_a_number_that_could_be_thousands_stays_text(table, tmp_path):
    with pytest.warns(UserWarning, match="'reads' is kept as text"):
        ds = tmi_xr.read(table, metadata=text_file(tmp_path, rows("{};1.20{}\n", "id;reads\n")))
    assert ds["reads"].values[0] == "1.200"


def test_damaged_metadata_gives_a_table_or_an_input_error(table, tmp_path):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(40):
        path = text_file(tmp_path, damaged(QIIME.encode(), rng))
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                assert tmi_xr.read(table, metadata=path)["sample"].values.tolist() == SAMPLES
        except InputError:
            refused += 1
    assert 0 < refused < 40


def test_a_data_frame_with_missing_samples(table, tmp_path):
    frame = pd.DataFrame(
        {
            "kind": pd.Categorical(["a", "b", "a"]),
            "n": pd.array([1, None, 3], "Int64"),
            "ok": [True, False, True],
            "when": pd.date_range("2020-01-01", periods=3, tz="UTC"),
        },
        index=["NA", "01", "extra"],
    )
    with pytest.warns(UserWarning, match=r"3 sample\(s\).*'001', '1.10', '1e5'"):
        ds = tmi_xr.read(table, metadata=frame)
    assert ds["kind"].fillna("-").values.tolist() == ["-", "b", "-", "-", "a"]
    np.testing.assert_array_equal(ds["ok"], [np.nan, 0, np.nan, np.nan, 1])
    ds.tmi.save(tmp_path / "t.zarr")
    xr.testing.assert_equal(tmi_xr.read(tmp_path / "t.zarr"), ds)


def test_row_numbers_are_not_taken_for_ids(tmp_path):
    uci = WRITERS["uci"](tmp_path, COUNTS, SAMPLES, STATES)[0]
    frame = pd.DataFrame({"topic": list("edcba"), "doc_id": [5, 4, 3, 2, 1]})
    for given in (frame, frame.set_index("doc_id"), frame.sort_values("topic")):
        assert tmi_xr.read(uci, metadata=given)["topic"].values.tolist() == list("abcde")
    with pytest.raises(InputError, match="none of its ids"):
        tmi_xr.read(uci, metadata=frame[["topic"]])
    ldac = WRITERS["ldac"](tmp_path, COUNTS, SAMPLES, STATES)[0]
    assert tmi_xr.read(ldac, metadata=frame[["topic"]])["topic"].values.tolist() == list("edcba")


def test_joining_to_a_store(table, tmp_path):
    tmi_xr.read(table).compute().to_zarr(tmp_path / "plain.zarr", zarr_format=2)
    ds = tmi_xr.read(tmp_path / "plain.zarr", metadata=text_file(tmp_path, QIIME))
    assert ds["observed"].chunks
    assert ds["body-site"].sel(sample="01") == "skin"


@pytest.mark.parametrize(
    ("header", "pattern"),
    [
        ("Feature ID\tTaxon\tConfidence\n", "{}\tk__B; p__P; c__C; o__O; f__F; g__{}; s__\t0.9\n"),
        ("", "{}\td__B;p__P;c__C;o__O;f__F;g__{}\n"),
        ("", "{}\tD_0__B;D_1__P;D_2__C;D_3__O;D_4__F;D_5__{}\t1.0\t3\n"),
        ("OTU\tSize\tTaxonomy\n", "{}\t9\tB(100);P(100);C(99);O(99);F(90);{}(81);\n"),
        ("#OTU ID,taxonomy\n", "{},Root;B;P;C;O;F;{}\n"),
        ("id\ttaxonomy\n", "{}\td:B,p:P,f:F,g:{}\n"),
        ('"","Kingdom","Family","Genus","Species"\n', '"{}","B","F","{}",NA\n'),
    ],
)
def test_taxonomies(table, tmp_path, header, pattern):
    ids = [unicodedata.normalize("NFD", state) for state in STATES]
    text = header + "".join(map(pattern.format, ids, "GHGH"))
    qza = artifact(tmp_path / "t.qza", "FeatureData[Taxonomy]", "taxonomy.tsv", text)
    for path in (text_file(tmp_path, text), qza):
        ds = tmi_xr.read(table, taxonomy=path)
        assert ds["state"].values.tolist() == STATES
        assert ds["genus"].values.tolist() == list("GHGH")
        assert set(ds["family"].values) == {"F"}
        assert "H" in ds["taxonomy"].values[1]
    collapsed = ds.tmi.collapse("genus")["observed"].values
    np.testing.assert_array_equal(collapsed, COUNTS[:, :2] + COUNTS[:, 2:])


def test_a_rank_keeps_its_name_beside_metadata_of_that_name(table):
    metadata = pd.DataFrame({"species": "mouse"}, index=SAMPLES)
    taxonomy = pd.Series("g__G; s__x", index=STATES)
    ds = tmi_xr.read(table, metadata=metadata, taxonomy=taxonomy)
    assert set(ds["species"].values) == {"x"}
    assert set(ds["sample_species"].values) == {"mouse"}


def test_a_column_of_ids_beats_row_numbers_that_match_more(tmp_path):
    path, options = WRITERS["csv_rows"](tmp_path, COUNTS[:3], ["0", "1", "2"], STATES)
    frame = pd.DataFrame({"SampleID": [2, 0, 9], "site": ["gut", "skin", "other"]})
    for given in (frame, text_file(tmp_path, frame.to_csv(), "samples.csv")):
        with pytest.warns(UserWarning, match="no row for 1 sample"):
            ds = tmi_xr.read(path, metadata=given, **options)
        assert ds["site"].fillna("-").values.tolist() == ["skin", "-", "gut"]


def test_ids_that_start_like_comments(tmp_path):
    path, options = WRITERS["csv_rows"](tmp_path, COUNTS[:2], ["#1", "b"], STATES)
    metadata = text_file(tmp_path, "id,n\n#1,5\n# one, two, three\n#b,none\nb,6\n", "samples.csv")
    assert tmi_xr.read(path, metadata=metadata, **options)["n"].values.tolist() == [5, 6]


@pytest.mark.parametrize(
    ("cells", "mark"),
    [(["1,2", "3,1", "3,10", "4", "5"], ","), (["1.2", "3.1", "3.10", "4", "5"], ".")],
)
def test_distinct_cells_never_merge(table, tmp_path, cells, mark):
    path = text_file(tmp_path, "id\tx\n" + "".join(map("{}\t{}\n".format, SAMPLES, cells)))
    with pytest.warns(UserWarning, match=r"'x' is kept as text.*decimal=\{'metadata': '\.'\}"):
        assert tmi_xr.read(table, metadata=path)["x"].values.tolist() == cells
    for decimal in mark, {"metadata": mark}:
        numbers = tmi_xr.read(table, metadata=path, decimal=decimal)["x"].values
        assert numbers.tolist() == [1.2, 3.1, 3.1, 4, 5]


@pytest.mark.parametrize("tool", ["q2", "sk"])
def test_declared_types_and_gaps(table, tmp_path, tool):
    text = (
        f"id\tv\tkept\tgap\n#{tool}:types\tcategorical\n#{tool}:missing\t\tblank\tINSDC:missing\n"
        "001\t1.1\tnot collected\tnot collected\n01\t1.10\tx\tx\n1.10\n1e5\nNA\n"
    )
    ds = tmi_xr.read(table, metadata=text_file(tmp_path, text)).isel(sample=[0, 1])
    assert ds["v"].values.tolist() == ["1.1", "1.10"]
    assert ds["kept"].values.tolist() == ["not collected", "x"]
    assert ds["gap"].isnull().values.tolist() == [True, False]


def test_each_file_can_have_its_own_overrides(tmp_path):
    table = text_file(tmp_path, "id,a\né,1\n".encode("utf-16"))
    metadata = text_file(tmp_path, "by,me\nkey~site\né~Zürich\n".encode("cp1252"), "m.csv")
    with pytest.raises(InputError, match=r"m\.csv.*encoding=\{'metadata': 'cp1252'\}"):
        tmi_xr.read(table, samples="rows", metadata=metadata, encoding={"table": "utf-16"})
    ds = tmi_xr.read(
        table,
        samples="rows",
        metadata=metadata,
        encoding={"table": "utf-16", "metadata": "cp1252"},
        delimiter={"metadata": "~"},
        header={"metadata": 2},
    )
    assert ds["site"].values.tolist() == ["Zürich"]


def test_overrides_that_the_table_cannot_use_go_to_the_metadata(table, tmp_path):
    text = rows("{}~é{}\n", "id,x\nid~site\n").encode("cp1252")
    options = {"encoding": "cp1252", "delimiter": "~", "header": 2}
    ds = tmi_xr.read(table, metadata=text_file(tmp_path, text), **options)
    assert ds["site"].values.tolist() == [f"é{at}" for at in range(5)]


@pytest.mark.parametrize("gap", ["missing: not provided", "Not Collected", "unknown", "<NA>"])
@pytest.mark.parametrize("types", ["", "#q2:types,numeric\n"])
def test_a_gap_leaves_numbers_and_dates_what_they_are(table, tmp_path, gap, types):
    text = rows("{},3{},2020-01-31\n", f"id,age,day\n{types}").replace(
        "30,2020-01-31", f"{gap},{gap}"
    )
    ds = tmi_xr.read(table, metadata=text_file(tmp_path, text))
    np.testing.assert_array_equal(ds["age"], [np.nan, 31, 32, 33, 34])
    np.testing.assert_array_equal(ds["day"].dt.day, [np.nan, 31, 31, 31, 31])


def test_a_category_stays_one(table, tmp_path):
    frame = pd.DataFrame(
        {"country": pd.Categorical(["ZA", "NA"] * 2 + ["ZA"], ["ZA", "NA"])}, SAMPLES
    )
    text = frame.to_csv(index_label="id").replace("\n", "\n#q2:types,categorical\n", 1)
    for given in frame, text_file(tmp_path, text):
        assert tmi_xr.read(table, metadata=given)["country"].attrs["categories"] == ["ZA", "NA"]


@pytest.mark.parametrize("as_file", [False, True])
def test_ids_in_any_column(table, tmp_path, as_file):
    def read(frame, path=table, **options):
        given = text_file(tmp_path, frame.to_csv(index=False), "m.csv") if as_file else frame
        return tmi_xr.read(path, metadata=given, **options)

    # The first column fits one sample by accident, and `parent` fits them all, but not once each.
    frame = pd.DataFrame({"site": [*"abcd", "001"], "parent": "NA", "Run": SAMPLES[::-1]})
    ds = read(frame.assign(copy=frame["Run"]))
    assert ds["site"].values.tolist() == ["001", *"dcba"]
    with pytest.warns(UserWarning, match="no row for 1 sample"):
        assert read(frame[:4])["site"].values[1:].tolist() == [*"dcba"]
    with pytest.raises(InputError, match=r"'Run', 'mate' could hold.*'id'"):
        read(frame.assign(mate=SAMPLES))
    uci = WRITERS["uci"](tmp_path, COUNTS, SAMPLES, STATES)[0]
    with pytest.raises(InputError, match=r"none of its ids.*call it 'id'"):
        read(pd.DataFrame({"site": [*"abcde"], "rank": [2, 1, 5, 4, 3]}), uci)
