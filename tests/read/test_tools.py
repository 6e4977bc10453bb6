"""Kraken, Bracken, HUMAnN, featureCounts and QIIME 2's barplot; many files; texts."""

import gzip

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import tmi_xr
from tests.read.files import assert_table, text_file
from tmi_xr import InputError

# Clade reads, own reads, rank, taxid, depth and name.
TAXA = [
    (5, 5, "U", 0, 0, "unclassified"),
    (95, 0, "R", 1, 0, "root"),
    (90, 0, "D", 2, 1, "Bacteria"),
    (70, 10, "G", 816, 2, "Bacteroides"),
    (60, 0, "G1", 8160, 3, "B. fragilis group"),
    (60, 57, "S", 817, 4, "B. fragilis"),
    (3, 3, "S1", 8170, 5, "B. fragilis 9343"),
    (20, 20, "S", 99, 2, "bacterium X, clone 2"),
]
SPECIES = ["B. fragilis", "bacterium X, clone 2"]


def report(pattern="{0:6.2f}\t{0}\t{1}\t{2}\t{3}\t{4}{5}\n", taxa=TAXA, ranks=None):
    return "".join(
        pattern.format(clade, own, (ranks or {}).get(rank, rank), taxid, "  " * depth, name)
        for clade, own, rank, taxid, depth, name in taxa
    )


WORDS = {"D": "superkingdom", "G": "genus", "S": "species", "S1": "strain", "G1": "no rank"}
REPORTS = {
    "Kraken 2": report(),
    "Kraken 1": report(ranks={"R": "-", "G1": "-", "S1": "-"}),
    "minimizers": report("{0:6.2f}\t{0}\t{1}\t900\t80\t{2}\t{3}\t{4}{5}\n"),
    "domains without a rank": report(ranks={"D": "R2"}),
    "KrakenUniq": "# v1\n%\treads\ttaxReads\tkmers\tdup\tcov\ttaxID\trank\ttaxName\n"
    + report("{0}\t{0}\t{1}\t900\t1.3\tNA\t{3}\t{2}\t{4}{5}\n", ranks=WORDS),
    "commas": report('{0},{0},{1},{2},{3},"{4}{5}"\r\n'),
    "semicolons and a title": "Gut;;;;;\n;;;;;\n" + report("{0},5;{0};{1};{2};{3};{4}{5};\n\n"),
    "a header": "percent\tclade\town\trank\ttaxid\tname\n" + report(),
}


@pytest.mark.parametrize("text", REPORTS.values(), ids=REPORTS)
def test_kraken(tmp_path, text):
    path = text_file(tmp_path, text, "gut.1.kraken2.report.txt")
    ds = tmi_xr.read(path)
    assert_table(ds, [[60, 20]], ["gut.1"], SPECIES)
    assert ds["genus"].values.tolist() == ["Bacteroides", ""]
    assert ds["domain"].values.tolist() == ["Bacteria", "Bacteria"]
    assert ds["taxonomy_id"].values.tolist() == ["817", "99"]
    assert_table(tmi_xr.read(path, level="G"), [[70]], ["gut.1"], ["Bacteroides"])


def test_other_files_of_kraken(tmp_path):
    header = (
        "#Samples: 2\n#perc\ttot_all\ttot_lvl\ta_all\ta_lvl\tb_all\tb_lvl\tlvl_type\ttaxid\tname\n"
    )
    combined = header + report("1\t999\t9\t{0}\t0\t{1}\t0\t{2}\t{3}\t{4}{5}\n")
    assert_table(tmi_xr.read(text_file(tmp_path, combined)), [[60, 20], [57, 20]], "ab", SPECIES)
    mpa = text_file(tmp_path, "d__B\t9\nd__B|s__x y\t7\n", "gut.txt")
    assert_table(tmi_xr.read(mpa), [[7]], ["gut"], ["d__B|s__x y"])
    for text, message in {
        "C\tread1\t817\t150\t817:116\nU\tread2\t0\t150\t0:116\n": "list of reads.*--report",
        report() + " 1.00\t1\t1\tS\n": "line 9.*truncated",
        report() + " 1.00\t1.5\t1\tS\t7\t  x\n": "line 9.*whole number",
        report(taxa=TAXA[:4]): "level= one of 'domain', 'genus'",
    }.items():
        with pytest.raises(InputError, match=message):
            tmi_xr.read(text_file(tmp_path, text))


