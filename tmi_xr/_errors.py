"""The package's errors and warnings, and how they quote labels."""

import inspect
import warnings
from collections.abc import Collection
from itertools import islice


class InputError(ValueError):
    """The input cannot be used. The message names the cause and the fix."""

    __module__ = "tmi_xr"


class ConvergenceWarning(UserWarning):
    """An iteration stopped before it met its tolerance."""

    __module__ = "tmi_xr"


def name_some(labels: Collection[object], limit: int = 5) -> str:
    """Quote the first few labels for a message: `'a', 'b' and 7 more`."""
    shown = ", ".join(_quote(label) for label in islice(labels, limit))
    rest = len(labels) - limit
    return f"{shown} and {rest:,} more" if rest > 0 else shown


def _quote(label: object) -> str:
    if not isinstance(label, str):
        return str(label)
    # Labels can be whole DNA sequences.
    return repr(str(label) if len(label) <= 80 else f"{label[:77]}...")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn, and point at the caller's line, not at ours."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "tmi_xr":
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
