"""Comparing groups of samples."""

from collections.abc import Hashable

import xarray as xr

from tmi_xr._accessor.base import FilePath, Methods
from tmi_xr._schema.arguments import Coord, Coords, Seed


class ComparingMethods(Methods):
    def permanova(
        self,
        by: Coords,
        *,
        divergence: str = "model",
        pseudocount: float = 0,
        tree: FilePath | None = None,
        covariates: Coords | None = None,
        groups: Coord | None = None,
        permutations: int = 999,
        rng: Seed = 0,
        progress: bool | None = None,
    ) -> xr.Dataset:
        """Test whether samples differ with `by`, in a table, a model, an embedding or distances.

        Where depth goes with `by`, a table is thinned until it does not. The others have no counts
        to thin, and refuse. An embedding is tested by the distances that it came from.

        Parameters
        ----------
        by
            A sample coord, or a DataArray. Text, booleans and pandas categories are categories.
            Numbers and dates are tested for a trend. A list, or a formula such as "diet * time",
            gives a result over `term`.
        divergence, pseudocount, tree
            "model" is the symmetrised KL between fitted distributions, and fits a table first. Its
            cost is linear in the samples. The kinds of `divergence`, such as "bray_curtis" or
            "unifrac", take up to 10,000 samples.
        covariates
            Coords whose effects are removed first.
        groups
            A coord, such as the subject, that marks repeated measures. Samples are compared inside
            groups and groups with each other, as far as `by` varies in each way. It changes only p.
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
        from tmi_xr._compare.permanova import Question, Settings, permanova

        settings = Settings(divergence, pseudocount, tree, permutations, rng, progress)
        return permanova(self._obj, Question(by, covariates, groups), settings)

    def permdisp(
        self,
        by: Coord,
        *,
        divergence: str = "model",
        pseudocount: float = 0,
        tree: FilePath | None = None,
        groups: Coord | None = None,
        permutations: int = 999,
        rng: Seed = 0,
        progress: bool | None = None,
    ) -> xr.Dataset:
        """Test whether the samples of some categories are spread more widely than those of others.

        It takes the same inputs and arguments as `permanova`, and treats depth in the same way.
        `by` holds categories, or is the cells of several coords, as in "diet:time".

        Returns
        -------
        xarray.Dataset
            `statistic`, the F of each sample's distance to its category's centroid; `p_value`; and
            `spread` over `level`, their root mean square, corrected for the category's size.
        """
        from tmi_xr._compare.permanova import Question, Settings, permdisp

        settings = Settings(divergence, pseudocount, tree, permutations, rng, progress)
        return permdisp(self._obj, Question(by, groups=groups), settings)

    def diversity(self, depth: int | None = None, *, rng: Seed = 0) -> xr.Dataset:
        """Measure the diversity inside each sample of a table of counts, at one depth.

        Parameters
        ----------
        depth
            How many counts are drawn from each sample, as by `rarefy`. Shallower samples are left
            out, with a warning. By default it is the lowest depth that is at least a tenth of the
            median.
        rng
            A seed or a NumPy Generator.

        Returns
        -------
        xarray.Dataset
            Over `sample`, the `richness`, `shannon` in nats, and `simpson`, which is 1 − Σp². The
            attr `depth` is the depth that was used.

        Examples
        --------
        >>> import tmi_xr
        >>> found = tmi_xr.from_table([[5, 5], [20, 0]]).tmi.diversity()
        >>> found["richness"].values, found["simpson"].values, found.attrs["depth"]
        (array([2, 1]), array([0.5, 0. ]), 10)
        """
        from tmi_xr._tables.prepare import diversity

        return diversity(self._obj, depth, rng)

    def differential(
        self,
        by: Coords,
        *,
        covariates: Coords | None = None,
        groups: Coord | None = None,
        reference: Hashable = None,
        rng: Seed = 0,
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
            Giving it makes categories of numbers. "rest" compares each value with all the others,
            which finds its markers. In a formula, it applies to the first coord.
        rng
            Seeds the thinning that makes depths alike, where they go with `by`.

        Returns
        -------
        xarray.Dataset
            `log_fold_change`, `standard_error`, its `degrees_of_freedom`, `p_value` and `q_value`
            (Benjamini-Hochberg) over `state`, and over `level` too if there are several, or over
            `term` for a list or a formula. They are NaN for a state that is too rare to test. A
            change is a natural log, relative to that of the typical state; for a number it is for
            each unit, and for a date each day. `mean_share`, `prevalence` and the states' coords
            come along.
        """
        from tmi_xr._compare.differential import Question, differential

        return differential(self._obj, Question(by, covariates, groups, reference), rng, progress)
