"""A program written against one release works in every later one."""

import pkgutil
import subprocess
import sys

import tmi_xr
from tests.promises.surface import current, recorded, signature_facts


def test_nothing_that_was_published_is_gone():
    assert sorted(recorded() - current()) == []


def test_all_that_is_published_is_recorded():
    assert sorted(current() - recorded()) == [], "Run python -m tests.promises.surface"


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