BRACKEN = "name\ttaxonomy_id\ttaxonomy_lvl\t"


def bracken(counts):
    header = "kraken_assigned_reads\tadded_reads\tnew_est_reads\tfraction_total_reads\n"
    return (
        BRACKEN + header + "".join(f"{n}\t{ord(n)}\tS\t1\t1\t{c}\t0.5\n" for n, c in counts.items())
    )


def test_a_combined_table_of_bracken(tmp_path):
    text = BRACKEN + "a.bracken_num\ta.bracken_frac\tb_num\tb_frac\nx\t7\tG\t3\t1.0\t0\t0.0\n"
    ds = tmi_xr.read(text_file(tmp_path, text))
    assert_table(ds, [[3], [0]], "ab", "x")
    assert ds["genus"].values.tolist() == ["x"]


def kraken(counts):
    return report(taxa=[TAXA[1], *((c, c, "S", ord(n), 1, n) for n, c in counts.items())])


def metaphlan(counts):
    header = "#mpa_v31\n#metaphlan x.fq\n#SampleID\tMetaphlan_Analysis\n"
    header += "#clade_name\tNCBI_tax_id\trelative_abundance\tadditional_species\n"
    rows = [f"k__B|s__{n}\t2|{ord(n)}\t{c}\tk__B|s__q,k__B|s__r\n" for n, c in counts.items()]
    return header + ("k__B\t2\t100.0\t\n" + "".join(rows) if rows else "UNKNOWN\t-1\t100.0\t\n")


def metaphlan2(counts):
    rows = [f"k__B|s__{n}\t{c}\n" for n, c in counts.items()]
    rows = ["k__B\t100\n", *rows] if rows else ["unclassified\t100.0\n"]
    return "#SampleID\tMetaphlan2_Analysis\n" + "".join(rows)


def humann(counts):
    rows = [f"{n}\t{c}\n{n}|unclassified\t1\n" for n, c in counts.items()]
    return "# Gene Family\treads_Abundance-RPKs\n" + "".join(rows)


@pytest.mark.parametrize(
    ("write", "suffix", "prefix"),
    [
        (kraken, ".kreport", ""),
        (bracken, ".bracken.tsv", ""),
        (metaphlan, "_profile.txt", "k__B|s__"),
        (metaphlan2, ".txt", "k__B|s__"),
        (humann, "_genefamilies.tsv", ""),
    ],
)
def test_many_files_as_one_table(tmp_path, write, suffix, prefix):
    (folder := tmp_path / "runs").mkdir()
    counts = {"a": {"x": 3, "y": 4}, "b": {}, "c": {"z": 5, "x": 6}}
    paths = [text_file(folder, write(own), name + suffix) for name, own in counts.items()]
    paths[0].rename(tmp_path / "kept")
    paths[0].symlink_to(tmp_path / "kept")
    text_file(folder, b"\0", ".DS_Store")
    states = [prefix + name for name in "xyz"]
    with pytest.warns(UserWarning, match=f"'b{suffix}': nothing is listed"):
        ds, stored = tmi_xr.read(folder), tmi_xr.ingest(paths, tmp_path / "t.zarr")
    assert_table(ds, [[3, 4, 0], [0, 0, 0], [6, 0, 5]], "abc", states)
    xr.testing.assert_equal(stored, ds)
    assert_table(tmi_xr.read(paths[::-2]), [[5, 6, 0], [0, 3, 4]], "ca", np.roll(states, 1))


def test_taxa_of_one_name_stay_apart(tmp_path):
    for name, taxid in ("a", 1), ("b", 2):
        (tmp_path / name).mkdir()
        taxa = [TAXA[1], (taxid, 0, "S", taxid + 5, 1, "uncultured"), (9, 0, "S", 9, 1, "x")]
        text_file(tmp_path / name, gzip.compress(report(taxa=taxa).encode()), "report.gz")
    ds = tmi_xr.read(tmp_path.glob("*/report.gz"))
    assert_table(ds, [[1, 9, 0], [0, 9, 2]], "ab", ["uncultured (6)", "x", "uncultured (7)"])


