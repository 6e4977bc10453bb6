"""What each of the fit's speed tricks earns: the time without it, over the time with it.

python -m tests.benchmarks.mechanisms
"""

import warnings
from contextlib import ExitStack
from functools import partial
from unittest import mock

import numpy as np
from scipy import special

import tmi_xr
from tests.benchmarks.common import counts_of, machine, split, timed
from tests.benchmarks.race import hmp_table, quarter_of_hmp
from tmi_xr._fit import log_pca
from tmi_xr._model import overdispersed
from tmi_xr._passes import counts, evaluation, extensive, intensive, partition, products


def scipy_log_rising(x, log_shape):
    result, some = np.ones((3, len(x)), log_shape.dtype), x != 1
    result[0] += log_shape
    x, log_r = x[some].astype(float), log_shape[some].astype(float)
    r = np.exp(np.maximum(log_r, -35))
    log = special.gammaln(r + x) - special.gammaln(r) - x * np.log(x) + x
    result[0, some] = log + np.minimum(log_r + 35, 0)
    result[1, some] = r * (special.psi(r + x) - special.psi(r))
    result[2, some] = r * r * (special.zeta(2, r) - special.zeta(2, r + x))
    return result


def scipy_product(matrix, right, *, transposed=False, compiled=False):
    return products.product(matrix, right, transposed=transposed, compiled=False)


WITHOUT = {
    "nothing": [],
    "compiled cells": [(partition.Partition, "_is_compiled", False)],
    "gamma series": [(overdispersed, "log_rising", scipy_log_rising)],
    "BFGS": [(intensive, "_corrected", lambda inverse, _, gradient: inverse(gradient))],
    "compiled products": [
        (module, "product", scipy_product) for module in (counts, evaluation, extensive, log_pca)
    ],
}


def seconds(fit, patches):
    with ExitStack() as stack:
        for patch in patches:
            stack.enter_context(mock.patch.object(*patch))
        return timed(fit)[0]


def main():
    warnings.simplefilter("ignore")
    print(machine())
    for name, table, size in (
        ("a quarter of HMP", quarter_of_hmp(), 10),
        ("HMP", hmp_table(), 10),
        ("Newsgroups", split(counts_of("newsgroups"))[0], 20),
    ):
        fit = partial(tmi_xr.from_table(table).tmi.fit, size)
        fit(max_iter=2)
        rounds = np.array([[seconds(fit, each) for each in WITHOUT.values()] for _ in range(3)])
        ratios = np.median(rounds / rounds[:, :1], axis=0)
        print(name, *(f"{w} {r:.2f};" for w, r in zip(WITHOUT, ratios, strict=True)), flush=True)


if __name__ == "__main__":
    main()
