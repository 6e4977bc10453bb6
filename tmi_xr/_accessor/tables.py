"""Preparing and saving."""

import xarray as xr

from tmi_xr._accessor.base import FilePath, Methods
from tmi_xr._schema.arguments import Labelled, Seed
from tmi_xr._store import StorageOptions, save
from tmi_xr._tables import prepare


class TableMethods(Methods):
    def summary(self) -> xr.Dataset:
        """Describe a table, in one pass over it.

        The result has each sample's total `depth` and its `richness` in states; each state's total
        `count` and its `prevalence` in samples; and `sparsity`, the share of cells that are zero.

        Examples
        --------
        >>> import tmi_xr
        >>> summary = tmi_xr.from_table([[3, 0], [1, 4]]).tmi.summary()
        >>> summary["depth"].values, summary["prevalence"].values, float(summary["sparsity"])
        (array([3, 5]), array([2, 1]), 0.25)
        """
        return prepare.summarise(self._obj)

    def filter(
        self,
        *,
        min_depth: float = 0,
        min_count: float = 0,
        min_prevalence: float = 0,
        most_variable: int | None = None,
    ) -> Labelled:
        """Drop shallow samples, and then the states that are rare in the samples left.

        Parameters
        ----------
        min_depth
            The least total of a sample, over all states.
        min_count
            The least total of a state.
        min_prevalence
            The least number of samples that hold a state. Below 1, it is a share of the samples.
        most_variable
            Of the states left, keep this many: those whose share differs most between samples, by
            the deviance from a constant share. Pass raw counts, not logged ones.

        Examples
        --------
        >>> import tmi_xr
        >>> ds = tmi_xr.from_table([[5, 0, 4], [0, 1, 0], [2, 1, 6]])
        >>> ds.tmi.filter(min_depth=5, min_prevalence=2)["observed"].values
        array([[5, 4],
               [2, 6]])
        """
        return prepare.filter_table(self._obj, min_depth, min_count, min_prevalence, most_variable)

    def collapse(self, by: str) -> Labelled:
        """Add up the states that share a value of the state coord `by`, such as `"genus"`.

        States without a value make a state called `"unassigned"`. At a taxonomic rank, states
        are added only if they share the ranks above it too, so the labels can be such as
        `"unassigned Lachnospiraceae"` and `"Clostridium (Ruminococcaceae)"`.

        Examples
        --------
        >>> import tmi_xr
        >>> ds = tmi_xr.from_table([[1, 2, 4]]).assign_coords(genus=("state", ["A", "", "A"]))
        >>> ds.tmi.collapse("genus")["observed"].sel(sample=0).to_series().to_dict()
        {'A': 5, 'unassigned': 2}
        """
        return prepare.collapse(self._obj, by)

    def rarefy(self, depth: int, *, rng: Seed = 0) -> Labelled:
        """Draw `depth` counts from every sample, without replacement. All states are kept.

        Samples with fewer are left out, with a warning. `fit` does not need this: it weighs each
        sample by its depth. The draw depends on `rng`, and not on chunks or on the scheduler.
        """
        return prepare.rarefy(self._obj, depth, rng)

    def split(self, fraction: float, *, rng: Seed = 0) -> tuple[Labelled, ...]:
        """Deal the counts of every sample at random into a training and a held-out table.

        A count goes to training with the probability `fraction`. Both tables have all of the
        samples and states, and they add up to this one. `rng` is as in `rarefy`.

        Examples
        --------
        >>> import tmi_xr
        >>> train, held_out = tmi_xr.from_table([[30, 0], [10, 20]]).tmi.split(0.8)
        >>> (train + held_out)["observed"].values
        array([[30,  0],
               [10, 20]])
        """
        return prepare.split(self._obj, fraction, rng)

    def save(
        self, store: FilePath, *, overwrite: bool = False, storage_options: StorageOptions = None
    ) -> None:
        """Save a table, a model or any other result as a Zarr store, which `tmi_xr.read` opens.

        The write is all or nothing: if it is interrupted, the path holds what it held before.
        A sparse table is stored sparse. Anything else also opens with `xr.open_zarr`.

        `store` is a folder or an fsspec URL, such as `"s3://bucket/model.zarr"`. `storage_options`
        are what fsspec needs for that, such as S3's `key` and `secret`, and are never stored.
        `overwrite` replaces a store that tmi_xr wrote, even this object's own, and nothing else.
        """
        save(self._obj, store, overwrite=overwrite, storage_options=storage_options)
