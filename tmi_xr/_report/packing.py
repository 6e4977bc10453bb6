"""Arrays in a form that keeps the page small. `unpack` in assets/data.js reads them."""

import base64
import gzip
import json
from typing import TypeAlias

import numpy as np

from tmi_xr._arrays import Array

Packed: TypeAlias = dict[str, str]


def packed(values: Array) -> Packed:
    """Pack texts, or whole numbers, which are flattened and take the narrowest type."""
    if values.dtype.kind in "iu":
        low, high = values.min(initial=0), values.max(initial=0)
        dtype = np.min_scalar_type(min(low, -high - 1) if low < 0 else high)
        kind, content = dtype.name, values.astype(dtype.newbyteorder("<")).tobytes()
    else:
        text = json.dumps(values.tolist(), ensure_ascii=False, separators=(",", ":"))
        kind, content = "json", text.encode(errors="replace")
    return {"type": kind, "gzip": base64.b64encode(gzip.compress(content, 6, mtime=0)).decode()}
