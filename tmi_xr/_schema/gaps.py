"""The spellings of a missing value in metadata. The labels of samples and states are never gaps."""

import re

# Case matters here, since Na is sodium and Nan is a name.
_BLANKS = frozenset({"", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NAN", "NaT"})
# NA is also Namibia, and null a genotype.
_UNLESS_DECLARED = frozenset({"NA", "na", "NULL", "null"})
# Among words these are answers, as in antibiotics: none.
_AMONG_NUMBERS = frozenset({"none", "unknown", "unspecified"})
# The terms of the sequence archives (INSDC), which may give a reason after a colon.
_INSDC = re.compile(
    r"(missing|not[ _](applicable|available|collected|provided)|restricted[ _]access)( ?:.*)?",
    re.IGNORECASE,
)


def is_gap(cell: str, *, declared: bool = False, among_numbers: bool = False) -> bool:
    """Tell whether this text stands for a missing value.

    `declared` says that the user made the column a category, which keeps `NA` and `null`.
    `among_numbers` says that its other cells are numbers or dates, which makes `None` a gap.

    >>> is_gap("missing: not collected"), is_gap("NA"), is_gap("NA", declared=True), is_gap("None")
    (True, True, False, False)
    """
    cell = cell.strip()
    return (
        cell in _BLANKS
        or (cell in _UNLESS_DECLARED and not declared)
        or (among_numbers and cell.lower() in _AMONG_NUMBERS)
        or _INSDC.fullmatch(cell) is not None
    )
