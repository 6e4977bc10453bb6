"""Progress bars."""

import sys
import warnings
from collections.abc import Sequence
from typing import Any

from dask.delayed import Delayed

from tmi_xr._blocks.scheduler import compute, thread_count

_MOST_STEPS = 50  # since threads wait for each other at the end of a step


def progress_bar(progress: bool | None, **options: Any) -> Any:
    """Return a tqdm bar on stderr. With `None` it shows only in a terminal or a notebook."""
    with warnings.catch_warnings():
        # A notebook without widgets gets a bar of text, which needs no warning.
        warnings.filterwarnings("ignore", "IProgress not found")
        from tqdm.auto import tqdm

    if progress is None:
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        shown = hasattr(shell, "kernel") or (sys.stderr is not None and sys.stderr.isatty())
        return tqdm(disable=not shown, delay=0.5, leave=False, **options)
    return tqdm(disable=not progress, **options)


def compute_stepwise(tasks: Sequence[Delayed], progress: bool | None, what: str) -> list[Any]:
    """Compute tasks under a progress bar."""
    results: list[Any] = []
    with progress_bar(progress, total=len(tasks), desc=what, unit=" blocks") as bar:
        step = thread_count() * -(-len(tasks) // (_MOST_STEPS * thread_count()))
        step = len(tasks) if bar.disable else step
        for start in range(0, len(tasks), step):
            results += compute(tasks[start : start + step])
            bar.update(len(results) - bar.n)
    return results
