"""Fitting a model, using it and judging it. Numba is imported when a method first needs it."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import xarray as xr
from numpy.typing import ArrayLike
from scipy.sparse import sparray

from tmi_xr._accessor.base import FilePath, Methods, Names
from tmi_xr._samples.new import TableOrTexts, new_batch, new_table
from tmi_xr._schema.arguments import Coord, Labelled, Seed
from tmi_xr._schema.model import as_model
from tmi_xr._store import StorageOptions

Graph: TypeAlias = xr.Dataset | ArrayLike | sparray  # a `state_graph`, or a matrix


class FittingMethods(Methods):
    def fit(
        self,
        n_components: int | Literal["auto"] = "auto",
        *,
        family: Literal["gibbs", "poisson"] = "gibbs",
        weights: Coord = "total",
        ridge: float | Literal["auto"] = "auto",
        pseudocount: float = 0,
        baseline: bool = True,
        covariates: Names | None = None,
        graph: Graph | None = None,
        smoothness: float = 0,
        init: xr.Dataset | None = None,
        dispersion: float | Literal["auto"] = "auto",
        missing: xr.DataArray | Literal["nan"] | None = None,
        method: Literal["auto", "exact", "sampled"] = "auto",
        tol: float | None = None,
        max_iter: int = 1000,
        rng: Seed = 0,
        checkpoint: FilePath | None = None,
        storage_options: StorageOptions = None,
        progress: bool | None = None,
    ) -> xr.Dataset:
        """Fit q = softmax(−λY) to a table, on Dask's active scheduler.

        With no arguments, the number of components, the strength of the prior and the dispersion
        all come from the data. Empty samples are left out, with a warning. The paper's model is
        `fit(K, baseline=False, dispersion=0, weights="equal", ridge=0)`.

        Parameters
        ----------
        n_components
            K. `"auto"` keeps those that stand above the noise, from 1 to 50. With a number, any
            that the data do not support come out small.
        family
            `"poisson"` fits q = exp(−λY) to the unnormalised table, with every weight 1.
        weights
            `"total"` weighs a sample by its total, which is the multinomial likelihood.
            `"equal"`, the name of a sample coord, or a DataArray over `sample` also serve.
        ridge
            `"auto"` learns the prior, with a strength for each component. A number minimises
            Σ w·KL(x‖q) + (ridge/2)(‖λ‖² + ‖Y‖²) instead, where x is a sample over its total.
        pseudocount
            Added to every cell. A sparse table stays sparse.
        baseline
            Add a component whose λ is 1 in every sample, so that the K others describe differences.
        covariates
            Sample coords, such as a batch or an age, whose effect is fitted beside λ and so kept
            out of it. Numbers and dates act linearly; all else is a category.
            Covariates bring the baseline with them.
        graph, smoothness
            Adds (smoothness/2)·Σ n_ab‖Y_a − Y_b‖² over the edges of a `state_graph`, or of a
            symmetric d×d matrix.
        init
            A model to start from, matched by label. It may have fewer components. The fit forgets
            the data behind it; to add to those, use `update`.
        dispersion
            φ, for counts that vary more than a multinomial allows: the likelihood becomes a
            Dirichlet-multinomial with parameters q/φ or, for `"poisson"`, a negative binomial with
            the variance q + φq². `"auto"` estimates φ, or takes 0 for values that are not counts.
        missing
            Cells that say nothing: a boolean DataArray over `sample` and `state`, or `"nan"` for
            those that are NaN. A sample is normalised over the states that it has.
        method
            `"exact"` visits every cell in each pass. `"sampled"` visits the non-zeros and a draw of
            the others, which is far faster on a wide, sparse table. `"auto"` chooses by the table.
        tol
            The relative fall of the objective per pass at which the fit stops. The default runs
            from 1e-5 for small tables to 5e-4 for those of 2 million cells or more.
        max_iter
            The most passes over the data.
        rng
            Seeds the start, and the draws of large fits.
        checkpoint
            A path where progress is saved. The same call resumes from it.
        storage_options
            Passed to fsspec, if `checkpoint` is a URL.
        progress
            Show a bar. By default it shows in terminals and notebooks.

        Returns
        -------
        xarray.Dataset
            The model: `intensive(sample, component)` is λ, `extensive(component, state)` is Y,
            `kl(sample)` is the misfit in nats, and `loss(iteration)` the objective after each
            pass. The attrs say what was chosen, and `converged` whether the fit came to its end.

        Examples
        --------
        >>> import tmi_xr
        >>> table = tmi_xr.from_table([[90, 8, 2], [30, 40, 30], [3, 12, 85]])
        >>> model = table.tmi.fit(2)
        >>> model["intensive"].shape, model.attrs["converged"]
        ((3, 2), 1)
        """
        from tmi_xr._fit.fit import fit
        from tmi_xr._fit.settings import Settings

        return fit(self._obj, Settings.of(locals()))

    def transform(
        self,
        data: TableOrTexts,
        *,
        weights: Coord | None = None,
        missing: xr.DataArray | Literal["nan"] | None = None,
    ) -> xr.Dataset:
        """Find λ for samples, with this model's Y, likelihood, prior, pseudocount and gauge.

        States are matched by label. Those that the model lacks are dropped, with a warning, and
        those that the data lack count as zero. A sample lands in the same place alone or in a
        batch. On the result of `topics`, this returns the topics with the new samples' `share`.

        Parameters
        ----------
        data
            A table, with the coords that the fit used as covariates or weights. Or texts, as for
            `from_texts`, which are counted as the model's were.
        weights
            As for `fit`; by default, as the fit had them. If it was given a DataArray, its samples
            keep their weights, and new samples get the mean.
        missing
            As for `fit`.

        Returns
        -------
        xarray.Dataset
            A model of these samples. `unexplained(sample)` marks, with a warning, those whose `kl`
            is clearly above `null_kl`, their KL from the model's mean profile.
        """
        from tmi_xr._fit.transform import transform

        if isinstance(self._obj, xr.Dataset) and {"topic", "prevalence", "score"} <= {
            *self._obj.variables
        }:
            from tmi_xr._interpret.topics import transform_topics

            return transform_topics(self._obj, data, weights, missing)
        return transform(self._obj, new_table(as_model(self._obj), data), weights, missing)

    def update(
        self,
        data: TableOrTexts,
        *,
        min_df: int | float | None = None,
        weights: Coord | None = None,
        method: Literal["auto", "exact", "sampled"] = "auto",
        tol: float | None = None,
        max_iter: int = 1000,
        rng: Seed = 0,
        progress: bool | None = None,
    ) -> xr.Dataset:
        """Add new samples, and any new states that they have, without the old data.

        Y is fitted again, to the new counts and to what the model holds of the old ones. The old
        samples' λ move only with the gauge.

        Parameters
        ----------
        data
            A table of samples that the model lacks, or texts. A category that is a covariate may
            have new levels. Positions and line numbers go on from the model's last.
        min_df
            Add only the new states that are in this many new samples or, if a float, this share of
            them. By default it is the `min_df` of the model's texts. Known states always count.
        weights
            As for `transform`.
        method, tol, max_iter, rng, progress
            As for `fit`.

        Returns
        -------
        xarray.Dataset
            A model of the old samples and then the new, over the old states and then the new, in
            the old gauge as nearly as a rotation allows. `kl` is NaN for the old samples.

        Examples
        --------
        >>> import tmi_xr
        >>> model = tmi_xr.from_table([[90, 10], [20, 80]], state=["a", "b"]).tmi.fit(1)
        >>> later = tmi_xr.from_table([[40, 60]], sample=[2], state=["b", "c"])
        >>> model.tmi.update(later)["state"].values.tolist()
        ['a', 'b', 'c']
        """
        from tmi_xr._fit.update import update

        solver = {"method": method, "tol": tol, "max_iter": max_iter, "rng": rng}
        batch = new_batch(as_model(self._obj), data, min_df)
        return update(self._obj, batch, weights, solver | {"progress": progress})

    def reconstruct(self, *, at: xr.DataArray | None = None) -> xr.DataArray:
        """Return the model's distributions q, lazily.

        Parameters
        ----------
        at
            Points λ, over `component` and any other dims, where covariates are at their mean.
            By default the model's own samples, each with its own covariates.

        Examples
        --------
        >>> import tmi_xr
        >>> tmi_xr.make_model([[0.0]], [[-1.0, 1.0]]).tmi.reconstruct().values
        array([[0.5, 0.5]])
        """
        from tmi_xr._fit.reconstruct import reconstruct

        return reconstruct(self._obj, at)

    def select(
        self,
        n_components: Sequence[int],
        *,
        fraction: float = 0.8,
        holdout: Literal["cells", "counts"] = "cells",
        groups: str | None = None,
        family: Literal["gibbs", "poisson"] = "gibbs",
        weights: Coord = "total",
        ridge: float | Literal["auto"] = "auto",
        pseudocount: float = 0,
        baseline: bool = True,
        covariates: Names | None = None,
        graph: Graph | None = None,
        smoothness: float = 0,
        init: xr.Dataset | None = None,
        dispersion: float | Literal["auto"] = "auto",
        missing: xr.DataArray | Literal["nan"] | None = None,
        method: Literal["auto", "exact", "sampled"] = "auto",
        tol: float | None = None,
        max_iter: int = 1000,
        rng: Seed = 0,
        checkpoint: FilePath | None = None,
        storage_options: StorageOptions = None,
        progress: bool | None = None,
    ) -> xr.Dataset:
        """Check K: fit a part of the table, and see how well the rest is predicted.

        A warning tells of a best K that is the largest tried, or near the number of samples. The
        arguments that are not listed are those of `fit`, and `rng` seeds the split too.

        Parameters
        ----------
        n_components
            The values of K to try.
        fraction
            The share of the counts, or of the cells and the groups, that goes to training.
        holdout
            `"cells"` hides whole cells. `"counts"` deals out each count, as `split` does; both
            parts then share any overdispersion, which favours too large a K.
        groups
            A sample coord, such as the subject. Y is fitted without some of its groups. Only
            their samples are scored, once they are placed from their training part.
        tol
            By default four times that of `fit`, since scores settle before the objective does.
        checkpoint
            A folder, which gets one checkpoint for each K. The same call resumes from it.

        Returns
        -------
        xarray.Dataset
            Over `n_components`: the held-out `perplexity`, the `perplexity_error` of its difference
            from the lowest, `log_likelihood` with `log_likelihood_error`, `deviance_explained`, and
            each fit's `dispersion`, `converged` and `n_iter`. `null_perplexity` is that of the mean
            profile. The attr `best_n_components` is the smallest K within one error of the best, or
            0 if the mean profile is. It goes by the perplexity for counts, and by the
            log-likelihood for cells, where no K past a clear fall is chosen.

        Examples
        --------
        >>> import tmi_xr
        >>> two_kinds = tmi_xr.from_table([[400, 90, 20, 90], [20, 400, 90, 90]] * 5)
        >>> two_kinds.tmi.select([1, 2], holdout="counts").attrs["best_n_components"]
        1
        """
        from tmi_xr._assess.select import candidates, select
        from tmi_xr._fit.settings import Settings

        sizes = candidates(n_components)
        settings = Settings.of(locals() | {"n_components": sizes[0]})
        return select(self._obj, sizes, settings, fraction=fraction, holdout=holdout, groups=groups)

    def score(
        self,
        data: Labelled,
        *,
        refit: bool | None = None,
        missing: xr.DataArray | Literal["nan"] | None = None,
    ) -> xr.Dataset:
        """Measure how well this model predicts a table. States are matched as in `transform`.

        Parameters
        ----------
        data
            The training table, held-out counts of the same samples, or new samples.
        refit
            By default a sample whose label the model knows keeps its fitted λ, so held-out counts
            are a fair test, and any other is placed by `transform`; a mixture gives a warning.
            Positions are no labels: numbered rows are the model's own only if they hold the fitted
            counts, or come from the same `split`. True places every sample. False matches even
            positions, and leaves out the samples that the model lacks.
        missing
            As for `fit`. Those cells are not scored.

        Returns
        -------
        xarray.Dataset
            `kl(sample)` in nats, as in a model. `perplexity`, exp(−Σ x·ln q / Σ x) over all counts.
            `deviance_explained`, 1 − Σ total·KL / Σ total·KL₀, where KL₀ is from the mean profile
            of `data`; with a dispersion or other weights, it is the deviance that the fit used.
            `log_likelihood(sample)` is under the model's own likelihood, with its
            dispersion. `refitted(sample)` says which samples were placed. A Poisson model's rates
            are scaled by the attr `rate_scale`: these samples' counts over those that were fitted.

        Examples
        --------
        >>> import tmi_xr
        >>> coin = tmi_xr.make_model([[0.0]], [[-1.0, 1.0]])
        >>> round(float(coin.tmi.score(tmi_xr.from_table([[6, 4]]))["perplexity"]), 6)
        2.0
        """
        from tmi_xr._assess.score import score

        return score(self._obj, data, refit, missing)

    def standard_error(
        self, *, depth: float | Coord | None = None, missing: xr.DataArray | None = None
    ) -> xr.DataArray:
        """Return how far counting noise moves each λ: √diag (information + prior)⁻¹.

        The information is that of the model's own likelihood, which is depth·g without a
        dispersion. Under a learned prior, the error of Y is allowed for. A warning tells of
        counts that vary more than the likelihood allows.

        `depth` is the number of counts behind each sample: a number, a sample coord's name or a
        DataArray. By default it is the total in the fit, so it is needed if the table did not hold
        counts. `missing` is the mask of the cells that the samples lacked.

        Examples
        --------
        >>> import tmi_xr
        >>> fair_coin = tmi_xr.make_model([[0.0]], [[-1.0, 1.0]])
        >>> fair_coin.tmi.standard_error(depth=100).values
        array([[0.1]])
        """
        from tmi_xr._assess.uncertainty import standard_error

        return standard_error(self._obj, depth, missing)
