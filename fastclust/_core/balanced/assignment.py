"""The cheapest labels that keep every cluster's size within its limits.

Each centre has a price, and a row goes where distance plus price is lowest. Prices that are nearly
right leave few rows for the exact repair to move, so they are first found on samples.
"""

import numpy as np

from ... import _kernels
from ..data.rows import Rows, Sample
from ..distance.nearest import allowing_missing, find_labels
from .limits import Limits

# Each sample is this many times larger than the one before. The first has at least so many rows for
# each cluster, and in all: a smaller one says too little to repay its time.
GROWTH, _MIN_CLUSTER_ROWS, _MIN_ROWS = 4, 32, 2000
_MIN_WEIGHT = 1e-12  # of the largest: a weightless row still prefers a near centre to a far one


def count_usable(rows: Rows, n_threads: int) -> int:
    """Count the rows with something observed, and refuse infinite values."""
    origin = np.zeros((1, rows.n_features), rows.dtype)
    return int(np.count_nonzero(find_labels(rows, origin, n_threads) >= 0))


def growing_samples(
    rows: Rows, weights: np.ndarray | None, n_clusters: int, rng: np.random.Generator
) -> list[Sample]:
    """Return ever larger random samples of the rows, and then all, with weights of at most 1."""
    weights = None if weights is None else weights / weights.max()
    smallest, sizes = max(_MIN_ROWS, _MIN_CLUSTER_ROWS * n_clusters), []
    size = rows.n_rows // GROWTH
    while size >= smallest:
        if size * rows.values_per_row * rows.dtype.itemsize <= rows.bound_bytes // 2:
            sizes.append(size)
        size //= GROWTH
    order = rng.choice(rows.n_rows, sizes[0], replace=False) if sizes else np.empty(0, np.intp)
    drawn = [np.sort(order[:size]) for size in reversed(sizes)]
    samples = [Sample(rows.subset(ids), None if weights is None else weights[ids]) for ids in drawn]
    return [*samples, Sample(rows, weights)]


def assign_within(
    sample: Sample, centers: np.ndarray, prices: np.ndarray, limits: Limits, n_threads: int
) -> np.ndarray:
    """Return the labels, and update `prices`: one for each centre, and last the price of room."""
    rows, weights = sample
    weights = None if weights is None else np.maximum(weights, _MIN_WEIGHT)
    labels, margins = np.empty(rows.n_rows, np.int32), np.empty(rows.n_rows)
    prices -= np.sort(prices)[len(prices) // 2]  # small prices lose the fewest bits
    arguments = rows, weights, centers, prices[:-1], labels, margins, n_threads
    n_usable = rows.n_rows
    if allowing_missing(rows, lambda: _kernels.priced.assign(*arguments)):
        rows.check_blank(blank := np.flatnonzero(labels < 0))
        n_usable -= len(blank)
    sizes = limits.scaled_to(n_usable)
    if not _kernels.transport.repair(rows, weights, centers, prices, labels, margins, *sizes):
        rows.refuse()
    return labels


def assign_afresh(
    rows: Rows, weights: np.ndarray | None, centers: np.ndarray, limits: Limits, n_threads: int
) -> np.ndarray:
    """Return the labels, without prices to start from."""
    prices, rng = np.zeros(len(centers) + 1), np.random.default_rng(0)
    for sample in growing_samples(rows, weights, len(centers), rng):
        labels = assign_within(sample, centers, prices, limits, n_threads)
    return labels
