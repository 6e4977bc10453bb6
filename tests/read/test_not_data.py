"""Rows and columns that look like data and are none: totals, lengths and the counters of tools."""

import io

import numpy as np
import pandas as pd
import pytest

import tmi_xr
from tests.read.files import assert_table, text_file
from tmi_xr import InputError

GENES = pd.DataFrame({"a": [5, 0, 7], "b": [1, 2, 30]}, pd.Index(["g1", "g2", "g3"], name="gene"))
EXPECTED = GENES.T, "ab", GENES.index
COUNTERS = ["no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique"]


@pytest.fixture(params=["csv", "parquet"])
def read(request, tmp_path):
    def saved_and_read(frame, samples):
        getattr(frame, f"to_{request.param}")(tmp_path / "table")
        return tmi_xr.read(tmp_path / "table", samples=samples)

    return saved_and_read


@pytest.mark.parametrize(
    "columns",
    [
        {"length": [900, 80, 70]},
        {"Total": [6, 2, 37]},
        {"total_counts": [60, 20, 370], "baseMean": [3.0, 1.0, 18.5]},  # of more samples than these
        {"chr": [1, 1, 2], "start": [10, 50, 7], "end": [40, 90, 99], "entrez_id": [11, 12, 13]},
    ],
)
@pytest.mark.parametrize("at", [0, 1, 2])
def test_columns_that_describe_genes_are_no_samples(read, columns, at):
    frame = GENES.assign(**columns)
    frame = frame[[*GENES.columns[:at], *columns, *GENES.columns[at:]]]
    with pytest.warns(UserWarning, match=f"as coords: {next(iter(columns))!r}"):
        ds = read(frame, "columns")
    assert_table(ds, *EXPECTED)
    assert ds["observed"].dtype == np.int64
    assert {name: ds[name].values.tolist() for name in columns} == columns


def test_nor_are_such_rows(read):
    with pytest.warns(UserWarning, match="left out: 'length', 'Total'"):
        ds = read(GENES.assign(length=[900, 80, 70], Total=GENES.sum(axis=1)).T, "rows")
    assert_table(ds, *EXPECTED)
    assert ds["length"].to_series().to_dict() == {"g1": 900, "g2": 80, "g3": 70}


def test_a_chromosome_may_be_a_number_or_a_letter(tmp_path):
    path = text_file(tmp_path, GENES.assign(chr=[1, 2, "X"], length=[9, None, 7]).to_csv())
    with pytest.warns(UserWarning, match="'chr', 'length'"):
        ds = tmi_xr.read(path, samples="columns")
    assert_table(ds, *EXPECTED)
    assert ds["chr"].values.tolist() == ["1", "2", "X"]


@pytest.mark.parametrize(
    "rows",
    [
        "Total,12,33\ng1,5,1\ng2,0,2\ng3,7,30\n",
        "g1,5,1\ng2,0,2\ng3,7,30\nTotal,12,33\nMean,4,11\n",
        "g1,5,1\ng2,0,2\nSubtotal,5,3\ng3,7,30\nGrand Total,12,33\n",
        "N_unmapped,9,8\nN_noFeature,7,7\ng1,5,1\ng2,0,2\ng3,7,30\n__no_feature,9,8\n",
    ],
)
@pytest.mark.parametrize("samples", ["rows", "columns"])
def test_totals_and_counters_are_no_states(read, rows, samples):
    frame = pd.read_csv(io.StringIO("gene,a,b\n" + rows), index_col=0)
    if samples == "rows":
        frame = frame.drop(index="Subtotal", errors="ignore").T
    with pytest.warns(UserWarning, match="left out"):
        assert_table(read(frame, samples), *EXPECTED)


def test_a_total_that_is_stale_in_one_row(tmp_path):
    path = text_file(tmp_path, GENES.assign(Total=[6, 2, 36]).to_csv())
    with pytest.warns(UserWarning, match="left out: 'Total'"):
        assert_table(tmi_xr.read(path, samples="rows"), GENES, GENES.index, "ab")


