"""Compares two sets of centres."""

import numpy as np
from numpy.typing import ArrayLike

from .._core.data.rows import as_centers, as_rows
from .._core.distance.nearest import nearest


def centroid_index(
    centers: ArrayLike, true_centers: ArrayLike, *, metric: str = "euclidean"
) -> int:
    """Count the clusters that two sets of centres place differently (Fränti et al., 2014).

    Each centre is mapped to its nearest in the other set, and the centres that none maps to are
    counted. The result is the larger count of the two directions; 0 means the same structure.

    Parameters
    ----------
    centers : array-like of shape (n_centers, n_features)
        The centres to judge, such as a model's `cluster_centers_`.
    true_centers : array-like of shape (n_true_centers, n_features)
        The centres to compare them with. Their number may differ.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" compares centres by direction alone, whatever their length.

    Examples
    --------
    >>> from fastclust.metrics import centroid_index
    >>> centroid_index([[0], [1], [15]], [[0], [10], [20]])
    1
    """
    sets = {"centers": centers, "true_centers": true_centers}
    found, true = (
        as_centers(c, as_rows(c, name=name).n_features, name) for name, c in sets.items()
    )
    if found.shape[1] != true.shape[1]:
        raise ValueError(
            f"centers has {found.shape[1]} features, but true_centers has {true.shape[1]}. "
            "Give both the same columns."
        )
    return max(
        len(targets) - len(np.unique(nearest(sources, targets, metric=metric)[0]))
        for sources, targets in [(found, true), (true, found)]
    )
