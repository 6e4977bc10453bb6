"""Embeddings of data or of a model."""

import xarray as xr

from tmi_xr._accessor.base import FilePath, Labels, Methods, Names
from tmi_xr._compare import ecology
from tmi_xr._embed import methods, ordination, project
from tmi_xr._embed.inputs import Options
from tmi_xr._schema.arguments import Labelled
from tmi_xr._store import StorageOptions, location_of


class EmbeddingMethods(Methods):
    def inpca(
        self,
        n_modes: int = 3,
        *,
        pseudocount: float = 0,
        replicas: float = 0,
        sample: Names | None = None,
        state: str | None = None,
        independent: str | None = None,
        log: bool = False,
        landmarks: int | Labels | None = None,
    ) -> xr.Dataset:
        """Embed data or a model by Intensive PCA, with squared distances −2 ln Σ√(pq).

        The result has `embedding(sample, mode)`, and each mode's `eigenvalue`, `signature` (−1 is
        time-like) and `explained_stress`.

        Parameters
        ----------
        n_modes
            How many modes to keep, by falling `|eigenvalue|`. It is capped at N − 1.
        pseudocount
            Added to every cell of data. Without it, two samples that share no state are
            infinitely far apart, which is an error. A fitted model needs none.
        replicas
            n in −2(BCⁿ − 1)/n, where BC = Σ√(pq). 0 is InPCA, and 1 is the Hellinger embedding.
        sample, state
            Which dims of the data play those parts, if they have other names. Several, such as
            `sample=("run", "epoch")`, are joined into the result's `sample`, and stay as coords.
        independent
            One more dim of the data, along which each sample is a product of distributions.
        log
            Whether the data are logits or log-probabilities. They need not be normalised.
        landmarks
            How many samples to draw as landmarks, or their labels. By default the embedding is
            exact up to 20,000 samples, and uses 1,000 landmarks beyond. N or more is exact.

        Examples
        --------
        >>> import xarray as xr
        >>> coins = xr.DataArray([[1, 9], [5, 5], [9, 1]], dims=("sample", "state"))
        >>> coins.tmi.inpca(2)["signature"].values
        array([ 1, -1])
        """
        options = Options.of(pseudocount, sample, state, independent, log)
        return methods.inpca(self._obj, n_modes, options, replicas, landmarks)

    def iskl(
        self,
        n_modes: int | None = None,
        *,
        pseudocount: float = 0,
        sample: Names | None = None,
        state: str | None = None,
        independent: str | None = None,
        log: bool = False,
        axes: str = "principal",
    ) -> xr.Dataset:
        """Embed data or a model by the symmetrised KL divergence, Σ(p − q) ln(p/q).

        By default it keeps all modes: 2K for a model, in time linear in N, and up to 2(d − 1) for
        data, which need a `pseudocount` unless all samples have the same zeros. For a model,
        `axes="components"` gives (⟨Y⟩ − λ)/2, space-like, for each component, and then (⟨Y⟩ + λ)/2,
        time-like. The other arguments are as in `inpca`.

        Examples
        --------
        >>> import tmi_xr
        >>> coins = tmi_xr.make_model([[-2.0], [0.0], [0.5], [3.0]], [[-1.0, 1.0]])
        >>> coins.tmi.iskl()["signature"].values
        array([ 1, -1])
        """
        options = Options.of(pseudocount, sample, state, independent, log)
        return methods.iskl(self._obj, n_modes, options, axes)

    def pca(
        self, n_modes: int = 3, *, sample: Names | None = None, state: str | None = None
    ) -> xr.Dataset:
        """Embed a table of any real values, negative ones too, by principal components.

        Rows are not normalised, and of a model it takes q. The arguments are as in `inpca`. The
        result also has the unit `axes(mode, state)` and `state_mean`. An eigenvalue is a sum of
        squares: divide it by N − 1 for the variance.
        """
        return methods.pca(self._obj, n_modes, Options.of(sample=sample, state=state))

    def mds(
        self,
        n_modes: int = 3,
        *,
        divergence: str | None = None,
        pseudocount: float = 0,
        tree: FilePath | None = None,
        sample: Names | None = None,
        state: str | None = None,
        independent: str | None = None,
        log: bool = False,
    ) -> xr.Dataset:
        """Embed by multidimensional scaling, keeping the time-like modes.

        Call it on a DataArray of your own *squared* distances over `sample_i` and `sample_j`, which
        may be negative, or on data or a model.

        Parameters
        ----------
        n_modes
            How many modes to keep. It is capped at N − 1.
        divergence, tree
            For data or a model: "euclidean" (the default), or another kind of `divergence`.
        pseudocount, sample, state, independent, log
            As in `inpca`.

        Examples
        --------
        >>> import xarray as xr
        >>> on_a_line = [[0, 1, 25], [1, 0, 16], [25, 16, 0]]
        >>> squares = xr.DataArray(on_a_line, dims=("sample_i", "sample_j"))
        >>> squares.tmi.mds(1)["embedding"].values.ravel().round(6)
        array([-2., -1.,  3.])
        """
        options = Options.of(pseudocount, sample, state, independent, log)
        return ecology.mds(self._obj, n_modes, divergence, options, tree)

    def divergence(
        self,
        kind: str,
        *,
        pseudocount: float = 0,
        tree: FilePath | None = None,
        sample: Names | None = None,
        state: str | None = None,
        independent: str | None = None,
        log: bool = False,
    ) -> xr.DataArray:
        """Return the squared distances of all pairs, lazily, over `sample_i` and `sample_j`.

        The table is checked at once. Computing an infinite distance raises an `InputError`.

        Parameters
        ----------
        kind
            "bhattacharyya" is −2 ln BC and "hellinger" is 2 − 2·BC, where BC = Σ√(pq). "skl" is
            Σ(p − q) ln(p/q). "euclidean" is Σ(x − y)² of the values as they are. A table of up to
            10,000 samples also takes "bray_curtis", "jaccard", "aitchison", "unifrac" and
            "weighted_unifrac", whose squares are computed at once.
        tree
            For UniFrac: a Newick file, a QIIME 2 artifact, or Newick text.
        pseudocount, sample, state, independent, log
            As in `inpca`.
        """
        options = Options.of(pseudocount, sample, state, independent, log)
        return ecology.divergence(self._obj, kind, options, tree)

    def project(self, new: Labelled, reference: Labelled | None = None) -> xr.Dataset:
        """Return an embedding of new samples, in the modes of this one, which does not move.

        `new` is data, a model or a path, whose states are matched by label. `reference` is the data
        or model that was embedded. Data are read with the embedding's own options, and go through a
        reference model's `transform`. `pca` needs no reference. Nor does `mds` of your own squared
        distances: pass those from the new samples (`sample_i`) to the embedded ones (`sample_j`).
        """
        return project.project(self._obj, new, reference)

    def to_ordination(
        self, path: FilePath, *, overwrite: bool = False, storage_options: StorageOptions = None
    ) -> None:
        """Write this embedding as the text file that scikit-bio, QIIME 2 and Emperor read.

        The format cannot mark time-like modes, so they are written like the others, with a
        warning. Its "proportion explained" is PCoA's: each eigenvalue over the sum of all the
        positive ones, and 0 for a time-like mode. For a model it is of the fitted variation.

        An earlier ordination at the path or URL is replaced, and any other file only with
        `overwrite`. `storage_options` are as in `save`.
        """
        ordination.to_ordination(self._obj, location_of(path, storage_options), overwrite)
