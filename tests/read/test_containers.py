"""Corpora, HDF5 files, archives, folders and stores."""

import bz2
import errno
import gzip
import json
import zipfile
from unittest.mock import Mock

import biom
import fsspec
import h5py
import numpy as np
import pytest
import scipy.io
from fsspec import AbstractFileSystem
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import tmi_xr
from tests.read.files import (
    COUNTS,
    SAMPLES,
    STATES,
    WRITERS,
    artifact,
    assert_table,
    strings,
    text_file,
    write_biom,
    write_h5ad,
    write_matrix,
)
from tmi_xr import InputError

BANNER = "%%MatrixMarket matrix coordinate real general\n"


def written(form, folder):
    return WRITERS[form](folder, COUNTS, SAMPLES, STATES)[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2\n3\n2\n1 1 1\n", "declares 2 entries, but the file ends after 1"),
        ("2\n3\n1\n1 1 1\n\n2 2 2\n", "declares 1 entries, but there are more"),
        ("2\n3\n2\n1 1 1\n2 4 1\n", "line 5: '2 4 1' has an index out of range"),
        ("2\n3\n1\n0 1 1\n", "line 4.*count from 1"),
        ("2\n3\n1\n1.5 1 1\n", "line 4.*whole numbers"),
        ("2\n3\n1\n1 1 one\n", "line 4: '1 1 one' should be 3 number"),
        ("2\n3\n", "ends before"),
        ("2000000000\n3\n0\n", "past the limit"),
        ("90000000\n90000000\n0\n", "past the limit"),
        (BANNER + "2 3 1\n1 1 nan\n", "line 3"),
        (BANNER + "2 99999999999 1\n1 1 1\n", "past the limit"),
        (BANNER.replace("real", "complex") + "1 1 1\n1 1 1 1\n", "line 1"),
        (BANNER.replace("general", "symmetric") + "2 2 2\n1 2 1\n2 1 1\n", "both triangles"),
        ("1 0:1\n3 0:1 1:2\n", "line 2.*does not start with its number of terms"),
        ("1 0:1\n1 1:x\n", "line 2.*not term:count"),
        ("1 0:1\n1 -1:2\n", "line 2.*not term:count"),
        ("1 99999999999:1\n", "line 1.*out of range"),
    ],
)
def test_a_broken_corpus(tmp_path, text, message, tiny_pieces):
    with pytest.raises(InputError, match=f"table.txt.*{message}"):
        tmi_xr.read(text_file(tmp_path, text), samples="rows")


def test_unsorted_and_repeated_entries(tmp_path):
    path = text_file(tmp_path, "3  \r\n2\r\n4\r\n2 2 1\r\n1\t2  3\r\n\r\n2 2 4\r\n1 1 0")
    assert_table(tmi_xr.read(path), [[0, 3], [0, 5], [0, 0]], [1, 2, 3], [1, 2])


@pytest.mark.parametrize("convert", [np.asarray, sparse.coo_array])
def test_symmetric_matrix_market(tmp_path, convert, tiny_pieces):
    values = COUNTS.T @ COUNTS
    scipy.io.mmwrite(tmp_path / "t.mtx", convert(values), symmetry="symmetric")
    ds = tmi_xr.read(tmp_path / "t.mtx", samples="rows")
    np.testing.assert_array_equal(ds["observed"], values)
    with pytest.raises(InputError, match="samples='rows'"):
        tmi_xr.read(tmp_path / "t.mtx")


def test_a_vocabulary_must_fit(tmp_path):
    uci, ldac = written("uci", tmp_path), written("ldac", tmp_path)
    with pytest.raises(InputError, match=r"4 words, but the vocabulary .* has 3"):
        tmi_xr.read(uci, vocabulary=STATES[:3])
    with pytest.raises(InputError, match="the vocabulary has 3 words"):
        tmi_xr.read(ldac, vocabulary=STATES[:3])
    with pytest.raises(InputError, match=r"word 2 .* is blank"):
        tmi_xr.read(ldac, vocabulary=text_file(tmp_path, "a\n\nb\nc\nd\n"))
    assert tmi_xr.read(ldac, vocabulary=[*STATES, "unused"]).sizes["state"] == 5


