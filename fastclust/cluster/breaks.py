"""Class limits for one variable: Jenks's natural breaks."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._core.data.inputs import as_array, as_weights, is_frame
from .._core.data.rows import as_rows
from .._core.kmeans.training_set import deduplicate
from .._core.runtime.threads import resolve_threads
from .._core.univariate.optimum import column_optimum
from .._core.validation import check_integer

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def natural_breaks(
    values: ArrayLike,
    n_classes: int,
    *,
    sample_weight: ArrayLike | None = None,
    n_threads: int | None = None,
) -> np.ndarray:
    """Return the class limits that leave the least squared deviation within classes.

    These are the Fisher-Jenks natural breaks: the exact optimum, over all the values.

    Parameters
    ----------
    values : array-like
        A column, or an array of any shape such as a raster's band. NaN and masked values are
        left out.
    n_classes : int
        At most the number of distinct values.
    sample_weight : array-like of the shape of `values`, optional
        How much each value counts, such as a district's area. A weight of 0 leaves it out.
    n_threads : int, optional
        By default, all the cores that the process may use. The result does not depend on it.

    Returns
    -------
    float64 ndarray of shape (n_classes + 1,)
        The smallest value, then the largest value of each class. A value that equals a limit
        belongs to the class below it, so ``np.searchsorted(breaks[1:-1], values)`` gives the
        classes.

    Examples
    --------
    >>> from fastclust import natural_breaks
    >>> natural_breaks([4, 1, 2, 12, 10, 40, 11], 3)
    array([ 1.,  4., 12., 40.])
    """
    k, array = check_integer("n_classes", n_classes), as_array(values, "values")
    if is_frame(values) and array.shape[1] > 1:
        raise ValueError(f"values is a table of {array.shape[1]} columns. Give one of them.")
    weights = None if sample_weight is None else as_weights(sample_weight)
    if weights is not None and weights.squeeze().shape != array.squeeze().shape:
        raise ValueError(
            f"sample_weight must have the shape of values, {array.shape}, but has {weights.shape}."
        )
    rows = as_rows(array.reshape(-1, 1), name="values")
    weights = rows.weigh(None if weights is None else weights.ravel())
    table = deduplicate(rows, weights, resolve_threads(n_threads))
    found = column_optimum(table.rows.whole(table.weights), min(k, rows.n_rows))
    if found.counts[0] < k:
        raise ValueError(
            f"n_classes={k} exceeds the number of distinct values, {found.counts[0]}. Lower it."
        )
    return found.limits[0].astype(np.float64)
