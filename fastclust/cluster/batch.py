"""K-means on many small tables at once."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.data.inputs import as_array, as_weights
from .._core.data.rows import Rows, computing_type
from .._core.data.weights import check_weights
from .._core.kmeans.fit import check_n_clusters, fit_kmeans
from .._core.runtime.threads import resolve_threads
from .._core.runtime.workers import run_each
from .._core.univariate.optimum import find_optima
from .._core.validation import as_generator
from .._core.warning import warn

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from .._core.validation import RandomState

_TASK_VALUES = 1 << 15  # tables of one feature are solved in groups of this size, in the cache
# Ctrl-C waits for the running tasks. A table with more work (rows x features x clusters) would
# take too long, and keeps all threads busy by itself.
_MAX_TASK_WORK = 1 << 29


def batch_kmeans(
    X: ArrayLike,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    random_state: RandomState = None,
    n_threads: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Cluster each of many tables by itself, as for the codebooks of a quantiser.

    Tables of one feature get the exact optimum, with their centres in rising order. Others get
    the centres of ``KMeans(n_clusters, random_state=random_state)``.

    Parameters
    ----------
    X : array-like of shape (n_tables, n_rows) or (n_tables, n_rows, n_features)
        NaN means missing, so shorter tables can be padded with it.
    n_clusters : int
        A table with fewer distinct rows repeats a centre, which no row's label names.
    sample_weight : array-like of shape (n_tables, n_rows) or (n_rows,), optional
        How much each row counts. A single list of weights serves every table.
    random_state : int, Generator or RandomState, optional
        Seeds `KMeans`, for tables of several features. An int makes the result repeatable.
    n_threads : int, optional
        By default, all the cores that the process may use. The result does not depend on it.

    Returns
    -------
    centers : ndarray of shape (n_tables, n_clusters) or (n_tables, n_clusters, n_features)
        Each table's centres, with an axis of features if X has one.
    labels : int32 ndarray of shape (n_tables, n_rows)
        Each row's nearest centre in its own table; -1 for a row of NaN.

    Examples
    --------
    >>> from fastclust import batch_kmeans
    >>> centers, labels = batch_kmeans([[1, 2, 8, 9], [30, 5, 10, 0]], 2)
    >>> centers
    array([[ 1.5,  8.5],
           [ 5. , 30. ]])
    >>> labels
    array([[0, 0, 1, 1],
           [1, 0, 0, 0]], dtype=int32)
    """
    array = as_array(X, "X")
    if array.ndim not in (2, 3) or not array.size:
        raise ValueError(
            "X must have the shape (tables, rows) or (tables, rows, features), with at least one "
            f"of each, but has {array.shape}."
        )
    tables = np.atleast_3d(array)
    n_tables, n_rows, n_features = tables.shape
    k, n_threads = check_n_clusters(n_clusters, n_rows), resolve_threads(n_threads)
    weights = _weights_by_table(sample_weight, n_tables, n_rows)
    centers = np.empty((n_tables, k, n_features), computing_type(tables.dtype))
    labels, counts = np.empty((n_tables, n_rows), np.int32), np.empty(n_tables, np.int32)
    rng = as_generator(random_state)
    seed = random_state if isinstance(random_state, int | np.integer) else rng.integers(2**63)
    is_shared = n_tables >= n_threads and n_rows * n_features * k <= _MAX_TASK_WORK

    def fit_table(table: int) -> None:
        # A small table is read faster from a copy than from between the others' columns.
        rows = Rows(np.ascontiguousarray(tables[table]) if is_shared else tables[table])
        with _naming(table):
            fit = fit_kmeans(
                rows, k, sample_weight=None if weights is None else weights[table],
                random_state=int(seed), n_threads=1 if is_shared else n_threads,
            )  # fmt: skip
        centers[table], labels[table], counts[table] = fit.centers, fit.labels, k - fit.n_empty

    def solve_group(group: slice) -> None:
        values = np.require(tables[group, :, 0], centers.dtype, ["C", "A"])
        found = find_optima(values, None if weights is None else weights[group], k, labels[group])
        centers[group, :, 0], counts[group] = found.centers, found.counts
        for table in group.start + np.flatnonzero(found.counts == 0):
            fit_table(table)  # which finds what is wrong with the values, and raises that

    if n_features > 1:
        run_each(fit_table, range(n_tables), n_threads if is_shared else 1)
    else:
        step = max(1, _TASK_VALUES // n_rows)
        groups = [slice(t, t + step) for t in range(0, n_tables, step)]
        run_each(solve_group, groups, min(n_threads, len(groups)))
    if len(short := np.flatnonzero(counts < k)):
        warn(
            f"{len(short)} of {n_tables} tables, first table {short[0]}, have fewer distinct rows "
            f"than n_clusters ({k}). Some of their centres are repeats."
        )
    return centers if array.ndim == 3 else centers[..., 0], labels


def _weights_by_table(sample_weight: Any, n_tables: int, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = as_weights(sample_weight)
    if weights.shape not in ((n_rows,), (n_tables, n_rows)):
        raise ValueError(
            f"sample_weight must have the shape ({n_tables}, {n_rows}) or ({n_rows},), "
            f"but has {weights.shape}."
        )
    try:
        check_weights(weights.ravel(), weights.size)
    except ValueError:  # checking each table takes longer, but tells where the fault lies
        for table, own in enumerate(np.atleast_2d(weights)):
            with _naming(table):
                check_weights(own, n_rows)
    return np.broadcast_to(weights, (n_tables, n_rows))


@contextmanager
def _naming(table: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In table {table}: {error}") from None
