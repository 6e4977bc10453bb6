"""Compiling with Numba. Importing this loads it."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(**options: Any) -> Callable[[Any], Any]:
    """Compile on first use, free of the GIL, and keep the code on disk where that is possible."""

    def decorate(function: Any) -> Any:
        settings = {"nogil": True, "error_model": "numpy", **options}
        try:
            return njit(cache=True, **settings)(function)
        except RuntimeError:  # no folder can be written, as in a read-only container
            return njit(**settings)(function)

    return decorate
