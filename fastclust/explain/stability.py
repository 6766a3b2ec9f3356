"""How well each cluster survives resampling."""

from math import ceil, floor
from typing import Any

import numpy as np

from .._core.data.draws import even_ids
from .._core.data.inputs import is_sparse
from .._core.validation import as_generator, check_integer
from .._core.validity.stability import N_RESAMPLES, stability
from .._core.warning import muted


def cluster_stability(
    estimator: Any,
    X: Any,
    *,
    n_resamples: int = N_RESAMPLES,
    max_rows: int = 10_000,
    random_state: Any = 0,
) -> np.ndarray:
    """Return each cluster's mean Jaccard index with its best match in fits to bootstrap samples.

    From 0.75 a cluster is stable, and below 0.5 it dissolves (Hennig, 2007). A stable cluster need
    not be a distinct group: a long cloud is always cut in the same place. `choose_k` tells that.

    Parameters
    ----------
    estimator : clusterer or Pipeline
        One with `predict`, which is left as it is. If it is not fitted, a copy is. For a map with
        `n_groups`, the clusters are the groups.
    X : array-like or frame
        The rows that the estimator was fitted to, or is to be.
    n_resamples : int, default=20
        The number of bootstrap samples. Each takes one fit.
    max_rows : int, default=10000
        A longer X is judged by an even sample of this size.
    random_state : int, Generator or RandomState, default=0
        Seeds the bootstrap samples and the fits to them. A fit to all of X uses the estimator's own
        seed.

    Returns
    -------
    stability : ndarray of shape (n_clusters,)
        By label; NaN for a cluster with no rows in the sample.

    Examples
    --------
    >>> from fastclust import KMeans, cluster_stability
    >>> cluster_stability(KMeans(2), [[0], [1], [20], [21]] * 10)
    array([1., 1.])
    """
    from sklearn.base import clone
    from sklearn.exceptions import NotFittedError
    from sklearn.utils import _safe_indexing
    from sklearn.utils.validation import check_is_fitted

    if isinstance(estimator, type) or not hasattr(estimator, "predict"):
        raise TypeError(f"Give a clusterer that can predict, such as KMeans(3), not {estimator!r}.")
    n_resamples, rng = check_integer("n_resamples", n_resamples), as_generator(random_state)
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        estimator = clone(estimator).fit(X)
    n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
    ids = even_ids(n_rows, check_integer("max_rows", max_rows))
    sample = _safe_indexing(X.tocsr() if is_sparse(X) else X, ids)

    def clusters(model: Any, units: Any) -> np.ndarray:
        groups = getattr(_last_step(model), "unit_groups_", None)
        return np.asarray(units) if groups is None else np.append(groups, [-1])[units]

    def relabel(ids: np.ndarray) -> np.ndarray:
        model = clone(estimator)
        changes = {"random_state": int(rng.integers(2**31)), "verbose": 0}
        last = _last_step(model)
        for size in ("n_clusters", "n_components"):
            if getattr(last, size, None) == "auto":
                changes[size] = _last_step(estimator).n_clusters_
        changes |= _scaled_limits(_last_step(estimator), len(ids) / n_rows, labels[ids])
        last.set_params(**{key: changes[key] for key in changes.keys() & last.get_params()})
        return clusters(model, model.fit(_safe_indexing(sample, ids)).predict(sample))

    labels = clusters(estimator, estimator.predict(sample))
    every = np.arange(len(getattr(_last_step(estimator), "cluster_centers_", [0])))
    with muted():
        count = max(labels.max(), clusters(estimator, every).max()) + 1
        return stability(labels, int(count), relabel, n_resamples, rng)


def _scaled_limits(model: Any, share: float, labels: np.ndarray) -> dict[str, int]:
    """Return a model's limits on sizes for a `share` of its rows, such that they can be met."""
    limits = {}
    for name, rounded, loosest in (("size_min", floor, min), ("size_max", ceil, max)):
        if isinstance(size := getattr(model, name, None), int | np.integer):
            equal = np.count_nonzero(labels >= 0) / model.n_clusters_
            limits[name] = rounded(loosest(float(size * share), equal))
    return limits


def _last_step(model: Any) -> Any:
    return model[-1] if hasattr(model, "steps") else model
