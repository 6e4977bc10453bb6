import errno
import inspect
import io
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import tmi_xr


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_fit_gives_what_the_library_gives(tmi, table):
    status, out, err = tmi(
        "fit TABLE --metadata samples.tsv -k 2 --covariates batch age --ridge 2 --pseudocount 0.5 "
        "--weights equal --tol 1e-5 --rng 4 --min-count 3000 --checkpoint kept -o out/model.zarr"
    )
    assert (status, err[-1]) == (0, "Wrote out/model.zarr")
    assert re.search(r"converged +yes", out)
    options = {"ridge": 2, "pseudocount": 0.5, "weights": "equal", "tol": 1e-5, "rng": 4}
    expected = table.tmi.filter(min_count=3000).tmi.fit(2, covariates=["batch", "age"], **options)
    found = tmi_xr.read("out/model.zarr")
    assert found.sizes["state"] < 12
    np.testing.assert_allclose(found["kl"], expected["kl"], rtol=1e-6)
    assert Path("kept").is_dir()


def test_a_whole_study(tmi, table):
    assert tmi("ingest TABLE --metadata samples.tsv -o data.zarr")[0] == 0
    assert re.search(r"30 samples × 12 states\ntotal +150,000\n", tmi("info data.zarr")[1])

    flags = "--covariates batch age --holdout counts --dispersion 0 --ridge 3"
    _, out, err = tmi(f"select data.zarr -k 1-2,3 4 {flags} -o k.zarr")
    printed = pd.read_csv(io.StringIO(out), sep="\t", index_col=0)
    np.testing.assert_allclose(printed["perplexity"], tmi_xr.read("k.zarr")["perplexity"], 1e-5)
    assert printed.index.tolist() == [1, 2, 3, 4]
    assert err[-1].startswith("The best K is 2.")

    assert tmi("fit data.zarr -k 2 -o model.zarr -q")[::2] == (0, [])
    assert tmi("fit data.zarr -k 3 --init model.zarr -o model.zarr --overwrite")[0] == 0
    model = tmi_xr.read("model.zarr")
    assert tmi("transform model.zarr TABLE -o placed.zarr")[0] == 0
    np.testing.assert_allclose(tmi_xr.read("placed.zarr")["intensive"], model["intensive"], 0, 1e-4)

    assert tmi("embed model.zarr -n 2 -o modes.zarr --ordination modes.txt")[0] == 0
    xr.testing.assert_allclose(tmi_xr.read("modes.zarr"), model.tmi.inpca(2))
    assert Path("modes.txt").read_text().startswith("Eigvals\t2")
    assert "× 6 modes" in tmi("embed model.zarr --method iskl -o modes.zarr --overwrite")[1]

    assert tmi("report model.zarr --color batch --title Batches -o page.html")[0] == 0
    assert "<h1>Batches</h1>" in Path("page.html").read_text(encoding="utf-8")
    assert "holds no table, only its model" in tmi("fit model.zarr -k 2 -o again")[2][0]
    model.tmi.top_states().tmi.save("top.zarr")
    kinds = {"model": "model", "modes": "embedding", "k": "selection", "top": "other"}
    for store, kind in kinds.items():
        assert tmi(f"info {store}.zarr")[1].split()[:2] == ["kind", kind]


def test_a_tree_gives_the_graph(tmi, table):
    Path("tree.nwk").write_text("(" + ",".join(f"t{a}:{a + 1}" for a in range(12)) + ");")
    assert tmi("fit TABLE -k 2 --tree tree.nwk --neighbors 3 --smoothness 50 -o smooth")[0] == 0
    graph = tmi_xr.state_graph(table, tree="tree.nwk", neighbors=3)
    expected = table.tmi.fit(2, graph=graph, smoothness=50)["loss"][-1]
    np.testing.assert_allclose(tmi_xr.read("smooth")["loss"][-1], expected)


