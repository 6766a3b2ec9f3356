"""Indices that set the spread within clusters against the distances between their means."""

import numpy as np
from numpy.typing import ArrayLike

from .._core.data.rows import Rows
from .._core.distance.nearest import all_distances, row_costs, total_cost
from .._core.runtime.threads import resolve_threads
from ._partition import read_partition

_MATRIX_VALUES = 1 << 20  # distances between means that are held at a time


def calinski_harabasz_score(
    X: ArrayLike, labels: ArrayLike, *, n_threads: int | None = None
) -> float:
    """Return the ratio of the variance between clusters to that within them. Higher is better.

    It is from Calinski and Harabasz (1974). As in scikit-learn, it is 1 if no cluster has any
    spread.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_features)
        NaN means missing. Rows with nothing observed are left out.
    labels : array-like of shape (n_rows,)
        Numbers, strings or other sortable values. Each one is a cluster, -1 too.
    n_threads : int, optional
        By default, all the cores that the process may use. The result does not depend on it.

    Examples
    --------
    >>> from fastclust.metrics import calinski_harabasz_score
    >>> calinski_harabasz_score([[0], [2], [10], [12]], [0, 0, 1, 1])
    50.0
    """
    n_threads = resolve_threads(n_threads)
    rows, numbers, means = read_partition(X, labels, None, "euclidean", n_threads)
    sizes = np.bincount(numbers + 1)[1:]
    within = total_cost(rows, means, numbers, None, n_threads)
    if within == np.inf:
        rows.refuse()
    mean = np.average(means, axis=0, weights=sizes)[None]
    between = total_cost(Rows(means), mean, None, sizes.astype(float), n_threads)
    return (
        float(between / within * (sizes.sum() - len(means)) / (len(means) - 1)) if within else 1.0
    )


def davies_bouldin_score(X: ArrayLike, labels: ArrayLike, *, n_threads: int | None = None) -> float:
    """Return the mean over clusters of the worst ratio of spread to separation. Lower is better.

    It is from Davies and Bouldin (1979). As in scikit-learn, clusters with the same mean are not
    compared.

    Parameters
    ----------
    X, labels, n_threads
        As for `calinski_harabasz_score`.

    Examples
    --------
    >>> from fastclust.metrics import davies_bouldin_score
    >>> davies_bouldin_score([[0], [2], [10], [12]], [0, 0, 1, 1])
    0.2
    """
    n_threads = resolve_threads(n_threads)
    rows, numbers, means = read_partition(X, labels, None, "euclidean", n_threads)
    distances = np.sqrt(row_costs(rows, means, numbers, None, n_threads))
    spreads = np.bincount(numbers + 1, distances)[1:] / np.bincount(numbers + 1)[1:]
    if spreads.max() == np.inf:
        rows.refuse()
    worst, step = [], 1 + _MATRIX_VALUES // len(means)
    for start in range(0, len(means), step):
        separations = all_distances(Rows(means[start : start + step]), means, n_threads)
        separations[separations == 0] = np.inf
        worst.append(((spreads[start : start + step, None] + spreads) / separations).max(axis=1))
    return float(np.concatenate(worst).mean())