def test_a_merged_table_among_its_parts(tmp_path):
    text_file(tmp_path, metaphlan({"x": 1}), "a_profile.txt")
    text_file(tmp_path, "clade_name\ta_profile\tb_profile\nk__B|s__x\t1\t2\n", "all.txt")
    with pytest.warns(UserWarning, match=r"'all\.txt': these files hold several samples"):
        assert_table(
            tmi_xr.read(tmp_path), [[1], [1], [2]], ["a", "a_profile", "b_profile"], ["k__B|s__x"]
        )


def test_a_folder_of_several_kinds(tmp_path):
    files = {"a.kreport": kraken({"x": 1}), "a.bracken": bracken({"x": 2}), "log": "done"}
    paths = [text_file(tmp_path, text, name) for name, text in files.items()]
    with pytest.raises(InputError, match="format= one of 'kraken', 'bracken'"):
        tmi_xr.read(tmp_path)
    with pytest.warns(UserWarning, match="left out: 'a.kreport', 'log'"):
        assert_table(tmi_xr.read(tmp_path, format="bracken"), [[2]], "a", "x")
    twin = text_file(tmp_path, kraken({"x": 1}), "a_bracken_species.kreport")
    for given, message in (
        (paths[:2], "files of one kind"),
        ([paths[0], twin], "both hold the sample 'a'"),
        ([paths[0], tmp_path], "only files"),
        ([], "list of paths is empty"),
        ([[1, 2]], "from_table"),
    ):
        with pytest.raises(InputError, match=message):
            tmi_xr.read(given)


@pytest.mark.parametrize(
    "header",
    [
        "# Pathway\ta_Abundance\tb_Abundance",
        "# Gene Family\ta_Abundance-CPM\tb_Abundance-RPKs",
        "# Gene Family HUMAnN v4.0.0.alpha.1 Adjusted CPMs\ta\tb",
        "Pathway\ta_Abundance-RELAB\tb_Coverage",
    ],
)
def test_humann(tmp_path, header):
    rows = "\nUNMAPPED\t9\t9\nUNGROUPED|g__G.s__x\t9\t9\nP: p, q\t5.5\t2\n"
    path = text_file(
        tmp_path, header + rows + "P: p, q|g__G.s__x\t4\t0\nP: p, q|unclassified\t1\t2\n"
    )
    with pytest.warns(UserWarning, match="left out: 'UNMAPPED', 'UNGROUPED'"):
        totals, strata = tmi_xr.read(path), tmi_xr.read(path, level="stratified")
    assert_table(totals, [[5.5], [2]], "ab", ["P: p, q"])
    assert_table(strata, [[4, 1], [0, 2]], "ab", ["P: p, q|g__G.s__x", "P: p, q|unclassified"])
    assert strata["genus"].values.tolist() == ["G", ""]
    assert set(strata["function"].values) == {"P: p, q"}


def test_featurecounts_with_extra_attributes(tmp_path):
    text = (
        '# Program:featureCounts v2.0.6; Command:"featureCounts" "--extraAttributes" "name,level"\n'
        "Geneid\tChr\tStart\tEnd\tStrand\tLength\tname\tlevel\ta.bam\tb.bam\n"
        "g1\t1;1\t1;90\t50;140\t+;+\t92\tACT\t2\t14\t0\ng2\t2\t5\t700\t-\t696\tNA\t1\t2.5\t7\n"
    )
    ds = tmi_xr.read(text_file(tmp_path, text))
    assert_table(ds, [[14, 2.5], [0, 7]], ["a.bam", "b.bam"], ["g1", "g2"])
    assert (ds["Length"].values.tolist(), ds["level"].values.tolist()) == ([92, 696], [2, 1])


@pytest.mark.parametrize(
    "lineages",
    [["d__Bacteria", "Unassigned"], ["k__B;p__P", "Unassigned;__"], ["Bacteria;P", "Archaea;Q"]],
)
def test_a_barplot_keeps_numeric_metadata_apart(tmp_path, lineages):
    frame = pd.DataFrame([[1.0, 2.0], [0.0, 3.0]], pd.Index(["01", "b"], name="index"), lineages)
    text = frame.assign(age=[30.0, 41.0], site=["gut, upper", None]).to_csv()
    ds = tmi_xr.read(path := text_file(tmp_path, text))
    assert_table(ds, frame, frame.index, lineages)
    assert ds["age"].values.tolist() == [30, 41]
    assert ds["taxonomy"].values.tolist() == lineages
    with pytest.warns(UserWarning, match="are metadata: 'age'"):
        xr.testing.assert_equal(tmi_xr.read(path, samples="rows"), ds)


