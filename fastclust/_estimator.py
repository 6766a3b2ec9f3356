"""What the estimators share: scikit-learn's conventions over the engine."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ._concurrency import reads, training_lock, trains
from ._core.chunked.opening import WHOLE_ROWS, chunked_rows
from ._core.data.inputs import check_labels, column_names, empty_frame, is_dask, is_frame, is_sparse
from ._core.data.rows import METRICS, Rows, as_centers, as_rows
from ._core.data.spread import check_spread
from ._core.data.weights import check_weights
from ._core.distance.center_cache import CenterCache, cached_centers
from ._core.distance.nearest import all_distances, find_labels, look_up
from ._core.kmeans.sums import nearest_cost
from ._core.runtime.threads import resolve_threads
from ._core.warning import warn
from ._fields import Array, Field, Fields, Number


def _as_list(names: Any) -> list[Any]:
    return np.asarray(names, object).tolist()


class Estimator(BaseEstimator):
    """An estimator that threads can share, and whose fitted state can be saved.

    A subclass marks its public methods with `trains` or `reads`, and lists its state in `_saved`.
    """

    _saved = Fields()
    _updated_in_place: tuple[str, ...] = ()  # arrays that a trainer writes into

    @trains
    def set_params(self, **params: Any) -> Self:
        """Set parameters, as in scikit-learn. It waits for a fit in another thread to finish."""
        return super().set_params(**params)

    @classmethod
    def _saved_fields(cls) -> dict[str, Field]:
        """Return the fields of this class and its bases, the bases' first."""
        declared = (vars(base).get("_saved", {}) for base in reversed(cls.__mro__))
        return {name: field for fields in declared for name, field in fields.items()}

    def _get_state(self, checkpoint: bool) -> dict[str, Any]:
        """Return a fitted model's values for its fields. Extend it to unpack a kernel's layout."""
        return {
            name: self.__dict__[field.attribute or name]
            for name, field in self._saved_fields().items()
            if (field.attribute or name) in self.__dict__ and (checkpoint or not field.holds_rows)
        }

    def _set_state(self, state: dict[str, Any]) -> None:
        """Take on checked values. Extend it to pack them, or to check what fields cannot say."""
        fields = self._saved_fields()
        self.__dict__.update({fields[name].attribute or name: state[name] for name in state})

    def __getstate__(self) -> dict[str, Any]:
        if not self._updated_in_place:
            return dict(super().__getstate__())
        with training_lock(self):
            state = dict(super().__getstate__())
            return state | {k: state[k].copy() for k in self._updated_in_place if k in state}


