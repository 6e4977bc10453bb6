"""Reading a model: its components, its topics and its samples' neighbours."""

from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np
import xarray as xr

from tmi_xr._accessor.base import Methods
from tmi_xr._samples.new import TableOrTexts
from tmi_xr._words.texts import Texts

if TYPE_CHECKING:
    import holoviews as hv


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

    def topics(
        self,
        n_topics: int,
        *,
        n_states: int = 10,
        data: TableOrTexts | None = None,
        rng: int | np.random.Generator | None = 0,
        progress: bool | None = None,
    ) -> xr.Dataset:
        """Find the directions in λ that many samples share, and the states that mark each.

        In a corpus these are topics, and in a microbiome survey they are community types. They
        depend on neither the gauge nor the order of the samples, and there may be more of them
        than components. `topics.tmi.transform(data)` gives the shares of new samples.

        Parameters
        ----------
        n_topics
            How many to find, from 2 to 1,000.
        n_states
            How many states to list for each.
        data
            A table or texts, whose `share` and `coherence` the result then has. The topics are
            those of the model's samples in any case.
        rng
            Seeds the draw of samples from a large model.
        progress
            Show a bar. By default it shows in terminals and notebooks.

        Returns
        -------
        xarray.Dataset
            With the commonest topic first. Over `topic` and `rank`: the label in `state`, its
            `mean` q in the topic's samples, and the `score` that ranks it. `share(sample, topic)`
            sums to 1 in each sample, and `prevalence(topic)` is its mean. `coherence(topic)` is
            the NPMI of the listed states, from −1 to 1. The model's coords come along.

        Examples
        --------
        >>> import tmi_xr
        >>> texts = ["cat dog cat", "dog cat", "cat cat", "tax law", "law tax tax"]
        >>> found = tmi_xr.from_texts(texts * 9).tmi.fit(1).tmi.topics(2, n_states=2)
        >>> found["state"].values.tolist()
        [['cat', 'dog'], ['tax', 'law']]
        """
        from tmi_xr._interpret.topics import topics

        return topics(self._obj, n_topics, n_states, data, rng, progress)

    def nearest(
        self,
        query: xr.Dataset | xr.DataArray | Iterable[Hashable] | Hashable = None,
        n: int = 10,
        *,
        text: Texts | None = None,
        metric: Literal["cosine", "skl"] = "cosine",
        progress: bool | None = None,
    ) -> xr.Dataset:
        """Find this model's samples that are nearest to others.

        The search is exact. Most of its time goes into one visit to the model's q, so ask many
        queries in one call. Covariates are held at their mean.

        Parameters
        ----------
        query
            A table, which `transform` places; a model with the same Y; or one or more labels of
            this model's samples. A label is not its own neighbour.
        n
            How many neighbours to find for each, at most.
        text
            In place of `query`, one or more texts, which are counted as the model's were.
        metric
            `"cosine"` compares the directions in which samples differ from the average, and
            `"skl"` their distributions, by the symmetrised KL divergence.
        progress
            Show a bar. By default it shows in terminals and notebooks.

        Returns
        -------
        xarray.Dataset
            Over the query's `sample` and `rank`, nearest first: the label in `neighbor`, its
            symmetrised KL in `divergence` and, for `"cosine"`, its `similarity`. The neighbours'
            coords come along, as `neighbor_` and their name.

        Examples
        --------
        >>> import tmi_xr
        >>> coins = tmi_xr.make_model([[-2.0], [0.0], [0.5], [3.0]], [[-1.0, 1.0]])
        >>> coins.tmi.nearest([1], n=2, metric="skl")["neighbor"].values
        array([[2, 0]])
        """
        from tmi_xr._interpret.nearest import nearest

        return nearest(self._obj, query, text, n, metric, progress)


class InterpretingPlots(Methods):
    def top_states(
        self, n: int = 10, *, components: Sequence[Hashable] | None = None, label: str | None = None
    ) -> "hv.Layout":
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

    def topics(
        self, n: int = 10, *, topics: Sequence[int] | None = None, label: str | None = None
    ) -> "hv.Layout":
        """Draw the result of `topics`: for each topic, its leading states as bars.

        Parameters
        ----------
        n
            How many states of each, at most.
        topics
            Which to draw; by default the first 24.
        label
            As in `top_states`.
        """
        from tmi_xr._plot.topics import topic_bars

        return topic_bars(self._obj, n, topics, label)

    def biplot(
        self,
        n: int = 10,
        *,
        components: Sequence[Hashable] | None = None,
        color: str | xr.DataArray | None = None,
        hover: str | Sequence[str] | None = None,
        label: str | None = None,
    ) -> "hv.Overlay":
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
        components: Sequence[Hashable] | None = None,
    ) -> "hv.Layout":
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