TEXTS = {"a": "The cat sat,\nand the café cat ran.", "b": "A dog sat.", "c": "The dog, the cat."}


def test_texts_in_a_folder_or_on_lines(tmp_path):
    (folder := tmp_path / "docs").mkdir()
    paths = [text_file(folder, text.encode("cp1252"), f"{n}.txt") for n, text in TEXTS.items()]
    with pytest.raises(InputError, match=r"a\.txt.*encoding="):
        tmi_xr.read(folder)
    options = {"min_df": 2, "stop_words": "english", "encoding": "cp1252"}
    expected = [[2, 0, 1], [0, 1, 1], [1, 1, 0]], "abc", ["cat", "dog", "sat"]
    for given in folder, paths:
        assert_table(tmi_xr.read(given, **options), *expected)
    assert_table(tmi_xr.ingest(folder, tmp_path / "t.zarr", **options), *expected)
    lines = text_file(tmp_path, "the cat\n\nthe dog dog\n")
    ds = tmi_xr.read(lines, format="texts", stop_words=text_file(tmp_path, "the\n", "stop"))
    assert_table(ds, [[1, 0], [0, 2]], [1, 3], ["cat", "dog"])


def test_folders_of_classes_and_tables_that_are_no_texts(tmp_path):
    for name in "neg", "pos":
        (tmp_path / name).mkdir()
        text_file(tmp_path / name, f"{name} word", "1.txt")
    ds = tmi_xr.read(tmp_path)
    assert_table(ds, [[1, 0, 1], [0, 1, 1]], ["neg/1", "pos/1"], ["neg", "pos", "word"])
    assert ds["folder"].values.tolist() == ["neg", "pos"]
    for at in "12":
        text_file(tmp_path / "pos", f"g1\t{at}\ng2\t7\n", f"{at}.txt")
    with pytest.raises(InputError, match="format='tsv'"):
        tmi_xr.read(tmp_path / "pos")
    ds = tmi_xr.read(tmp_path / "pos", format="tsv", samples="columns", header=False)
    assert_table(ds, [[1, 7], [2, 7]], "12", ["g1", "g2"])


@pytest.mark.parametrize(
    "kingdoms", [["Bacteria", "Viruses", "Archaea"], ["Fungi", "Cryptista", "Unassigned"]]
)
def test_a_barplot_of_kingdoms_without_prefixes(tmp_path, kingdoms):
    frame = pd.DataFrame([[1.0, 2.0, 3.0]], pd.Index(["a"], name="index"), kingdoms)
    ds = tmi_xr.read(text_file(tmp_path, frame.assign(site="gut").to_csv()))
    assert_table(ds, frame, "a", kingdoms)


@pytest.mark.parametrize("unknown", ["UniRef90_unknown", "UniRef50_unknown: NO_NAME"])
def test_humann_leaves_out_the_unknown_family(tmp_path, unknown):
    path = text_file(tmp_path, humann({unknown: 900, "UniRef90_A0": 4}))
    with pytest.warns(UserWarning, match="left out: 'UniRef.0_unknown'"):
        assert_table(tmi_xr.read(path), [[4]], ["reads"], ["UniRef90_A0"])


def test_kreport2mpa_with_intermediate_ranks(tmp_path):
    top = "x__cellular_organisms"
    clades = [top, f"{top}|k__E", f"{top}|k__E|k__F", f"{top}|k__E|k__F|s__y"]
    text = "".join(
        f"{clade}\t{9 - at}\n" for at, clade in enumerate([*clades, f"{clades[3]}|x__z"])
    )
    path = text_file(tmp_path, text, "gut.mpa")
    assert_table(tmi_xr.read(path), [[6]], ["gut"], clades[3:])
    assert_table(tmi_xr.read(path, level="kingdom"), [[8]], ["gut"], clades[1:2])
    with pytest.warns(UserWarning, match="left out: 'unclassified'"):
        ds = tmi_xr.read(text_file(tmp_path, "unclassified\t3\n" + text, "gut.mpa"))
    assert_table(ds, [[6]], ["gut"], clades[3:])
