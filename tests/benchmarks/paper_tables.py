"""Reproduce Tables I and II of Dixit (2020). Exits with 1 if a cell falls short.

python -m tests.benchmarks.paper_tables [--no-nmf]
"""

import sys
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

import tmi_xr
from tests.benchmarks.common import DATA, kl_nmf, kl_per_sample, log_model, log_product, nips_table

SIZES = (1, 2, 3, 4, 5, 10, 20, 40)
PAPER = {"baseline": False, "dispersion": 0}
TABLE_ONE = {
    "MNIST": ("0.89", "0.78", "0.68", "0.59", "0.53", "0.34", "0.17", "0.07"),
    "Microbiome": ("0.29", "0.18", "0.14", "0.11", "0.09", "0.05", "0.02", "0.01"),
    "NIPS": ("0.24", "0.22", "0.21", "0.21", "0.20", "0.18", "0.15", "0.12"),
    "CBCL": ("0.033", "0.022", "0.019", "0.018", "0.016", "0.010", "0.005", "0.002"),
}
TABLE_TWO = {5: (0.62, 0.05), 10: (0.75, 0.04), 15: (0.77, 0.03), 20: (0.80, 0.04)}


def prepared(name):
    """Return a table and its pseudocount, which the paper uses without saying so."""
    if name == "NIPS":
        return nips_table().toarray(), 1
    table = np.load(DATA / "paper" / f"{name.lower()}.npz")["x"].astype(float)
    return table[:500], int(name == "CBCL")


def highest_allowed(printed):
    rounding = 0.5 * 10.0 ** -len(printed.partition(".")[2])
    return max(float(printed) + rounding, 1.03 * float(printed))


def tmi_kl(table, pseudocount, size):
    data = tmi_xr.from_table(table)
    model = data.tmi.fit(size, **PAPER, weights="equal", ridge=1e-5, pseudocount=pseudocount)
    return kl_per_sample(table + pseudocount, log_model(model)).mean()


def normalised(table):
    return table / table.sum(axis=1, keepdims=True)


def nmf_kl(table, size):
    nmf = kl_nmf(size, max_iter=500)
    left = nmf.fit_transform(normalised(table))
    return kl_per_sample(table, log_product(left, nmf.components_)).mean()


def accuracy(train, test, labels):
    """Return the mean and spread over 20 parts of the test set."""
    right = SVC().fit(train, labels[:500]).predict(test) == labels[500:2500]
    parts = right.reshape(20, -1).mean(axis=1)
    return parts.mean(), parts.std()


def digits():
    stored = np.load(DATA / "paper" / "mnist.npz")
    return stored["x"][:500], stored["x"][500:2500], stored["label"]


def tmi_accuracy(size):
    train, test, labels = digits()
    model = tmi_xr.from_table(train).tmi.fit(size, **PAPER, ridge=3)
    placed = model.tmi.transform(tmi_xr.from_table(test))
    return accuracy(model["intensive"].values, placed["intensive"].values, labels)


def nmf_accuracy(size):
    train, test, labels = digits()
    nmf = kl_nmf(size, max_iter=500)
    return accuracy(nmf.fit_transform(normalised(train)), nmf.transform(normalised(test)), labels)


def main(with_nmf):
    short = []
    print("Mean KL: ours (the paper's TMI) / KL-NMF\n\n| K |", " | ".join(TABLE_ONE), "|")
    tables = {name: prepared(name) for name in TABLE_ONE}
    for row, size in enumerate(SIZES):
        cells = []
        for name, (table, pseudocount) in tables.items():
            ours, printed = tmi_kl(table, pseudocount, size), TABLE_ONE[name][row]
            peer = f" / {nmf_kl(table + pseudocount, size):#.3g}" if with_nmf else ""
            cells.append(f"{ours:#.3g} ({printed}){peer}")
            short += [f"{name} at K = {size}"] * bool(ours > highest_allowed(printed))
        print(f"| {size} |", " | ".join(cells), "|", flush=True)

    print("\nAccuracy of an SVM\n\n| K | Ours | The paper's TMI | KL-NMF |")
    for size, (printed, bar) in TABLE_TWO.items():
        ours, spread = tmi_accuracy(size)
        peer = "{:.2f} ± {:.2f}".format(*nmf_accuracy(size)) if with_nmf else ""
        print(f"| {size} | {ours:.2f} ± {spread:.2f} | {printed:.2f} ± {bar} | {peer} |")
        short += [f"accuracy at K = {size}"] * bool(ours < printed - bar)
    print("\nShort of the paper:", ", ".join(short) or "none")
    return int(bool(short))


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    sys.exit(main("--no-nmf" not in sys.argv))
