"""The silhouette: how much nearer a row is to its own cluster than to the next."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.data.inputs import as_table, is_sparse
from .._core.data.rows import METRICS, Rows, as_rows
from .._core.kmeans.sums import inspect_values
from .._core.runtime.threads import resolve_threads
from .._core.validation import check_integer
from .._core.validity.silhouette import exact_silhouettes, simplified_silhouettes
from ._partition import as_labels, number_clusters, observed_rows, read_partition

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from .._core.validation import RandomState

# With fewer stored values for each column, making sparse rows into dense centres does not pay.
_VALUES_PER_COLUMN = {"euclidean": 40, "cosine": 1}
_FEW_COLUMNS = 1024
_SAFE_VALUE = 1e3


def silhouette_score(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    metric: Any = "euclidean",
    sample_size: int | None = None,
    random_state: RandomState = None,
    n_threads: int | None = None,
    **kwds: Any,
) -> float:
    """Return the mean of `silhouette_samples`, from -1 to 1. Higher is better.

    Parameters
    ----------
    X, labels, metric, n_threads, **kwds
        As for `silhouette_samples`.
    sample_size : int, optional
        Use only this many random rows: those that scikit-learn draws for the same `random_state`.
    random_state : int, Generator or RandomState, optional
        Seeds the sample of `sample_size` rows. An int makes the result repeatable.

    Examples
    --------
    >>> from fastclust.metrics import silhouette_score
    >>> round(silhouette_score([[0], [1], [9], [10]], ["a", "a", "b", "b"]), 3)
    0.889
    """
    if not _is_for_engine(X, metric, kwds):
        kwds.update(sample_size=sample_size, random_state=random_state)
        return _by_scikit_learn("silhouette_score", X, labels, metric, kwds)
    rows = as_rows(X, metric, allow_sparse=True)
    labels = as_labels(labels, rows.n_rows)
    if sample_size is not None:
        from sklearn.utils import check_random_state

        is_generator = isinstance(random_state, np.random.Generator)
        rng: Any = random_state if is_generator else check_random_state(random_state)
        ids = rng.permutation(rows.n_rows)[: check_integer("sample_size", sample_size)]
        inspect_values(rows, None, resolve_threads(n_threads))  # an error names the original row
        rows, labels = rows.subset(ids), labels[ids]
    return float(np.nanmean(_exact(rows, labels, n_threads)))


def silhouette_samples(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    metric: Any = "euclidean",
    n_threads: int | None = None,
    **kwds: Any,
) -> np.ndarray:
    """Return each row's exact silhouette, ``(b - a) / max(a, b)``.

    `a` is the mean distance to the other rows of its cluster, and `b` that to the rows of the
    nearest other cluster. A row that is alone in its cluster gets 0.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_features)
        NaN means missing. A row with nothing observed is left out, and gets NaN.
    labels : array-like of shape (n_rows,)
        Numbers, strings or other sortable values. Each one is a cluster, -1 too.
    metric : str or callable, default="euclidean"
        "euclidean" and "cosine" are fast. Other metrics, and very sparse X, go to scikit-learn.
    n_threads : int, optional
        By default, all the cores that the process may use. The result does not depend on it.
    **kwds
        Options for scikit-learn's metrics.

    Returns
    -------
    silhouettes : ndarray of shape (n_rows,)
        From -1 to 1. Below 0, a row is on average nearer to another cluster than to its own.
    """
    if not _is_for_engine(X, metric, kwds):
        return _by_scikit_learn("silhouette_samples", X, labels, metric, kwds)
    rows = as_rows(X, metric, allow_sparse=True)
    return _exact(rows, as_labels(labels, rows.n_rows), n_threads).astype(rows.dtype, copy=False)


def simplified_silhouette_score(
    X: ArrayLike,
    labels: ArrayLike,
    centers: ArrayLike | None = None,
    *,
    metric: str = "euclidean",
    n_threads: int | None = None,
) -> float:
    """Return the mean silhouette with distances to centres in place of mean distances to rows.

    It takes about as long as one prediction. A row that is alone in its cluster counts as 0.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_features)
        NaN means missing. Rows with nothing observed are left out.
    labels : array-like of shape (n_rows,)
        With `centers`, the number of each row's centre. Without, any sortable values.
    centers : array-like of shape (n_clusters, n_features), optional
        By default, the means of the clusters.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" compares rows by direction alone, whatever their length.
    n_threads : int, optional
        By default, all the cores that the process may use. The result does not depend on it.

    Examples
    --------
    >>> from fastclust.metrics import simplified_silhouette_score
    >>> round(simplified_silhouette_score([[0], [2], [10], [12]], [0, 0, 1, 1]), 3)
    0.899
    """
    n_threads = resolve_threads(n_threads)
    rows, numbers, centers = read_partition(X, labels, centers, metric, n_threads)
    return float(simplified_silhouettes(rows, numbers, centers, n_threads).mean())


def _is_for_engine(X: Any, metric: Any, options: dict[str, Any]) -> bool:
    if metric not in METRICS or options.keys() - {"n_jobs"}:
        return False
    if not is_sparse(X) or X.ndim != 2 or X.shape[1] <= _FEW_COLUMNS:
        return True
    # A well-filled column can hold an offset, which cancels in scikit-learn's squared lengths.
    has_full_column = 2 * np.bincount(X.tocsr().indices, minlength=1).max() > X.shape[0]
    return X.nnz >= _VALUES_PER_COLUMN[metric] * X.shape[1] or (
        has_full_column and metric == "euclidean" and abs(X).max() > _SAFE_VALUE
    )


def _by_scikit_learn(name: str, X: Any, labels: Any, metric: Any, options: dict[str, Any]) -> Any:
    from sklearn import config_context, metrics

    with config_context(working_memory=32):  # MiB of distances at a time
        if is_sparse(X):
            X = X.astype(np.float64)
        elif not callable(metric):  # a function may compare anything
            X = as_table(X, "X")
        return getattr(metrics, name)(X, labels, metric=metric, **options)


def _exact(rows: Rows, labels: np.ndarray, n_threads: int | None) -> np.ndarray:
    n_threads = resolve_threads(n_threads)
    inspect_values(rows, None, n_threads)
    if not rows.has_missing:
        return exact_silhouettes(rows, number_clusters(labels), n_threads)
    if rows.is_sparse:
        raise ValueError("X is sparse and has NaN. Pass X.toarray().")
    seen, values = np.flatnonzero(observed_rows(rows)), np.full(rows.n_rows, np.nan)
    values[seen] = exact_silhouettes(rows.subset(seen), number_clusters(labels[seen]), n_threads)
    return values
