"""The progress bar."""

import sys
import warnings
from typing import Any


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
