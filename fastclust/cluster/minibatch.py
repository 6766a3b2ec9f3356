"""Mini-batch k-means."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .. import _kernels
from .._concurrency import trains
from .._core.data.weights import check_weights
from .._core.distance.nearest import find_labels, total_cost
from .._core.kmeans.minibatch import absorb, adopt_edits, damp_wild_rows, fit_minibatch
from .._core.kmeans.sums import cluster_counts, cluster_weights
from .._core.runtime.threads import resolve_threads
from .._estimator import CenterClusterer
from .._fields import Array, Fields, Number
from ._k_search import fit_auto
from .kmeans import bind_init

if TYPE_CHECKING:
    from .._core.validation import RandomState

_REMOVED_WEIGHT = 2  # its column in a line of sums; see sums.pxd

_INERTIA_JUMP = 4  # only a batch that costs so much more than the last is searched for wild rows


class MiniBatchKMeans(CenterClusterer):
    """K-means on small batches of rows: an approximation for large tables, and for streams.

    Parameters
    ----------
    n_clusters : int or "auto", default=8
        "auto" lets `choose_k` pick from 2 to at most 40; `n_clusters_` tells which.
    batch_size : int or "auto", default="auto"
        Rows per step of `fit`. "auto" is 8 for each cluster, at least 4096, and more for very
        sparse rows. If that is half the rows, it is all of them, and the steps are Lloyd's
        iterations.
    init : {"k-means++", "random", "hierarchical"}, array-like or callable, default="k-means++"
        As in `KMeans`.
    n_init : int or "auto", default="auto"
        Runs from different starts, of which the best is kept. "auto" is 1.
    max_iter : int, default=100
        The most passes over X that the batches of `fit` may add up to.
    tol : float, default=1e-2
        Stop when, over the later half of the steps, the centres' mean squared move is within
        `tol` times the rows' mean squared distance to their centre.
    refine : bool or "auto", default="auto"
        Improve the start as `KMeans` does. "auto" refines up to 64 clusters of dense rows, unless
        you give the start.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" is spherical k-means: rows count by direction, and centres have length 1.
    random_state : int, Generator or RandomState, optional
        Seeds the start and the choice of rows for each batch. An int makes the result repeatable.
    n_threads : int, optional
        By default, all the cores that the process may use. The result does not depend on it.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        Row i is the centre of the cluster with the label i.
    labels_ : int32 ndarray of shape (n_rows,)
        Equal to ``predict(X)`` for the X of the latest call; -1 for a row of NaN.
    inertia_ : float
        The weighted sum over those rows of the squared distance, or the cosine distance, to the
        nearest centre.
    counts_ : ndarray of shape (n_clusters,)
        The weight of all the rows that each cluster has received.
    n_steps_ : int
        Batches so far.
    n_iter_ : int
        The passes over X that the batches of `fit` came to, rounded up.
    n_features_in_ : int
        The number of features seen in the fit.
    feature_names_in_ : ndarray of str
        Set if X has column names.

    Examples
    --------
    >>> from fastclust import MiniBatchKMeans
    >>> model = MiniBatchKMeans(2, init=[[0], [9]])
    >>> model.partial_fit([[0], [2], [10]]).partial_fit([[4], [11]]).cluster_centers_
    array([[ 2. ],
           [10.5]])
    """

    n_steps_: int
    _sums: np.ndarray
    _summed_centers: np.ndarray
    # A user may have set cluster_centers_ on a new model, which has none of these, or given it
    # more or fewer rows than were summed. `removed_weights` bound the rounding left in the sums.
    _saved = Fields(
        n_steps_=Number(int, 0, optional=True),
        inertia_before_glitch=Number(float, attribute="_inertia_before_glitch", optional=True),
        summed_centers=Array(
            float, "summed", "features", attribute="_summed_centers", optional=True
        ),
        cluster_weights=Array(np.float64, "summed", optional=True),
        cluster_rows=Array(np.float64, "summed", optional=True),
        removed_weights=Array(np.float64, "summed", optional=True),
        feature_sums=Array(np.float64, "summed", "features", optional=True),
        feature_weights=Array(np.float64, "summed", "features", optional=True),  # only after NaN
    )

    def __init__(
        self,
        n_clusters: int | Literal["auto"] = 8,
        *,
        batch_size: int | str = "auto",
        init: str | ArrayLike | Callable[..., ArrayLike] = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 100,
        tol: float = 1e-2,
        refine: bool | str = "auto",
        metric: str = "euclidean",
        random_state: RandomState = None,
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.batch_size = batch_size
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.refine = refine
        self.metric = metric
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    @trains
    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of X, dense or sparse, each counting `sample_weight` times."""
        self._start(X, sample_weight)
        self._warn_if_empty(int((cluster_counts(self._sums) == 0).sum()))
        return self

    @trains
    def partial_fit(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Move each centre to the mean of all the rows that it has won, these included.

        On a new model this is `fit`, so the first batch needs at least `n_clusters` rows.
        """
        if "_sums" not in self.__dict__:
            self._start(X, sample_weight)
            return self
        rows, centers = self._rows_and_centers(X)
        weights = check_weights(sample_weight, rows.n_rows)
        n_threads = resolve_threads(self.n_threads)
        sums = adopt_edits(self._sums, self._summed_centers, centers)

        def learn(shares: np.ndarray | None) -> None:
            moved, self._sums = absorb(rows, shares, centers, sums, n_threads)
            self.cluster_centers_, self._summed_centers = moved, moved.copy()
            self.labels_ = find_labels(rows, moved, n_threads)
            self.inertia_ = total_cost(rows, moved, self.labels_, weights, n_threads)

        # A glitch inflates `inertia_`, which would hide another in the next batch.
        last_inertia = self.__dict__.get("inertia_")
        usual_inertia = self.__dict__.pop("_inertia_before_glitch", last_inertia) or 0
        learn(weights)
        if self.inertia_ > _INERTIA_JUMP * usual_inertia and not rows.is_cosine:
            damped = damp_wild_rows(rows, weights, centers, sums, n_threads)
            if damped is not None:
                learn(damped)
                self._inertia_before_glitch = float(usual_inertia)
        self.n_steps_ += 1
        return self

    @property
    def counts_(self) -> np.ndarray:
        return cluster_weights(self._sums).copy()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _get_state(self, checkpoint: bool) -> dict[str, Any]:
        if "_sums" not in self.__dict__:
            return super()._get_state(checkpoint)
        features = self._sums[:, _kernels.means.FIRST_FEATURE :]
        sums, weights = np.hsplit(features, [self.n_features_in_])
        return super()._get_state(checkpoint) | {
            "cluster_weights": cluster_weights(self._sums),
            "cluster_rows": cluster_counts(self._sums),
            "removed_weights": self._sums[:, _REMOVED_WEIGHT],
            "feature_sums": sums,
            "feature_weights": weights if weights.size else None,
        }

    def _set_state(self, state: dict[str, Any]) -> None:
        needed = self._saved.keys() - {"feature_weights", "inertia_before_glitch"}
        absent = [state.get(name) is None for name in needed]
        if all(absent):
            return super()._set_state(state)
        if any(absent):
            raise ValueError("some of the sums are missing")
        sums, weights = state.pop("feature_sums"), state.pop("feature_weights", None)
        leading = np.zeros((len(sums), _kernels.means.FIRST_FEATURE))
        self._sums = np.hstack([leading, sums] + ([] if weights is None else [weights]))
        cluster_weights(self._sums)[:] = state.pop("cluster_weights")
        cluster_counts(self._sums)[:] = state.pop("cluster_rows")
        self._sums[:, _REMOVED_WEIGHT] = state.pop("removed_weights")
        super()._set_state(state)

    def _start(self, X: ArrayLike, sample_weight: ArrayLike | None) -> None:
        self.__dict__.pop("_inertia_before_glitch", None)
        if isinstance(self.n_clusters, str):
            fit_auto(self, X, sample_weight)
            return
        fit = fit_minibatch(
            self._read_rows(X, reset=True, allow_chunked=True),
            self.n_clusters,
            sample_weight=sample_weight,
            init=bind_init(self.init, X, self.n_clusters),
            n_init=self.n_init,
            batch_size=self.batch_size,
            max_iter=self.max_iter,
            tol=self.tol,
            refine=self.refine,
            random_state=self.random_state,
            n_threads=self.n_threads,
            verbose=self.verbose,
        )
        self.cluster_centers_, self.labels_, self.inertia_ = fit.centers, fit.labels, fit.inertia
        self._sums, self.n_steps_, self.n_iter_ = fit.sums, fit.n_steps, fit.n_iter
        self._summed_centers = fit.centers.copy()  # shows whether the user has edited them since
