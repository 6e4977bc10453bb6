"""The geometry of a model."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import xarray as xr
from numpy.typing import ArrayLike

from tmi_xr._accessor.base import Methods
from tmi_xr._geometry import gauge, geodesic, metric
from tmi_xr._geometry.dynamics import Dynamics
from tmi_xr._geometry.geodesic import Points
from tmi_xr._schema.model import as_model

if TYPE_CHECKING:
    from holoviews.core import Dimensioned


class GeometryMethods(Methods):
    def metric(
        self, *, at: xr.DataArray | None = None, dynamics: Dynamics | None = None
    ) -> xr.DataArray:
        """Return the metric tensor g at each sample, or at other points.

        The Fisher metric is the covariance of Y under q; for the Poisson family, Σ q·Y·Yᵀ.

        Parameters
        ----------
        at
            Points λ: a DataArray with a `component` dim and any others.
        dynamics
            Gives the friction tensor of these dynamics in place of the Fisher metric.

        Returns
        -------
        xarray.DataArray
            Over the points' dims, `component_i` and `component_j`. It is lazy if λ is, or if it
            would take more than 1 GiB.

        Examples
        --------
        >>> import tmi_xr
        >>> coin = tmi_xr.make_model([[0.0], [1.0]], [[-1.0, 1.0]])
        >>> coin.tmi.metric().values.ravel().round(3).tolist()
        [1.0, 0.42]
        """
        return metric.metric(as_model(self._obj), at, dynamics)

    def log_volume_element(
        self, *, at: xr.DataArray | None = None, dynamics: Dynamics | None = None
    ) -> xr.DataArray:
        """Return ½·ln det g: how many distinguishable distributions lie in a unit volume of λ.

        The arguments are those of `metric`. The result is lazy if λ is. It is −inf if the
        components are linearly dependent.
        """
        return metric.log_volume_element(as_model(self._obj), at, dynamics)

    def geodesic(
        self, start: Points, end: Points, *, dynamics: Dynamics | None = None, n_steps: int = 33
    ) -> xr.Dataset:
        """Return the shortest path on the manifold between two points.

        Parameters
        ----------
        start, end
            Each a sample's label, or a DataArray over `component`.
        dynamics
            Measures length by the friction tensor of these dynamics, not by the Fisher metric.
        n_steps
            How many points to return, equally spaced in length, ends included. It does not affect
            the accuracy.

        Returns
        -------
        xarray.Dataset
            A model over `step`, so that `reconstruct()` shows what changes on the way. It has
            `arc_length(step)`, and the attr `converged`, which is 0 after a `ConvergenceWarning`.

        Examples
        --------
        >>> import tmi_xr
        >>> coin = tmi_xr.make_model([[-9.0], [9.0]], [[-1.0, 1.0]])
        >>> coin.tmi.geodesic(0, 1, n_steps=3)["arc_length"].values.round(2).tolist()
        [0.0, 1.57, 3.14]
        """
        return geodesic.geodesic(as_model(self._obj), start, end, dynamics, n_steps)

    def geodesic_distance(
        self, start: Points, end: Points, *, dynamics: Dynamics | None = None, method: str = "exact"
    ) -> xr.DataArray:
        """Return the lengths of geodesics, computed in parallel.

        Parameters
        ----------
        start, end
            Each a sample's label, a list of labels, or a DataArray of points or of labels. Two
            lists give a matrix over `sample_i` and `sample_j`. DataArrays that share a dim other
            than `sample` are paired along it.
        dynamics
            Measures length by the friction tensor of these dynamics, not by the Fisher metric.
        method
            `"exact"` solves for each geodesic. `"graph"` takes shortest paths along straight lines
            from sample to neighbouring sample: an overestimate, and quicker for many pairs.

        Returns
        -------
        xarray.DataArray
            Lengths, not squared, with the attr `converged`.
        """
        return geodesic.geodesic_distance(as_model(self._obj), start, end, dynamics, method)

    def align(self, reference: xr.Dataset | ArrayLike) -> xr.Dataset:
        """Return the same model, with Y as near as it can be to a reference, by least squares.

        q does not change, and nor does the q that `transform` gives.

        Parameters
        ----------
        reference
            Another model; a DataArray over `component` and `state`; or an array of that shape.
            Labelled states are matched by label, and those in common are used. The result takes
            the reference's component labels. If the reference has fewer components, the model's
            others follow, orthogonal to it.
        """
        return gauge.align(as_model(self._obj), reference)

    def rotate(self) -> xr.Dataset:
        """Return the same model, with components that are each large on few states (varimax).

        A positive λ raises those states. The rows of Y are orthogonal, and sorted by how much
        they move ln q. q does not change, and nor does the q that `transform` gives.
        """
        return gauge.rotate(as_model(self._obj))


class GeometryPlots(Methods):
    def manifold(
        self,
        *,
        color: str | xr.DataArray | None = None,
        geodesics: xr.Dataset | Sequence[object] | None = None,
        components: Sequence[Hashable] | None = None,
        dynamics: Dynamics | None = None,
    ) -> "Dimensioned":
        """Draw the samples' λ over the log volume element, with geodesics and straight lines.

        Parameters
        ----------
        color
            The name of a coord along `sample`, or a DataArray.
        geodesics
            A `(start, end)` pair, a path from `geodesic`, or a list of either.
        components
            The labels of the two components to show; by default the first two. The volume element
            is taken with the others at their means, and points and paths are projected.
        dynamics
            Use the friction tensor of these dynamics, not the Fisher metric.
        """
        from tmi_xr._plot.manifold import manifold

        return manifold(as_model(self._obj), color, geodesics, components, dynamics)

    def components(
        self,
        *,
        coords: str | Sequence[str] | None = None,
        components: Sequence[Hashable] | None = None,
    ) -> "Dimensioned":
        """Draw each row of Y: as an image if the states lie on a grid, or else as points.

        Parameters
        ----------
        coords
            The names of the vertical and the horizontal coord along `state`, or of one coord to
            plot Y against. They may be left out if just one pair of coords makes a grid.
        components
            The labels of the components to show; by default, all.
        """
        from tmi_xr._plot.extensive import components as draw

        return draw(as_model(self._obj), coords, components)
