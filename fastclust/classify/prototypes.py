"""Classifiers that stand for each class by a few prototypes.

    support[c] is proportional to d[c] ** -8

Here d[c] is the distance to the class's nearest prototype. These are Bezdek's fuzzy c-means
memberships with the fuzzifier 1.25.
"""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._concurrency import reads, trains
from .._core.data.rows import Rows
from .._core.data.scaling import fit_scaling
from .._core.kmeans.breathing import breathe
from .._core.kmeans.fit import fit_kmeans
from .._core.runtime.threads import resolve_threads
from .._core.validation import as_generator, check_choice, check_integer
from .._core.warning import muted
from .._fields import Array, Fields
from ..cluster.fuzzy import FuzzyCMeans
from ..kohonen.lvq import LVQ
from ..kohonen.som import SelfOrganizingMap
from .base import SupportClassifier, class_bounds, compare_by_class
from .standard_scores import standard_scores

METHODS = ("fuzzy", "som", "lloyd", "lvq")
_ROWS_PER_PROTOTYPE = 4  # at least; with fewer, prototypes follow single rows' noise
_TOLERANCE = 1e-4  # of the centres' squared moves in standard scores, as in KMeans


class PrototypeClassifier(SupportClassifier):
    """Classify rows by the distance to each class's nearest prototype, in standard scores.

    `predict_proba` gives fuzzy c-means memberships of those distances, with the fuzzifier 1.25.
    Distances skip NaN, training rows have it filled by their class's mean, and a row with nothing
    observed gets the priors.

    Parameters
    ----------
    method : {"fuzzy", "som", "lloyd", "lvq"}, default="lvq"
        Where the prototypes come from: `FuzzyCMeans` on each class, one `SelfOrganizingMap` whose
        units take the commonest class of their rows, `KMeans` on each class, or `LVQ`.
    prototypes_per_class : int, default=32
        A class gets at most one for every four of its rows. A map has about as many units as
        all classes together.
    random_state : int, Generator or RandomState, default=0
        Seeds the `method` that places the prototypes.
    n_threads : int, optional
        By default, all the cores that the process may use. The result does not depend on it.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels in y, sorted.
    class_prior_ : array of shape (n_classes,)
        Each class's share of the training rows.
    prototypes_ : array of shape (n_prototypes, n_features)
        Sorted by class, in the units of X.
    prototype_counts_ : array of shape (n_classes,)
        The number of each class's prototypes.
    mean_, scale_ : arrays of shape (n_features,)
        Each feature's mean and standard deviation, without wild values. Distances are measured
        between the standard scores ``(X - mean_) / scale_``.
    n_features_in_ : int
        The number of features seen in the fit.
    feature_names_in_ : ndarray of str
        Set if X has column names.

    Examples
    --------
    >>> from fastclust import PrototypeClassifier
    >>> PrototypeClassifier("lloyd").fit([[0], [2], [8], [10]], [1, 1, 2, 2]).predict([[4], [6]])
    array([1, 2])
    """

    _saved = Fields(
        prototypes_=Array(np.float64, "prototypes", "features"),
        prototype_counts_=Array(int, "classes"),
        mean_=Array(np.float64, "features"),
        scale_=Array(np.float64, "features", low=0),
    )

    def __init__(
        self,
        method: str = "lvq",
        *,
        prototypes_per_class: int = 32,
        random_state: Any = 0,
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.method = method
        self.prototypes_per_class = prototypes_per_class
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    @trains
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Place the prototypes. This holds a float32 copy of X."""
        check_choice("method", self.method, METHODS)
        most = check_integer("prototypes_per_class", self.prototypes_per_class)
        rows, codes = self._read_labelled(X, y)
        scaling = fit_scaling(rows, codes)
        self.mean_, self.scale_ = scaling.mean, scaling.deviation
        table = standard_scores(rows, np.arange(rows.n_rows), codes, scaling)
        quotas = np.clip(np.bincount(codes) // _ROWS_PER_PROTOTYPE, 1, most).tolist()
        options = {"n_threads": self.n_threads, "verbose": self.verbose}
        with muted():  # a class with few distinct rows is no worse for prototypes that coincide
            parts = self._place(table, codes, quotas, as_generator(self.random_state), options)
        self.prototypes_ = self.mean_ + np.concatenate(parts) * self.scale_
        self.prototype_counts_ = np.array([len(part) for part in parts])
        return self

    @classmethod
    def from_prototypes(cls, prototypes: ArrayLike, labels: ArrayLike, **options: Any) -> Self:
        """Return a classifier with these prototypes, which measures in the units of X.

        `labels` holds each prototype's class, and `options` go to the constructor.
        """
        self = cls(**options)
        rows, codes = self._read_labelled(prototypes, labels)
        self.prototypes_ = rows.take(np.argsort(codes, kind="stable")).astype(np.float64)
        self.prototype_counts_ = np.bincount(codes)
        self.mean_ = self.prototypes_.mean(axis=0)
        self.scale_ = np.full(rows.n_features, np.ptp(self.prototypes_, axis=0).max() or 1.0)
        return self

    @reads
    def class_distances(self, X: ArrayLike) -> np.ndarray:
        """Return each row's distance to each class's nearest prototype, in standard scores."""
        return self._distances(self._read_rows(X, reset=False)).T

    def _place(
        self, table: np.ndarray, codes: np.ndarray, quotas: list[int], rng: Any, options: dict
    ) -> list[np.ndarray]:
        """Return each class's prototypes."""
        options = {"random_state": rng, **options}
        classes = range(len(quotas))
        if self.method == "som":
            side = math.ceil(math.sqrt(sum(quotas)))
            grid = SelfOrganizingMap((side, side), **options).fit(table)
            hits = np.zeros((side * side, len(quotas)), np.intp)
            np.add.at(hits, (grid.labels_, codes), 1)
            owners = np.where(hits.any(axis=1), hits.argmax(axis=1), -1)
            return [
                grid.cluster_centers_[owners == code]
                if code in owners
                else table[codes == code].mean(axis=0, keepdims=True)
                for code in classes
            ]
        if self.method == "lvq" and len(quotas) > 1:
            lvq = LVQ(dict(enumerate(quotas)), n_prototypes=sum(quotas), **options).fit(
                table, codes
            )
            return [lvq.prototypes_[lvq.prototype_labels_ == code] for code in classes]
        if self.method == "fuzzy":
            fits = (FuzzyCMeans(quotas[c], **options).fit(table[codes == c]) for c in classes)
            return [fit.cluster_centers_ for fit in fits]
        n_threads = resolve_threads(self.n_threads)
        return [_kmeans_centers(table[codes == c], quotas[c], rng, n_threads) for c in classes]

    def _distances(self, rows: Rows) -> np.ndarray:
        return compare_by_class(
            rows, self.mean_, 1 / self.scale_, self.prototypes_, self.prototype_counts_, None,
            resolve_threads(self.n_threads),
        )  # fmt: skip

    def _set_state(self, state: dict[str, Any]) -> None:
        class_bounds(state["prototype_counts_"], state["prototypes_"])
        super()._set_state(state)

    def _supports(self, rows: Rows) -> np.ndarray:
        supports = self._distances(rows)
        np.maximum(supports, 1e-30, out=supports)
        np.divide(supports.min(axis=0), supports, out=supports)
        np.maximum(supports, 1e-4, out=supports)  # its power would be subnormal, and slow
        for _ in range(3):  # the eighth power
            supports *= supports
        supports /= supports.sum(axis=0)
        if rows.has_missing:
            supports[:, np.isnan(supports[0])] = self.class_prior_[:, None]
        return supports


def _kmeans_centers(
    table: np.ndarray, count: int, rng: np.random.Generator, n_threads: int
) -> np.ndarray:
    """Refine by breathing alone: KMeans' own search takes far longer, and classifies no better."""
    rows = Rows(table)
    options: dict[str, Any] = {"refine": False, "random_state": rng, "n_threads": n_threads}
    start = fit_kmeans(rows, count, max_iter=1, **options).centers
    mean = table.mean(axis=0, dtype=np.float64)
    start = breathe(rows, None, start, mean, _TOLERANCE, rng, n_threads, len(table))
    return fit_kmeans(rows, count, init=start, **options).centers
