"""How the objects of a pass travel to the workers."""

from dataclasses import fields
from typing import Any


class SentBare:
    """A dataclass that is pickled without its cached properties, which are quicker made again."""

    def __reduce__(self: Any) -> tuple[type, tuple[object, ...]]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))
