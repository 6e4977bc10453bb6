"""What every group of accessor methods stands on."""

import os
from collections.abc import Hashable, Sequence

from tmi_xr._schema.arguments import Labelled
from tmi_xr._schema.names import refuse_raw_view

Names = str | Sequence[str]  # of dims or coords
Labels = Sequence[Hashable]
FilePath = str | os.PathLike[str]


class Methods:
    def __init__(self, obj: Labelled) -> None:
        self._unchecked = obj

    @property
    def _obj(self) -> Labelled:
        refuse_raw_view(self._unchecked)
        return self._unchecked
