"""The round trip with a real AnnData."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist

import tmi_xr
from _tmi_cli import main
from tmi_xr import InputError

RNG = np.random.default_rng(0)
CELLS, GENES = [f"c{at}" for at in range(40)], list("abcdefgh")
MODEL = tmi_xr.make_model(0.2 * RNG.normal(size=(40, 3)), RNG.normal(size=(3, 8))).assign_coords(
    sample=CELLS, state=GENES
)


def cells(names=CELLS, genes=GENES):
    counts = sparse.csr_matrix(np.arange(len(names) * len(genes)).reshape(len(names), -1))
    obs, var = (pd.DataFrame(index=pd.Index(each, object)) for each in (names, genes))
    return anndata.AnnData(counts, obs, var)


def test_distances_are_the_models_own_and_slopes_give_log_q():
    adata, q = MODEL.tmi.to_anndata(), MODEL.tmi.reconstruct().values
    skl = pdist(q, lambda a, b: np.sum((a - b) * np.log(a / b)))
    ratio = pdist(adata.obsm["X_tmi"], "sqeuclidean") / skl
    assert 1 - 1e-9 < ratio.min() < np.median(ratio) < 1.01
    assert ratio.max() < 1.2
    change = np.log(q) - np.log(q).mean(axis=0)
    error = adata.obsm["X_tmi"] @ adata.varm["tmi"].T - change
    assert np.linalg.norm(error) < 0.2 * np.linalg.norm(change)
    turned = MODEL.tmi.rotate().tmi.to_anndata()
    np.testing.assert_allclose(turned.varm["tmi"], adata.varm["tmi"], atol=1e-8)


def test_cells_and_genes_are_matched_by_name():
    whole, adata = MODEL.tmi.to_anndata(), cells(CELLS[:5:-1], ["z", "c", "a"])
    assert MODEL.tmi.to_anndata(adata, key="own") is adata
    np.testing.assert_array_equal(adata.obsm["X_own"], whole.obsm["X_tmi"][:5:-1])
    np.testing.assert_array_equal(adata.varm["own"], [[0, 0, 0], *whole.varm["tmi"][[2, 0]]])
    with pytest.raises(InputError, match=r"lacks 1 of .* 'other'.*transform"):
        MODEL.tmi.to_anndata(cells(["c1", "other"]))
    with pytest.raises(InputError, match="must be an AnnData"):
        MODEL.tmi.to_anndata("cells.h5ad")


def test_the_command_writes_what_anndata_and_read_open(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    dose = ("sample", np.array(["low", "high", np.nan, "low"] * 10, object))
    MODEL.assign_coords(dose=(*dose, {"categories": ["low", "high"]})).tmi.save("m.zarr")
    cells(CELLS[::-1]).write_h5ad("in.h5ad")
    assert main(["anndata", "m.zarr", "-o", "alone.h5ad"]) == 0
    assert main(["anndata", "m.zarr", "--adata", "in.h5ad", "-o", "out.h5ad"]) == 0
    alone, joined = anndata.read_h5ad("alone.h5ad"), anndata.read_h5ad("out.h5ad")
    assert alone.obs["dose"].cat.codes[:4].tolist() == [0, 1, -1, 0]
    np.testing.assert_array_equal(joined.obsm["X_tmi"][::-1], alone.obsm["X_tmi"])
    np.testing.assert_array_equal(tmi_xr.read("out.h5ad")["observed"], cells().X.toarray())
    for flags, message in {
        "--adata in.h5ad -o in.h5ad --overwrite": "would overlap the input",
        "--adata absent.h5ad -o new.h5ad": "cannot be read as an .h5ad",
    }.items():
        assert main(["anndata", "m.zarr", *flags.split()]) == 1
        assert message in capsys.readouterr().err