class RowEstimator(Estimator):
    """An estimator whose input the engine reads. NaN is allowed unless a tag says otherwise."""

    n_features_in_: int
    n_threads: int | None
    _saved = Fields(
        n_features_in_=Number(int, 1, dimension="features"),
        feature_names_in_=Array(None, "features", optional=True),
    )

    def _read_rows(self, X: Any, *, reset: bool, allow_chunked: bool = False) -> Rows:
        """Check X. With `reset`, record its columns; without, require a fit and the same ones.

        With `allow_chunked`, Dask collections and large stored arrays come in chunks.
        """
        state, metric = self.__dict__, getattr(self, "metric", "euclidean")
        if (  # the usual prediction, in which each check would show
            not reset
            and type(X) is np.ndarray
            and X.shape[1:] == (state.get("n_features_in_"),)
            and X.dtype.char in "fd"
            and 0 < X.nbytes <= WHOLE_ROWS
            and metric in METRICS
            and "feature_names_in_" not in state
        ):
            return Rows(X, metric == "cosine")
        if not reset and "n_features_in_" not in state:
            check_is_fitted(self, "n_features_in_")
        # A large array may be a view of a mapped file.
        if allow_chunked and (type(X) is not np.ndarray or X.nbytes > WHOLE_ROWS):
            chunked = chunked_rows(X, metric, self.n_threads)
            if chunked is not None:
                validate_data(self, chunked.header, reset=reset, skip_check_array=True)
                return chunked
        allow_sparse = is_sparse(X) and get_tags(self).input_tags.sparse
        try:
            rows = as_rows(X, metric, allow_sparse=allow_sparse)
        except (TypeError, ValueError):
            if not reset and is_frame(X) and self._has_other_columns(column_names(X)):
                validate_data(self, X, reset=False, skip_check_array=True)  # the likelier cause
            raise
        # scikit-learn's checks take far longer than a small prediction.
        names = state.get("feature_names_in_")
        if rows.columns is None:
            if names is None and (reset or rows.n_features == self.n_features_in_):
                self.n_features_in_ = rows.n_features
                return rows
            X = np.empty((0, rows.n_features))
        elif not reset and names is not None and _as_list(rows.columns) == names.tolist():
            return rows
        elif _as_list(rows.columns) != _as_list(column_names(X)):  # it has a column of vectors
            X = empty_frame(X, rows.columns)
        validate_data(self, X, reset=reset, skip_check_array=True)
        return rows

    def _has_other_columns(self, columns: Any) -> bool:
        fitted = self.__dict__.get("feature_names_in_", ())
        return {str(name).split("[")[0] for name in columns} != {n.split("[")[0] for n in fitted}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class RowClassifier(ClassifierMixin, RowEstimator):
    """A classifier whose input the engine reads."""

    _saved = Fields(classes_=Array(None, "classes"))

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of the rows whose class is predicted rightly."""
        check_labels(y, "y")
        predicted, truth = self.predict(X), np.asarray(y)
        kinds = {predicted.dtype.kind, truth.dtype.kind}
        is_plain = truth.shape == predicted.shape and (kinds <= set("iub") or kinds <= set("UT"))
        if is_plain:  # scikit-learn's checks outlast the prediction
            weights = check_weights(sample_weight, len(truth))
            return float(np.average(predicted == truth, weights=weights))

        from sklearn.metrics import accuracy_score

        return accuracy_score(y, predicted, sample_weight=sample_weight)


class CentersMixin(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    """For an estimator with `cluster_centers_` and `labels_`, whose `transform` gives distances."""

    cluster_centers_: np.ndarray

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        raise NotImplementedError

    @trains
    def fit_predict(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    fit_transform = trains(TransformerMixin.fit_transform)  # no other fit may come in between

    def __getstate__(self) -> dict[str, Any]:
        """Leave out lazy labels: they would bring all of X along, or need its cluster."""
        state = super().__getstate__()
        if is_dask(state.get("labels_")):
            return {name: value for name, value in state.items() if name != "labels_"}
        return state

    @cached_property
    def labels_(self) -> np.ndarray:
        """Each row's cluster. A fit stores it, so this runs only for a model that has none."""
        check_is_fitted(self)
        raise AttributeError(
            f"This {type(self).__name__} has no labels_. The lazy labels of a fit on Dask are not "
            "saved, pickled or copied. Call predict(X) to get them again."
        )

    @property
    def n_clusters_(self) -> int:
        """The number of fitted centres."""
        return len(self.cluster_centers_)

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "cluster_centers_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class CenterClusterer(CentersMixin, ClusterMixin, RowEstimator):
    """A clusterer that gives each row to the nearest of `cluster_centers_`."""

    _saved = Fields(
        cluster_centers_=Array(float, "clusters", "features"),
        labels_=Array(np.int32, "rows", low=-1, optional=True),
        inertia_=Number(float, optional=True),
        n_iter_=Number(int, 0, optional=True),
    )

    @reads
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return each row's nearest centre as int32; -1 for a row with nothing observed."""
        if "cluster_centers_" not in self.__dict__:
            check_is_fitted(self, "cluster_centers_")
        rows = self._read_rows(X, reset=False, allow_chunked=True)
        n_threads = resolve_threads(self.n_threads)
        if (labels := look_up(rows, self.cluster_centers_, n_threads)) is not None:
            return labels
        centers = cached_centers(self, "cluster_centers_", rows.n_features)
        check_spread(rows, centers.values if isinstance(centers, CenterCache) else centers)
        return rows.per_row(find_labels, centers, n_threads=n_threads)

    @reads
    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the distance from each row to each centre."""
        rows, centers = self._rows_and_centers(X, allow_chunked=True)
        return rows.per_row(all_distances, centers, n_threads=resolve_threads(self.n_threads))

    @reads
    def score(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """Return minus the weighted inertia of X, so that higher is better."""
        rows, centers = self._rows_and_centers(X, allow_chunked=True)
        n_threads = resolve_threads(self.n_threads)
        return -rows.fold(nearest_cost, rows.weigh(sample_weight), centers, n_threads=n_threads)

    def _get_state(self, checkpoint: bool) -> dict[str, Any]:
        state = super()._get_state(checkpoint)
        if "cluster_centers_" in state:  # a user may have set them on a new model
            state.setdefault("n_features_in_", np.shape(state["cluster_centers_"])[-1])
        return state

    def _rows_to_predict(self, X: Any, allow_chunked: bool) -> Rows:
        if "cluster_centers_" not in self.__dict__:
            check_is_fitted(self, "cluster_centers_")
        return self._read_rows(X, reset=False, allow_chunked=allow_chunked)

    def _rows_and_centers(self, X: Any, allow_chunked: bool = False) -> tuple[Rows, np.ndarray]:
        rows = self._rows_to_predict(X, allow_chunked)
        # Users set `cluster_centers_` themselves, so it is checked like any input.
        centers = as_centers(self.cluster_centers_, rows.n_features, "cluster_centers_")
        check_spread(rows, centers)
        return rows, centers

    def _warn_if_empty(self, n_empty: int) -> None:
        if n_empty:
            k = len(self.cluster_centers_)
            warn(
                f"Number of distinct clusters ({k - n_empty}) found smaller than n_clusters ({k}): "
                "X has no more distinct rows than that, if NaN matches any value. "
                "Ask for fewer clusters.",
                ConvergenceWarning,
            )
