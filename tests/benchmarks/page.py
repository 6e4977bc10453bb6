"""The size of a report on many documents, and how fast it answers in Chromium.

python -m tests.benchmarks.page [N_DOCUMENTS [N_WORDS [K]]]
"""

import string
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import tmi_xr
from tests.benchmarks.common import machine, timed
from tests.report.browser import chromium

_LENGTH, _TITLE_WORDS, _N_TOPICS, _N_AUTHORS = 40, 10, 30, 500
_ACTIONS = {
    "choose a topic": "document.querySelector('#legend button').click()",
    "choose a document": "document.querySelector('#details [data-sample]').click()",
    "search": "document.querySelector('#topics [data-state]').click()",
    "clear": "document.dispatchEvent(new KeyboardEvent('keydown', {key: 'Escape'}))",
    "colour by author": "menu.selectedIndex = 2; menu.dispatchEvent(new Event('change'))",
    "zoom": "document.getElementById('zoom-in').click()",
}


def study(n, d, k):
    """Return a made-up model and a table of its shape, whose words follow Zipf's law."""
    rng = np.random.default_rng(0)
    letters = np.array([*string.ascii_lowercase])
    words = np.array(["".join(rng.choice(letters, rng.integers(5, 10))) for _ in range(2 * d)])
    words, zipf = pd.unique(words)[:d], 1 / np.arange(10, d + 10)
    drawn = rng.choice(d, (n, _LENGTH), p=zipf / zipf.sum())
    cells = np.repeat(np.arange(n), _LENGTH), drawn.ravel()
    counts = sparse.csr_array((np.ones(drawn.size, int), cells), (n, d))
    table = tmi_xr.from_table(counts, sample=[f"doc-{i}" for i in range(n)], state=words)
    lam = rng.normal(size=(_N_TOPICS, k))[rng.integers(_N_TOPICS, size=n)] + rng.normal(size=(n, k))
    model = tmi_xr.make_model(lam, 0.1 * rng.normal(size=(k, d)))
    model = model.assign(
        fit_total=("sample", rng.integers(20, 2000, n)), kl=("sample", rng.gamma(9, 0.3, n))
    )
    return table, model.assign_coords(
        sample=table["sample"].values,
        state=words,
        title=("sample", [" ".join(row) for row in words[drawn[:, :_TITLE_WORDS]]]),
        date=("sample", np.datetime64("2000-01-01") + rng.integers(9000, size=n)),
        author=("sample", words[rng.integers(_N_AUTHORS, size=n)]),
    )


def main(n=100_000, d=20_000, k=50):
    print(f"{n:,} × {d:,}, K = {k}; {machine()}")
    table, model = study(n, d, k)
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "report.html")
        options = {"sample_label": "title", "menu": ["date", "author"], "data": table}
        seconds = timed(lambda: model.tmi.report(page, **options))[0]
        print(f"written in {seconds:.0f} s: {page.stat().st_size / 1e6:.1f} MB", flush=True)
        with chromium("chromium", Path(folder, "profile")) as tab:
            seconds = timed(lambda: tab.open(page, "document.querySelector('#legend li')"))[0]
            print(f"open: {seconds:.1f} s")
            for name, action in _ACTIONS.items():
                print(f"{name}: {1000 * timed(lambda a=action: tab.value(a))[0]:.0f} ms")
            assert not tab.errors()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
