"""Rows against centres: the nearest ones, all distances, and the total cost."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from ... import _kernels
from ..data.rows import Rows, as_centers, as_rows
from ..data.spread import check_spread
from ..runtime.threads import resolve_threads
from ..validation import check_integer
from .center_cache import CenterCache

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_FEW_ROWS = 4


def nearest(
    X: ArrayLike,
    centers: ArrayLike,
    *,
    k: int = 1,
    metric: str = "euclidean",
    n_threads: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Find the nearest centre, or the `k` nearest, of each row.

    The result is the one that direct differences in float64 give, with the lowest index on a tie.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_features)
        NaN means missing: distances use the observed features, rescaled to the full count.
    centers : array-like of shape (n_centers, n_features)
        The points to search, such as a model's `cluster_centers_`. A label is a row number here.
    k : int, default=1
        How many centres to return for each row.
    metric : {"euclidean", "cosine"}, default="euclidean"
        The cosine distance is 1 less the cosine. A zero row is at distance 1 from everything.
    n_threads : int, optional
        By default, all the cores that the process may use.

    Returns
    -------
    labels : int32 array of shape (n_rows,), or (n_rows, k) for k > 1
        Nearest first. -1 for a row with nothing observed.
    distances : array of the same shape
        Not squared. Float64 if X is float64 or a 32- or 64-bit integer, else float32.

    Examples
    --------
    >>> from fastclust import nearest
    >>> nearest([[0, 1], [9, 4]], [[0, 0], [6, 0]])
    (array([0, 1], dtype=int32), array([1., 5.]))
    """
    rows = as_rows(X, metric, allow_sparse=True)
    centers = as_centers(centers, rows.n_features)
    check_spread(rows, centers)
    if check_integer("k", k) > len(centers):
        raise ValueError(f"k={k} exceeds the number of centres, {len(centers)}. Lower k.")
    return find_nearest(rows, centers, k, resolve_threads(n_threads))


def find_nearest(
    rows: Rows, centers: np.ndarray, k: int, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's `k` nearest centres and its distances to them."""
    shape = rows.n_rows if k == 1 else (rows.n_rows, k)
    labels, distances = np.empty(shape, np.int32), np.empty(shape, rows.dtype)
    assign = _kernels.nearest.assign if k == 1 else _kernels.knn.assign
    if allowing_missing(rows, lambda: assign(rows, centers, labels, distances, n_threads)):
        rows.check_blank(np.flatnonzero((labels if k == 1 else labels[:, 0]) < 0))
    return labels, distances


def allowing_missing(rows: Rows, scan: Callable[[], int]) -> int:
    """Run a scan, and again with NaN allowed if it stops at a row that it cannot use.

    Return nonzero if such rows remain. The caller passes them to `rows.check_blank`.
    """
    n_unusable = scan()
    if n_unusable and not rows.has_missing:
        rows.has_missing = True
        n_unusable = scan()
    return n_unusable


def find_labels(rows: Rows, centers: np.ndarray | CenterCache, n_threads: int) -> np.ndarray:
    """Return each row's nearest centre."""
    labels, assign, prepared = np.empty(rows.n_rows, np.int32), _kernels.nearest.assign, None
    if isinstance(centers, CenterCache):
        prepared, centers = centers.prepared, centers.values
    if allowing_missing(rows, lambda: assign(rows, centers, labels, None, n_threads, prepared)):
        rows.check_blank(np.flatnonzero(labels < 0))
    return labels


def look_up(rows: Rows, centers: object, n_threads: int) -> np.ndarray | None:
    """Label a few plain rows by unchecked centres. Return None to leave it to `find_labels`.

    Checking the centres first would take longer than the search.
    """
    if not (
        rows.in_memory
        and rows.n_rows <= _FEW_ROWS
        and not (rows.is_cosine or rows.is_sparse or rows.has_missing)
        and type(centers) is np.ndarray
        and centers.dtype == rows.dtype
        and centers.shape[1:] == (rows.n_features,)
        and centers.size
        and centers.flags.c_contiguous
        and centers.flags.aligned
    ):
        return None
    labels = np.empty(rows.n_rows, np.int32)
    if not _kernels.lookup.assign(rows, centers, labels, n_threads):
        return None
    check_spread(rows, centers)
    return labels


def all_distances(
    rows: Rows, centers: np.ndarray, n_threads: int, by_center: bool = False
) -> np.ndarray:
    """Return distances[row, centre], or [centre, row]. NaN for a row with nothing observed."""
    shape = (len(centers), rows.n_rows) if by_center else (rows.n_rows, len(centers))
    out = np.empty(shape, rows.dtype)
    measure = _kernels.pairwise.measure
    if allowing_missing(rows, lambda: measure(rows, centers, out, by_center, n_threads)):
        rows.check_blank(np.flatnonzero(~np.isfinite(out.max(axis=0 if by_center else 1))))
    return out


def total_cost(
    rows: Rows,
    centers: np.ndarray,
    labels: np.ndarray | None,
    weights: np.ndarray | None,
    n_threads: int,
) -> float:
    """Return the inertia: the weighted sum of squared distances, or of cosine distances."""
    return _kernels.inertia.measure(rows, centers, labels, weights, None, n_threads)


def row_costs(
    rows: Rows,
    centers: np.ndarray,
    labels: np.ndarray | None,
    weights: np.ndarray | None,
    n_threads: int,
) -> np.ndarray:
    """Return each row's unweighted term of the inertia; 0 where it has no weight or label."""
    costs = np.empty(rows.n_rows)
    _kernels.inertia.measure(rows, centers, labels, weights, costs, n_threads)
    return costs
