"""The geometry of a model."""

from collections.abc import Hashable, Sequence

import xarray as xr
from numpy.typing import ArrayLike

from tmi_xr._accessor.base import Methods
from tmi_xr._geometry import gauge, geodesic, metric
from tmi_xr._geometry.dynamics import Dynamics
from tmi_xr._schema.arguments import Labelled
from tmi_xr._schema.model import as_model

Point = Hashable | xr.DataArray  # a sample's label, or λ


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
        self, start: Point, end: Point, *, dynamics: Dynamics | None = None, n_steps: int = 33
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
        self,
        start: Point | Sequence[Hashable],
        end: Point | Sequence[Hashable],
        *,
        dynamics: Dynamics | None = None,
        method: str = "exact",
    ) -> xr.DataArray:
        """Return the lengths of geodesics, not squared, with the attr `converged`.

        `start` and `end` are as in `geodesic`, or several such. Two lists give a matrix over
        `sample_i` and `sample_j`, and DataArrays that share another dim are paired along it.
        `method="graph"` takes shortest chains of straight lines from sample to neighbouring sample,
        which overestimates, and is quicker for many pairs.
        """
        return geodesic.geodesic_distance(as_model(self._obj), start, end, dynamics, method)

    def align(self, reference: Labelled | ArrayLike) -> xr.Dataset:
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
