"""Fit a clusterer for each number of clusters, and rate the fits by a validity index.

The trials run on one sample, each from the k-means centres for its k. Only the best k is fitted to
all the rows.
"""

from collections import namedtuple
from functools import cached_property
from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from .._core.chunked.opening import chunked_rows
from .._core.data.rows import METRICS, as_rows
from .._core.data.sparse import Csr
from .._core.runtime.progress import steps
from .._core.runtime.threads import resolve_threads
from .._core.validation import check_choice
from .._core.validity.outliers import remote_rows, without
from .._core.validity.selection import Candidates
from .._core.warning import muted, warn
from .._estimator import CenterClusterer
from ._indices import INDICES, Trial

_AUTO_MOST = 40  # the time of n_clusters="auto" grows with the square of this


class Choice(namedtuple("Choice", ["k", "scores", "estimator", "at_edge"])):
    """The result of `choose_k`. It unpacks into its first four attributes.

    Attributes
    ----------
    k : int
        The number of clusters that was chosen.
    scores : dict
        The index for each k that was tried.
    estimator : estimator
        Fitted to X, with k clusters.
    at_edge : bool
        A better k may lie beyond the range: k is its last, or its first and above 2. This warns.
    structure : {"clear", "weak", "none"}
        Whether the groups are parted by valleys in the density, overlap, or are no better than
        those that k-means cuts out of data of the same shape without any.
    finer : list of int
        The higher values of k at which every k-means cluster is stable.
    outliers : ndarray of int
        The few remote rows that got a label, but no weight in the fit.
    """

    outliers: np.ndarray
    _candidates: Candidates

    @cached_property
    def structure(self) -> str:
        return self._candidates.evidence.structure(self.k)

    @cached_property
    def finer(self) -> list[int]:
        return self._candidates.finer(self.k)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the sample of rows."""
        return {name: getattr(self, name) for name in ("structure", "finer", "outliers")}


def fit_auto(estimator: Any, X: ArrayLike, sample_weight: ArrayLike | None) -> Any:
    """Give an estimator whose `n_clusters` is "auto" the fit of the best k, and return it."""
    if estimator.n_clusters != "auto":
        raise TypeError(
            f"n_clusters must be a whole number or 'auto', but got {estimator.n_clusters!r}."
        )
    n_rows = estimator._read_rows(X, reset=True, allow_chunked=True).n_rows
    # Clusters of two or three rows would look tight whatever the data.
    most = min(_AUTO_MOST, max(isqrt(n_rows), min(n_rows // 3, 15), 2))
    search = Search(X, estimator, list(range(2, most + 1)), "auto", sample_weight)
    if not search.scores:
        best = clone(estimator).set_params(n_clusters=1).fit(X, sample_weight=sample_weight)
    else:
        choice = search.finish()
        best = choice.estimator
        if choice.at_edge and most > 2:
            warn(
                f"n_clusters='auto' chose {most}, the most that it tries here. "
                "Call choose_k with a wider k_range to be sure of it."
            )
    unfitted = vars(clone(estimator))
    vars(estimator).update({name: v for name, v in vars(best).items() if name not in unfitted})
    return estimator


class Search:
    """Has the `scores` of those of the rising `counts` for which X has enough distinct rows."""

    def __init__(
        self, X: Any, estimator: Any, counts: list[int], index: str, sample_weight: Any = None
    ) -> None:
        self.X, self.estimator, self.counts, self.index = X, estimator, counts, index
        self.options = options = _check_estimator(estimator)
        name = check_choice("index", index, ("auto", *INDICES))
        self.rule = INDICES["silhouette" if name == "auto" else name]
        if self.rule.is_fuzzy and not hasattr(estimator, "predict_proba"):
            raise ValueError(f"index={index!r} needs memberships. Pass estimator=FuzzyCMeans().")
        n_threads = resolve_threads(options.get("n_threads"))
        metric = options["metric"] if options.get("metric") in METRICS else "euclidean"
        rows = chunked_rows(X, metric, n_threads) or as_rows(X, metric, allow_sparse=True)
        weights, self.outliers = rows.weigh(sample_weight), np.empty(0, np.intp)
        if index == "auto" and rows.in_memory and has_fit_parameter(estimator, "sample_weight"):
            self.outliers = remote_rows(rows, weights, n_threads)
            weights = without(self.outliers, weights, rows.n_rows)
        self.given_weights = sample_weight
        self.weights = weights if len(self.outliers) else sample_weight
        self.is_warm = _takes_start(estimator, options)
        self.candidates = Candidates(rows, weights, counts, n_threads, self.is_warm)
        self.fixed: dict[str, float] = {}
        with muted():  # only the winner's warnings matter
            self.scores = self._rate()

    def finish(self) -> Choice:
        """Choose, and fit to all the rows."""
        scores, candidates = self.scores, self.candidates
        if self.index != "auto":
            k = self.rule.best(scores, key=scores.__getitem__)
        elif self.options.get("norm", "euclidean") == "euclidean":
            k = candidates.choose(scores)
        else:  # k-means says nothing of groups under another norm
            k = candidates.finest_peak(scores)
        start = candidates.evidence.settle(k) if self.is_warm else candidates.centers[k]
        best = self._fit(start, self.X, self.weights)
        if self.is_warm:
            best.set_params(init=self.options["init"])
        if len(self.outliers) and hasattr(best, "inertia_") and not hasattr(best, "m_"):
            best.inertia_ = -best.score(self.X, sample_weight=self.given_weights)
        choice = Choice(k, scores, best, k == self.counts[-1] or k == self.counts[0] > 2)
        choice.outliers, choice._candidates = self.outliers, candidates
        return choice

    def _rate(self) -> dict[int, float]:
        table, starts = self.candidates.table, list(self.candidates.centers.values())
        data: Any = table.rows.data
        if isinstance(data, Csr):
            data = csr_matrix((data.values, data.columns, data.starts), shape=data.shape)
        quiet = {name: False for name in ("verbose", "second_pass") if name in self.options}
        if self.rule.is_fuzzy and self.options.get("m") == "auto" and starts:
            # Such indices compare only at one m, which must keep the centres apart at every k.
            self.fixed["m"] = min(self._fit(s, data, table.weights, **quiet).m_ for s in starts)
        scores = {}
        for i in steps(len(starts), "choosing k", self.options.get("verbose", 0)):
            model = self._fit(starts[i], data, table.weights, **quiet)
            if not hasattr(model, "cluster_centers_"):
                raise TypeError(f"choose_k needs cluster_centers_, which {model!r} does not have.")
            trial = Trial(model, table, self.candidates.n_threads)
            scores[len(starts[i])] = self.rule.compute(trial)
        return scores

    def _fit(self, start: np.ndarray, data: Any, weights: Any, **changes: Any) -> Any:
        model = clone(self.estimator).set_params(n_clusters=len(start), **changes, **self.fixed)
        if self.is_warm:
            model.set_params(init=start)
        return model.fit(data, **({} if weights is None else {"sample_weight": weights}))


def _check_estimator(estimator: Any) -> dict[str, Any]:
    is_estimator = hasattr(estimator, "get_params") and not isinstance(estimator, type)
    options = estimator.get_params(deep=False) if is_estimator else {}
    if "n_clusters" not in options:
        raise TypeError(
            f"estimator must be a clusterer with n_clusters, such as KMeans(), not {estimator!r}."
        )
    if not (isinstance(init := options.get("init"), str | None) or callable(init)):
        raise ValueError("Given starting centres fix the number of clusters. Leave init unset.")
    return options


def _takes_start(estimator: Any, options: dict[str, Any]) -> bool:
    """Say whether refined k-means centres are the start that the estimator would seek itself."""
    defaults = {"n_init": "auto", "refine": "auto", "norm": "euclidean", "noise": False}
    return (
        isinstance(estimator, CenterClusterer)
        and options.get("init") in ("auto", "k-means++")
        and has_fit_parameter(estimator, "sample_weight")
        and all(options.get(name, default) == default for name, default in defaults.items())
    )