@pytest.mark.parametrize("as_hdf5", [True, False])
def test_biom_metadata(tmp_path, as_hdf5):
    lineages = [["k__B", "g__G"], ["k__B"], ["k__A", "g__H"], ["Unassigned"]]
    table = biom.Table(
        COUNTS.T,
        STATES,
        SAMPLES,
        [{"taxonomy": lineage} for lineage in lineages],
        [{"a/b": f"00{at}", "ph": at / 2} for at in range(5)],
    )
    if as_hdf5:
        path = write_biom(tmp_path / "t.biom", table)
    else:
        path = text_file(tmp_path, table.to_json("tests"))
    ds = tmi_xr.read(path)
    assert_table(ds)
    assert ds["taxonomy"].values.tolist() == ["; ".join(lineage) for lineage in lineages]
    assert ds["genus"].values.tolist() == ["G", "", "H", ""]
    assert ds["a/b"].values.tolist() == ["000", "001", "002", "003", "004"]
    assert ds["ph"].values.tolist() == [0, 0.5, 1, 1.5, 2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": [[0, 5, 1]]}, "index 5 exceeds"),
        ({"data": [[0, -1, 1]]}, "negative"),
        ({"data": [[0, 0.5, 1]]}, "fraction"),
        ({"data": [[0, 0, 1], [0, 1, "2"]]}, "more than numbers"),
        ({"data": [[1, 2, float("nan")]]}, "sample '1.10', state 'érable' holds nan"),
        ({"shape": [5, 4]}, "declares the shape"),
        ({"shape": [10**12, 4]}, "declares the shape"),
        ({"matrix_type": "dense", "data": [[1] * 5] * 3 + [[1]]}, "damaged"),
        ({"matrix_type": "dense", "data": [[1] * 5] * 3}, "damaged"),
        ({"rows": None}, "not a BIOM table"),
    ],
)
def test_broken_biom_json(tmp_path, change, message):
    table = json.loads(written("biom_json", tmp_path).read_text())
    with pytest.raises(InputError, match=message):
        tmi_xr.read(text_file(tmp_path, json.dumps(table | change)))


@pytest.mark.parametrize(
    ("part", "value", "message"),
    [("indices", 4, "'001' has the index 4"), ("indices", -1, "index -1"), ("indptr", 99, "agree")],
)
def test_broken_hdf5(tmp_path, part, value, message):
    path = written("biom_hdf5", tmp_path)
    with h5py.File(path, "a") as file:
        file[f"sample/matrix/{part}"][1] = value
    with pytest.raises(InputError, match=message):
        tmi_xr.read(path)


@pytest.mark.parametrize(("written_to", "message"), [(1, "past the limit"), (0, "holds none")])
def test_labels_that_are_only_declared(tmp_path, written_to, message):
    path = written("h5ad_csr", tmp_path)
    with h5py.File(path, "a") as file:
        del file["obs/_index"]
        file.create_dataset("obs/_index", (10**11,), "S8", chunks=(100,))[:written_to] = b"a"
    with pytest.raises(InputError, match=message):
        tmi_xr.read(path)


@pytest.mark.parametrize(
    ("marker", "offset", "replacement", "message"),
    [
        # The size of a heap's first string, which then leads into the zeros of the free space.
        (b"GCOL\x01", 24, b"\x00\x08", "heap of strings"),
        # The kind of a type of variable length, from string to one that does not exist.
        (b"\x19\x01\x01\x00\x10", 1, b"\x03", "neither numbers nor text"),
    ],
)
def test_damage_that_hangs_or_crashes_hdf5(tmp_path, marker, offset, replacement, message):
    path = written("10x_hdf5", tmp_path)
    content = path.read_bytes()
    keep = content.index(marker) + offset
    pattern = content[keep - offset : keep + len(replacement)]
    path.write_bytes(content.replace(pattern, pattern[:offset] + replacement))
    with pytest.raises(InputError, match=message):
        tmi_xr.read(path)


def test_h5ad_layers_and_columns(tmp_path):
    scaled = (COUNTS - COUNTS.mean(0)).astype(np.float32)
    path = write_h5ad(tmp_path / "t.h5ad", scaled)
    with h5py.File(path, "a") as file:
        write_matrix(file, "layers/counts", sparse.csc_array(COUNTS.astype(np.float32)))
        write_matrix(file, "raw/X", sparse.csr_array(COUNTS[:, :2]))
        file.copy("var", "raw/var")
        del file["raw/var/_index"]
        strings(file, "raw/var/_index", "ab")
        file["obs"].attrs["column-order"] = ["kind", "age", "n"]
        strings(file, "obs/kind/categories", ["T", "B"])
        file["obs/kind/codes"] = [1, 0, -1, 0, 1]
        file["obs/age/values"], file["obs/age/mask"] = np.arange(5), np.arange(5) == 1
        file["obs/n"], file["var/n"] = np.arange(5), np.arange(4)
        file["var"].attrs["column-order"] = ["n"]
    ds = tmi_xr.read(path, layer="X")
    assert_table(ds, scaled)
    assert ds["observed"].dtype == np.float32
    assert ds["kind"].fillna("gap").values.tolist() == ["B", "T", "gap", "T", "B"]
    assert ds["kind"].attrs["categories"] == ["T", "B"]
    np.testing.assert_array_equal(ds["age"], [0, np.nan, 2, 3, 4])
    assert (ds["n"].dims, ds["state_n"].dims) == (("sample",), ("state",))
    assert_table(tmi_xr.read(path, layer="counts"))
    assert_table(tmi_xr.read(path, layer="raw"), COUNTS[:, :2], states="ab")
    with pytest.raises(InputError, match=r"no layer 'count'.*'counts', 'raw'"):
        tmi_xr.read(path, layer="count")


