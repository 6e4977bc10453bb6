"""Small files in every format, written as the format's own tools write them."""

import gzip
import json
import zipfile

import biom
import h5py
import numpy as np
import openpyxl
import pandas as pd
import scipy.io
from scipy import sparse

COUNTS = np.array([[3, 0, 1200, 7], [0, 4, 15, 0], [0, 0, 0, 0], [12345, 1, 0, 2], [5, 6, 7, 8]])
SAMPLES = ["001", "01", "1.10", "1e5", "NA"]
STATES = ["null", "érable", "nan", "7"]


def text_file(folder, text, name="table.txt"):
    path = folder / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def gzipped(path):
    packed = path.with_name(path.name + ".gz")
    packed.write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    return packed


def assert_table(ds, values=COUNTS, samples=SAMPLES, states=STATES):
    assert ds["observed"].dims == ("sample", "state")
    np.testing.assert_array_equal(ds["observed"].values, values)
    assert ds["sample"].values.tolist() == list(samples)
    assert ds["state"].values.tolist() == list(states)


def artifact(path, kind, name, payload):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        root = "0b1c2d3e-0000-4000-8000-000000000000"
        archive.writestr(f"{root}/provenance/metadata.yaml", "type: Something[Else]\n")
        archive.writestr(f"{root}/metadata.yaml", f"uuid: {root}\ntype: {kind}\nformat: X\n")
        archive.writestr(f"{root}/data/{name}", payload)
    return path


def workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def write_biom(path, table):
    with h5py.File(path, "w") as file:
        table.to_hdf5(file, "tests")
    return path


def strings(group, name, values):
    return group.create_dataset(name, data=list(values), dtype=h5py.string_dtype())


def write_matrix(parent, name, matrix):
    if not sparse.issparse(matrix):
        return parent.create_dataset(name, data=matrix, chunks=(1, min(2, matrix.shape[1])))
    group = parent.create_group(name)
    group.attrs.update({"encoding-type": f"{matrix.format}_matrix", "shape": matrix.shape})
    for part in ("data", "indices", "indptr"):
        group[part] = getattr(matrix, part)
    return group


def write_h5ad(path, matrix, samples=SAMPLES, states=STATES):
    with h5py.File(path, "w") as file:
        write_matrix(file, "X", matrix)
        for name, labels in (("obs", samples), ("var", states)):
            group = file.create_group(name)
            group.attrs.update({"_index": "_index", "column-order": []})
            strings(group, "_index", labels)
    return path


def _lines(items):
    return "".join(f"{item}\n" for item in items)


def _biom_hdf5(folder, x, samples, states):
    return write_biom(folder / "t.biom", biom.Table(x.T, states, samples)), {}


def _biom_json(folder, x, samples, states):
    # biom-format rounds what it writes to JSON, so the values are put in again.
    table = json.loads(biom.Table(x.T, states, samples).to_json("tests"))
    table["data"] = [[int(j), int(i), x[i, j].item()] for i, j in zip(*x.nonzero(), strict=True)]
    return text_file(folder, json.dumps(table), "t.biom"), {}


def _biom_dense(folder, x, samples, states):
    table = json.loads(biom.Table(x.T, states, samples).to_json("tests"))
    table |= {"matrix_type": "dense", "data": x.T.tolist()}
    return text_file(folder, json.dumps(table, indent=1), "t.biom"), {}


def _biom_tsv(folder, x, samples, states):
    return text_file(folder, biom.Table(x.T, states, samples).to_tsv()), {}


def _qza(folder, x, samples, states):
    payload = _biom_hdf5(folder, x, samples, states)[0].read_bytes()
    return artifact(folder / "t.qza", "FeatureTable[Frequency]", "feature-table.biom", payload), {}


def _csv_rows(folder, x, samples, states):
    return text_file(folder, pd.DataFrame(x, samples, states).to_csv()), {"samples": "rows"}


def _csv_columns(folder, x, samples, states):
    text = pd.DataFrame(x.T, states, samples).to_csv(sep="\t", index_label="gene")
    return text_file(folder, text), {"samples": "columns"}


def _r_table(folder, x, samples, states):
    text = pd.DataFrame(x, samples, states).to_csv(sep="\t", index_label=False, quoting=2)
    return text_file(folder, text), {"samples": "rows"}


def _xlsx(folder, x, samples, states):
    rows = [["id", *states], *([name, *row] for name, row in zip(samples, x.tolist(), strict=True))]
    return workbook(folder / "t.xlsx", counts=rows), {"samples": "rows"}


def _parquet(folder, x, samples, states):
    pd.DataFrame(x.T, states, samples).to_parquet(folder / "t.parquet", row_group_size=2)
    return folder / "t.parquet", {"samples": "columns"}


