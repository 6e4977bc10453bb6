"""Draw the manual's pictures of single plots, from scikit-learn's digits and SciPy's docstrings.

python docs/figures.py
"""

from pathlib import Path

import holoviews as hv
import nbformat
import numpy as np
from sklearn.datasets import load_digits

import tmi_xr

DOCS = Path(__file__).parent


def save(plot: hv.core.Dimensioned, name: str) -> None:
    hv.save(plot, DOCS / "images" / f"{name}.png", dpi=60)


hv.extension("matplotlib")

# The text tutorial's first cell makes `documents`.
tutorial, made = nbformat.read(DOCS / "tutorials" / "text.ipynb", as_version=4), {}
exec(next(cell.source for cell in tutorial.cells if cell.cell_type == "code"), made)
documents = made["documents"].query("module in ['linalg', 'optimize', 'signal', 'ndimage']")
corpus = tmi_xr.from_texts(documents["text"], min_df=5, stop_words="english")
model = corpus.assign_coords(module=("sample", documents["module"])).tmi.fit(6, baseline=True)
save(model.tmi.topics(4).tmi.plot.topics(7), "topics")
save(model.tmi.plot.top_states(5, components=[0, 1, 2]), "top_states")
save(model.tmi.plot.biplot(6, color="module"), "biplot")

# Two made-up subjects, of whom one takes an antibiotic on day 20 and recovers.
rng, day = np.random.default_rng(0), np.tile(np.arange(60), 2)
subject = np.repeat(["treated", "control"], 60)
upset = (subject == "treated") * (day >= 20) * np.exp((20 - day) / 10)
rates = np.exp(rng.normal(size=30) + 2 * np.outer(upset, rng.normal(size=30)))
survey = tmi_xr.from_table(rng.poisson(5 * rates))
survey = survey.assign_coords(day=("sample", day), subject=("sample", subject))
save(survey.tmi.fit(1, baseline=True).tmi.plot.over_time("day", by="subject"), "over_time")

images, digits = load_digits(n_class=4, return_X_y=True)
row, column = np.divmod(np.arange(64), 8)
table = tmi_xr.from_table(images).assign_coords(
    digit=("sample", digits.astype(str)), row=("state", row), column=("state", column)
)
embedding = table.tmi.fit(6, baseline=True).tmi.inpca(10)
save(embedding.tmi.plot.embedding(color="digit"), "embedding")
save(embedding.tmi.plot.pairs(3, color="digit"), "pairs")
save(embedding.tmi.plot.spectrum(), "spectrum")

plane = table.tmi.fit(2, baseline=True)
save(plane.tmi.plot.manifold(color="digit", geodesics=[(0, 2)]), "manifold")
save(plane.tmi.plot.components(), "components")