def test_an_old_h5ad(shared_data):
    path = shared_data / "formats/h5ad/anndata_v0.5.0_adata.h5ad"
    ds = tmi_xr.read(path, layer="X")
    assert ds["observed"].min() < 0
    assert set(ds["phase"].values) == {"G1", "G2M", "S"}
    assert (tmi_xr.read(path, layer="raw")["observed"] > 0).sum() == 174400


def test_repeated_gene_names_open_with_a_warning(tmp_path):
    path = write_h5ad(tmp_path / "t.h5ad", COUNTS, states="aabc")
    with pytest.warns(UserWarning, match="repeated: 'a'"):
        both = tmi_xr.read(path), tmi_xr.ingest(path, tmp_path / "t.zarr")
    for ds in both:
        assert_table(ds, states=["a", "a-1", "b", "c"])


def test_10x_files_with_a_prefix(tmp_path):
    written("10x", tmp_path)
    for file in list(tmp_path.iterdir()):
        file.rename(tmp_path / f"GSM1_{file.name}")
    assert set(tmi_xr.read(tmp_path)["gene_symbol"].values) == {"ACTB"}
    assert_table(tmi_xr.read(tmp_path / "GSM1_matrix.mtx", format="10x"))
    text_file(tmp_path, "AAAC-1\n", "GSM1_barcodes.tsv")
    with pytest.raises(InputError, match=r"barcodes\.tsv: it lists 1 labels"):
        tmi_xr.read(tmp_path)
    (tmp_path / "GSM1_genes.tsv").unlink()
    with pytest.raises(InputError, match=r"no GSM1_features\.tsv or GSM1_genes\.tsv"):
        tmi_xr.read(tmp_path)


def test_the_wrong_kind_of_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", "")
    h5py.File(tmp_path / "t.h5", "w").close()
    cases = {
        artifact(tmp_path / "a.qza", "Phylogeny[Rooted]", "tree.nwk", ""): "holds Phylogeny",
        artifact(tmp_path / "b.qza", "FeatureData[Taxonomy]", "x", ""): "taxonomy=",
        text_file(tmp_path, "<html>", "c.qza"): "not what the name says",
        text_file(tmp_path, bz2.compress(b"1\n1\n0\n"), "t.bz2"): "Unpack",
        text_file(tmp_path, gzip.compress(b"1\n1\n1\n1 1 1\n")[:-6], "t.gz"): "cut short",
        tmp_path / "t.xlsx": "workbook is damaged",
        tmp_path / "t.h5": "not BIOM",
        tmp_path / "absent": "no such file",
        tmp_path: "neither a Zarr store nor a 10x folder",
    }
    for path, message in cases.items():
        with pytest.raises(InputError, match=message):
            tmi_xr.read(path)


