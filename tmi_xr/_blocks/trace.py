"""Finding the sparse rows beneath a lazy dense array."""

from typing import Any

from tmi_xr._blocks.sparse_view import SparseView


def sparse_beneath(array: Any) -> SparseView | None:
    """Return the view that a Dask array equals, or None if it is anything else."""
    graph = getattr(array, "dask", None)
    if graph is None or f"original-{array.name}" not in graph:
        return None
    view = graph[f"original-{array.name}"]
    return view if isinstance(view, SparseView) else None
