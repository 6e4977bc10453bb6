"""The geometry of a model."""

from typing import Any

import xarray as xr

from tmi_xr._accessor.base import Methods
from tmi_xr._geometry import gauge, geodesic, metric
from tmi_xr._geometry.dynamics import Dynamics
from tmi_xr._schema.model import as_model


class GeometryMethods(Methods):
    def metric(
        self, *, at: xr.DataArray | None = None, dynamics: Dynamics | None = None
    ) -> xr.DataArray:
        """Return the metric g over `component_i` and `component_j`, at each sample or at `at`.

        It is Fisher's, the covariance of Y under q, or with `dynamics` their friction tensor. `at`
        has a `component` dim and any others. The result is lazy if λ is, or if it is over 1 GiB.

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
        self, start: Any, end: Any, *, dynamics: Dynamics | None = None, n_steps: int = 33
    ) -> xr.Dataset:
        """Return the shortest path on the manifold between two points.

        `start` and `end` are sample labels, or DataArrays over `component`. `dynamics` is as in
        `metric`. The result is a model over `n_steps` equally spaced points along `step`, so that
        `reconstruct()` shows what changes on the way. It has `arc_length(step)`, and the attr
        `converged`, which is 0 after a `ConvergenceWarning`.

        Examples
        --------
        >>> import tmi_xr
        >>> coin = tmi_xr.make_model([[-9.0], [9.0]], [[-1.0, 1.0]])
        >>> coin.tmi.geodesic(0, 1, n_steps=3)["arc_length"].values.round(2).tolist()
        [0.0, 1.57, 3.14]
        """
        return geodesic.geodesic(as_model(self._obj), start, end, dynamics, n_steps)

    def geodesic_distance(
        self, start: Any, end: Any, *, dynamics: Dynamics | None = None, method: str = "exact"
    ) -> xr.DataArray:
        """Return the lengths of geodesics, not squared, with the attr `converged`.

        `start` and `end` are as in `geodesic`, or several such. Two lists give a matrix over
        `sample_i` and `sample_j`, and DataArrays that share another dim are paired along it.
        `method="graph"` takes shortest chains of straight lines from sample to neighbouring sample,
        which overestimates, and is quicker for many pairs.
        """
        return geodesic.geodesic_distance(as_model(self._obj), start, end, dynamics, method)

    def align(self, reference: Any) -> xr.Dataset:
        """Return the same model, with Y as near as it can be to a reference, by least squares.

        The reference is another model, or a DataArray or array over `component` and `state`. States
        are matched by label, and the result takes its component labels. If it has fewer components,
        the model's others follow, orthogonal to it. q does not change, even after `transform`.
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
        color: Any = None,
        geodesics: Any = None,
        components: Any = None,
        dynamics: Dynamics | None = None,
    ) -> Any:
        """Draw the samples' λ over the log volume element, with geodesics and straight lines.

        `color` is a sample coord, or its name. `geodesics` is a `(start, end)` pair, a path from
        `geodesic`, or a list of either. Two `components` are shown, by default the first, and the
        others are held at their means. `dynamics` is as in `metric`.
        """
        from tmi_xr._plot.manifold import manifold

        return manifold(as_model(self._obj), color, geodesics, components, dynamics)

    def components(self, *, coords: Any = None, components: Any = None) -> Any:
        """Draw each row of Y: as an image if the states lie on a grid, or else as points.

        `coords` names the vertical and the horizontal coord along `state`, or one to plot Y
        against. It may be left out if just one pair makes a grid. By default all are drawn.
        """
        from tmi_xr._plot.extensive import components as draw

        return draw(as_model(self._obj), coords, components)
