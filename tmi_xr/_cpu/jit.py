"""Compiling with Numba. Importing this loads it."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit

# Numba renews cached code only when the function's own file changes. Whatever a kernel calls from
# another file lies in this folder, so the folder's checksum goes into the name that keys the cache.
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile on first use, free of the GIL, and keep the code on disk where that is possible."""

    def decorate(function: Callable[..., Any]) -> Any:
        settings: dict[str, Any] = {"nogil": True, "error_model": "numpy", **options}
        function.__qualname__ += f"_{_SOURCES:x}"
        try:
            return njit(cache=True, **settings)(function)
        except RuntimeError:  # no folder can be written, as in a read-only container
            return njit(**settings)(function)

    return decorate
