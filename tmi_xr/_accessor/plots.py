"""`.tmi.plot`."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import xarray as xr

from tmi_xr._accessor.base import Labels, Methods, Names
from tmi_xr._geometry.dynamics import Dynamics
from tmi_xr._schema.arguments import Coord, Labelled
from tmi_xr._schema.model import as_model

if TYPE_CHECKING:
    from tmi_xr._plot.style import Plot


class PlotMethods(Methods):
    """Plots, as HoloViews objects. Each method imports HoloViews when it is called."""

    def embedding(
        self,
        *,
        color: Coord | None = None,
        modes: Labels | None = None,
        hover: Names | None = None,
        trajectory: bool | str | None = None,
        marker: Coord | None = None,
        ellipses: bool = False,
        new: xr.Dataset | None = None,
    ) -> "Plot":
        """Draw an embedding at equal aspect, with time-like axes in red. Of a model, draw its λ.

        An axis shows its eigenvalue's share of the sum of the positive ones, as in PCoA.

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
        marker
            A coord of up to 8 categories, which each get a shape.
        ellipses
            Draw, for each colour, the ellipse that holds 95% of a normal distribution with the
            mean and covariance of its points.
        new
            Points to add, with a black rim: what `project` gave, or for a model `transform`. They
            share the legend, and the other points keep their colours.
        """
        from tmi_xr._plot.embedding import embedding

        return embedding(self._obj, color, modes, hover, trajectory, marker, ellipses, new)

    def pairs(
        self,
        n_modes: int = 4,
        *,
        color: Coord | None = None,
        hover: Names | None = None,
        trajectory: bool | str | None = None,
    ) -> "Plot":
        """Draw each pair of the first `n_modes` modes, all to one scale. See `embedding`."""
        from tmi_xr._plot.embedding import pairs

        return pairs(self._obj, n_modes, color, hover, trajectory)

    def spectrum(self, *, log: bool = True) -> "Plot":
        """Draw each mode's `|eigenvalue|` with its sign, beside the explained stress.

        With `log`, the eigenvalues' axis is logarithmic, and modes that are zero are not on it.
        """
        from tmi_xr._plot.embedding import spectrum

        return spectrum(self._obj, log)

    def loss(self) -> "Plot":
        """Draw a fit's objective after each pass."""
        from tmi_xr._plot.diagnostics import loss

        return loss(self._obj)

    def perplexity(self) -> "Plot":
        """Draw the K curve of a result of `select`, with the best K marked.

        Where cells were held out, it is their log-likelihood, by which K was chosen.
        """
        from tmi_xr._plot.diagnostics import perplexity

        return perplexity(self._obj)

    def observed_vs_fitted(
        self, data: Labelled, sample: Hashable | xr.DataArray, *, label: str | None = None
    ) -> "Plot":
        """Draw each state's count in one sample of `data` against the model's, on log axes.

        Zeros lie in a grey row at the foot. `label` is as in `top_states`.
        """
        from tmi_xr._plot.diagnostics import observed_vs_fitted

        return observed_vs_fitted(self._obj, data, sample, label)

    def manifold(
        self,
        *,
        color: Coord | None = None,
        geodesics: object = None,
        components: Labels | None = None,
        dynamics: Dynamics | None = None,
    ) -> "Plot":
        """Draw the samples' λ over the log volume element, with geodesics and straight lines.

        `color` is a sample coord, or its name. `geodesics` is a `(start, end)` pair, a path from
        `geodesic`, or a list of either. Two `components` are shown, by default the first, and the
        others are held at their means. `dynamics` is as in `metric`.
        """
        from tmi_xr._plot.geometry import manifold

        return manifold(as_model(self._obj), color, geodesics, components, dynamics)

    def components(
        self, *, coords: Names | None = None, components: Labels | None = None
    ) -> "Plot":
        """Draw each row of Y: as an image if the states lie on a grid, or else as points.

        `coords` names the vertical and the horizontal coord along `state`, or one to plot Y
        against. It may be left out if just one pair makes a grid. By default all are drawn.
        """
        from tmi_xr._plot.geometry import components as draw

        return draw(as_model(self._obj), coords, components)

    def top_states(
        self, n: int = 10, *, components: Labels | None = None, label: str | None = None
    ) -> "Plot":
        """Draw `n` states at both ends of each component as bars.

        By default the first 12 `components` are drawn. `label` is a state coord that names the
        states: by default their labels, with the finest rank of any taxonomy or the gene's symbol.
        """
        from tmi_xr._plot.interpreting import top_states

        return top_states(self._obj, n, components, label)

    def topics(
        self, n: int = 10, *, topics: Sequence[int] | None = None, label: str | None = None
    ) -> "Plot":
        """Draw the result of `topics`: for each topic, its `n` leading states as bars.

        By default the first 24 `topics` are drawn. `label` is as in `top_states`.
        """
        from tmi_xr._plot.interpreting import topic_bars

        return topic_bars(self._obj, n, topics, label)

    def prevalence(
        self, by: Coord, *, period: str | float | None = None, topics: Sequence[int] | None = None
    ) -> "Plot":
        """Draw each topic's mean share: over time with a 95% band, or as a bar for each group.

        Parameters
        ----------
        by, period
            As in `.tmi.prevalence`. Of more than 30 groups, the largest are drawn.
        topics
            Which to draw; by default the first 24.
        """
        from tmi_xr._plot.interpreting import prevalence_panels

        return prevalence_panels(self._obj, by, period, topics)

    def biplot(
        self,
        n: int = 10,
        *,
        components: Labels | None = None,
        color: Coord | None = None,
        hover: Names | None = None,
        label: str | None = None,
    ) -> "Plot":
        """Draw the samples' λ, with arrows to where each of `n` leading states is commoner.

        An arrow is the state's `score` in `top_states`, to one scale. The two `components` are by
        default those along which the samples differ most. `color` and `hover` are as in
        `embedding`, and `label` as in `top_states`.
        """
        from tmi_xr._plot.interpreting import biplot

        return biplot(self._obj, n, components, color, hover, label)

    def over_time(
        self, time: Coord, *, by: Coord | None = None, components: Labels | None = None
    ) -> "Plot":
        """Draw λ against a coord of numbers or dates, in a panel for each of the `components`.

        Those are by default the first 12. Each value of the coord `by`, such as the subject, gets a
        line of its own.
        """
        from tmi_xr._plot.interpreting import over_time

        return over_time(self._obj, time, by, components)

    def differential(
        self,
        n: int = 10,
        *,
        level: Hashable = None,
        q_value: float = 0.05,
        label: str | None = None,
    ) -> "Plot":
        """Draw the result of `differential` as a volcano: each state's change against its p-value.

        States with a smaller `q_value` are coloured, and the surest `n` are named, by `label` as in
        `top_states`. `level` is the value or term to draw; by default each gets a panel, up to 12.
        """
        from tmi_xr._plot.comparing import volcano

        return volcano(self._obj, n, level, q_value, label)

    def effects(
        self,
        n: int = 20,
        *,
        level: Hashable = None,
        q_value: float = 0.05,
        label: str | None = None,
    ) -> "Plot":
        """Draw the n surest changes that `differential` found, each with its 95% interval.

        The other arguments are those of the volcano, `plot.differential`.
        """
        from tmi_xr._plot.comparing import effects

        return effects(self._obj, n, level, q_value, label)

    def abundance(
        self, states: Hashable | Labels | xr.DataArray, by: Coord, *, label: str | None = None
    ) -> "Plot":
        """Draw some states' shares of each sample of this table, by group, on a log scale.

        A box shows each group's median and quartiles. Zeros lie on a line of their own.

        Parameters
        ----------
        states
            Up to 12 labels, each of which gets a panel. For genera, `collapse("genus")` first.
        by
            A sample coord, or a DataArray, with up to 30 values. Samples with a gap are left out.
        label
            As in `top_states`.
        """
        from tmi_xr._plot.comparing import abundance

        return abundance(self._obj, states, by, label)
