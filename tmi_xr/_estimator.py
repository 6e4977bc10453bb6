"""`TMI`, a scikit-learn transformer around the public `.tmi` calls."""

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from tmi_xr._arrays import Array, Rows
from tmi_xr._errors import InputError
from tmi_xr._model import FAMILIES
from tmi_xr._schema.arguments import one_of, whole_number
from tmi_xr._schema.model import as_model
from tmi_xr._tables.from_table import from_table

_PLACING_SHARE = 0.8  # of the counts, in `score`: the share that `select` trains on


@dataclass(eq=False, repr=False)
class TMI(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turn rows of counts into λ, in a scikit-learn `Pipeline` or `GridSearchCV`.

    The input is an array, a sparse matrix or a DataFrame, with no negative value. A row of zeros
    says nothing, so it gets the mean λ of the training rows.

    Parameters
    ----------
    n_components
        K, the width of the output, which by default the data choose. Components beyond what a
        small table can hold are zero.
    family, ridge, pseudocount, baseline, dispersion, method, tol, max_iter
        As for `.tmi.fit`.
    weights
        `"total"` or `"equal"`, as for `.tmi.fit`.
    random_state
        Seeds the fit, and the split of the counts in `score`.

    Attributes
    ----------
    model_ : xarray.Dataset
        The model, with all of its `.tmi` methods. Its samples are the rows' positions.
    components_ : ndarray of shape (n_components, n_features)
        −Y, so that a feature with a large entry is commoner where that component is high.
    intercept_ : ndarray of shape (n_features,)
        The baseline's logits, so that q is `softmax(λ @ components_ + intercept_)`.
    n_iter_ : int
        How many passes the fit took.
    n_samples_seen_ : int
        How many rows were given, in all batches.
    """

    __module__ = "tmi_xr"  # so that a pickle does not name a private module

    n_components: int | str = "auto"
    _: KW_ONLY
    family: str = "gibbs"
    weights: str = "total"
    ridge: float | str = "auto"
    pseudocount: float = 0
    baseline: bool = True
    dispersion: float | str = "auto"
    method: str = "auto"
    tol: float | None = None
    max_iter: int = 1000
    random_state: int | np.random.RandomState | None = 0

    def fit(self, X: ArrayLike | sparse.sparray, y: object = None) -> Self:
        """Fit the model to the rows of `X`. `y` is ignored."""
        options = self.get_params()
        if (wanted := options.pop("n_components")) != "auto":
            wanted = whole_number("n_components, if not 'auto',", wanted)
        family = FAMILIES[one_of("family", self.family, FAMILIES)]
        del options["random_state"]
        rows = self._checked(X, reset=True, ensure_min_features=2)
        if not (table := self._table(rows)):
            raise InputError("Every row of X is empty, so there is nothing to fit.")
        most = min(table.sizes["sample"], table.sizes["state"] - family.normalised)
        size = wanted if wanted == "auto" else min(wanted, most)
        model = table.tmi.fit(size, rng=self._seed(), progress=False, **options)
        self._keep(model, model.sizes["component"] if wanted == "auto" else wanted)
        self.n_samples_seen_ = rows.shape[0]
        return self

    def fit_transform(self, X: ArrayLike | sparse.sparray, y: object = None) -> Array:
        """Fit the model, and return the λ that the fit gave each row."""
        self.fit(X)
        return self._coordinates(self.model_, self.n_samples_seen_)

    def partial_fit(self, X: ArrayLike | sparse.sparray, y: object = None) -> Self:
        """Add rows to the model by `.tmi.update`, without the earlier ones. `y` is ignored.

        The first batch is fitted, and settles the number of components and the dispersion.
        """
        if not hasattr(self, "model_"):
            return self.fit(X)
        rows = self._checked(X, reset=False)
        if table := self._table(rows):
            table = table.assign_coords(sample=table["sample"] + self.n_samples_seen_)
            solver = {name: getattr(self, name) for name in ("method", "tol", "max_iter")}
            model = self.model_.tmi.update(table, rng=self._seed(), progress=False, **solver)
            self._keep(model, self._n_features_out)
        self.n_samples_seen_ += rows.shape[0]
        return self

    @staticmethod
    def model_of(pipeline: Pipeline) -> xr.Dataset:
        """Return the model in a fitted pipeline, with states named by the steps before it.

        A `CountVectorizer` hands on bare numbers, so `model_` has no words to show. This has.

        Examples
        --------
        >>> from sklearn.feature_extraction.text import CountVectorizer
        >>> from sklearn.pipeline import make_pipeline
        >>> pipeline = make_pipeline(CountVectorizer(), TMI(1)).fit(["cat cat", "dog dog"])
        >>> TMI.model_of(pipeline)["state"].values.tolist()
        ['cat', 'dog']
        """
        steps = [step for _, step in getattr(pipeline, "steps", ())]
        if not (places := [at for at, step in enumerate(steps) if isinstance(step, TMI)]):
            raise InputError("Pass a Pipeline with a TMI step, such as a search's best_estimator_.")
        check_is_fitted(own := steps[places[0]])
        if not places[0]:
            return own.model_
        return own.model_.assign_coords(state=pipeline[: places[0]].get_feature_names_out())

    def transform(self, X: ArrayLike | sparse.sparray) -> Array:
        """Return λ for each row, with Y held fixed."""
        check_is_fitted(self)
        rows = self._checked(X, reset=False)
        table = self._table(rows)
        placed = self._placed(table) if table else self.model_.isel(sample=[])
        return self._coordinates(placed, rows.shape[0])

    def inverse_transform(self, X: ArrayLike | sparse.sparray) -> Array:
        """Return q for each row of λ: shares in the Gibbs family, and rates in the Poisson."""
        check_is_fitted(self)
        points = check_array(X)
        if points.shape[1] != self._n_features_out:
            raise InputError(
                f"λ must have {self._n_features_out} columns, not {points.shape[1]}. Pass what "
                "transform gave."
            )
        at = xr.DataArray(points[:, : self.model_.sizes["component"]], dims=("row", "component"))
        return self.model_.tmi.reconstruct(at=at).values

    def score(self, X: ArrayLike | sparse.sparray, y: object = None) -> float:
        """Return the mean ln q of held-out counts, which is −ln(perplexity). Higher is better.

        Each row is placed by a random 80% of its counts and scored on the rest, so that more
        components do not always win. Values that are not whole numbers cannot be split: such rows
        are placed and scored whole, which favours more components.
        """
        check_is_fitted(self)
        rows = self._checked(X, reset=False)
        placing = scored = self._table(rows)
        if scored and not ((rows.data if sparse.issparse(rows) else rows) % 1).any():
            parts = scored.tmi.split(_PLACING_SHARE, rng=self._seed())
            filled = np.all([part.tmi.summary()["depth"] > 0 for part in parts], axis=0)
            placing, scored = (part.isel(sample=filled) for part in parts)
        if not placing or not placing.sizes["sample"]:
            raise InputError("These rows have too few counts to be scored. Pass more of them.")
        found = self._placed(placing).tmi.score(scored, refit=False)
        return -float(np.log(found["perplexity"]))

    def _keep(self, model: xr.Dataset, width: int) -> None:
        self.model_, extensive = model, model["extensive"].values
        self.components_ = np.pad(-extensive, [(0, width - len(extensive)), (0, 0)])
        self.intercept_ = -as_model(model).offset
        self.n_iter_ = model.attrs["n_iter"]

    def _checked(self, X: ArrayLike | sparse.sparray, **options: int) -> Rows:
        return validate_data(self, X, accept_sparse="csr", ensure_non_negative=True, **options)

    def _table(self, rows: Rows) -> xr.Dataset | None:
        """Return the rows that hold something, labelled by position, or None."""
        if not len(filled := np.flatnonzero(rows.sum(axis=1))):
            return None
        rows = rows if len(filled) == rows.shape[0] else rows[filled]
        return from_table(rows, sample=filled, state=getattr(self, "feature_names_in_", None))

    def _placed(self, table: xr.Dataset) -> xr.Dataset:
        with warnings.catch_warnings():
            # Every large test set has such rows, and a search tries poor models on purpose.
            warnings.filterwarnings("ignore", "The model explains .* worse than its mean profile")
            return self.model_.tmi.transform(table)

    def _coordinates(self, placed: xr.Dataset, n_rows: int) -> Array:
        result = np.zeros((n_rows, self._n_features_out))
        mean = self.model_["intensive"].mean("sample")
        result[:, : len(mean)] = mean
        result[placed["sample"].values, : len(mean)] = placed["intensive"].values
        return result

    def _seed(self) -> int | None:
        given = self.random_state
        return given.randint(2**31 - 1) if isinstance(given, np.random.RandomState) else given

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags
