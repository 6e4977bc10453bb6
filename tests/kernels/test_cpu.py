"""The hand-vectorised kernels against NumPy, at shapes that end inside a register."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tmi_xr._cpu.compiled import draw_cells
from tmi_xr._cpu.products import as_right_operand, padded, product, scatter_matrices
from tmi_xr._passes.curvature import side_by_side


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@settings(max_examples=100)
@given(st.integers(1, 20), st.integers(1, 600), st.integers(1, 140))
@example(7, 3, 9000)
def test_products(rows, depth, columns):
    left, right = noise(rows, depth), noise(depth, columns)
    expected = left.astype(float) @ right
    fenced = np.full((rows + 2, columns), np.nan, np.float32)
    assert_allclose(product(left, right, fenced[1:-1]), expected, atol=1e-5 * depth)
    assert np.isnan(fenced[[0, -1]]).all()
    found = product(np.asfortranarray(left), as_right_operand(right))
    assert_allclose(found[:, :columns], expected, atol=1e-5 * depth)


@given(st.integers(1, 70), st.integers(1, 400))
def test_scatter_matrices(size, n_points):
    share = np.array([0, 0.05, 1, 0.5])[:, None]
    weights = np.random.default_rng(0).random((4, n_points), np.float32)
    drawn = sparse.csr_array(weights * (weights < share))
    points, centres = noise(n_points, size), noise(4, size)
    offsets = points.astype(float) - centres[:, None]
    expected = np.einsum("ia,iak,ial->ikl", drawn.toarray(), offsets, offsets)
    parts = drawn.data, drawn.indices, drawn.indptr
    found = scatter_matrices(*parts, padded(points), padded(centres), size)
    assert_allclose(found, expected, atol=1e-5 * n_points)


@given(st.integers(1, 300), st.sampled_from([1e-3, 0.1, 1.0, 1e6]))
def test_a_cell_is_drawn_if_its_chance_beats_its_threshold(columns, rate):
    rng = np.random.default_rng(columns)
    cells, row_uniform, column_uniform = (
        rng.random((5, columns)),
        rng.random(5),
        rng.random(columns),
    )
    row_rate, column_rate = rate * rng.random(5), rng.random(columns)
    chance = cells * row_rate[:, None] * column_rate
    drawn = sparse.csr_array(
        draw_cells(cells, row_rate, column_rate, row_uniform, column_uniform), cells.shape
    ).toarray()
    assert_array_equal(drawn > 0, chance > (row_uniform[:, None] + column_uniform) % 1)
    assert_allclose(drawn[chance > 2], cells[chance > 2], rtol=1e-6)


@pytest.mark.parametrize("chance", [0.01, 0.5, 0.9, 1.0, 1.2, 3.0])
def test_a_drawn_cell_is_unbiased_and_continuous_in_its_threshold(chance):
    thresholds, ones = (np.arange(20_000) + 0.5) / 20_000, np.ones(20_000)
    drawn = draw_cells(7 * ones[None], np.array([chance / 7]), ones, np.zeros(1), thresholds)
    values = sparse.csr_array(drawn, (1, len(thresholds))).toarray()[0]
    assert values.mean() == pytest.approx(7, rel=1e-3)
    assert np.abs(np.diff(values)).max() <= 0.03 * values.max()


def test_joining_blocks_is_hstack():
    parts = [noise(6, n) * (noise(6, n) > 0.5) for n in (9, 1, 4)]
    joined = side_by_side([sparse.csr_array(part) for part in parts])
    assert_array_equal(joined.toarray(), np.hstack(parts))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names an x86 processor")
def test_the_same_holds_with_narrow_registers(tmp_path):
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    program = (
        "import tests.conftest; from tests.kernels.test_cpu import *;"
        "from tmi_xr._cpu.lanes import WIDTH;"
        "test_products(); test_scatter_matrices(); print(WIDTH)"
    )
    found = subprocess.check_output([sys.executable, "-c", program], env=os.environ | plain)
    assert int(found) == 16
