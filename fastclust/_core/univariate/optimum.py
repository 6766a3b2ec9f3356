"""The exact optimum of k-means in one dimension. optimum.pyx has the method."""

from typing import NamedTuple

import numpy as np

from ... import _kernels
from ..data.rows import Rows, Sample

_MAX_VALUES = 2**31 - 1  # in one table: the kernel numbers them in 32 bits
_MAX_FITTED_ROWS = 1 << 24  # the optimum takes 30 bytes a row or more, where Lloyd takes about 12


class Optimum(NamedTuple):
    """Each field has a line for each table."""

    centers: np.ndarray  # rising; spare ones repeat the last
    limits: np.ndarray  # the smallest value, then each cluster's largest
    counts: np.ndarray  # of clusters: at most that of distinct values, and 0 for a bad table


def has_optimum(rows: Rows) -> bool:
    """Say whether a default fit should find the optimum for these rows."""
    return rows.n_features == 1 and not rows.is_cosine and rows.n_rows <= _MAX_FITTED_ROWS


def column_optimum(sample: Sample, k: int) -> Optimum:
    """Return the optimum for checked rows of one feature."""
    rows, weights = sample
    values = rows.data
    if not (isinstance(values, np.ndarray) and values.dtype == rows.dtype):
        values = rows.take(np.arange(rows.n_rows))
    found = find_optima(np.asarray(values).T, None if weights is None else weights[None], k)
    if not found.counts[0]:
        rows.refuse()
    return found


def find_optima(
    values: np.ndarray, weights: np.ndarray | None, k: int, labels: np.ndarray | None = None
) -> Optimum:
    """Cluster each line of `values`, without its NaN. `labels` needs contiguous values."""
    if values.shape[1] > _MAX_VALUES:
        raise ValueError(f"The exact optimum takes up to {_MAX_VALUES:,} values. Give a sample.")
    if weights is None:
        ordered = np.array(values, order="C")
        ordered.sort()
    else:
        order = values.argsort()
        ordered, weights = (np.take_along_axis(each, order, 1) for each in (values, weights))
        del order
    centers, limits = (np.empty((len(values), size), values.dtype) for size in (k, k + 1))
    found = Optimum(centers, limits, np.empty(len(values), np.int32))
    _kernels.optimum.solve(ordered, weights, *found, None if labels is None else values, labels)
    return found
