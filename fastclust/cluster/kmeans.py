"""K-means."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .._concurrency import trains
from .._core.data.inputs import is_chunked, is_dask, is_frame
from .._core.data.rows import as_rows
from .._core.kmeans.fit import fit_kmeans
from .._estimator import CenterClusterer
from .._fields import Fields, Number
from ._k_search import fit_auto

if TYPE_CHECKING:
    from .._core.validation import RandomState


class KMeans(CenterClusterer):
    """K-means clustering.

    Parameters
    ----------
    n_clusters : int or "auto", default=8
        "auto" lets `choose_k` pick from 2 to at most 40; `n_clusters_` tells which.
    init : {"auto", "k-means++", "random", "hierarchical"}, array-like or callable, default="auto"
        Greedy k-means++, random rows, `hierarchical_centers`, the centres themselves, or a
        function of ``(X, n_clusters, random_state)`` that returns them. "auto" is k-means++, or
        hierarchical where many clusters of a large table are refined.
    n_init : int or "auto", default="auto"
        Runs from different starts, of which the best is kept. "auto" is 1, or 10 for random or
        callable starts that are not refined.
    max_iter : int, default=300
        The most iterations of a run, not counting the search of `refine`. Each gives every row its
        nearest centre, and moves each centre to the mean of its rows.
    tol : float, default=1e-4
        Stop when the centres' summed squared moves fall to `tol` times the features' mean
        variance, or when no label changes. A refined fit of many clusters also stops when a
        move would gain less than about `tol` times the inertia.
    algorithm : {"auto", "lloyd", "hamerly", "elkan", "hartigan"}, default="auto"
        "lloyd" measures every row in every iteration, and the others skip what bounds prove
        unchanged. All give Lloyd's result, but "hartigan" then goes on to move single rows while
        that lowers the inertia, for up to `max_iter` more rounds. It needs dense, Euclidean rows
        without NaN.
    refine : bool or "auto", default="auto"
        Escape local optima before the final iterations, by moving centres from where they help
        least to where they help most. On large inputs the search works on an importance sample.
        "auto" refines unless the start is hierarchical or your own.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" is spherical k-means: rows count by direction, and centres have length 1.
    random_state : int, Generator or RandomState, optional
        Seeds the start and the search of `refine`. An int makes the result repeatable.
    n_threads : int, optional
        By default, all the cores that the process may use. The result does not depend on it.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        Row i is the centre of the cluster with the label i.
    labels_ : int32 ndarray of shape (n_rows,)
        Always equal to ``predict(X)``; -1 for a row of NaN.
    inertia_ : float
        The weighted sum over all rows of the squared distance, or the cosine distance, to the
        nearest centre.
    n_iter_ : int
        The iterations of the run that was kept, with any rounds of "hartigan".
    n_distances_ : int
        The distances between rows and centres that those iterations took.
    n_features_in_ : int
        The number of features seen in the fit.
    feature_names_in_ : ndarray of str
        Set if X has column names.

    Examples
    --------
    >>> from fastclust import KMeans
    >>> X = [[1, 1], [2, 2], [3, 0], [7, 3], [8, 4]]
    >>> KMeans(2, init=[[1, 1], [3, 0]]).fit(X).cluster_centers_
    array([[2. , 1. ],
           [7.5, 3.5]])
    """

    _saved = Fields(n_distances_=Number(int, 0, optional=True))

    def __init__(
        self,
        n_clusters: int | Literal["auto"] = 8,
        *,
        init: str | ArrayLike | Callable[..., ArrayLike] = "auto",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        algorithm: str = "auto",
        refine: bool | str = "auto",
        metric: str = "euclidean",
        random_state: RandomState = None,
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.algorithm = algorithm
        self.refine = refine
        self.metric = metric
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    @trains
    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of X, dense or sparse, each counting `sample_weight` times."""
        if isinstance(self.n_clusters, str):
            return fit_auto(self, X, sample_weight)
        fit = fit_kmeans(
            self._read_rows(X, reset=True, allow_chunked=self.algorithm != "hartigan"),
            self.n_clusters,
            sample_weight=sample_weight,
            init=bind_init(self.init, X, self.n_clusters),
            n_init=self.n_init,
            max_iter=self.max_iter,
            tol=self.tol,
            algorithm=self.algorithm,
            refine=self.refine,
            random_state=self.random_state,
            n_threads=self.n_threads,
            verbose=self.verbose,
        )
        self.cluster_centers_, self.labels_, self.inertia_ = fit.centers, fit.labels, fit.inertia
        self.n_iter_, self.n_distances_ = fit.n_iter, fit.n_distances
        self._warn_if_empty(fit.n_empty)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = self.algorithm != "hartigan"
        return tags


def bind_init(init: Any, X: Any, n_clusters: int) -> Any:
    """Turn a callable `init` of scikit-learn's form into a function of a generator."""
    if not callable(init):
        return init
    if isinstance(X, list | tuple) or (is_frame(X) and not is_dask(X) and not is_chunked(X)):
        rows = as_rows(X)
        X = rows.take(np.arange(rows.n_rows))  # an array, as scikit-learn passes
    return lambda rng: init(X, n_clusters, random_state=np.random.RandomState(rng.integers(2**32)))