def _long(save):
    def write(folder, x, samples, states):
        frame = pd.DataFrame(x, samples, states).rename_axis(index="plot", columns="tree")
        save(frame.stack().rename("n").reset_index(), folder / "long")
        return folder / "long", {"columns": ("plot", "tree", "n")}

    return write


def _svmlight(folder, x, samples, states):
    terms = ([f"{j + 1}:{row[j]}" for j in row.nonzero()[0]] for row in x)
    text = _lines(" ".join(["-1", *each]) for each in terms)
    return text_file(folder, text, "t.svm"), {"vocabulary": states, "first_feature": 1}


def _mothur(folder, x, samples, states):
    rows = [["label", "Group", "numOtus", *states]]
    rows += [["0.03", name, len(row), *row] for name, row in zip(samples, x, strict=True)]
    return text_file(folder, _lines("\t".join(map(str, row)) + "\t" for row in rows)), {}


def _uci(folder, x, samples, states):
    entries = [f"{i + 1} {j + 1} {x[i, j]}" for i, j in zip(*x.nonzero(), strict=True)]
    text_file(folder, _lines(states), "vocab.t.txt")
    return text_file(folder, _lines([*x.shape, len(entries), *entries]), "docword.t.txt"), {}


def _ldac(folder, x, samples, states):
    terms = [[f"{j}:{row[j]}" for j in row.nonzero()[0]] for row in x]
    text_file(folder, _lines(states), "t.ldac.vocab")
    return text_file(folder, _lines(" ".join([str(len(t)), *t]) for t in terms), "t.ldac"), {}


def _mtx(folder, x, samples, states):
    scipy.io.mmwrite(folder / "t.mtx", sparse.csr_array(x.T))
    return folder / "t.mtx", {"samples": "columns", "vocabulary": states}


def _mtx_array(folder, x, samples, states):
    scipy.io.mmwrite(folder / "t.mtx", x)
    return folder / "t.mtx", {"samples": "rows", "vocabulary": states}


def _10x(folder, x, samples, states):
    scipy.io.mmwrite(folder / "matrix.mtx", sparse.csc_array(x.T))
    text_file(folder, _lines(samples), "barcodes.tsv")
    text_file(folder, _lines(f"{state}\tACTB" for state in states), "genes.tsv")
    return folder, {}


def _10x_hdf5(folder, x, samples, states):
    with h5py.File(folder / "t.h5", "w") as file:
        group = write_matrix(file, "matrix", sparse.csc_array(x.T))
        strings(group, "barcodes", samples)
        for name in ("id", "name", "feature_type"):
            strings(group, f"features/{name}", states)
    return folder / "t.h5", {}


def _loom(folder, x, samples, states):
    with h5py.File(folder / "t.loom", "w") as file:
        write_matrix(file, "matrix", x.T)
        strings(file, "col_attrs/CellID", samples)
        # As loompy 2 writes text.
        file["row_attrs/Gene"] = np.array([s.encode("ascii", "xmlcharrefreplace") for s in states])
    return folder / "t.loom", {"layer": "X"}


def _h5ad(convert):
    return lambda folder, x, *labels: (write_h5ad(folder / "t.h5ad", convert(x), *labels), {})


# Each takes a folder, the values and the labels, and returns a path and the options for `read`.
WRITERS = {
    "biom_hdf5": _biom_hdf5,
    "biom_json": _biom_json,
    "biom_dense": _biom_dense,
    "biom_tsv": _biom_tsv,
    "qza": _qza,
    "csv_rows": _csv_rows,
    "csv_columns": _csv_columns,
    "r_table": _r_table,
    "xlsx": _xlsx,
    "parquet": _parquet,
    "long_csv": _long(pd.DataFrame.to_csv),
    "long_parquet": _long(pd.DataFrame.to_parquet),
    "svmlight": _svmlight,
    "mothur": _mothur,
    "uci": _uci,
    "ldac": _ldac,
    "mtx": _mtx,
    "mtx_array": _mtx_array,
    "10x": _10x,
    "10x_hdf5": _10x_hdf5,
    "loom": _loom,
    "h5ad_csr": _h5ad(sparse.csr_array),
    "h5ad_csc": _h5ad(sparse.csc_array),
    "h5ad_dense": _h5ad(np.asarray),
}


def samples_read(form, samples):
    """Return the labels that come back, since corpora number their documents."""
    first = {"uci": 1, "mtx": 1, "mtx_array": 1, "ldac": 0, "svmlight": 0}.get(form)
    return samples if first is None else range(first, first + len(samples))
