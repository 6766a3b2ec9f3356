"""The choice of the number of clusters."""

from collections.abc import Iterable
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from .._core.validation import check_integer
from .._core.warning import warn
from ._k_search import Choice, Search
from .kmeans import KMeans


def choose_k(
    X: ArrayLike,
    estimator: Any = None,
    k_range: Iterable[int] = range(2, 16),
    *,
    index: str = "auto",
    sample_weight: ArrayLike | None = None,
) -> Choice:
    """Fit each number of clusters in `k_range`, and keep the one that `index` rates best.

    Each k starts from the centres of the one before. Over about 20,000 distinct rows the values
    of k are compared on an even sample, and only the best is fitted to all of X. With the default
    start, the result is the same at any `random_state`.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
        The rows to cluster. For a pipeline, the table that its first step takes.
    estimator : clusterer or Pipeline, optional
        One with `n_clusters` and `cluster_centers_`, or a pipeline that ends in one; by default
        `KMeans`. It is left as it is, and its `n_threads` and `verbose` apply to the search.
    k_range : iterable of int, default=range(2, 16)
        Values above the number of distinct rows are left out.
    index : str, default="auto"
        Highest wins for "silhouette" (in its simplified form), "calinski_harabasz" and the
        normalised "partition_coefficient"; lowest for "partition_entropy", "xie_beni" and
        "fukuyama_sugeno". The last four need memberships. "auto" sets a few remote rows aside, and
        takes the silhouette if that finds clear groups. Otherwise it takes the stable partition
        whose silhouette most exceeds that of data without groups.
    sample_weight : array-like of shape (n_rows,), optional
        How much each row counts. By default, all count the same.

    Returns
    -------
    choice : Choice
        With `k`, `structure`, `scores`, the fitted `estimator`, and more.

    Examples
    --------
    >>> from fastclust import choose_k
    >>> choose_k([[0], [1], [10], [11], [20], [21]], k_range=range(2, 6)).k
    3
    """
    if estimator is None:
        estimator = KMeans(random_state=0)
    if not isinstance(k_range, Iterable):
        raise TypeError(f"k_range must list values of k, as range(2, 16) does, not {k_range!r}.")
    counts = sorted({check_integer("Each k in k_range", k, 2) for k in k_range})
    if not counts:
        raise ValueError("k_range is empty. Give it values of k, as range(2, 16) does.")
    model = clone(estimator) if isinstance(estimator, Pipeline) else None
    if model is not None:
        X, estimator = model[:-1].fit_transform(X) if len(model) > 1 else X, model[-1]
    search = Search(X, estimator, counts, index, sample_weight)
    if not search.scores:
        raise ValueError(f"X has fewer than {counts[0]} distinct rows, the lowest k in k_range.")
    choice = search.finish()
    if model is not None:
        model.steps[-1] = model.steps[-1][0], choice.estimator
        details, choice = vars(choice), choice._replace(estimator=model)
        vars(choice).update(details)
    if choice.at_edge:
        warn(
            f"The best k, {choice.k}, is at the edge of k_range. Widen the range to be sure of it."
        )
    return choice
