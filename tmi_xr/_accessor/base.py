"""What every group of accessor methods stands on."""

import os
from collections.abc import Hashable, Sequence

import numpy as np
import xarray as xr

from tmi_xr._schema.names import refuse_raw_view

Labelled = xr.Dataset | xr.DataArray
Coord = str | xr.DataArray  # a coord's name, or values to match by label
Coords = Coord | Sequence[Coord]
Names = str | Sequence[str]  # of dims or coords
Labels = Sequence[Hashable]
FilePath = str | os.PathLike[str]
Seed = int | np.random.Generator | None


class Methods:
    def __init__(self, obj: Labelled) -> None:
        self._unchecked = obj

    @property
    def _obj(self) -> Labelled:
        refuse_raw_view(self._unchecked)
        return self._unchecked
