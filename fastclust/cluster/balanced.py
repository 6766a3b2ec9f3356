"""K-means with limits on the clusters' sizes."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .._concurrency import reads, trains
from .._core.balanced.assignment import assign_within, count_usable, with_scaled_weights
from .._core.balanced.fit import fit_balanced
from .._core.balanced.limits import check_limits
from .._core.runtime.threads import resolve_threads
from .._estimator import CenterClusterer
from .._fields import Fields
from .kmeans import bind_init

if TYPE_CHECKING:
    from .._core.validation import RandomState


class BalancedKMeans(CenterClusterer):
    """K-means whose clusters are of equal size, or of sizes within limits.

    The limits hold exactly for `labels_`. `predict` gives each new row its nearest centre, whatever
    the sizes; `assign` labels a new batch under the limits.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    size_min, size_max : int, "auto" or None, default="auto"
        The fewest and the most rows of a cluster. If both are "auto", the sizes are equal, or
        differ by one row. Otherwise "auto" and None set no limit. Sizes count rows, whatever
        their weights.
    init : {"auto", "k-means++", "random", "hierarchical"}, array-like or callable, default="auto"
        As for `KMeans`. "auto" tries the result of `KMeans`, and cuts of the rows into equal parts.
    n_init : int or "auto", default="auto"
        The number of starts. They compete on samples of a large table. "auto" is 1 to 10, fewer
        where the clusters are many.
    max_iter : int, default=300
        The most iterations of a start, on each sample and then on all rows. Each moves the centres
        to the means of their rows, and shares out the rows again within the limits.
    tol : float, default=1e-4
        Stop when moving the centres would lower the inertia by less than about this share. On a
        small table the best start then goes on until no label changes.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" is spherical k-means: rows count by direction, and centres have length 1.
    random_state : int, Generator or RandomState, optional
        Seeds the starts and the samples on which they compete. An int makes the result repeatable.
    n_threads : int, optional
        By default, all the cores that the process may use. The result does not depend on it.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        Row i is the centre of the cluster with the label i.
    labels_ : int32 ndarray of shape (n_rows,)
        The labels of the lowest inertia for these centres, among all that meet the limits. A row of
        NaN gets -1, and counts toward no size.
    inertia_ : float
        The weighted sum over all rows of the squared distance, or the cosine distance, to the
        centre in `labels_`.
    n_iter_ : int
        The iterations over all rows.
    n_features_in_ : int
        The number of features seen in the fit.
    feature_names_in_ : ndarray of str
        Set if X has column names.

    Examples
    --------
    >>> from fastclust import BalancedKMeans
    >>> X = [[1], [2], [3], [4], [20], [21]]
    >>> BalancedKMeans(2, init=[[0], [20]]).fit(X).labels_
    array([0, 0, 0, 1, 1, 1], dtype=int32)
    """

    _saved = Fields()

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        size_min: int | Literal["auto"] | None = "auto",
        size_max: int | Literal["auto"] | None = "auto",
        init: str | ArrayLike | Callable[..., ArrayLike] = "auto",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        metric: str = "euclidean",
        random_state: RandomState = None,
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.size_min = size_min
        self.size_max = size_max
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.metric = metric
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    @trains
    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of X, dense or sparse. `sample_weight` scales their distances."""
        fit = fit_balanced(
            self._read_rows(X, reset=True),
            self.n_clusters,
            size_min=self.size_min,
            size_max=self.size_max,
            sample_weight=sample_weight,
            init=bind_init(self.init, X, self.n_clusters),
            n_init=self.n_init,
            max_iter=self.max_iter,
            tol=self.tol,
            random_state=self.random_state,
            n_threads=self.n_threads,
            verbose=self.verbose,
        )
        self.cluster_centers_, self.labels_ = fit.centers, fit.labels
        self.inertia_, self.n_iter_ = fit.inertia, fit.n_iter
        return self

    @reads
    def assign(
        self,
        X: ArrayLike,
        *,
        size_min: int | Literal["auto"] | None = "auto",
        size_max: int | Literal["auto"] | None = "auto",
        sample_weight: ArrayLike | None = None,
    ) -> np.ndarray:
        """Share a batch of rows among the fitted centres, at the lowest inertia within limits.

        Return each row's cluster. `size_min` and `size_max` count the rows of this batch alone. If
        neither is given, they are the model's. `sample_weight` scales the rows' distances.
        """
        rows, centers = self._rows_and_centers(X)
        n_threads, weights = resolve_threads(self.n_threads), rows.weigh(sample_weight)
        if size_min == size_max == "auto":
            size_min, size_max = self.size_min, self.size_max
        if not (n_usable := count_usable(rows, n_threads)):
            return np.full(rows.n_rows, -1, np.int32)
        limits = check_limits(size_min, size_max, n_usable, len(centers))
        prices = np.zeros(len(centers) + 1)
        return assign_within(with_scaled_weights(rows, weights), centers, prices, limits, n_threads)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
