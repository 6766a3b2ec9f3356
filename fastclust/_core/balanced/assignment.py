"""The cheapest labels that keep every cluster's size within its limits.

Each centre has a price, and a row goes where distance plus price is lowest. Prices that are nearly
right leave few rows for the exact repair to move, so prices that are far off are first mended on
a sample.
"""

import numpy as np

from ... import _kernels
from ..data.labels import total_by_label
from ..data.rows import Rows, Sample
from ..distance.nearest import allowing_missing, find_labels
from .limits import Limits

# Each sample is this many times larger than the one before. The first has at least so many rows for
# each cluster, and in all: a smaller one says too little to repay its time.
GROWTH, _MIN_CLUSTER_ROWS, _MIN_ROWS = 4, 32, 2000
_MIN_REPAIR_WORK = 10_000  # rows to move x clusters: a smaller repair is faster than a sample
_MOVES_LEFT = 8  # for each cluster: about so many rows must still move after a sample
_MIN_WEIGHT = 1e-12  # of the largest: a weightless row still prefers a near centre to a far one


def count_usable(rows: Rows, n_threads: int) -> int:
    """Count the rows with something observed, and refuse infinite values."""
    origin = np.zeros((1, rows.n_features), rows.dtype)
    return int(np.count_nonzero(find_labels(rows, origin, n_threads) >= 0))


def growing_samples(
    whole: Sample, n_clusters: int, rng: np.random.Generator, n_threads: int
) -> list[Sample]:
    """Return ever larger random samples of the rows, and then all."""
    smallest, sizes = max(_MIN_ROWS, _MIN_CLUSTER_ROWS * n_clusters), []
    size = whole.rows.n_rows // GROWTH
    while size >= smallest:
        if size <= _largest_sample(whole.rows):
            sizes.append(size)
        size //= GROWTH
    order = rng.choice(whole.rows.n_rows, sizes[0], replace=False) if sizes else np.empty(0, int)
    return [*(whole.subset(np.sort(order[:size]), n_threads) for size in reversed(sizes)), whole]


def with_scaled_weights(rows: Rows, weights: np.ndarray | None) -> Sample:
    """The kernels need weights of at most 1."""
    return Sample(rows, None if weights is None else weights / weights.max())


def assign_within(
    sample: Sample, centers: np.ndarray, prices: np.ndarray, limits: Limits, n_threads: int,
    previous: np.ndarray | None = None,
) -> np.ndarray:  # fmt: skip
    """Return the labels, and update `prices`: one for each centre, and last the price of room.

    `previous` are labels within the limits, from before the centres moved.
    """
    rows, k = sample.rows, len(centers)
    weights = _positive_weights(sample)
    labels, margins = np.empty(rows.n_rows, np.int32), np.empty(rows.n_rows)

    def assign_by_price(spread_ties: bool) -> np.ndarray:
        """Fill the labels and the margins, and return the clusters' sizes."""
        shift = np.sort(prices)[len(prices) // 2]  # small prices lose the fewest bits
        prices[:] -= shift
        arguments = rows, weights, centers, prices[:-1], shift, labels, margins, spread_ties
        if allowing_missing(rows, lambda: _kernels.priced.assign(*arguments, n_threads)):
            rows.check_blank(np.flatnonzero(labels < 0))
        return total_by_label(labels, None, k)

    sizes = assign_by_price(spread_ties=bool(prices.any()))  # Equal rows part only if limits bind.
    limits = limits.scaled_to(int(sizes.sum()))
    size = min(rows.n_rows // GROWTH, _largest_sample(rows))
    if size > k and limits.count_beyond(sizes) > max(_MOVES_LEFT * k, _MIN_REPAIR_WORK / k):
        ids = np.sort(np.random.default_rng(0).choice(rows.n_rows, size, replace=False))
        # Labels of all rows show what chance gave the sample, so that its limits allow for that.
        known = labels if previous is None else previous
        part_limits = limits.for_sample(*(total_by_label(x, None, k) for x in (known, known[ids])))
        part_labels = None if previous is None else previous[ids]
        part = sample.subset(ids, n_threads)
        assign_within(part, centers, prices, part_limits, n_threads, part_labels)
        assign_by_price(spread_ties=True)
    low, high = np.full(k, limits.size_min, np.intp), np.full(k, limits.size_max, np.intp)
    if not _kernels.transport.repair(rows, weights, centers, prices, labels, margins, low, high):
        rows.refuse()
    return labels


def find_margins(
    sample: Sample, centers: np.ndarray, prices: np.ndarray, n_threads: int
) -> np.ndarray:
    """Return how much more each row would pay, at these prices, at its second cheapest centre."""
    labels, margins = np.empty(sample.rows.n_rows, np.int32), np.empty(sample.rows.n_rows)
    arguments = sample.rows, _positive_weights(sample), centers, prices[:-1], 0, labels, margins
    _kernels.priced.assign(*arguments, False, n_threads)
    return margins


def _positive_weights(sample: Sample) -> np.ndarray | None:
    return None if sample.weights is None else np.maximum(sample.weights, _MIN_WEIGHT)


def _largest_sample(rows: Rows) -> int:
    return int(rows.bound_bytes // 2 // max(1, rows.values_per_row * rows.dtype.itemsize))
