"""The package works where nothing can be written, as in a read-only container."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import tmi_xr

PROGRAM = """
import importlib, pkgutil, numpy as np, tmi_xr
for module in pkgutil.walk_packages(tmi_xr.__path__, "tmi_xr."):
    if "__main__" not in module.name:
        importlib.import_module(module.name)
print(tmi_xr.__file__, tmi_xr.from_table(np.eye(3) + 1).tmi.fit(1).converged)
"""


def test_no_cache_folder_is_needed(tmp_path):
    # Permissions do not bind root, so a file stands wherever Numba would make a folder.
    copy, blocked = tmp_path / "tmi_xr", tmp_path / "blocked"
    shutil.copytree(tmi_xr.__path__[0], copy, ignore=shutil.ignore_patterns("__pycache__"))
    for file in [blocked, *(path.with_name("__pycache__") for path in copy.rglob("*.py"))]:
        file.touch()
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    command = [sys.executable, "-c", PROGRAM]
    printed = subprocess.check_output(command, cwd=tmp_path, env=os.environ | places, text=True)
    file, converged = printed.split()
    assert (Path(file).parent, converged) == (copy, "1")
