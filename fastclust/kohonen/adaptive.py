"""A stream that is filled and clustered as it arrives."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._concurrency import reads_in_turn, trains
from .._core.data.rows import Rows
from .._core.data.spread import check_spread
from .._core.data.weights import check_weights
from .._core.distance.nearest import find_labels, total_cost
from .._core.kmeans.fit import check_n_clusters
from .._core.online.epochs import batch_weights
from .._core.runtime.threads import resolve_threads
from .._core.stream.clustering import (
    FILLING_METHODS,
    Layer,
    are_sorted,
    learn_in_order,
    learn_rows,
    open_layer,
    start_layer,
)
from .._core.stream.imputation import (
    Imputer,
    fill_rows,
    new_imputer,
    require_known_columns,
    resume_imputer,
    warn_of_unknown_columns,
    writable,
)
from .._core.validation import as_generator, check_choice
from .._estimator import CenterClusterer
from .._fields import Choice, Fields
from ..impute._state import IMPUTER_FIELDS, LAYER_FIELDS, imputer_state, layer_state, restore_parts

if TYPE_CHECKING:
    from .._core.validation import RandomState

_CLEARLY_LOWER = 0.97  # a ratio of inertias. Reordering rows that are well mixed changes it less


class AdaptiveKohonen(CenterClusterer):
    """Fill and cluster a stream in one pass, in constant memory.

    Each row is filled from the rows before it and labelled, and then corrects both the imputer and
    a Kohonen layer (Shafronenko, Volkova and Bodyanskiy, 2011). How the stream is cut into batches
    makes no difference. X may have up to 4096 columns.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters, each with one unit of the layer.
    rule : {"winner", "neighbours", "cosine"}, default="winner"
        Which units move toward a row: the nearest; all, by a kernel of their distance from the
        nearest; or all, by (1 + cos) / 2. The last draws the units together unless the clusters
        point in opposed directions.
    metric : {"euclidean", "cosine"}, default="euclidean"
        Under "cosine", the paper's, rows count by direction and centres have length 1.
    forgetting : float from 0 to 1, or "auto", default="auto"
        Each row multiplies the weight of those before it by this; 1 never forgets. Under "auto"
        each unit remembers about 500 of its own rows, and the imputer as `OnlineImputer` does.
    algorithm : {"auto", "published"}, default="auto"
        "auto" fills as `OnlineImputer` does, seeds from a buffer of the first rows, and merges and
        splits units as the stream goes. "published" is the paper's equations alone: the adaptive
        imputer, which needs standardised columns, and one step size for all units.
    neighborhood : {"gaussian", "cone", "epanechnikov", "mexican_hat", "bubble"}, default="gaussian"
        The kernel of ``rule="neighbours"``: how a unit's move depends on its distance from the
        winner, which is the unit nearest to the row.
    radius : float or "auto", default="auto"
        The width of that kernel. "auto" is about a third of the recent distance from rows to their
        winners.
    init : array-like of shape (n_clusters, n_features), optional
        By default the units start on the first distinct rows.
    shuffle : bool or "auto", default="auto"
        Whether `fit` takes the rows in a random order. "auto" takes them as they come, and so gives
        the model of `partial_fit`, unless X proves to be sorted and a random order gives a clearly
        lower inertia. It never shuffles under "published", or with `forgetting` under 1.
    random_state : int, Generator, RandomState or None, default=0
        Seeds that order, and the rows from which splits are tried.
    n_threads : int, optional
        Learning is sequential, and uses two at most. The result does not depend on it.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    cluster_centers_ : float64 ndarray of shape (n_clusters, n_features)
        Row i is the centre of the cluster with the label i.
    labels_ : int32 ndarray of shape (n_rows,)
        ``predict(X)`` for the last X, after learning from all of it; -1 for a row of NaN.
    inertia_ : float
        The weighted sum over those rows of the squared distance, or the cosine distance, to the
        nearest centre.
    filler_state_, layer_state_ : ndarray
        All that was learnt. Their sizes do not depend on the length of the stream.
    shuffled_ : bool
        Whether `fit` kept a random order.
    n_iter_ : int
        Always 1.
    n_features_in_ : int
        The number of features seen in the fit.
    feature_names_in_ : ndarray of str
        Set if X has column names.

    Examples
    --------
    >>> from fastclust import AdaptiveKohonen
    >>> model = AdaptiveKohonen(2).partial_fit([[0, 1], [10, 11], [1, 2], [11, 12]] * 50)
    >>> filled, labels = model.fill_and_cluster([[9, float("nan")], [float("nan"), 3]])
    >>> filled.round(1), labels
    (array([[ 9., 10.],
           [ 2.,  3.]]), array([1, 0], dtype=int32))
    """

    filler_state_: np.ndarray
    layer_state_: np.ndarray
    _saved = Fields(shuffled_=Choice(False, True, optional=True), **IMPUTER_FIELDS, **LAYER_FIELDS)
    _updated_in_place = ("filler_state_", "layer_state_")

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        rule: str = "winner",
        metric: str = "euclidean",
        forgetting: float | str = "auto",
        algorithm: str = "auto",
        neighborhood: str = "gaussian",
        radius: float | str = "auto",
        init: ArrayLike | None = None,
        shuffle: bool | str = "auto",
        random_state: RandomState = 0,
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.rule = rule
        self.metric = metric
        self.forgetting = forgetting
        self.algorithm = algorithm
        self.neighborhood = neighborhood
        self.radius = radius
        self.init = init
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    @trains
    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Discard what was learnt, and cluster the table X. For a stream use `partial_fit`."""
        rows = self._read_rows(X, reset=True)
        check_n_clusters(self.n_clusters, rows.n_rows)
        weights = check_weights(sample_weight, rows.n_rows)
        shuffle = check_choice("shuffle", self.shuffle, ("auto", True, False))
        self._fit_in_one_pass(rows, weights, shuffle != "auto" and bool(shuffle))
        is_table = self.algorithm == "auto" and self.forgetting in ("auto", 1)
        if shuffle == "auto" and is_table and are_sorted(self.labels_, self.n_clusters):
            in_order = dict(self.__dict__)
            self._fit_in_one_pass(rows, weights, True)
            if not self.inertia_ < _CLEARLY_LOWER * in_order["inertia_"]:
                self.__dict__.update(in_order)
        self._warn_if_empty(self.n_clusters - len(np.unique(self.cluster_centers_, axis=0)))
        return self

    @trains
    def partial_fit(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn from the next rows. Weights act on the layer; a row of weight 0 is skipped."""
        rows = self._read_rows(X, reset=not self.__sklearn_is_fitted__())
        self._learn(rows, sample_weight, (None, None))
        return self

    @trains
    def fill_and_cluster(
        self, X: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `partial_fit`, and return the filled rows and the labels that they got on arrival.

        Until a column has had its first value, it stays NaN; the paper's rule gives 0.
        """
        rows = self._read_rows(X, reset=not self.__sklearn_is_fitted__())
        out = np.empty((rows.n_rows, rows.n_features), rows.dtype), np.empty(rows.n_rows, np.int32)
        warn_of_unknown_columns(self._learn(rows, sample_weight, out), rows)
        return out

    @reads_in_turn
    def fill(self, X: ArrayLike) -> np.ndarray:
        """Return a copy of X with each NaN filled, without learning from it."""
        rows, _ = self._rows_and_centers(X)
        imputer, _ = self._resume()
        warn_of_unknown_columns(imputer, rows)
        return fill_rows(imputer, rows, resolve_threads(self.n_threads))

    def _get_state(self, checkpoint: bool) -> dict[str, Any]:
        imputer, layer = self._resume()
        state = super()._get_state(checkpoint) | imputer_state(imputer, checkpoint)
        return state | layer_state(layer, self.n_features_in_, checkpoint)

    def _set_state(self, state: dict[str, Any]) -> None:
        n_units, self.n_features_in_ = state["cluster_centers_"].shape
        if self.n_clusters != n_units:
            raise ValueError(f"cluster_centers_ has {n_units} rows, not n_clusters")
        imputer, layer = self._new_state()
        parts = imputer.parts() | layer.parts(self.n_features_in_)
        super()._set_state(restore_parts(parts, state))
        self.filler_state_, self.layer_state_ = imputer.state, layer.state

    def _new_state(self) -> tuple[Imputer, Layer]:
        layer, method = self._open_layer(None), FILLING_METHODS[self.algorithm]
        return new_imputer(method, self.forgetting, self.n_features_in_), layer

    def _open_layer(self, state: np.ndarray | None) -> Layer:
        return open_layer(
            self.n_clusters, self.n_features_in_, self.rule, self.neighborhood, self.radius,
            self.forgetting, self.algorithm, state,
        )  # fmt: skip

    def _resume(self) -> tuple[Imputer, Layer]:
        layer, method = self._open_layer(self.layer_state_), FILLING_METHODS[self.algorithm]
        return resume_imputer(
            method, self.forgetting, self.n_features_in_, self.filler_state_
        ), layer

    def _start(self, rows: Rows) -> tuple[Imputer, Layer]:
        check_spread(rows)
        imputer, layer = self._new_state()
        start_layer(layer, rows, self.init, self.random_state)
        return imputer, layer

    def _fit_in_one_pass(self, rows: Rows, weights: np.ndarray | None, shuffle: bool) -> None:
        n_threads = resolve_threads(self.n_threads)
        imputer, layer = self._start(rows)
        if shuffle:
            order = as_generator(self.random_state).permutation(rows.n_rows)
            centers = learn_in_order(imputer, layer, rows, weights, order, self.verbose, n_threads)
        else:
            centers = learn_rows(
                imputer, layer, rows, weights, (None, None), self.verbose, n_threads
            )
        require_known_columns(imputer, rows)
        self._keep(imputer, layer, centers, rows, weights)
        self.shuffled_ = shuffle

    def _learn(self, rows: Rows, sample_weight: ArrayLike | None, out: Any) -> Imputer:
        weights = batch_weights(sample_weight, rows.n_rows)
        n_threads = resolve_threads(self.n_threads)
        if self.__sklearn_is_fitted__():
            check_spread(rows, self.cluster_centers_)
            self.filler_state_ = writable(self.filler_state_, rows)
            self.layer_state_ = writable(self.layer_state_, rows)
            imputer, layer = self._resume()
        else:
            imputer, layer = self._start(rows)
        centers = learn_rows(imputer, layer, rows, weights, out, self.verbose, n_threads)
        self._keep(imputer, layer, centers, rows, weights)
        return imputer

    def _keep(
        self, imputer: Imputer, layer: Layer, centers: np.ndarray, rows: Rows, weights: Any
    ) -> None:
        n_threads = resolve_threads(self.n_threads)
        self.filler_state_, self.layer_state_ = imputer.state, layer.state
        self.cluster_centers_, self.n_iter_ = centers, 1
        self.labels_ = find_labels(rows, centers, n_threads)
        self.inertia_ = total_cost(rows, centers, self.labels_, weights, n_threads)