def test_limits_on_what_is_unpacked(tmp_path, monkeypatch, tiny_pieces):
    monkeypatch.setattr("tmi_xr._read.input_file.MAX_UNPACKED_BYTES", 5000)
    monkeypatch.setattr("tmi_xr._read.input_file.MAX_LINE_CHARACTERS", 1000)
    monkeypatch.setattr("tmi_xr._read.formats.biom.MAX_JSON_CHARACTERS", 100)
    packed = gzip.compress(written("biom_hdf5", tmp_path).read_bytes())
    for path in (
        written("qza", tmp_path),
        text_file(tmp_path, packed, "a.gz"),
        text_file(tmp_path, gzip.compress(b"a," * 1000), "b.gz"),
        written("biom_dense", tmp_path),
    ):
        with pytest.raises(InputError, match="limit"):
            tmi_xr.read(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer": "counts"}, "layer= does not apply to the biom format"),
        ({"format": "xls"}, "format must be one of"),
        ({"samples": "row"}, "samples must be one of"),
        ({"format": "h5ad"}, "no X"),
        ({"metadata": 3}, "a path or a DataFrame"),
    ],
)
def test_wrong_options(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        tmi_xr.read(written("biom_hdf5", tmp_path), **options)


def test_a_url_and_a_path_with_brackets(tmp_path):
    (folder := tmp_path / "run [1]*").mkdir()
    assert_table(tmi_xr.read(written("10x", folder)))
    memory = fsspec.filesystem("memory")
    memory.pipe("/readers/t.biom", written("biom_hdf5", tmp_path).read_bytes())
    try:
        assert_table(tmi_xr.read("memory://readers/t.biom"))
    finally:
        memory.rm("/readers", recursive=True)


@pytest.mark.parametrize("form", ["biom_hdf5", "h5ad_csr", "10x_hdf5"])
@pytest.mark.parametrize("size", [512, 2**17])
def test_hdf5_with_a_user_block(tmp_path, form, size):
    path = tmp_path / "blocked"
    with (
        h5py.File(written(form, tmp_path)) as old,
        h5py.File(path, "w", userblock_size=size) as new,
    ):
        for name in old:
            old.copy(name, new)
    with open(path, "r+b") as file:
        file.write(b"id,a,b\n")
    assert_table(tmi_xr.read(path))


def test_a_vocabulary_whose_last_words_are_unused(tmp_path):
    corpus = text_file(tmp_path, "1\n2\n1\n1 2 5\n", "c.uci")
    text_file(tmp_path, "a\nb\nc\n", "c.uci.vocab")
    assert_table(tmi_xr.read(corpus), [[0, 5, 0]], [1], "abc")
    # Only gensim's files excuse it: this one may be a header and two words.
    with pytest.raises(InputError, match=r"2 words, but the vocabulary .* has 3"):
        tmi_xr.read(corpus, vocabulary=text_file(tmp_path, "word\na\nb\n"))
    padded = text_file(tmp_path, "".join(f"{n:<20}\n" for n in (1, 2, 1)) + "1 2 5\n")
    assert_table(tmi_xr.read(padded, vocabulary=list("abc")), [[0, 5, 0]], [1], "abc")


@pytest.mark.parametrize("zero_based", [False, True])
def test_svmlight_as_scikit_learn_writes_it(tmp_path, zero_based, tiny_pieces):
    path, targets = str(tmp_path / "data"), [2, 0, 1, 1, 3]
    options = {"zero_based": zero_based, "comment": "made at 0:30", "query_id": [7, 7, 8, 8, 9]}
    dump_svmlight_file(COUNTS[::-1], targets, path, **options)
    ds = tmi_xr.read(path)
    assert_table(ds, COUNTS[::-1], range(5), np.arange(4) + 1 - zero_based)
    assert (ds["target"].values.tolist(), ds["qid"].values.tolist()) == (targets, [7, 7, 8, 8, 9])


def test_svmlight_is_told_from_ldac(tmp_path):
    ds = tmi_xr.read(text_file(tmp_path, "1 1:2 4:1\n0 2:3\n1 1:1 3:5\n"))
    assert_table(ds, [[2, 0, 0, 1], [0, 3, 0, 0], [1, 0, 5, 0]], range(3), range(1, 5))
    several = tmi_xr.read(text_file(tmp_path, "1,3 1:2\n2 2:3\n"))
    assert several["target"].values.tolist() == ["1,3", "2"]
    for text, message in {
        "1 1:2\n1 1:1 2:3\n": "line 2.*format='svmlight'",
        "-1 1:2\n1 2:1\n1 3:1 2:3\n1 1:1\n": "line 3.*rising order",
        "-1 1:2\n1 2:\n": "line 2.*is not a target",
        "-1 1000000000:2\n": "past the limit",
    }.items():
        with pytest.raises(InputError, match=message):
            tmi_xr.read(text_file(tmp_path, text))


class Guarded(AbstractFileSystem):
    """Files in memory behind a token, which a refusal quotes, as careless servers do."""

    protocol = "guarded"

    def __init__(self, token=None):
        super().__init__()
        self.token = token

    def info(self, path, **options):
        if self.token != "right-token":
            raise PermissionError(f"{self.token} is not allowed")
        return fsspec.filesystem("memory").info(path.rpartition("@")[2])

    def _open(self, path, **options):
        return fsspec.filesystem("memory").open(path.rpartition("@")[2])


def test_storage_options_reach_the_files_and_no_message(tmp_path):
    fsspec.register_implementation("guarded", Guarded, clobber=True)
    memory = fsspec.filesystem("memory")
    memory.pipe({"/vault/t.csv": b"id,a,b\ns,1,2\n", "/vault/m.csv": b"id,x\ns,7\n"})
    url, options = (
        "guarded://me:pass-word@vault/t.csv",
        {"storage_options": {"token": "right-token"}},
    )
    try:
        ds = tmi_xr.ingest(
            url, tmp_path / "t.zarr", samples="rows", metadata="guarded://vault/m.csv", **options
        )
        with pytest.raises(InputError, match="samples='rows'") as unclear:
            tmi_xr.read(url, **options)
        with pytest.raises(InputError, match="is not allowed") as refused:
            tmi_xr.read(url, storage_options={"token": "wrong-token"})
    finally:
        memory.rm("/vault", recursive=True)
    assert_table(ds, [[1, 2]], "s", "ab")
    assert ds["x"].values.tolist() == [7]
    stored = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    for text in (*stored, str(unclear.value).encode(), str(refused.value).encode()):
        assert b"-token" not in text
        assert b"pass-word" not in text


def test_an_h5ad_gives_its_counts(tmp_path):
    path = write_h5ad(tmp_path / "t.h5ad", sparse.csr_array(np.log1p(COUNTS)))
    with pytest.raises(InputError, match=r"logged or scaled.*layer='X'"):
        tmi_xr.read(path)
    for key, name in ("raw/X", "raw"), ("layers/counts", "counts"):
        with h5py.File(path, "a") as file:
            write_matrix(file, key, COUNTS.astype(np.float32))
            file["raw"].update({} if "raw/var" in file else {"var": file["var"]})
        with pytest.warns(UserWarning, match=f"taken from {name!r}"):
            assert_table(tmi_xr.read(path))


def test_svmlight_whose_first_column_is_empty(tmp_path):
    path, values = str(tmp_path / "t.svm"), COUNTS * [0, 1, 1, 1]
    dump_svmlight_file(values, np.ones(5), path)
    with pytest.raises(InputError, match="first_feature=0"):
        tmi_xr.read(path, vocabulary=STATES)
    assert_table(tmi_xr.read(path, vocabulary=STATES, first_feature=0), values, range(5))
    # Counting from 1, a file shows it by using the last word, or by saying so.
    for table, comment in (values, None), (values[:, ::-1], "mine"):
        dump_svmlight_file(table, np.ones(5), path, zero_based=False, comment=comment)
        assert_table(tmi_xr.read(path, vocabulary=STATES), table, range(5))


def test_svmlight_keeps_an_empty_row_with_no_class(tmp_path):
    path, classes = str(tmp_path / "t.svm"), np.array([[1, 1], [0, 1], [0, 0], [0, 0], [1, 0]])
    dump_svmlight_file(COUNTS, classes, path, multilabel=True)
    ds = tmi_xr.read(path)
    assert_table(ds, COUNTS, range(5), range(4))
    assert ds["target"].values.tolist() == ["0,1", "1", "", "", "0"]


@pytest.mark.parametrize(
    ("form", "opener"),
    [
        ("xlsx", "python_calamine.CalamineWorkbook"),
        ("parquet", "pyarrow.parquet.ParquetFile"),
        ("h5ad_csr", "h5py.File"),
        ("qza", "zipfile.ZipFile"),
    ],
)
@pytest.mark.parametrize(
    "error", [DeprecationWarning("soon"), OSError(errno.EIO, "disk"), TimeoutError(), MemoryError()]
)
def test_only_damage_is_called_damage(tmp_path, monkeypatch, form, opener, error):
    path, options = WRITERS[form](tmp_path, COUNTS, SAMPLES, STATES)
    monkeypatch.setattr(opener, Mock(side_effect=error, **{"from_filelike.side_effect": error}))
    with pytest.raises(type(error)):
        tmi_xr.read(path, **options)


def test_loom_layers_and_columns(tmp_path):
    path = WRITERS["loom"](tmp_path, np.log1p(COUNTS), SAMPLES, STATES)[0]
    with h5py.File(path, "a") as file:
        file["layers/counts"], file["layers/spliced"] = COUNTS.T, COUNTS.T // 2
        file["col_attrs/cluster"], file["col_attrs/umap"] = np.arange(5), np.ones((5, 2))
    with pytest.warns(UserWarning, match=r"taken from 'counts'|left out: 'umap'"):
        ds, spliced = tmi_xr.read(path), tmi_xr.read(path, layer="spliced")
    assert_table(ds)
    assert_table(spliced, COUNTS // 2)
    assert ds["cluster"].values.tolist() == [0, 1, 2, 3, 4]
