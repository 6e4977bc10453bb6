"""Reading a model's components."""

from collections.abc import Sequence
from typing import Any

import xarray as xr

from tmi_xr._accessor.base import Methods


class InterpretingMethods(Methods):
    def top_states(self, n: int = 10) -> xr.Dataset:
        """List the `n` states at each end of each component.

        The end `"high"` has the states that are commoner where λ is high, and `"low"` those where
        it is low; the model's minus sign is taken care of. They are ranked by slope × √mean, so a
        rare state needs a steeper slope than a common one.

        Returns
        -------
        xarray.Dataset
            Over `component`, `end` and `rank`: the label in `state`; `slope`, the change in ln q
            for a unit of λ; `mean`, q averaged over the samples; and their `score`. State coords,
            such as taxonomy, come along.

        Examples
        --------
        >>> import tmi_xr
        >>> coin = tmi_xr.make_model([[0.0]], [[-1.0, 1.0]]).assign_coords(state=["heads", "tails"])
        >>> coin.tmi.top_states(1)["state"].sel(end="high").item()
        'heads'
        """
        from tmi_xr._interpret.top_states import top_states

        return top_states(self._obj, n)


class InterpretingPlots(Methods):
    def top_states(
        self, n: int = 10, *, components: Sequence[Any] | None = None, label: str | None = None
    ) -> Any:
        """Draw the states at both ends of each component as bars.

        Parameters
        ----------
        n
            How many at each end.
        components
            Which to draw; by default the first 12.
        label
            A state coord that names the states. By default their labels, with the finest rank of
            any taxonomy, or with the gene's symbol.
        """
        from tmi_xr._plot.components import top_states

        return top_states(self._obj, n, components, label)

    def biplot(
        self,
        n: int = 10,
        *,
        components: Sequence[Any] | None = None,
        color: str | xr.DataArray | None = None,
        hover: str | Sequence[str] | None = None,
        label: str | None = None,
    ) -> Any:
        """Draw the samples' λ, with arrows to where each of `n` leading states is commoner.

        Parameters
        ----------
        n
            How many states to draw. An arrow is the state's `score` in `top_states`, to one scale.
        components
            Two components; by default the two along which the samples differ most.
        color, hover
            As in `embedding`.
        label
            As in `top_states`.
        """
        from tmi_xr._plot.biplot import biplot

        return biplot(self._obj, n, components, color, hover, label)

    def over_time(
        self,
        time: str | xr.DataArray,
        *,
        by: str | xr.DataArray | None = None,
        components: Sequence[Any] | None = None,
    ) -> Any:
        """Draw λ against time, one panel for each component.

        Parameters
        ----------
        time
            A coord of numbers or dates along the samples, or a DataArray.
        by
            A coord, such as the subject, whose values each get a line of their own.
        components
            Which to draw; by default the first 12.
        """
        from tmi_xr._plot.components import over_time

        return over_time(self._obj, time, by, components)
