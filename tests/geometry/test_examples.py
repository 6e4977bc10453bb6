import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.manual
EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def numbers_printed(name, folder):
    command = [sys.executable, EXAMPLES / f"{name}.py", folder]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert (folder / f"{name}.png").stat().st_size > 10_000
    return [float(number) for number in re.findall(r"\d\.[\de+-]+", printed)]


def test_ising_energies_are_recovered(tmp_path):
    (angle,) = numbers_printed("ising", tmp_path)
    assert angle < 1e-3


def test_the_geodesic_between_digits_beats_the_straight_line(tmp_path):
    geodesic, straight = numbers_printed("digits", tmp_path)
    assert geodesic < 0.98 * straight
