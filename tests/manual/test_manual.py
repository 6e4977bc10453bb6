"""The tutorials and the quickstart do what their text says, and the site builds."""

import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

pytestmark = pytest.mark.manual
ROOT = Path(__file__).resolve().parents[2]

CLAIMS = {
    "microbiome": """
first = modes["embedding"].isel(mode=0)
centres = first.groupby("group").mean().sel(group=list(stages))
assert abs(np.sign(centres.diff("group")).sum()) == 2
assert np.ptp(first.groupby("run").mean().values) < 0.5 * first.std()
assert test["p_value"].sel(term="group") == 0.001 and set(largest) == set(best)
assert answer.loc[["Enterococcus", "Escherichia"], "treated"].min() > 2
assert answer.loc["Blautia", "recovering"] > 0.3 and answer.loc["Faecalibacterium"].max() < -0.5
assert len(answer) <= 5
assert (folder / "report.html").exists()
""",
    "cells": """
labelled = pd.crosstab(adata.obs["bulk_labels"], adata.obs["leiden"])
assert labelled.max().sum() > 0.6 * adata.n_obs  # the commonest label alone has a third
assert len(markers) == labelled.shape[1]
for label, genes in {"CD19+ B": {"CD79A", "MS4A1"}, "CD56+ NK": {"GNLY", "NKG7"}}.items():
    assert genes & set(markers[labelled.loc[label].idxmax()])
""",
    "text": """
assert model.attrs["converged"]
assert topics["coherence"].mean() > 0.15
words = [set(row) for row in topics["state"].values]
assert any({"health", "insurance"} <= row for row in words)
school = max(range(12), key=lambda at: len(words[at] & {"schools", "school", "college"}))
assert trends["change"][school] > 0 and trends["q_value"][school] < 0.05
assert (corpus["observed"].sel(sample=found["neighbor"].values[0], state="moon") > 0).sum() >= 3
assert "students" in related["neighbor"].sel(state="schools")
assert page.exists()
""",
    "predictions": """
shapes = [*shapes, "two layers"]
among = gaps.sel(run_i=shapes, run_j=shapes)
apart = gaps.sel(run_i="no nines", run_j=shapes)
assert apart.min() > among.max() and apart.mean() > 4 * among.mean()
assert paths["explained_stress"][1] > 0.8
""",
}


@pytest.mark.parametrize("name", CLAIMS)
def test_a_tutorial_finds_what_it_says(name, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    notebook = nbformat.read(ROOT / "docs" / "tutorials" / f"{name}.ipynb", as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(CLAIMS[name]))
    NotebookClient(notebook, timeout=600).execute(cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert not [output.text for output in outputs if "Warning" in output.get("text", "")]


@pytest.mark.parametrize("name", CLAIMS)
def test_a_tutorial_shows_its_outputs(name):
    """If not, run python docs/refresh.py with its name."""
    text = (ROOT / "docs" / "tutorials" / f"{name}.ipynb").read_text("utf-8")
    cells = [cell for cell in nbformat.reads(text, 4).cells if cell.cell_type == "code"]
    assert cells[-1].outputs
    for cell in (cell for cell in cells if ".plot." in cell.source):
        assert "image/png" in cell.outputs[0].data
    assert len(text) < 400_000
    assert "site-packages" not in text


def test_the_quickstart_tells_digits_apart(tmp_path):
    command = [sys.executable, ROOT / "examples" / "quickstart.py", tmp_path]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert int(re.search(r"digit (\d+)%", printed)[1]) > 70  # chance is 10
    assert "4 → 9" in printed
    assert "5,000 handwritten digits" in (tmp_path / "quickstart.html").read_text("utf-8")


def test_the_site_builds_without_a_warning(tmp_path):
    options = ["-q", "-W", "-D", "nb_execution_mode=off"]
    subprocess.run([sys.executable, "-m", "sphinx", *options, ROOT / "docs", tmp_path], check=True)
    reference = (tmp_path / "api.html").read_text("utf-8")
    assert all(name in reference for name in ("geodesic_distance", "observed_vs_fitted", "ingest"))


def test_the_readme_links_every_page():
    linked = set(
        re.findall(r"\]\((docs/(?!images)[^)#]+)", (ROOT / "README.md").read_text("utf-8"))
    )
    pages = [*ROOT.glob("docs/*.md"), *ROOT.glob("docs/tutorials/*.ipynb")]
    assert linked == {page.relative_to(ROOT).as_posix() for page in pages} - {"docs/index.md"}
