import re

import numpy as np
import pytest

from tmi_xr._read.formats.numbers import NUMBER, parse_numbers

CELLS = ["0", "7", "10", "007", "3.0", "120.0", "9" * 15] * 6
ODD_CELLS = ["", ".0", "3.", "3.00", "1.0.0", "2.05", " 4", "-1", "1e3", "x", "9" * 20, "1,2"]


def one_by_one(text, width):
    rows = [line.split(",") for line in text.split("\n") if line]
    if all(len(row) == width and all(NUMBER.fullmatch(c.strip()) for c in row) for row in rows):
        return [[float(cell) for cell in row] for row in rows]
    return None


@pytest.mark.parametrize("width", [1, 2, 3])
def test_against_parsing_cell_by_cell(width):
    rng, fast = np.random.default_rng(width), 0
    for _ in range(1500):
        rows = rng.choice(CELLS + ODD_CELLS, (rng.integers(1, 4), width))
        text = "\n".join(map(",".join, rows))
        if rng.random() < 0.4:
            # The same number of cells, but a line ends one cell early or late.
            early, late = (r",([^,\n]*)\n", r"\n\1,"), (r"\n([^,\n]*),", r",\1\n")
            text = re.sub(*(early if rng.random() < 0.5 else late), text, count=1)
        found = parse_numbers(text, ",", width)
        assert (None if found is None else found.tolist()) == one_by_one(text, width), text
        fast += found is not None and found.dtype.kind == "i"
    assert fast > 300
