"""The extensive variables: as images where the states are pixels (Figure 2a and b)."""

from collections.abc import Hashable, Sequence

import holoviews as hv
import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._plot import style, text
from tmi_xr._plot.cloud import Axis, Cloud
from tmi_xr._plot.points import scatter
from tmi_xr._plot.states import Labels, component_places
from tmi_xr._schema.grid import grid_cells, image_coords, state_positions
from tmi_xr._schema.model import Model

_SIDE = 200  # pixels along an image's longer side, so that four fit in a row


def components(model: Model, coords: str | Sequence[str] | None, components: Labels) -> hv.Layout:
    extensive = model.extensive.isel(component=component_places(model, components, None))
    states = extensive["state"]
    names = [coords] if isinstance(coords, str) else list(coords or image_coords(states) or [])
    positions = state_positions(states, names) if names else np.arange(states.size)[:, None]
    as_images = positions.shape[1] > 1
    cells = grid_cells(positions) if positions.shape[1] == 2 else None
    if as_images and (cells is None or not cells.max(axis=0).all()):
        raise InputError(
            f"The coords {name_some(names)} do not make an image. Name the two that give each "
            "state its own evenly spaced row and column, or one to plot Y against."
        )
    panels = []
    for number, values in enumerate(extensive.values):
        # Each panel has a name of its own for Y, or they would all share one scale.
        y = Axis(f"extensive_{number}", f"Y {extensive['component'].values[number]}", values)
        if cells is not None:
            panel = _image(positions, cells, y, names)
        else:
            x = Axis("state_position", str(names[0]) if names else "state", positions[:, 0])
            panel = scatter([x, y], Cloud(hover={"state": states.values}), frame_height=_SIDE)
        panels.append(style.styled(panel, title=text.title(y.label)))
    return style.layout(panels, 4 if as_images else 2, hspace=0.7 if as_images else 0.3)


def _image(positions: Array, cells: Array, y: Axis, labels: Sequence[Hashable]) -> hv.Image:
    pixels = np.full(cells.max(axis=0) + 1, np.nan)
    pixels[*cells.T] = y.values
    rows, columns = map(np.linspace, positions.min(axis=0), positions.max(axis=0), pixels.shape)
    axes = [text.dimension("grid_x", labels[1]), text.dimension("grid_y", labels[0])]
    image = hv.Image((columns, rows, pixels), axes, y.name)
    height, width = (max(40, _SIDE * size // max(pixels.shape)) for size in pixels.shape)
    # Low Y is where a positive λ puts probability, so that is the warm end.
    style.styled(image, cmap="RdBu", symmetric=True, invert_yaxis=True)
    style.styled(
        image, frame_width=width, frame_height=height, tools=[text.hover_tool({"image": "Y"})]
    )
    for backend in ("bokeh", "matplotlib"):
        style.styled_for(backend, image, colorbar=True, clabel="Y")
    return image
