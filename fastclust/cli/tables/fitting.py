"""Cluster an encoded table by the method that ``cluster`` was given, largest cluster first.

K-means needs no estimator unless it is saved, which spares the second that scikit-learn takes to
import. It starts from a fixed seed, so that any ``--seed``, and ``-k`` with the number that was
chosen, give the same clusters.
"""

from argparse import Namespace
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import fastclust

from ..._core.balanced.assignment import count_usable
from ..._core.chunked.opening import chunked_rows
from ..._core.data.rows import as_rows
from ..._core.distance.nearest import find_labels
from ..._core.kmeans.fit import fit_kmeans
from ..._core.runtime.threads import resolve_threads
from ..._core.validity.outliers import remote_rows, without
from ..._core.validity.selection import Candidates
from ...io.tables.table import spans
from ..options import fit_options
from ..report import count
from .clusters import cluster_sizes, group_units
from .sizes import allowed_counts, fit_within_limits, has_limits

_MOST_TRIED = 15
_LEAST_MEAN_SIZE = 3  # smaller clusters look tight whatever the data
_TIES_MATTER = 1 << 20  # rows, up to which a second labelling costs nothing


@dataclass
class Fit:
    """`units` are the estimator's labels. `labels` and `centers` are by group, for a map's."""

    units: np.ndarray = field(init=False)
    labels: np.ndarray = field(init=False)
    centers: np.ndarray = field(init=False)
    sizes: np.ndarray = field(init=False)  # as `cluster_sizes`
    outliers: np.ndarray
    weights: np.ndarray | None
    estimator: Any = None
    candidates: Candidates | None = None
    scores: dict[int, float] = field(default_factory=dict)
    bics: dict[int, float] = field(default_factory=dict)


def fit_clusters(X: np.ndarray, arguments: Namespace) -> Fit:
    k, method, options = arguments.clusters, arguments.method, fit_options(arguments)
    if k and k > len(X):
        raise ValueError(f"Cannot make {k} clusters of {count(len(X), 'row')}. Pass a smaller -k.")
    n_threads, whole = resolve_threads(arguments.threads), as_rows(X, arguments.metric)
    is_plain = method in ("kmeans", "fcm")
    outliers = np.empty(0, np.intp)
    if (is_plain or method == "gmm") and arguments.scale == "auto" and (k or 0) <= len(X) // 2:
        outliers = remote_rows(whole, None, n_threads)
    fit = Fit(outliers, without(outliers, None, len(X)))
    if has_limits(arguments):
        n_rows = count_usable(whole, n_threads)
        if not k:
            allowed = allowed_counts(n_rows, arguments)
            counts = [n for n in _counts(X) if n in allowed]
            is_free = len(counts) > 1
            candidates = Candidates(whole, fit.weights, counts, n_threads) if is_free else None
            k = _choose_k(candidates, fit) if candidates and candidates.centers else allowed.start
        options["random_state"] = 0
        fit.estimator = fit_within_limits(X, n_rows, k, fit.weights, arguments, options)
        method = "balanced"
    elif is_plain:
        rows = chunked_rows(X, arguments.metric) or whole
        k = k or _choose_k(Candidates(rows, rows.weigh(fit.weights), _counts(X), n_threads), fit)
        options["random_state"] = 0
        result = fit_kmeans(rows, k, sample_weight=fit.weights, **options)
        fit.units, fit.centers = result.labels, result.centers
    if method == "fcm":
        options["init"] = fit.centers
        fit.estimator = fastclust.FuzzyCMeans(k, **options).fit(X, sample_weight=fit.weights)
    elif method == "gmm":
        fit.estimator = _fit_mixture(X, k, options, fit)
        k = fit.estimator.n_components
    elif method == "som":
        options |= {"topology": "hexagonal" if arguments.hexagonal else "rectangular"}
        options |= {"metric": arguments.metric, "n_groups": k}
        fit.estimator = fastclust.SelfOrganizingMap(arguments.shape, **options).fit(X)
    elif method == "adaptive":
        fit.estimator = fastclust.AdaptiveKohonen(k, metric=arguments.metric, **options).fit(X)
    if model := fit.estimator:
        fit.units, fit.centers = model.labels_, model.cluster_centers_
    fit.labels, fit.centers = group_units(model, fit.units, fit.centers, X)
    fit.sizes = cluster_sizes(fit.labels, len(fit.centers))
    if k and method != "adaptive":  # whose units keep their numbers as it goes on learning
        _number_by_size(fit)
    if method == "kmeans" and len(X) <= _TIES_MATTER:  # a tie goes to the lowest number
        fit.labels[:] = find_labels(whole, fit.centers, n_threads)
        fit.sizes = cluster_sizes(fit.labels, k)
    if method == "kmeans" and arguments.save:
        fit.estimator = model = fastclust.KMeans(k, metric=arguments.metric, random_state=0)
        model.cluster_centers_, model.labels_, model.n_iter_ = (
            fit.centers,
            fit.labels,
            result.n_iter,
        )
        model.n_features_in_, model.inertia_ = X.shape[1], result.inertia
        if len(outliers):
            model.inertia_ = -model.score(X)
    return fit


def _fit_mixture(X: np.ndarray, k: int | None, options: dict[str, Any], fit: Fit) -> Any:
    options = options | {"max_components": _MOST_TRIED, "n_init": 2, "random_state": 0}
    model = fastclust.GaussianMixture(k or "auto", **options)
    model.fit(X, sample_weight=fit.weights)
    bics = enumerate(() if k else model.bics_.tolist(), 1)
    fit.bics = {size: bic for size, bic in bics if bic == bic}
    return model.set_params(n_components=model.n_components_)


def _counts(X: np.ndarray) -> list[int]:
    return list(range(2, min(_MOST_TRIED, max(len(X) // _LEAST_MEAN_SIZE, 2)) + 1))


def _choose_k(candidates: Candidates, fit: Fit) -> int:
    fit.candidates, fit.scores = candidates, candidates.silhouettes()
    if not fit.scores:
        raise ValueError("All rows are alike in the columns used. Name others with --columns.")
    return candidates.choose(fit.scores)


def _number_by_size(fit: Fit) -> None:
    """Among equal sizes the lowest centre comes first, whatever the order of rows or columns."""
    order = np.lexsort((fit.centers[:, 0], fit.centers.sum(axis=1), -fit.sizes[1:]))
    numbers = np.append(order.argsort(), -1).astype(np.int32)
    fit.centers, fit.sizes[1:] = fit.centers[order], fit.sizes[1:][order]
    for span in spans(fit.labels):
        fit.labels[span] = numbers[fit.labels[span]]
    if hasattr(fit.estimator, "unit_groups_"):
        fit.estimator.unit_groups_ = numbers[fit.estimator.unit_groups_]
    elif hasattr(fit.estimator, "covariances_"):
        fit.estimator._renumber(order)
    elif fit.estimator:
        fit.estimator.cluster_centers_ = fit.centers
