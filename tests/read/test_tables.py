"""CSV, TSV, MetaPhlAn and mothur."""

import numpy as np
import pytest

import tmi_xr
from tests.read.files import assert_table, text_file
from tmi_xr import InputError

CLEAN = "id,oak,ash\ns1,1.5,0\ns2,2,30\n"
SAVED_AS = {
    "empty corner": CLEAN[2:],
    "quoted corner": '"","oak","ash"\n"s1",1.5,0\n"s2",2,30\n',
    "absent corner": CLEAN[3:],
    "R with spaces": '"oak" "ash"\n"s1" 1.5 0\n"s2" 2 30\n',
    "all quoted": '"id","oak","ash"\n"s1","1.5","0"\n"s2","2","30"',
    "CRLF and a mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "decimal commas": "id;oak;ash\ns1;1,5;0\ns2;2;30\n",
    "tabs and decimal commas": "id\toak\tash\ns1\t1,5\t0\ns2\t2\t30\n",
    "Excel's hint": "sep=;\nid;oak;ash\ns1;1.5;0\ns2;2;30\n",
    "title": "Trees,,\n,,\n" + CLEAN,
    "title with a comma": "Trees, 2024\n" + CLEAN,
    "title over an empty corner": "Trees, 2024\n" + CLEAN[2:],
    "title over any corner": "Trees, 2024\nplot" + CLEAN[2:],
    "comments": "# by me, today, here\n" + CLEAN + "# end\n",
    "commented header": "#name,oak,ash\ns1,1.5,0\ns2,2,30\n",
    "empty rows": "\nid,oak,ash\n,,\ns1,1.5,0\n\ns2,2,30\n,,\n \n",
    "padded": ' id , oak , "ash"\n s1 , 1.5 ,0 \n "s2", 2,  30\n',
    "padded with tabs": CLEAN.replace(",", ",\t"),
    "empty columns at the end": CLEAN.replace("\n", ",,\n"),
    "exponents": "id,oak,ash\ns1,15e-1,0.0\ns2,+2,3E+01\n",
}


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_as_people_save_it(tmp_path, text):
    ds = tmi_xr.read(text_file(tmp_path, text), samples="rows")
    assert_table(ds, [[1.5, 0], [2, 30]], ["s1", "s2"], ["oak", "ash"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("id,oak,ash\n", "no samples"),
        (CLEAN + "s3,1", r"line 4: 's3' has 2 cells.*truncated"),
        (CLEAN + "s3,1,2,3\n", "line 4: 's3' has 4 cells"),
        (CLEAN + "s3,1,many\n", "line 4: row 's3', column 'ash' holds 'many'"),
        (CLEAN + "s3,,2\n", "line 4: row 's3', column 'oak' is empty"),
        (CLEAN + "s3,NaN,2\n", "holds 'NaN'"),
        (CLEAN + "s3,1e999,2\n", "holds '1e999'"),
        (CLEAN + 's3,"1,200",2\n', "thousands"),
        (CLEAN + ",1,2\n", "line 4: this row has no label"),
        (CLEAN + "s1,1,2\n", "repeated: 's1'"),
        (CLEAN + "s3,1,\n", "line 4: row 's3', column 'ash' is empty"),
        (CLEAN + "s3,,\n", "line 4: row 's3', column 'oak' is empty"),
        ("id,oak,ash\ns1,1,-\ns2,2,-\n", "holds '-'"),
        ("id,oak,ash\ns1,1,5%\ns2,2,7%\n", "holds '5%'"),
        ("id,oak,ash\ns1,1,x\ns2,2,7\n", "holds 'x'"),
        ("id,oak,ash\ns1,1,2\nQuercus robur L.\ns2,2,7\n", "line 3.*has 1 cells"),
        ("id,oak,ash,\ns1,1,2,\ns2,2,7,8\n", "column 4 has no label"),
        ("Sample ID oak\ns1 1\ns2 2\n", "has 2 cells"),
        ("plot,tree,n\np1,oak,1\np1,ash,2\n", "long table.*columns="),
        ("id,oak,,ash\ns1,1,2,3\n", "column 3 has no label"),
        ("id;oak;ash\ns1;1.200;3\n", r"line 2: in '1.200'"),
        ("id\toak\tash\ns1\t3\t4\ns2\t1,200\t3\n", "line 3: in '1,200'"),
        ("id\toak\tash\ns1\t1.200\t3\n", r"line 2: in '1.200'"),
        ("id;oak;ash\ns1;1.200;3\ns2;0,5;1\n", "mix points and commas"),
        ("s1,1,2\ns2,3,4\n", "looks like data"),
        ("1,2,3\n4,5,6\n", "looks like data"),
        ("otu1,otu2\n1,2\n3,4\n", "first column, 'otu1'"),
        ("id,oak\nx,1,2,3\ny,3,4,5\n", "line 1: cannot tell"),
        ("# a,b,c\nx,1,2\ny,3,4\n", "line 1: cannot tell"),
        ("Trees, 2024\nid,1,2\nx,3,4\n", "line 1: cannot tell"),
        ("id,é\ns1,1\n".encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_what_is_broken_or_ambiguous_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=f"table.txt.*{message}"):
        tmi_xr.read(text_file(tmp_path, text), samples="rows")


def test_a_table_that_may_lack_labels_warns(tmp_path):
    with pytest.warns(UserWarning, match="first column, 'oak', holds numbers"):
        tmi_xr.read(text_file(tmp_path, "oak,ash\n7,1\n3,2\n"), samples="rows")
    with pytest.warns(UserWarning, match="first line, 'oak', holds numbers"):
        tmi_xr.read(text_file(tmp_path, "oak,7,1\nash,3,2\n"), samples="rows")


def test_a_later_line_can_settle_the_decimal_mark(tmp_path, tiny_pieces):
    text = "id;a\ns1;1,250\n" + "".join(f"t{at};1000000\n" for at in range(9)) + "s2;0,5\n"
    values = tmi_xr.read(text_file(tmp_path, text), samples="rows")["observed"].values
    assert values[[0, -1], 0].tolist() == [1.25, 0.5]


def test_the_side_of_the_samples_is_never_guessed(tmp_path):
    with pytest.raises(InputError, match=r"samples='rows' if they are 's1'.*'columns'.*'oak'"):
        tmi_xr.read(text_file(tmp_path, CLEAN))
    with pytest.raises(InputError, match="has its samples in columns"):
        tmi_xr.read(text_file(tmp_path, "#OTU ID\ta\nx\t1\n"), samples="rows")


def test_words_that_look_special_are_data(tmp_path):
    text = "id,class,taxonomy,start\n#tag,1,2,9\ntotal,4,5,0\nlength,0,0,1\n"
    values, labels = np.array([[1, 2, 9], [4, 5, 0], [0, 0, 1]]), ["class", "taxonomy", "start"]
    ds = tmi_xr.read(text_file(tmp_path, text), samples="columns")
    assert_table(ds, values.T, labels, ["#tag", "total", "length"])


def test_a_label_like_a_clade_under_an_empty_corner(tmp_path):
    assert_table(
        tmi_xr.read(text_file(tmp_path, ",a\ns__y,1\n"), samples="rows"), [[1]], ["s__y"], "a"
    )


def test_sequences_as_labels_in_a_header_of_megabytes(tmp_path):
    rng = np.random.default_rng(0)
    sequences = [
        row.tobytes().decode() for row in rng.choice(np.frombuffer(b"ACGT", "u1"), (8000, 400))
    ]
    values = rng.poisson(0.2, (2, 8000))
    lines = ['"",' + ",".join(f'"{sequence}"' for sequence in sequences)]
    lines += [f'"s{at}",' + ",".join(map(str, row)) for at, row in enumerate(values)]
    ds = tmi_xr.read(text_file(tmp_path, "\n".join(lines)), samples="rows")
    assert_table(ds, values, ["s0", "s1"], sequences)


@pytest.mark.parametrize("name", ["taxonomy", "Taxonomy", "Consensus Lineage", "ConsensusLineage"])
def test_a_taxonomy_column(tmp_path, name):
    text = f"# QIIME\n#OTU ID\t1\t2\t{name}\no1\t1\t0\tk__B; g__Blautia; s__\no2\t2\t3\n"
    ds = tmi_xr.read(text_file(tmp_path, text))
    assert_table(ds, [[1, 2], [0, 3]], ["1", "2"], ["o1", "o2"])
    assert ds["taxonomy"].values.tolist() == ["k__B; g__Blautia; s__", ""]
    assert ds["genus"].values.tolist() == ["Blautia", ""]
    with pytest.raises(InputError, match=r"line 5.*a cell too many"):
        tmi_xr.read(text_file(tmp_path, text + "o3\t1\t2\t3\n"))


def test_columns_of_ranks(tmp_path):
    text = '"","Family","Genus","a","b"\n"ASV1","F",NA,1,0\n"ASV2","F","G",2,3\n'
    ds = tmi_xr.read(text_file(tmp_path, text), samples="columns")
    assert_table(ds, [[1, 2], [0, 3]], ["a", "b"], ["ASV1", "ASV2"])
    assert ds["genus"].values.tolist() == ["", "G"]


CLADES = {
    "k__B": "100\t100",
    "k__B|g__G": "100\t100",
    "k__B|g__G|s__x": "60.5\t0",
    "k__B|g__G|s__x|t__SGB1": "60.5\t0",
    "k__B|g__G|s__y": "39.5\t100",
}
PROFILES = {
    2: "ID\ta\tb\n#SampleID\tMetaphlan2\tMetaphlan2\n"
    + "".join(f"{c}\t{v}\n" for c, v in CLADES.items()),
    3: "#mpa_v30\nclade_name\tNCBI_tax_id\ta\tb\n"
    + "".join(f"{c}\t2\t{v}\n" for c, v in CLADES.items()),
    4: "#mpa_vJan21\nclade_name\ta\tb\n" + "".join(f"{c}\t{v}\n" for c, v in CLADES.items()),
}


@pytest.mark.parametrize("version", PROFILES)
def test_metaphlan_gives_one_rank(tmp_path, version):
    path = text_file(tmp_path, PROFILES[version])
    ds = tmi_xr.read(path)
    assert_table(ds, [[60.5, 39.5], [0, 100]], "ab", ["k__B|g__G|s__x", "k__B|g__G|s__y"])
    assert ds["species"].values.tolist() == ["x", "y"]
    assert_table(tmi_xr.read(path, level="genus"), [[100], [100]], "ab", ["k__B|g__G"])
    with pytest.raises(InputError, match="'kingdom', 'genus', 'species', 'strain'"):
        tmi_xr.read(path, level="order")


def test_metaphlan_says_what_it_leaves_out(tmp_path):
    with pytest.warns(UserWarning, match="'UNCLASSIFIED'"):
        ds = tmi_xr.read(text_file(tmp_path, PROFILES[4] + "UNCLASSIFIED\t5\t9\n"))
    assert ds.sizes["state"] == 2


UNIQUE = "unique\tA\t3\t1\t2\t3\t\nunique\tB\t3\t4\t0\t6\t\n"
CLUSTERED = "0.10\tA\t2\t3\t3\t\n0.10\tB\t2\t4\t6\t\n"
HEADER = "label\tGroup\tnumOtus\tOtu1\tOtu2\tOtu3\t\n"


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (HEADER + UNIQUE + CLUSTERED, ["Otu1", "Otu2"]),
        (HEADER + UNIQUE + "label\tGroup\tnumOtus\tx\ty\n" + CLUSTERED, ["x", "y"]),
        (UNIQUE + CLUSTERED, ["Otu1", "Otu2"]),
    ],
)
def test_mothur_blocks(tmp_path, text, names):
    path = text_file(tmp_path, text, "t.shared")
    assert_table(tmi_xr.read(path, level="0.10"), [[3, 3], [4, 6]], "AB", names)
    assert_table(tmi_xr.read(path, level=0.1), [[3, 3], [4, 6]], "AB", names)
    unique = tmi_xr.read(path, level="unique")
    assert_table(unique, [[1, 2, 3], [4, 0, 6]], "AB", ["Otu1", "Otu2", "Otu3"])
    for level in (None, "0.03"):
        with pytest.raises(InputError, match=r"level= one of 'unique', '0\.10'"):
            tmi_xr.read(path, level=level)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + UNIQUE + "unique\tC\t3\t1\t2\n", "line 4"),
        (HEADER + UNIQUE + "unique\tC\t4\t1\t2\t3\n", "line 4"),
        (HEADER + "unique\tC\t3\t1\t2\n", "line 2"),
        (HEADER + CLUSTERED, "header names 3 OTUs"),
        (HEADER + "unique\tC\t3\t1.200\t2\t3\n", "thousands"),
    ],
)
def test_broken_mothur(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        tmi_xr.read(text_file(tmp_path, text))
