"""Showing results to others: ordinations and the report."""

import os
from collections.abc import Sequence
from typing import Any

import xarray as xr

from tmi_xr._accessor.base import Methods


class PresentingMethods(Methods):
    def report(
        self,
        path: str | os.PathLike[str],
        *,
        color: str | xr.DataArray | None = None,
        label: str | None = None,
        title: str | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write one HTML page about this model, which works offline and needs no data.

        It has the fit's summary and convergence, an embedding and its spectrum, the top states, the
        worst-fitted samples, and a check of whether depth drives the picture.

        Parameters
        ----------
        path
            The file to write. An earlier report there is replaced.
        color
            As in `plot.embedding`. By default, the category that best separates the samples.
        label
            As in `plot.top_states`.
        title
            The page's heading.
        overwrite
            Replace a file that is not a report, too.
        """
        from tmi_xr._plot.report.page import report

        report(self._obj, path, color=color, label=label, title=title, overwrite=overwrite)


class PresentingPlots(Methods):
    def embedding(
        self,
        *,
        color: str | xr.DataArray | None = None,
        modes: Sequence[Any] | None = None,
        hover: str | Sequence[str] | None = None,
        trajectory: bool | str | None = None,
    ) -> Any:
        """Draw an embedding at equal aspect, with time-like axes in red. Of a model, draw its λ.

        Parameters
        ----------
        color
            A coord or variable along the samples, or a DataArray: categories, numbers or dates.
        modes
            Two or three modes, or components of a model; by default the first two. Three can be
            turned in a notebook, or in a page from `hv.save(plot, path, backend="plotly")`.
        hover
            Coords to show beside each point's label. Past 50,000 points, two modes are drawn as
            an image, which has no labels.
        trajectory
            True joins the points in order, as is the default for a path. A coord's name joins
            those that share a value of it.
        """
        from tmi_xr._plot.embedding import embedding

        return embedding(self._obj, modes, color=color, hover=hover, trajectory=trajectory)

    def pairs(
        self,
        n_modes: int = 4,
        *,
        color: str | xr.DataArray | None = None,
        hover: str | Sequence[str] | None = None,
        trajectory: bool | str | None = None,
    ) -> Any:
        """Draw each pair of the first `n_modes` modes, all to one scale. See `embedding`."""
        from tmi_xr._plot.embedding import pairs

        return pairs(self._obj, n_modes, color=color, hover=hover, trajectory=trajectory)

    def spectrum(self, *, log: bool = True) -> Any:
        """Draw each mode's `|eigenvalue|` with its sign, beside the explained stress.

        With `log`, the eigenvalues' axis is logarithmic, and modes that are zero are not on it.
        """
        from tmi_xr._plot.embedding import spectrum

        return spectrum(self._obj, log)
