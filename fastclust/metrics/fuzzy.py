"""Validity indices of fuzzy partitions."""

import numpy as np
from numpy.typing import ArrayLike

from .._core.data.inputs import as_table
from .._core.data.rows import Rows, as_centers, as_rows
from .._core.data.spread import check_spread
from .._core.data.weights import check_weights
from .._core.distance.nearest import all_distances
from .._core.fuzzy.alternation import separations
from .._core.kmeans.sums import inspect_values
from .._core.runtime.threads import resolve_threads
from .._core.validation import check_number
from .._core.validity.indices import Partition


def partition_coefficient(
    memberships: ArrayLike, *, normalized: bool = False, sample_weight: ArrayLike | None = None
) -> float:
    """Return the rows' mean sum of squared memberships, from 1 / k to 1. Higher is crisper.

    Parameters
    ----------
    memberships : array-like of shape (n_rows, k)
        As `predict_proba` returns them. Rows of NaN, where nothing was observed, are left out.
    normalized : bool, default=False
        Rescale the result to run from 0 to 1 for any number of clusters k.
    sample_weight : array-like of shape (n_rows,), optional
        How much each row counts. By default, all count the same.

    Examples
    --------
    >>> from fastclust.metrics import partition_coefficient
    >>> partition_coefficient([[1, 0], [0.5, 0.5]], normalized=True)
    0.5
    """
    partition = _as_partition(memberships, sample_weight, 2 if normalized else 1)
    return partition.normalized_coefficient() if normalized else partition.coefficient()


def partition_entropy(memberships: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """Return the mean entropy of the rows' memberships, from 0 to log k. Lower is crisper.

    Parameters
    ----------
    memberships, sample_weight
        As for `partition_coefficient`.
    """
    return _as_partition(memberships, sample_weight, 1).entropy()


def xie_beni_index(
    X: ArrayLike,
    memberships: ArrayLike,
    centers: ArrayLike,
    *,
    m: float = 2,
    sample_weight: ArrayLike | None = None,
    n_threads: int | None = None,
) -> float:
    """Return the objective per row over the least squared separation. Lower is better.

    The objective is the sum of ``membership ** m * distance ** 2``. Coincident centres give
    infinity.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
        NaN means missing.
    memberships, sample_weight
        As for `partition_coefficient`.
    centers : array-like of shape (k, n_features)
        The centre of each column of `memberships`, as in `cluster_centers_`.
    m : float, default=2
        The fuzzifier. Pass the model's `m_`.
    n_threads : int, optional
        By default, all the cores that the process may use. The result does not depend on it.

    Examples
    --------
    >>> from fastclust.metrics import xie_beni_index
    >>> xie_beni_index([[-3], [3], [2]], [[1, 0], [1, 0], [0, 1]], [[0], [2]])
    1.5
    """
    partition = _as_partition(memberships, sample_weight, 2)
    _, centers, distances = _measure(X, partition, centers, n_threads)
    return partition.xie_beni(
        distances, separations(centers.astype(float))[0], check_number("m", m, 1)
    )


def fukuyama_sugeno_index(
    X: ArrayLike,
    memberships: ArrayLike,
    centers: ArrayLike,
    *,
    m: float = 2,
    sample_weight: ArrayLike | None = None,
    n_threads: int | None = None,
) -> float:
    """Return the sum of ``membership ** m * (distance ** 2 - to_mean ** 2)``. Lower is better.

    `to_mean` is the centre's distance from the mean of X.

    Parameters
    ----------
    X, memberships, centers, m, sample_weight, n_threads
        As for `xie_beni_index`.
    """
    partition = _as_partition(memberships, sample_weight, 1)
    rows, centers, distances = _measure(X, partition, centers, n_threads)
    mean = inspect_values(rows, partition.weights, resolve_threads(n_threads))
    to_mean = np.linalg.norm(centers.astype(float) - mean, axis=1)
    return partition.fukuyama_sugeno(distances, to_mean, check_number("m", m, 1))


def _as_partition(
    memberships: ArrayLike, sample_weight: ArrayLike | None, min_clusters: int
) -> Partition:
    u = as_table(memberships, "memberships")
    if u.shape[1] < min_clusters or not len(u):
        raise ValueError(
            f"memberships needs a row and at least {min_clusters} columns, but has shape {u.shape}."
        )
    totals = np.einsum("ij->i", u, dtype=np.float64)
    if np.fmin.reduce(u, axis=None) < 0 or (totals > 1.02).any():  # allows for printed values
        raise ValueError(
            "memberships must not be negative, and each row must sum to 1 at most. "
            "If its rows are the clusters, transpose it."
        )
    partition = Partition.of(u, check_weights(sample_weight, len(u)))
    if not partition.weights.any():
        raise ValueError("memberships has only NaN in the rows of positive weight.")
    return partition


def _measure(
    X: ArrayLike, partition: Partition, centers: ArrayLike, n_threads: int | None
) -> tuple[Rows, np.ndarray, np.ndarray]:
    rows = as_rows(X, allow_sparse=True)
    centers = as_centers(centers, rows.n_features)
    check_spread(rows, centers)
    if partition.memberships.shape != (shape := (rows.n_rows, len(centers))):
        raise ValueError(
            f"memberships must have one value per row and centre, shape {shape}, "
            f"but has shape {partition.memberships.shape}."
        )
    return rows, centers, all_distances(rows, centers, resolve_threads(n_threads))
