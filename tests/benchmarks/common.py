"""What the benchmarks share: the real tables, a clock and a description of the machine."""

import gzip
import os
import platform
import resource
import sys
import time
from pathlib import Path

import numpy as np
from scipy import sparse

DATA = Path(os.environ.get("TMI_DATA", Path(__file__).resolve().parents[3] / "shared" / "data"))


def timed(function, repeats=1):
    """Return the median time of a call in seconds, and its last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def peak_gigabytes():
    """Return the largest resident size that this process has had."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def machine():
    return f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"


def nips_counts():
    with gzip.open(DATA / "paper" / "docword.nips.txt.gz") as lines:
        document, word, count = np.loadtxt(lines, skiprows=3, dtype=np.int64).T
    return sparse.csr_array((count, (document - 1, word - 1)), shape=(1500, 12419))
