"""The mean and the variance of each column."""

from typing import NamedTuple

import numpy as np

from .. import _kernels
from .rows import Rows


class Moments(NamedTuple):
    """Over each column's observed values. What overflows is left infinite or NaN."""

    weight: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


def column_moments(rows: Rows, weights: np.ndarray | None = None) -> Moments:
    """Take two passes: the second, about the first's mean, loses nothing to a far origin."""
    d = rows.n_features
    mean = np.zeros(d + -d % 8)
    mean[:d] = rows.take([0])[0]
    mean[~np.isfinite(mean)] = 0
    with np.errstate(all="ignore"):
        for _ in range(2):
            sums = np.zeros((3, len(mean)))
            _kernels.columns.add_powers(rows, weights, mean, sums)
            shift, squares = sums[1:] / np.where(sums[0] > 0, sums[0], 1)
            mean += shift
        variance = np.maximum(squares - shift**2, 0)
    return Moments(sums[0, :d], mean[:d], variance[:d])
