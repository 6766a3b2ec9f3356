"""``cluster`` under limits on the clusters' sizes."""

from argparse import Namespace
from typing import Any

import numpy as np

import fastclust

from ..._core.balanced.limits import check_limits

_NAMES = ("--min-size", "--max-size")


def has_limits(arguments: Namespace) -> bool:
    return bool(arguments.min_size or arguments.max_size or arguments.equal_sizes)


def allowed_counts(n_rows: int, arguments: Namespace) -> range:
    """Return the numbers of clusters, from 2 up, at which the limits can be met."""
    low, high = arguments.min_size or 1, arguments.max_size or n_rows
    counts = range(max(2, -(-n_rows // high)), n_rows // low + 1)
    if not counts:  # then this raises, with the arithmetic
        check_limits(low, high, n_rows, counts.start, _NAMES)
    return counts


def fit_within_limits(
    X: np.ndarray, n_rows: int, k: int, weights: np.ndarray | None, arguments: Namespace,
    options: dict[str, Any],
) -> Any:  # fmt: skip
    """Fit k clusters to X, of whose rows `n_rows` have something observed."""
    low, high = arguments.min_size or "auto", arguments.max_size or "auto"
    check_limits(low, high, n_rows, k, _NAMES)
    options = options | {"size_min": low, "size_max": high, "metric": arguments.metric}
    model = fastclust.BalancedKMeans(k, **options).fit(X, sample_weight=weights)
    if weights is not None:  # Outliers moved no centre, but they must not just fill spare places.
        model.labels_ = model.assign(X)
    return model
