"""Comparing groups of samples."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from tmi_xr._accessor.base import Methods

if TYPE_CHECKING:
    from holoviews.core import Dimensioned


class ComparingMethods(Methods):
    def permanova(
        self,
        by: str | xr.DataArray,
        *,
        divergence: str = "model",
        pseudocount: float = 0,
        covariates: str | Sequence[str | xr.DataArray] | None = None,
        groups: str | xr.DataArray | None = None,
        permutations: int = 999,
        rng: int | np.random.Generator | None = 0,
        progress: bool | None = None,
    ) -> xr.Dataset:
        """Test whether samples differ with `by`, in a table, a model, an embedding or distances.

        Where depth goes with `by`, a table is thinned until it does not. The others have no counts
        to thin, and refuse. An embedding is tested by the distances that it came from.

        Parameters
        ----------
        by
            A sample coord, or a DataArray. Text, booleans and pandas categories are categories.
            Numbers and dates are tested for a trend.
        divergence, pseudocount
            "model" is the symmetrised KL between fitted distributions, and fits a table first. Its
            cost is linear in the samples. The kinds of `divergence` take up to 10,000 samples.
        covariates
            Coords whose effects are removed first.
        groups
            A coord, such as the subject, that marks repeated measures. Samples are permuted inside
            groups and groups as wholes, as far as `by` varies in each way. It changes only p.
        permutations
            The smallest possible p-value is 1/(permutations + 1). With 0 it is NaN.
        rng
            A seed or a NumPy Generator.
        progress
            Whether to show a bar. By default one shows in a terminal or a notebook.

        Returns
        -------
        xarray.Dataset
            `statistic`, the pseudo-F; `p_value`; and `r_squared`, the share that `by` explains
            beyond the covariates. That is a share of the data's variation but, for a model or its
            embedding, of the fitted variation alone. Samples with a gap are left out and named.

        Examples
        --------
        >>> import tmi_xr
        >>> coins = tmi_xr.make_model([[-2.0], [-1.9], [-1.7], [1.6], [1.8], [2.1]], [[-1.0, 1.0]])
        >>> coins = coins.assign_coords(mint=("sample", ["a", "a", "a", "b", "b", "b"]))
        >>> coins.tmi.permanova("mint")["r_squared"].item() > 0.99
        True
        """
        from tmi_xr._compare.permanova import permanova

        design = by, covariates, groups
        return permanova(self._obj, *design, divergence, pseudocount, permutations, rng, progress)

    def differential(
        self,
        by: str | xr.DataArray,
        *,
        covariates: str | Sequence[str | xr.DataArray] | None = None,
        groups: str | xr.DataArray | None = None,
        reference: Hashable = None,
        rng: int | np.random.Generator | None = 0,
        progress: bool | None = None,
    ) -> xr.Dataset:
        """Test each state of this table for a change with `by`. It takes counts or shares.

        Parameters
        ----------
        by, covariates, progress
            As in `permanova`.
        groups
            A coord, such as the subject, that marks repeated measures. Samples are compared inside
            groups and groups with each other, as far as `by` varies in each way.
        reference
            The value of `by` that the others are compared with. By default it is a pandas
            category's first, or one called "control" or the like, or the first in sorted order.
            Giving it makes categories of numbers.
        rng
            Seeds the thinning that makes depths alike, where they go with `by`.

        Returns
        -------
        xarray.Dataset
            `log_fold_change`, `standard_error`, `p_value` and `q_value` (Benjamini-Hochberg) over
            `state`, and over `level` too if `by` has more than two. They are NaN for a state that
            is too rare to test. A change is a natural log, relative to that of the typical state;
            for a number it is for each unit, and for a date each day. `mean_share`, `prevalence`
            and the states' coords come along.
        """
        from tmi_xr._compare.differential import differential

        return differential(self._obj, by, covariates, groups, reference, rng, progress)


class ComparingPlots(Methods):
    def differential(
        self,
        n: int = 10,
        *,
        level: Hashable = None,
        q_value: float = 0.05,
        label: str | None = None,
    ) -> "Dimensioned":
        """Draw the result of `differential` as a volcano: each state's change against its p-value.

        States with a smaller `q_value` are coloured, and the surest `n` are named, by `label` as in
        `top_states`. `level` is the value of `by` to draw; by default each gets a panel, up to 12.
        """
        from tmi_xr._plot.volcano import volcano

        return volcano(self._obj, n, level, q_value, label)
