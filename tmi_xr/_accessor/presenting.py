"""Showing results to others: tables, ordinations and the report."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import xarray as xr

from tmi_xr._accessor.base import FilePath, Methods
from tmi_xr._schema.arguments import Coord, Labelled
from tmi_xr._store import StorageOptions, location_of

if TYPE_CHECKING:
    from anndata import AnnData


class PresentingMethods(Methods):
    def export(
        self,
        folder: FilePath,
        *,
        format: str = "tsv",
        overwrite: bool = False,
        storage_options: StorageOptions = None,
        progress: bool | None = None,
    ) -> list[str]:
        """Write this result or table as flat files, for a spreadsheet or R. Return their paths.

        A model gives λ with the metadata in `model_samples.tsv`, and Y with the taxonomy in
        `model_states.tsv`. Use this and not `to_dataframe`, which crosses all dims with each other.

        `folder` is a path or URL, which results of different kinds can share. Files of the same
        names are replaced only with `overwrite`. `format` is "tsv", "csv" or "parquet"; in the
        first two, text that a spreadsheet would run, such as `=1+1`, gets an apostrophe in front.
        `storage_options` are as in `save`, and `progress` as in `fit`.
        """
        from tmi_xr._export.files import export

        obj, target = self._obj, location_of(folder, storage_options)
        return export([obj], target, format, overwrite, progress)

    def to_anndata(self, adata: "AnnData | None" = None, *, key: str = "tmi") -> "AnnData":
        """Write this model's coordinates into an AnnData, for scanpy's neighbours and UMAP.

        Parameters
        ----------
        adata
            It is changed in place, as scanpy's functions do. Cells and genes are matched by name,
            and every cell must be a sample of the model. By default a new one is made, with the
            model's metadata and no counts.
        key
            The name under which the results are written.

        Returns
        -------
        anndata.AnnData
            `obsm["X_tmi"]` has the space-like modes of `iskl`, so that a squared distance is
            close to the symmetrised KL divergence of two cells' fitted distributions, and never
            less. `varm["tmi"]` has the slope of each gene's log share along each mode, and 0 for a
            gene that the model lacks. `uns["tmi"]` has the fit's settings and the modes' variances.
        """
        from tmi_xr._export.annotated import to_anndata

        return to_anndata(self._obj, adata, key)

    def report(
        self,
        path: FilePath,
        *,
        color: Coord | None = None,
        menu: Sequence[str] | None = None,
        groups: Coord | None = None,
        label: str | None = None,
        sample_label: Coord | None = None,
        title: str | None = None,
        topics: int | xr.Dataset | None = None,
        data: Labelled | None = None,
        overwrite: bool = False,
        storage_options: StorageOptions = None,
        progress: bool | None = None,
    ) -> None:
        """Write one HTML page about this model, for readers who do not know the method.

        It opens with what was found and how far to trust it. Then come a picture of the samples
        to explore and search, the topics, and the technical figures. It works offline.

        Parameters
        ----------
        path
            The file or URL to write. An earlier report there is replaced.
        color
            The first colouring: categories, numbers or dates. By default, the leading topic.
        menu
            More coords to offer as colourings. Each gets a `permanova`. The page holds the
            samples' labels and the coords that the call names, but no other coord of theirs.
        groups
            Repeated measures, as in `permanova`.
        label
            As in `plot.top_states`.
        sample_label
            A coord, such as a document's title, by which the samples are shown and searched.
        title
            The page's heading.
        topics
            How many topics to find, or the result of `topics`, whose numbers and names are kept.
        data
            The table that was fitted. The page then holds up to 100 states of each sample, those
            that most set it apart, so that a search finds the samples that have a word.
        overwrite
            Replace a file that is not a report, too.
        storage_options, progress
            As in `export`.
        """
        from tmi_xr._report.page import Contents, report

        asked = Contents(color, menu, groups, label, sample_label, title, topics, data)
        report(self._obj, asked, location_of(path, storage_options), overwrite, progress)
