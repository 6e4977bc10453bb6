"""Reading a model: its components, its topics and its samples' neighbours."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import xarray as xr

from tmi_xr._accessor.base import Methods
from tmi_xr._samples.new import TableOrTexts
from tmi_xr._schema.arguments import Coord, Coords, Labelled, Seed
from tmi_xr._words.texts import Texts

if TYPE_CHECKING:
    from tmi_xr._interpret.nearest import SearchIndex


class InterpretingMethods(Methods):
    def top_states(self, n: int = 10) -> xr.Dataset:
        """List the `n` states at each end of each component.

        The end `"high"` has the states that are commoner where λ is high, and `"low"` those where
        it is low; the model's minus sign is taken care of. They are ranked by slope × √mean, so a
        rare state needs a steeper slope than a common one.

        The result lies over `component`, `end` and `rank`. It has the label in `state`; `slope`,
        the change in ln q for a unit of λ; the `mean` q; their `score`; and the states' coords.

        Examples
        --------
        >>> import tmi_xr
        >>> coin = tmi_xr.make_model([[0.0]], [[-1.0, 1.0]]).assign_coords(state=["heads", "tails"])
        >>> coin.tmi.top_states(1)["state"].sel(end="high").item()
        'heads'
        """
        from tmi_xr._interpret.states import top_states

        return top_states(self._obj, n)

    def topics(
        self,
        n_topics: int | None = None,
        *,
        n_states: int = 10,
        data: TableOrTexts | None = None,
        like: xr.Dataset | None = None,
        names: Sequence[str] | Mapping[int, str] | None = None,
        rng: Seed = 0,
        progress: bool | None = None,
    ) -> xr.Dataset:
        """Find the directions in λ that many samples share, and the states that mark each.

        In a corpus these are topics, and in a microbiome survey they are community types. They
        depend on neither the gauge nor the order of the samples, and there may be more of them
        than components. `topics.tmi.transform(data)` gives the shares of new samples.

        Parameters
        ----------
        n_topics
            How many to find, from 2 to 1,000. By default as many as stand apart, up to 30.
        n_states
            How many states, and how many typical samples, to list for each.
        data
            A table or texts, whose `share` and `coherence` the result then has. The topics are
            those of the model's samples in any case. If it is the table that was fitted, a topic
            lists only states that its samples have.
        like
            Topics of this model, or of the one that it was updated from. They keep their numbers
            and names, and a larger `n_topics` adds others to them.
        names
            A name for each topic, or a dict of some by number. They become the coord `name`.
        rng
            Seeds the draw of samples from a large model.
        progress
            Show a bar. By default it shows in terminals and notebooks.

        Returns
        -------
        xarray.Dataset
            With the commonest topic first. Over `topic` and `rank`: the label in `state`, its
            `mean` q in the topic's samples, the `score` that ranks it, and in `example` the labels
            of the most typical samples. `share(sample, topic)` sums to 1 in each sample, and
            `prevalence(topic)` is its mean. `coherence(topic)` is the NPMI of the listed states,
            from −1 to 1. The model's coords come along, and the examples' as in `example_title`.

        Examples
        --------
        >>> import tmi_xr
        >>> texts = ["cat dog cat", "dog cat", "cat cat", "tax law", "law tax tax"]
        >>> found = tmi_xr.from_texts(texts * 9).tmi.fit(1).tmi.topics(2, n_states=2)
        >>> found["state"].values.tolist()
        [['cat', 'dog'], ['tax', 'law']]
        """
        from tmi_xr._interpret.topics import topics

        return topics(self._obj, n_topics, n_states, data, rng, progress, like, names)

    def nearest(
        self,
        query: Labelled | Iterable[Hashable] | Hashable = None,
        n: int = 10,
        *,
        text: Texts | None = None,
        metric: Literal["cosine", "skl"] = "cosine",
        data: Labelled | None = None,
        progress: bool | None = None,
    ) -> xr.Dataset:
        """Find the `n` samples of this model that are nearest to each of some others.

        Every sample is compared. The first call indexes them, and later calls on the same Dataset
        are fast. Covariates are held at their mean.

        `query` is a table, which `transform` places; a model with the same Y; or labels of this
        model's samples, which are not their own neighbours. `text` takes texts in its place.
        `"cosine"` compares the directions in which samples differ from the average, and `"skl"`
        their distributions, by the symmetrised KL divergence. `progress` is as in `fit`.

        To search for a name or a term, pass the table that was fitted as `data`. Samples that have
        the query's own words then come first, and `match` says from 0 to 1 how many, and how rare.

        The result lies over the query's `sample` and `rank`, nearest first. It has the label in
        `neighbor`, its symmetrised KL in `divergence` and, for `"cosine"`, its `similarity`. The
        neighbours' coords come along, as `neighbor_` and their name.

        Examples
        --------
        >>> import tmi_xr
        >>> coins = tmi_xr.make_model([[-2.0], [0.0], [0.5], [3.0]], [[-1.0, 1.0]])
        >>> coins.tmi.nearest([1], n=2, metric="skl")["neighbor"].values
        array([[2, 0]])
        """
        from tmi_xr._interpret.nearest import nearest

        return nearest(self._obj, query, text, n, metric, data, self._search_indexes, progress)

    @cached_property
    def _search_indexes(self) -> "list[SearchIndex]":
        """xarray keeps an accessor for as long as its Dataset."""
        return []

    def similar_states(self, state: Hashable | Iterable[Hashable], n: int = 10) -> xr.Dataset:
        """List the words, or taxa, that go with one or several others in this model.

        Returns
        -------
        xarray.Dataset
            Over `state` and `rank`: the label in `neighbor`, and its `similarity`. That is the
            correlation of ln(1 + count) that the model predicts between the two, over its samples.
            Coords such as taxonomy come along, as in `neighbor_genus`.

        Examples
        --------
        >>> import tmi_xr
        >>> model = tmi_xr.make_model([[-1.0], [1.0]], [[-1.0, -1.0, 1.0]])
        >>> model = model.assign_coords(state=["cat", "dog", "tax"])
        >>> model.tmi.similar_states("cat", 1)["neighbor"].item()
        'dog'
        """
        from tmi_xr._interpret.states import similar_states

        return similar_states(self._obj, state, n)

    def prevalence(self, by: Coord, *, period: str | float | None = None) -> xr.Dataset:
        """Average the shares in the result of `topics`, for each group of samples or each period.

        Parameters
        ----------
        by
            A sample coord, or a DataArray, of categories, numbers or dates. Gaps are left out.
        period
            For dates, "Y", "Q", "M", "W", "D", "h", "min" or "s". For numbers, the width of a bin.
            By default there are up to 30 periods, and fewer if the samples are few.

        Returns
        -------
        xarray.Dataset
            `prevalence` and its `standard_error` over `by` and `topic`, and `n_samples`. A period
            is labelled by its start.
        """
        from tmi_xr._interpret.prevalence import prevalence

        return prevalence(self._obj, by, period)

    def compare(
        self,
        by: Coord,
        data: Labelled,
        *,
        covariates: Coords | None = None,
        groups: Coord | None = None,
        permutations: int = 999,
        rng: Seed = 0,
        progress: bool | None = None,
    ) -> xr.Dataset:
        """Test each topic in the result of `topics` for a change of its share with `by`.

        Parameters
        ----------
        by, covariates, groups, permutations, rng, progress
            As in `permanova`. Numbers and dates are tested for a trend.
        data
            The table whose samples are compared, and which has those coords. Where depth goes with
            `by`, it is thinned until it does not, since a short text's shares are more even.

        Returns
        -------
        xarray.Dataset
            `r_squared`, `p_value` and `q_value` (Benjamini-Hochberg) over `topic`. With two groups,
            `change` is the difference from the attr `reference`. For a number it is the change for
            each unit, and for a date each day.
        """
        from tmi_xr._compare.permanova import Question, Settings, compare_topics

        settings = Settings(permutations=permutations, rng=rng, progress=progress)
        return compare_topics(self._obj, data, Question(by, covariates, groups), settings)