@pytest.mark.parametrize("samples", ["rows", "columns"])
def test_a_table_of_words_by_words_keeps_them_all(read, samples):
    words = ["the", "length", "of", "total"]
    values = np.array([[0, 3, 9, 1], [3, 0, 4, 1], [9, 4, 0, 2], [1, 1, 2, 0]])
    assert_table(read(pd.DataFrame(values, words, words), samples), values, words, words)


def test_a_repeated_gene_is_kept_apart(read):
    with pytest.warns(UserWarning, match="repeated: 'g1'"):
        ds = read(GENES.rename({"g3": "g1"}), "columns")
    assert_table(ds, GENES.T, "ab", ["g1", "g2", "g1-1"])


def test_a_long_table_is_not_taken_for_repeated_genes(tmp_path):
    path = text_file(tmp_path, "plot,otu,n\np1,7,1\np1,8,2\np2,7,3\np2,8,4\n")
    with pytest.raises(InputError, match="long table"):
        tmi_xr.read(path, samples="columns")


def htseq(counts, prefix="__", attribute=""):
    genes = [f"{gene}\t{attribute}{count}\n" for gene, count in counts.items()]
    empty = "\t" * attribute.count("\t")
    return "".join(genes) + "".join(f"{prefix}{name}\t{empty}99\n" for name in COUNTERS)


@pytest.mark.parametrize("options", [{}, {"prefix": ""}, {"attribute": "ACTB\t7\t"}])
@pytest.mark.parametrize("suffix", [".htseq.counts", "_counts.txt"])
def test_a_folder_of_htseq(tmp_path, options, suffix):
    for name, counts in GENES.items():
        text_file(tmp_path, htseq(counts, **options), name + suffix)
    with pytest.warns(UserWarning, match="left out: '_*no_feature'"):
        assert_table(tmi_xr.read(tmp_path), *EXPECTED)


@pytest.mark.parametrize(("header", "samples"), [("\ta\tb\n", "ab"), ("", ["t_1", "t_2"])])
def test_htseq_of_several_samples(tmp_path, header, samples):
    text = GENES.to_csv(sep="\t", header=False) + "".join(f"__{n}\t9\t8\n" for n in COUNTERS)
    with pytest.warns(UserWarning, match="left out"):
        ds = tmi_xr.read(text_file(tmp_path, header + text, "t.txt"))
    assert_table(ds, GENES.T, samples, GENES.index)


STAR = "N_unmapped\t8\t8\t8\nN_multimapping\t4\t4\t4\nN_noFeature\t1\t50\t2\nN_ambiguous\t3\t0\t1\n"


def test_star_needs_its_strand(tmp_path):
    for name, counts in GENES.items():
        rows = "".join(f"{gene}\t{n + 100}\t100\t{n}\n" for gene, n in counts.items())
        text_file(tmp_path, STAR + rows, f"{name}_ReadsPerGene.out.tab")
    with pytest.raises(InputError, match="strand='reverse'"):
        tmi_xr.read(tmp_path)
    for strand, values in (
        ("reverse", GENES),
        ("forward", 0 * GENES + 100),
        ("unstranded", GENES + 100),
    ):
        with pytest.warns(UserWarning, match="left out: 'N_unmapped'"):
            assert_table(tmi_xr.read(tmp_path, strand=strand), values.T, "ab", GENES.index)


@pytest.mark.filterwarnings("ignore:.*left out")
def test_star_with_a_header(tmp_path):
    gdc = (
        "# gene-model: v36\ngene_id\tgene_name\tunstranded\tstranded_first\tstranded_second\ttpm\n"
        "N_unmapped\t\t8\t8\t8\t\ng1\tACTB\t9\t2\t7\t1.5\n"
    )
    ds = tmi_xr.read(text_file(tmp_path, gdc, "a.tsv"), strand="forward")
    assert_table(ds, [[2]], "a", ["g1"])
    merged = text_file(tmp_path, "gene\ta\tb\tc\nN_unmapped\t8\t5\t6\ng1\t9\t2\t7\n")
    assert_table(tmi_xr.read(merged, samples="columns"), [[9], [2], [7]], "abc", ["g1"])
