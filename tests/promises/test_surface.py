"""A program written for the last release works, or the changelog says how to upgrade it."""

import pkgutil
import subprocess
import sys
from pathlib import Path

import tmi_xr
from tests.promises.surface import current, recorded, signature_facts, unexplained


def test_each_break_is_in_the_changelog():
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text(encoding="utf-8")
    assert unexplained(recorded() - current(), changelog.split("\n## ")[1]) == []


def test_an_entry_must_name_both_the_call_and_its_argument():
    lost = {".tmi.fit takes baseline=False"}
    assert not unexplained(lost, "\n- `fit` has a baseline. Pass `baseline=False` for none.")
    assert unexplained(lost, "\n- `fit` is faster.\n- `select` takes `baseline=`.")


def test_a_new_option_keeps_the_facts_and_a_break_does_not():
    def facts(function):
        return set(signature_facts("f", function))

    before = facts(lambda a, b=1, *, c=2: None)
    assert before <= facts(lambda a, b=1, *, c=2, d=3: None)
    for broken in (
        lambda a, b=1, *, c=2, d: None,
        lambda a, *, b=1, c=2: None,
        lambda a, b=0, *, c=2: None,
        lambda z, b=1, *, c=2: None,
    ):
        assert not before <= facts(broken)


def test_every_module_is_private():
    assert [m.name for m in pkgutil.iter_modules(tmi_xr.__path__) if m.name[0] != "_"] == []


def test_import_loads_no_plotting_library_or_numba():
    program = "import sys, tmi_xr; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "xarray" in loaded
    assert not loaded & {"numba", "holoviews", "bokeh", "plotly", "matplotlib", "datashader"}
