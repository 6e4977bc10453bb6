"""Comparing groups of samples."""

from collections.abc import Sequence
from typing import Any

import xarray as xr

from tmi_xr._accessor.base import Methods


class ComparingMethods(Methods):
    def permanova(
        self,
        by: str | xr.DataArray,
        *,
        covariates: str | Sequence[str | xr.DataArray] | None = None,
        groups: str | xr.DataArray | None = None,
        permutations: int = 999,
        rng: Any = 0,
        progress: bool | None = None,
    ) -> xr.Dataset:
        """Test whether the samples of this model or embedding differ with `by`.

        A model's squared distance is its symmetrised KL, and an embedding's is the signed one over
        the modes that it holds. Time and memory are linear in the number of samples.

        Parameters
        ----------
        by
            A sample coord, or a DataArray. Text and booleans are categories. Numbers and dates are
            tested for a trend: to compare numbered classes, pass `model["label"].astype(str)`.
        covariates
            Coords whose effects are removed first.
        groups
            A coord, such as the subject, that marks repeated measures. If `by` varies inside
            groups, samples are permuted inside them; if not, whole groups are permuted. It changes
            only the p-value.
        permutations
            The smallest possible p-value is 1/(permutations + 1). With 0 it is NaN.
        rng
            A seed or a NumPy Generator.
        progress
            Whether to show a bar. By default one shows in a terminal or a notebook.

        Returns
        -------
        xarray.Dataset
            `statistic`, the pseudo-F; `r_squared`, the share of the total that `by` explains beyond
            the covariates; and `p_value`. Samples that lack a value are left out, with a warning.

        Examples
        --------
        >>> import tmi_xr
        >>> coins = tmi_xr.make_model([[-2.0], [-1.9], [-1.7], [1.6], [1.8], [2.1]], [[-1.0, 1.0]])
        >>> coins = coins.assign_coords(mint=("sample", ["a", "a", "a", "b", "b", "b"]))
        >>> coins.tmi.permanova("mint")["r_squared"].item() > 0.99
        True
        """
        from tmi_xr._compare.permanova import permanova

        return permanova(
            self._obj,
            by,
            covariates=covariates,
            groups=groups,
            permutations=permutations,
            rng=rng,
            progress=progress,
        )

    def differential(
        self,
        by: str | xr.DataArray,
        *,
        covariates: str | Sequence[str | xr.DataArray] | None = None,
        groups: str | xr.DataArray | None = None,
        reference: Any = None,
        rng: Any = 0,
        progress: bool | None = None,
    ) -> xr.Dataset:
        """Test each state of this table for a change with `by`. It takes counts or shares.

        Parameters
        ----------
        by, covariates, progress
            As in `permanova`.
        groups
            A coord, such as the subject, that marks repeated measures. If `by` varies inside
            groups, samples are compared inside them; if not, each group is one observation.
        reference
            The value of `by` that the others are compared with; by default the first in sorted
            order. Giving it makes categories of numbers.
        rng
            As in `permanova`. This test draws nothing, so every seed gives the same result.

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

        return differential(
            self._obj,
            by,
            covariates=covariates,
            groups=groups,
            reference=reference,
            rng=rng,
            progress=progress,
        )


class ComparingPlots(Methods):
    def differential(
        self,
        n: int = 10,
        *,
        level: Any = None,
        q_value: float = 0.05,
        label: str | None = None,
    ) -> Any:
        """Draw the result of `differential` as a volcano: each state's change against its p-value.

        Parameters
        ----------
        n
            How many of the surest findings to name.
        level
            Which value of `by` to draw; by default each gets a panel, up to 12.
        q_value
            States with a smaller one are coloured.
        label
            As in `top_states`.
        """
        from tmi_xr._plot.volcano import volcano

        return volcano(self._obj, n, level, q_value, label)