def test_a_warning_is_one_line_that_names_flags(tmi):
    status, out, err = tmi("fit TABLE -k 2 --max-iter 2 -o model.zarr -q")
    assert (status, len(err)) == (0, 1)
    assert re.match(r"tmi: warning: The fit stopped.*--init", err[0])
    assert "no (max_iter)" in out


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("", 2, "COMMAND"),
        ("fit TABLE -k 2", 2, "-o"),
        ("fit TABLE -k two -o new", 2, "'two'"),
        ("fit TABLE -k 2 -o new --workers 2 --scheduler x", 2, "not allowed"),
        ("select TABLE -k 5-2", 2, "'5-2'"),
        ("fit absent.biom -k 2 -o new", 1, "absent.biom"),
        ("fit counts.csv -k 2 -o new", 1, "--samples rows"),
        ("fit TABLE -k 99 -o new", 1, "11 or fewer"),
        ("fit TABLE -k 2 -o new --ridge -1", 1, "ridge"),
        ("fit TABLE -k 2 -o new --covariates colour", 1, "'colour'"),
        ("fit TABLE -k 2 -o new --smoothness 1", 1, "--tree"),
        ("fit TABLE -k 2 -o new --checkpoint new/kept", 1, "overlap"),
        # The input is absent, so these are refused before it is read.
        ("fit absent -k 2 -o samples.tsv --overwrite", 1, "never replaced"),
        ("fit absent -k 2 -o samples.tsv/model", 1, "cannot be written"),
        (f"fit absent -k 2 -o {'x' * 300}", 1, "too long"),
        ("fit absent -k 2 -o data.zarr", 1, "--overwrite"),
        ("fit data.zarr -k 2 -o data.zarr --overwrite", 1, "overlap the input"),
        ("fit data.zarr -k 2 -o data.zarr/model", 1, "overlap the input"),
        ("transform data.zarr TABLE -o new", 1, "not a model"),
        ("report TABLE --menu diet -o new.html", 1, "--menu must name"),
        ("report absent -o samples.tsv", 1, "is not a report"),
        ("embed data.zarr", 1, "--ordination"),
        ("embed data.zarr --ordination samples.tsv", 1, "exists"),
        ("embed data.zarr --method pca --replicas 1 -o new", 1, "no --replicas"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(tmi, table, line, status, message):
    if "data.zarr" in line:
        table.tmi.save("data.zarr")
    before = files()
    found, out, err = tmi(line)
    assert (found, out, len(err)) == (status, "", 1)
    assert err[0].startswith("tmi: error: ")
    assert message in err[0]
    assert files() == before


def test_a_model_that_cannot_be_saved_is_not_lost(tmi, monkeypatch, tmp_path):
    save = tmi_xr.DatasetAccessor.save

    def save_unless_full(self, store, **options):
        if store == "full":
            raise OSError(errno.ENOSPC, "No space left on device")
        save(self, store, **options)

    monkeypatch.setattr(tmi_xr.DatasetAccessor, "save", save_unless_full)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    status, _, err = tmi("fit TABLE -k 2 -o full")
    assert status == 1
    assert "intensive" in tmi_xr.read(re.search(r"No space.*saved at (\S+)", err[-1])[1])


def test_labels_cannot_steer_the_terminal(tmi, table):
    table.isel(sample=[0]).assign_coords(sample=["a\x1b[2J\nb"]).tmi.save("odd.zarr")
    assert r"a\x1b[2J\nb" in tmi("info odd.zarr")[1]


def test_every_option_of_read_and_fit_has_a_flag(tmi):
    shown = tmi("fit --help")[1]
    for function in (tmi_xr.read, tmi_xr.DatasetAccessor.fit):
        # The commands that take a model pass it as `like`, and `lowercase` is --keep-case.
        names = set(inspect.signature(function).parameters)
        for name in names - {"self", "path", "like", "lowercase"}:
            assert f"--{name.replace('_', '-')}" in shown
    assert tmi("--version")[:2] == (0, f"tmi {tmi_xr.__version__}\n")


@pytest.mark.parametrize("flags", ["--version", "--help", "fit --help", "fit --no-such-flag"])
def test_help_imports_no_library(flags, pytestconfig):
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text(encoding="utf-8"))
    module, function = project["project"]["scripts"]["tmi"].split(":")
    program = f"import {module}; {module}.{function}()"
    command = [sys.executable, "-X", "importtime", "-c", program, *flags.split()]
    done = subprocess.run(command, capture_output=True, text=True, cwd=pytestconfig.rootpath)
    assert "tmi" in done.stdout or "tmi: error" in done.stderr
    assert not re.search(r"\| +(numpy|tmi_xr)$", done.stderr, re.MULTILINE)


def test_update_adds_a_table_to_a_stored_model(tmi, table):
    table.isel(sample=slice(20), state=slice(-2)).tmi.save("old.zarr")
    table.isel(sample=slice(20, None)).tmi.save("new.zarr")
    assert tmi("fit old.zarr -k 2 --tol 1e-3 -o model.zarr")[0] == 0
    assert tmi("update model.zarr new.zarr --tol 1e-3 -o larger.zarr")[0] == 0
    first, larger = tmi_xr.read("model.zarr"), tmi_xr.read("larger.zarr")
    xr.testing.assert_allclose(larger, first.tmi.update(tmi_xr.read("new.zarr"), tol=1e-3))
    status, _, err = tmi("update model.zarr old.zarr -o again.zarr")
    assert (status, "has these samples already" in err[-1]) == (1, True)


def test_dispersion_and_missing_cells_have_flags(tmi, table):
    mask = table["observed"] > 1500
    mask[0] = False
    mask.astype(int).to_pandas().to_csv("mask.csv")
    flags = "--dispersion auto --missing mask.csv --tol 1e-3"
    assert tmi(f"fit TABLE -k 2 {flags} -o model.zarr")[0] == 0
    options = {"dispersion": "auto", "missing": mask, "tol": 1e-3}
    expected = table.tmi.fit(2, **options)
    np.testing.assert_allclose(tmi_xr.read("model.zarr")["kl"], expected["kl"], rtol=1e-6)
    assert tmi("transform model.zarr TABLE --missing mask.csv -o placed.zarr")[0] == 0
    np.testing.assert_allclose(tmi_xr.read("placed.zarr")["kl"], expected["kl"], rtol=1e-5)
    line = f"select TABLE --metadata samples.tsv -k 1 2 --holdout cells --groups batch {flags}"
    assert tmi(f"{line} -o k.zarr")[0] == 0
    assert tmi_xr.read("k.zarr").holdout == "cells"
