"""The flags that say what to read, and how."""

from pathlib import Path

import tmi_xr
from tests.read.files import assert_table
from tests.read.test_tools import kraken


def test_several_inputs(tmi):
    for at, name in enumerate("ab", 1):
        Path(f"{name}.kreport").write_text(kraken({"x": at, name: 5}))
    assert tmi("ingest a.kreport b.kreport -o t.zarr")[0] == 0
    assert_table(tmi_xr.read("t.zarr"), [[1, 5, 0], [2, 0, 5]], "ab", "xab")
    status, _, (message,) = tmi("ingest a.kreport b.kreport -o b.kreport --overwrite")
    assert (status, "b.kreport would overlap the input" in message) == (1, True)


def test_each_error_names_the_next_flag(tmi):
    Path("t.csv").write_bytes("plot;tree;n\né;oak;1.200\né;ash;3\n".encode("cp1252"))
    Path("m.csv").write_bytes("id,site\né,x\n".encode("utf-16"))
    line = "ingest t.csv --metadata m.csv -o t.zarr"
    for advice, flags in (
        ("--encoding cp1252", "--encoding cp1252"),
        ("--encoding metadata=utf-16", "--encoding metadata=utf-16"),
        ("--columns SAMPLE STATE VALUE", "--columns plot tree n"),
        ("--decimal ,", "--decimal table=, --delimiter ; --header 1"),
    ):
        status, _, (message,) = tmi(line)
        assert (status, advice in message) == (1, True), message
        line += f" {flags}"
    assert tmi(line)[0] == 0
    assert_table(tmi_xr.read("t.zarr"), [[1200, 3]], "é", ["oak", "ash"])


def test_a_fit_of_a_folder_of_texts(tmi):
    Path("docs").mkdir()
    for at in range(6):
        Path(f"docs/{at}.txt").write_text(f"the word{at} " + "cat " * (at + 1) + "dog dog emu")
    assert tmi("fit docs --min-df 0.5 --stop-words english -k 1 -o m.zarr")[0] == 0
    assert tmi_xr.read("m.zarr")["state"].values.tolist() == ["cat", "dog", "emu"]


def test_credentials_are_not_printed(tmi):
    for line in (
        'info t.csv --storage-options {"secret":"pass-word"',
        'ingest memory://me:pass-word@absent/t.csv -o t.zarr --storage-options {"a":"pass-word"}',
    ):
        status, _, (message,) = tmi(line)
        assert status
        assert "pass-word" not in message


def test_a_column_of_documents_and_a_strand(tmi):
    Path("t.jsonl").write_text('{"id": "a", "body": "cat cat"}\n{"id": "b", "body": "dog"}\n')
    Path("s.tab").write_text("N_unmapped\t8\t8\t8\ng1\t9\t2\t7\n")
    for line, flag, expected in (
        ("t.jsonl", "--text body", ([[2, 0], [0, 1]], "ab", ["cat", "dog"])),
        ("s.tab", "--strand reverse", ([[7]], "s", ["g1"])),
    ):
        status, _, (message,) = tmi(f"ingest {line} -o t.zarr --overwrite")
        assert (status, flag.split()[0] in message) == (1, True), message
        assert tmi(f"ingest {line} {flag} -o t.zarr --overwrite")[0] == 0
        assert_table(tmi_xr.read("t.zarr"), *expected)


def test_the_most_variable_states(tmi, table):
    assert tmi("embed TABLE --most-variable 5 --method pca -o e.zarr")[0] == 0
    expected = table.tmi.filter(most_variable=5)["state"].values.astype(str)
    assert tmi_xr.read("e.zarr")["state"].values.tolist() == expected.tolist()
