"""One visit to a block of the table: the step of its λ, and the sums for the step of Y.

Here Y is a list of points over (state, component), as λ is over (sample, component). Both hold
their free components first, and then the known ones. Work in float32 on `padded` factors is
compiled. All other work is NumPy's, so a small table compiles nothing.
"""

from dataclasses import dataclass, fields


@dataclass(frozen=True)
class Uncached:
    """A dataclass that is pickled without its cached properties, which are quicker made again."""

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))
