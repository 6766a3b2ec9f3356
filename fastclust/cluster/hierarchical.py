"""Many centres in little time."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._core.chunked.opening import chunked_rows
from .._core.data.rows import as_rows
from .._core.kmeans.fit import check_n_clusters, initial_centers
from .._core.kmeans.training_set import deduplicate
from .._core.runtime.threads import resolve_threads
from .._core.validation import as_generator

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from .._core.validation import RandomState


def hierarchical_centers(
    X: ArrayLike,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    metric: str = "euclidean",
    random_state: RandomState = None,
    n_threads: int | None = None,
) -> np.ndarray:
    """Approximate the centres of k-means in two levels, as for a vector index.

    The rows are split into about sqrt(n_clusters) groups, and each group is clustered by itself.
    This is the start that ``KMeans(init="hierarchical")`` takes. It is made for thousands of
    centres, where it costs less than labelling the rows once. Beyond about 256 rows for each
    centre it works on a sample.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_features)
        It may be larger than memory, as for `KMeans`.
    n_clusters : int
        The number of centres.
    sample_weight : array-like of shape (n_rows,), optional
        How much each row counts. By default, all count the same.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" is spherical k-means: rows count by direction, and centres have length 1.
    random_state : int, Generator or RandomState, optional
        Seeds the samples and the starts of both levels. An int makes the result repeatable.
    n_threads : int, optional
        By default, all the cores that the process may use. The result does not depend on it.

    Returns
    -------
    ndarray of shape (n_clusters, n_features)
        Where X has many repeated rows, some centres can be equal.

    Examples
    --------
    >>> import numpy as np
    >>> from fastclust import hierarchical_centers
    >>> hierarchical_centers(np.random.default_rng(0).random((5000, 32)), 500).shape
    (500, 32)
    """
    rows = chunked_rows(X, metric, n_threads) or as_rows(X, metric, allow_sparse=True)
    n_clusters, n_threads = check_n_clusters(n_clusters, rows.n_rows), resolve_threads(n_threads)
    table = deduplicate(rows, rows.weigh(sample_weight), n_threads)
    return initial_centers("hierarchical", table, n_clusters, as_generator(random_state), n_threads)
