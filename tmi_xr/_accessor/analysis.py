"""Choosing K, and judging a model."""

import os
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import xarray as xr

from tmi_xr._accessor.base import Methods


class AnalysisMethods(Methods):
    def select(
        self,
        n_components: Sequence[int],
        *,
        fraction: float = 0.8,
        holdout: Literal["cells", "counts"] = "cells",
        groups: str | None = None,
        family: Literal["gibbs", "poisson"] = "gibbs",
        weights: str | xr.DataArray = "total",
        ridge: float | Literal["auto"] = "auto",
        pseudocount: float = 0,
        baseline: bool = True,
        covariates: str | Sequence[str] | None = None,
        graph: Any = None,
        smoothness: float = 0,
        init: xr.Dataset | None = None,
        dispersion: float | Literal["auto"] = "auto",
        missing: xr.DataArray | Literal["nan"] | None = None,
        method: Literal["auto", "exact", "sampled"] = "auto",
        tol: float | None = None,
        max_iter: int = 1000,
        rng: int | np.random.Generator | None = 0,
        checkpoint: str | os.PathLike[str] | None = None,
        storage_options: dict[str, Any] | None = None,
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
        data: xr.Dataset | xr.DataArray,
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
        self,
        *,
        depth: float | str | xr.DataArray | None = None,
        missing: xr.DataArray | None = None,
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


class AnalysisPlots(Methods):
    def loss(self) -> Any:
        """Draw a fit's objective after each pass."""
        from tmi_xr._plot.diagnostics import loss

        return loss(self._obj)

    def perplexity(self) -> Any:
        """Draw the K curve of a result of `select`, with the best K marked.

        Where cells were held out, it is their log-likelihood, by which K was chosen.
        """
        from tmi_xr._plot.diagnostics import perplexity

        return perplexity(self._obj)

    def observed_vs_fitted(
        self, data: xr.Dataset | xr.DataArray, sample: Any, *, label: str | None = None
    ) -> Any:
        """Draw each state's count in one sample of `data` against the model's, on log axes.

        Zeros lie in a grey row at the foot. `label` is as in `top_states`.
        """
        from tmi_xr._plot.diagnostics import observed_vs_fitted

        return observed_vs_fitted(self._obj, data, sample, label)
