"""What other writers wrote comes back, and what is damaged is refused."""

import json
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import tmi_xr
from tests.read.files import (
    COUNTS,
    SAMPLES,
    STATES,
    WRITERS,
    assert_table,
    gzipped,
    samples_read,
)
from tests.store.tables import view_of

every_format = pytest.mark.parametrize("form", WRITERS)

LABELS = st.one_of(
    st.sampled_from(["001", "01", "1", "1.10", "1.1", "1e5", "null", "NA", "nan", "True", "a, b"]),
    st.text("abAB01.-_é漢 ;|'", min_size=1, max_size=6).map(lambda text: f"x{text}y"),
)


@st.composite
def tables(draw):
    samples = draw(st.lists(LABELS, min_size=1, max_size=6, unique=True))
    states = draw(st.lists(LABELS, min_size=1, max_size=6, unique=True))
    counts = st.sampled_from([0, 0, 1, 2, 70_000, 2**40])
    values = draw(arrays(np.int64, (len(samples), len(states)), elements=counts))
    return values / 7 if draw(st.booleans()) else values, samples, states


@every_format
@settings(max_examples=6)
@given(tables())
def test_any_table_comes_back(tmp_path_factory, form, table):
    values, samples, states = table
    if form in ("mothur", "xlsx"):  # Excel keeps only 15 digits
        values = values.astype(np.int64)
    path, options = WRITERS[form](tmp_path_factory.mktemp("t"), values, samples, states)
    assert_table(tmi_xr.read(path, **options), values, samples_read(form, samples), states)


@every_format
def test_gzipped_and_in_many_pieces(tmp_path, form, tiny_pieces):
    path, options = WRITERS[form](tmp_path, COUNTS, SAMPLES, STATES)
    for file in list(tmp_path.iterdir()):
        gzipped(file)
    ds = tmi_xr.read(path if path.is_dir() else f"{path}.gz", **options)
    assert_table(ds, samples=samples_read(form, SAMPLES))
    assert ds["observed"].dtype == np.int64
    assert ds["state"].dtype == object
    assert view_of(ds).read().nnz == np.count_nonzero(COUNTS)


def damaged(content, rng):
    at, other = rng.integers(len(content), size=2)
    stray = [b"-", b"\n", b"\t", b",", b'"', b"#", b" ", b":", b"e999", b"9" * 30, b"\xff", b"x"]
    return [
        content[:at],
        content[:at] + content[at + rng.integers(1, 9) :],
        content[:at] + stray[rng.integers(len(stray))] + content[at:],
        content[:at] + bytes([content[at] ^ 1 << rng.integers(8)]) + content[at + 1 :],
        content[:at] + content[other : other + 20] + content[at + 20 :],
    ][rng.integers(5)]


@every_format
def test_a_damaged_file_gives_a_table_or_an_input_error(tmp_path, form):
    path, options = WRITERS[form](tmp_path, COUNTS, SAMPLES, STATES)
    target = path / "matrix.mtx" if path.is_dir() else path
    content, rng, messages = target.read_bytes(), np.random.default_rng(0), []
    for _ in range(25):
        target.write_bytes(damaged(content, rng))
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                ds = tmi_xr.read(path, **options)
            view_of(ds).read().check_format()
        except tmi_xr.InputError as error:
            messages.append(str(error))
    assert messages
    assert all(str(tmp_path) in message for message in messages)


WANTED = """
kraken bracken bracken_combined.tsv pathabundance.tsv level-2.csv featurecounts.txt long.csv
long.parquet corpus.svmlight survey.xlsx windows.csv unicode.txt hash_header.tsv unused.uci
htseq star annotated.csv repeated_gene.tsv documents.jsonl documents.csv
"""
FROM_TOOLS = """
biom1/min_sparse_otu_table.biom biom1/rich_dense_otu_table.biom biom1/rich_sparse_otu_table.biom
biom2/rich_sparse_otu_table_hdf5.biom biom_tsv/sourcetracker2_otu_table.txt
biom_tsv/moving_pictures_feature-table.tsv biom_tsv/GP_otu_table_rand_short.txt.gz
qiime2/table.qza mothur/mothur_example.shared r_dada2/ASVs_counts.tsv
metaphlan/merged_abundance_table.txt 10x_v3 h5ad/anndataR_example.h5ad gensim/testcorpus.uci
gensim/testcorpus.mm
"""


@pytest.mark.filterwarnings("ignore:.*(left out|are repeated)")
@pytest.mark.parametrize(
    ("kind", "names"), [("formats", FROM_TOOLS), ("wanted", WANTED)], ids=["formats", "wanted"]
)
def test_files_as_their_tools_wrote_them(shared_data, kind, names):
    """The entries are named, since the folder may list files of formats that are not read yet."""
    folder = shared_data / kind
    listed = json.loads((folder / "expected.json").read_text())
    for name in names.split():
        expected = listed[name]
        values = tmi_xr.read(folder / name, **expected["options"])["observed"].values
        assert values.shape == (expected["samples"], expected["states"]), name
        assert values.sum() == pytest.approx(expected["total"], rel=1e-9), name
        assert np.count_nonzero(values) == expected["nnz"], name
