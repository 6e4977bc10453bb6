"""The extensive variables: as images where the states are pixels (Figure 2a and b)."""

from typing import Any

import holoviews as hv
import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._plot import style
from tmi_xr._plot.points import scatter
from tmi_xr._plot.states import component_places
from tmi_xr._schema.grid import grid_cells, image_coords, state_positions
from tmi_xr._schema.model import Model

_SIDE = 200  # pixels along an image's longer side


def components(model: Model, coords: Any, components: Any) -> Any:
    style.ready()
    extensive = model.extensive.isel(component=component_places(model, components, None))
    states = extensive["state"]
    coords = image_coords(states) if coords is None else coords
    names = [coords] if isinstance(coords, str) else coords
    positions = np.arange(states.size)[:, None] if names is None else state_positions(states, names)
    as_images = positions.shape[1] > 1
    cells = grid_cells(positions) if positions.shape[1] == 2 else None
    if as_images and (cells is None or not cells.max(axis=0).all()):
        raise InputError(
            f"The coords {name_some(names)} do not make an image. Name the two that give each "
            "state its own evenly spaced row and column, or one to plot Y against."
        )
    panels = []
    for number, (label, values) in enumerate(
        zip(extensive["component"].values, extensive.values, strict=True)
    ):
        # Each panel has a name of its own for Y, or they would all share one scale.
        name, title = f"extensive_{number}", style.title(f"Y {label}")
        if cells is not None:
            panel = _image(positions, cells, values, names, name)
        else:
            panel = scatter(
                positions[:, 0],
                values,
                labels=["state" if names is None else names[0], title],
                names=["state_position", name],
                hover={"state": states.values},
                frame_height=_SIDE,
            )
        panels.append(style.styled(style.styled(panel, title=title), "matplotlib", title=title))
    return hv.Layout(panels).cols(4 if as_images else 2)


def _image(positions: Array, cells: Array, values: Array, labels: Any, name: str) -> Any:
    pixels = np.full(cells.max(axis=0) + 1, np.nan)
    pixels[*cells.T] = values
    rows, columns = map(np.linspace, positions.min(axis=0), positions.max(axis=0), pixels.shape)
    axes = [style.dimension("grid_x", labels[1]), style.dimension("grid_y", labels[0])]
    image = hv.Image((columns, rows, pixels), axes, name)
    height, width = (max(40, _SIDE * size // max(pixels.shape)) for size in pixels.shape)
    # Low Y is where a positive λ puts probability, so that is the warm end.
    look = {"cmap": "RdBu", "symmetric": True, "colorbar": True, "invert_yaxis": True}
    hover = style.hover_tool({"image": "Y"})
    style.styled(image, frame_width=width, frame_height=height, tools=[hover], clabel="Y", **look)
    return style.styled(image, "matplotlib", clabel="Y", **look)
