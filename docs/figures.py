"""Draw the manual's pictures of single plots, from the tutorials' data and scikit-learn's digits.

python docs/figures.py
"""

import subprocess
import sys
from pathlib import Path

import holoviews as hv
import nbformat
import numpy as np
from sklearn.datasets import load_digits

import tmi_xr

DOCS = Path(__file__).parent


def save(plot: hv.core.Dimensioned, name: str) -> None:
    hv.save(plot, DOCS / "images" / f"{name}.png", dpi=60)


def first_cell(name: str) -> dict:
    """Run the cell that makes a tutorial's data, and return its variables."""
    tutorial, made = nbformat.read(DOCS / "tutorials" / f"{name}.ipynb", as_version=4), {}
    exec(next(cell.source for cell in tutorial.cells if cell.cell_type == "code"), made)
    return made


hv.extension("matplotlib")

speeches = first_cell("text")["folder"] / "speeches.jsonl"
corpus = tmi_xr.read(speeches, text="text", min_df=5, stop_words="english")
era = np.where(corpus["date"].dt.year < 1990, "before 1990", "since 1990")
model = corpus.assign_coords(era=("sample", era)).tmi.fit(6)
topics = model.tmi.topics(4)
save(topics.tmi.plot.topics(7), "topics")
save(topics.tmi.plot.prevalence("date"), "prevalence")
save(model.tmi.plot.top_states(5, components=[0, 1, 2]), "top_states")
save(model.tmi.plot.biplot(6, color="era"), "biplot")

# Two made-up subjects, of whom one takes an antibiotic on day 20 and recovers.
rng, day = np.random.default_rng(0), np.tile(np.arange(60), 2)
subject = np.repeat(["treated", "control"], 60)
upset = (subject == "treated") * (day >= 20) * np.exp((20 - day) / 10)
rates = np.exp(rng.normal(size=30) + 2 * np.outer(upset, rng.normal(size=30)))
survey = tmi_xr.from_table(rng.poisson(5 * rates))
survey = survey.assign_coords(day=("sample", day), subject=("sample", subject))
save(survey.tmi.fit(1).tmi.plot.over_time("day", by="subject"), "over_time")

images, digits = load_digits(n_class=4, return_X_y=True)
row, column = np.divmod(np.arange(64), 8)
table = tmi_xr.from_table(images).assign_coords(
    digit=("sample", digits.astype(str)), row=("state", row), column=("state", column)
)
embedding = table.tmi.fit(6).tmi.inpca(10)
save(embedding.tmi.plot.embedding(color="digit"), "embedding")
save(embedding.tmi.plot.pairs(3, color="digit"), "pairs")
save(embedding.tmi.plot.spectrum(), "spectrum")

plane = table.tmi.fit(2)
save(plane.tmi.plot.manifold(color="digit", geodesics=[(0, 2)]), "manifold")
save(plane.tmi.plot.components(), "components")

# The microbiome tutorial's first cell writes a survey into `folder`.
folder = first_cell("microbiome")["folder"]
study = tmi_xr.read(folder / "otus.tsv", metadata=folder / "samples.tsv")
later = study.isel(sample=slice(0, None, 10))
model = study.drop_sel(sample=later["sample"]).tmi.fit(3, covariates="run")
modes = model.tmi.inpca(3)
save(modes.tmi.plot.embedding(color="group", marker="run", ellipses=True), "ordination")
save(modes.tmi.plot.embedding(color="group", new=modes.tmi.project(later, model)), "new_points")
changes = study.tmi.differential("group", covariates="run", groups="subject")
save(changes.tmi.plot.differential(6, level="treated"), "volcano")
save(model.tmi.plot.loss(), "loss")
save(model.tmi.plot.observed_vs_fitted(study, "S001"), "observed_vs_fitted")
options = {"covariates": "run"}
save(study.tmi.select([1, 2, 3, 4, 6], **options).tmi.plot.perplexity(), "perplexity")

named = ["--text", "text", "--sample-label", "title", "--menu", "date", "president"]
page = ["--title", "State of the Union speeches", "-o", folder / "report.html"]
subprocess.run([sys.executable, "-m", "tmi_xr", "report", speeches, *named, *page], check=True)
shot = f"--screenshot={DOCS.resolve() / 'images' / 'report.png'}"
flags = "--headless", "--no-sandbox", "--hide-scrollbars", "--virtual-time-budget=5000"
size = "--window-size=1300,1410", "--force-device-scale-factor=0.75"
subprocess.run(["chromium", *flags, *size, shot, folder / "report.html"], check=True)
