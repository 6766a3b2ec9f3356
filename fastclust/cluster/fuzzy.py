"""Fuzzy c-means."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from .._concurrency import reads, trains
from .._core.data.rows import Rows
from .._core.fuzzy.fit import FuzzyFit, check_m, fit_fuzzy
from .._core.fuzzy.memberships import MAX_M, Model, describe_rows, fuzzy_cost, fuzzy_labels
from .._core.fuzzy.norms import Norm
from .._core.runtime.threads import resolve_threads
from .._core.warning import warn
from .._estimator import CenterClusterer
from .._fields import Array, Fields, Number
from ._k_search import fit_auto
from .kmeans import bind_init

if TYPE_CHECKING:
    from .._core.validation import RandomState


class FuzzyCMeans(CenterClusterer):
    """Fuzzy c-means: each row belongs to every cluster, by memberships that sum to 1.

    The fit minimises the sum of ``membership ** m * distance ** 2``, and stores no memberships.

    Parameters
    ----------
    n_clusters : int or "auto", default=8
        "auto" lets `choose_k` pick from 2 to at most 40; `n_clusters_` tells which.
    m : float or "auto", default="auto"
        The fuzzifier, above 1 and at most 50. Near 1 the clusters are crisp; too high a value
        merges centres. "auto" takes the first of 2, 1.5, 1.3, 1.2, 1.1, 1.05 ... 1.001 that keeps
        them apart. A number is obeyed, with a warning if centres merge.
    norm : {"euclidean", "diagonal", "mahalanobis", "gustafson-kessel"}, default="euclidean"
        "diagonal" gives each column a variance of 1, and "mahalanobis" also removes correlations.
        "gustafson-kessel" learns the shape of each cluster.
    init : {"k-means++", "random", "hierarchical"}, array-like or callable, default="k-means++"
        A refined k-means on an importance sample, random rows, the centres themselves, or a
        function of ``(X, n_clusters, random_state)`` that returns them. Given centres are used as
        they are, unless some coincide.
    max_iter : int, default=300
        The most iterations at each `m` that is tried. Each computes the memberships, and moves the
        centres to the means that those weight.
    tol : float, default=1e-4
        Stop when the centres' summed squared moves fall to `tol` times the features' mean variance.
    noise : bool or float, default=False
        Add a noise cluster, which is this far from every row. Rows farther than that from every
        centre hardly pull on them, and get the label -1. True picks the distance.
    second_pass : bool or float, default=False
        Cluster again the rows whose highest membership is under this threshold, and append the
        centres that stand apart from the others. True takes the most ambiguous tenth of the rows.
    random_state : int, Generator or RandomState, optional
        Seeds the start and any second pass. An int makes the result repeatable.
    n_threads : int, optional
        By default, all the cores that the process may use. The result does not depend on it.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_centers, n_features)
        Those of a second pass come last.
    labels_ : int32 ndarray of shape (n_rows,)
        Always equal to ``predict(X)``; -1 for noise and for a row of NaN.
    m_ : float
        The fuzzifier in use: `m`, or the one that "auto" chose.
    objective_ : float
        The weighted sum of ``membership ** m * distance ** 2`` over all rows and clusters.
    noise_distance_ : float or None
        The noise cluster's distance from every row. None without `noise`.
    scales_, norm_factors_ : ndarray or None
        The distance from x to centre c is ``|norm_factors_[c] @ ((x - c) * scales_)|``. Under
        "mahalanobis" there is one factor for all, and None stands for the identity.
    n_iter_ : int
        The iterations at `m_`.
    n_features_in_ : int
        The number of features seen in the fit.
    feature_names_in_ : ndarray of str
        Set if X has column names.

    Examples
    --------
    >>> from fastclust import FuzzyCMeans
    >>> model = FuzzyCMeans(2, init=[[0], [10]]).fit([[0], [1], [9], [10]])
    >>> model.predict_proba([[1], [5]]).round(2)
    array([[1. , 0. ],
           [0.5, 0.5]])
    """

    _saved = Fields(
        m_=Number(float, 1, MAX_M),
        objective_=Number(float, 0),
        noise_distance_=Number(float, 0, optional=True),
        scales_=Array(float, "features", low=0, optional=True),
        norm_factors_=Array(float, "norms", "features", "features", optional=True),
    )

    def __init__(
        self,
        n_clusters: int | Literal["auto"] = 8,
        *,
        m: float | str = "auto",
        norm: str = "euclidean",
        init: str | ArrayLike | Callable[..., ArrayLike] = "k-means++",
        max_iter: int = 300,
        tol: float = 1e-4,
        noise: float | bool = False,
        second_pass: float | bool = False,
        random_state: RandomState = None,
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.m = m
        self.norm = norm
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.noise = noise
        self.second_pass = second_pass
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    @trains
    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of X, each counting `sample_weight` times. NaN means missing."""
        if isinstance(self.n_clusters, str):
            return fit_auto(self, X, sample_weight)
        fit = fit_fuzzy(
            self._read_rows(X, reset=True, allow_chunked=True),
            self.n_clusters,
            sample_weight=sample_weight,
            m=self.m,
            norm=self.norm,
            init=bind_init(self.init, X, self.n_clusters),
            max_iter=self.max_iter,
            tol=self.tol,
            noise=self.noise,
            second_pass=self.second_pass,
            random_state=self.random_state,
            n_threads=self.n_threads,
            verbose=self.verbose,
        )
        self.cluster_centers_, self.m_, (self.scales_, self.norm_factors_, _), noise = fit.model
        self.noise_distance_ = noise if noise < np.inf else None
        self.labels_, self.objective_, self.n_iter_ = fit.labels, fit.objective, fit.n_iter
        self._warn_if_empty(fit.n_empty)
        warn_if_merged(fit)
        return self

    @reads
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return each row's cluster of highest membership; -1 for noise and for a row of NaN."""
        if getattr(self, "scales_", None) is None and not getattr(self, "noise_distance_", None):
            return super().predict(X)
        rows, model = self._rows_and_model(X)
        return rows.per_row(fuzzy_labels, model, n_threads=resolve_threads(self.n_threads))

    @reads
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the memberships, NaN for a row of NaN. What they lack of 1 belongs to noise."""
        return self._describe(X, "memberships")

    @reads
    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the distance from each row to each centre, under the fitted norm."""
        return self._describe(X, "distances")

    @reads
    def score(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """Return minus the weighted objective on X, so that higher is better."""
        rows, model = self._rows_and_model(X)
        n_threads = resolve_threads(self.n_threads)
        return -rows.fold(fuzzy_cost, rows.weigh(sample_weight), model, n_threads=n_threads)

    def _set_state(self, state: dict[str, Any]) -> None:
        super()._set_state(dict.fromkeys(("noise_distance_", "scales_", "norm_factors_")) | state)
        if (factors := self.norm_factors_) is not None and (
            self.scales_ is None or len(factors) not in (1, len(self.cluster_centers_))
        ):
            raise ValueError("norm_factors_ does not fit the centres and scales_")

    def _describe(self, X: Any, what: str) -> np.ndarray:
        rows, model = self._rows_and_model(X)
        return rows.per_row(describe_rows, model, what, n_threads=resolve_threads(self.n_threads))

    def _rows_and_model(self, X: Any) -> tuple[Rows, Model]:
        rows, centers = self._rows_and_centers(X, allow_chunked=True)
        norm = Norm(self.scales_, self.norm_factors_)
        return rows, Model(centers, check_m(self.m_), norm, self.noise_distance_ or np.inf)


def warn_if_merged(fit: FuzzyFit) -> None:
    if fit.better_m:
        warn(
            f"Some centres merged at m={fit.model.m:g}. Try m={fit.better_m:g}, or m='auto'.",
            ConvergenceWarning,
        )
